//! Restoring under a topology, or a program, that has changed.
#![cfg(unix)]

use std::path::Path;
use std::time::Duration;

use brisa::{
    Checkpoints, Embedding, Master, MasterError, NoKey, Record, Routing, Settings, State, Time,
    Topology, Watermark,
};
use serde::{Deserialize, Serialize};

use crate::support::*;

const READ: &str = "path = 'in.csv', follow = true, time = 't', max_delay = '10m'";
const WINDOW: &str = "worker = 'window', key = 'k', config = { every = '1h', fields.n = 'sum(v)' }";

/// A run of these stages that has taken in two rows, and stopped.
async fn stopped(stages: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.write("in.csv", "t,k,v\n10,a,1\n2000,b,2\n");
    folder.chain(READ, stages, "path = 'out.jsonl'");
    let run = folder.start("10ms");
    folder.until_saved(r#""line":4"#).await;
    run.stop(0);
    folder
}

#[tokio::test]
async fn a_stop_saves_open_windows_which_go_on_under_other_counts_names_and_stages() {
    let folder = stopped(&[WINDOW]).await;
    assert_eq!(folder.read("out.jsonl"), "");
    folder.append("in.csv", "3000,a,4\n4700,a,0\n4701,a,0\n");
    let window =
        WINDOW.replace("'1h'", "'60m'").replace("fields.n", "fields.sum") + ", count = 'dynamic'";
    folder.chain(
        READ,
        &[&window, "worker = 'map', config.keep = ['k', 'sum']"],
        "path = 'out.jsonl'",
    );
    let _run = folder.start("10ms");
    assert_eq!(
        sorted(folder.lines("out.jsonl", 2).await),
        [r#"{"k":"a","sum":5}"#, r#"{"k":"b","sum":2}"#]
    );
}

#[tokio::test]
async fn a_change_that_would_misread_or_drop_state_is_refused_with_the_way_out() {
    let folder = stopped(&[&format!("{WINDOW}, ordered = true")]).await;
    folder.append("in.csv", "2001,b,2\n");
    let run = folder.start("10ms");
    folder.until_saved(r#""line":5"#).await;
    run.stop(0);
    let (before, topology) = (folder.brisa(&["state", "t.state"]).stdout, folder.read("t.toml"));
    let changes = [
        ("key = 'k'", "key = ['k', 'v']"),
        ("'1h'", "'2h'"),
        ("sum(v)", "max(v)"),
        ("ordered = true", "ordered = false"),
        ("s0", "hours"),
        ("generating.in", "generating.log"),
        (
            "'window', key = 'k', config = { every = '1h', fields.n = 'sum(v)' }",
            "'counter', key = 'k'",
        ),
        ("follow = true, ", ""),
    ];
    let refusals = changes.map(|(from, to)| {
        folder.write("t.toml", topology.replace(from, to));
        let finished = folder.brisa(&["run", "t.toml", "--state", "t.state"]);
        assert_eq!(finished.status, 2, "{to}");
        finished.stderr
    });
    insta::assert_snapshot!(refusals.concat());
    assert_eq!(folder.brisa(&["state", "t.state"]).stdout, before);
}

#[tokio::test]
async fn discard_drops_one_stage_and_fresh_sets_all_aside() {
    let folder = stopped(&["worker = 'counter', key = 'k', config.emit = 'each'"]).await;
    folder.chain(
        READ,
        &["worker = 'counter', config.emit = 'each'"],
        "path = 'out.txt', columns = ['total']",
    );
    folder.append("in.csv", "30,a,4\n");
    for (option, totals) in [("--discard=s0", &["1"][..]), ("--fresh", &["1", "1", "2", "3"])] {
        let run = folder.spawn(&["run", "t.toml", option]);
        assert_eq!(folder.lines("out.txt", totals.len()).await, totals);
        assert!(folder.run(1).stderr.contains("t.state: another run is using it"));
        run.stop(0);
    }
    assert!(folder.brisa(&["state", "t.state/old-1", "s0"]).stdout.contains(r#""total":1"#));
}

/// Every release must open each of these, and go on from it.
#[tokio::test]
async fn state_that_earlier_releases_saved_still_opens() {
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/saved");
    for format in sorted(formats.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()) {
        let folder = Folder::new();
        let copy = std::process::Command::new("cp")
            .arg("-R")
            .arg(format.join("."))
            .arg(folder.path(""))
            .status();
        assert!(copy.unwrap().success());
        let (name, shown) =
            (format.file_name().unwrap().to_str().unwrap(), folder.brisa(&["state", "saved"]));
        let run = ["run", "t.toml", "--state", "saved"];
        let finished = folder.brisa(&run);
        assert_eq!(finished.status, 3, "{}", finished.stderr);
        folder.expect_dead_letters(&[(9, "too late")]);
        let rows = sorted(finished.stdout.lines().collect()).join("\n");
        insta::assert_snapshot!(
            name,
            format!("{}\n{rows}", shown.stdout.replace(&"x".repeat(70_000), "x…"))
        );
    }
}

#[tokio::test]
async fn state_prints_a_key_by_its_text() {
    let folder = stopped(&["worker = 'counter', key = ['k', 'v'], config.emit = 'each'"]).await;
    let state = |key| folder.brisa(&["state", "t.toml", "s0", key]);
    assert_eq!(
        state("b,2").stdout,
        "{\"stage\":\"s0\",\"key\":[\"b\",2],\"state\":{\"total\":1}}\n"
    );
    assert_eq!((state("c,2").status, folder.brisa(&["state", "t.state", "s9"]).status), (1, 2));
    assert!(folder.brisa(&["state", "."]).stderr.contains("holds no checkpoint"));
}

/// Sends the pairs to a worker that adds them up in a state of type `S`, and gives key 1's before that.
async fn visit<S: State + Clone>(
    folder: &Folder,
    add: fn(&mut S, u64),
) -> Result<Option<S>, MasterError> {
    let worker = Scripted::<u32, S>::new(move |pair, state, _| {
        add(state, pair.1);
        Ok(())
    });
    let rig = Rig::saving_in(folder).last("s", worker.define());
    let mut embedding = rig.embedding();
    let sender = embedding.sender::<Pair>("s", Routing::KeyHash);
    let master = rig.try_load(embedding)?;
    let before = master.state("s", &1u32).await?;
    sender.send((1, 5)).await.unwrap();
    master.stop().await.map(|_| before)
}

#[tokio::test]
async fn a_struct_can_gain_a_field_and_cannot_lose_one_in_silence() {
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    struct First {
        total: u64,
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Second {
        least: u64,
        total: u64,
    }

    impl Default for Second {
        fn default() -> Self {
            Self { least: u64::MAX, total: 0 }
        }
    }

    let folder = Folder::new();
    visit(&folder, |state: &mut First, value| state.total += value).await.unwrap();
    let second = visit(&folder, |state: &mut Second, value| state.least = value).await.unwrap();
    assert_eq!(second, Some(Second { least: u64::MAX, total: 5 }));
    let refusal = visit(&folder, |_: &mut First, _| {}).await.unwrap_err().to_string();
    assert!(
        refusal
            .contains("stage `s`: a state does not read as `First`: field `least`: it was saved"),
        "{refusal}"
    );
    assert!(visit(&folder, |_: &mut String, _| {}).await.is_err());
    assert!(
        folder
            .brisa(&["state", "t.state"])
            .stdout
            .contains(r#""key":1,"state":{"least":5,"total":5}"#)
    );
}

#[tokio::test]
async fn a_state_that_would_not_read_back_fails_its_first_checkpoint() {
    let outcome = visit(&Folder::new(), |seen: &mut Option<()>, _| *seen = Some(())).await;
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("cannot save stage `s`: it reads back as something else")
    );
}

#[tokio::test]
async fn a_state_for_each_worker_is_restored_by_index_and_never_dropped() {
    let folder = Folder::new();
    for (count, want) in [(2, Some(vec![1, 1])), (3, Some(vec![2, 2, 1])), (2, None)] {
        let worker = Scripted::<NoKey, u64>::new(|_, count, _| {
            *count += 1;
            Ok(())
        });
        let rig = Rig::saving_in(&folder).stage("s", worker.define(), |stage| stage.count(count));
        let mut embedding = rig.embedding();
        let sender = embedding.sender::<Pair>("s", Routing::All);
        match rig.try_load(embedding) {
            Ok(master) => {
                sender.send((0, 0)).await.unwrap();
                master.checkpoint().await.unwrap();
                assert_eq!(master.worker_states::<u64>("s").await.ok(), want);
                master.stop().await.unwrap();
            }
            Err(refusal) => {
                assert!(want.is_none() && refusal.to_string().contains("worker 2"), "{refusal}")
            }
        }
    }
}

fn built_in(
    folder: &Folder,
    stage: &str,
) -> (Master, brisa::Sender<Record>, brisa::Receiver<Record>) {
    let topology = Topology::parse(&format!("processing.s = {{ {stage} }}")).unwrap();
    let mut embedding = Embedding::new(topology).watermark(Watermark::Manual);
    let (sender, receiver) = (embedding.sender("s", Routing::KeyHash), embedding.receiver("s"));
    let settings = Settings {
        checkpoints: Checkpoints::Folder(folder.path("t.state")),
        checkpoint_every: Duration::from_hours(1),
        dead_letters: Some(folder.path("t.dead.jsonl")),
        ..Settings::default()
    };
    let mut master = Master::start_with(brisa::builtins(), settings).unwrap();
    master.load(embedding).unwrap();
    (master, sender, receiver)
}

const TTL: &str = "worker = 'ttl', key = 'k', count = 2, config.fields = { v = '30s', w = '30s' }";

#[tokio::test]
async fn a_field_keeps_its_deadline_across_a_restart() {
    let (folder, mut rows) = (Folder::new(), Vec::new());
    for (time, field) in [(0, "v"), (29, "w"), (31, "x")] {
        let (master, sender, receiver) = built_in(&folder, TTL);
        sender
            .send_at(Time::from_secs(time), Record::new().with("k", 1).with(field, time))
            .await
            .unwrap();
        master.stop().await.unwrap();
        rows.extend(
            receiver
                .collect()
                .await
                .iter()
                .map(|row| ["v", "w"].map(|name| row.get(name).is_some())),
        );
    }
    assert_eq!(rows, [[true, false], [true, true], [false, true]]);
}

fn stored_bytes(folder: &Folder) -> u64 {
    folder
        .path("t.state")
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

#[tokio::test]
async fn checkpoints_cost_what_changed_stay_bounded_and_shrink_when_keys_expire() {
    let folder = Folder::new();
    let (master, sender, _) = built_in(&folder, TTL);
    let put = async |keys: std::ops::Range<u32>| {
        for key in keys {
            sender
                .send_at(Time::from_secs(0), Record::new().with("k", key).with("v", 1))
                .await
                .unwrap();
        }
        master.checkpoint().await.unwrap();
        (master.report().checkpoints.unwrap().bytes, stored_bytes(&folder))
    };
    let (whole, _) = put(0..20_000).await;
    let sizes = [put(0..200).await, put(200..400).await];
    assert!(sizes[1].0 - sizes[0].0 < whole / 20, "{whole} {sizes:?}");
    for turn in 0..120 {
        let (_, stored) = put(turn * 100..turn * 100 + 200).await;
        assert!(stored < whole * 3, "{stored} bytes, for {whole}");
    }
    sender.watermark(Time::from_secs(30)).await.unwrap();
    put(0..0).await;
    assert!(put(0..0).await.1 < 4000 && master.live_keys("s").await.unwrap() == 0);
}

#[tokio::test]
async fn a_held_cell_is_still_a_cell_and_the_watermark_never_goes_back() {
    let (folder, stage) = (
        Folder::new(),
        "worker = 'map', key = 'k', ordered = true, config.set = { next = 'k + 1', text = 'size(k)' }",
    );
    let (master, sender, _) = built_in(&folder, stage);
    let record = Record::new().with("k", brisa::Value::cell("007", brisa::Decimal::NoComma));
    sender.send_at(Time::from_secs(20), record.clone()).await.unwrap();
    sender.watermark(Time::from_secs(10)).await.unwrap();
    master.stop().await.unwrap();

    let (master, sender, receiver) = built_in(&folder, stage);
    sender.send_at(Time::from_secs(9), record).await.unwrap();
    sender.watermark(Time::from_secs(21)).await.unwrap();
    master.stop().await.unwrap();
    assert_eq!(
        Vec::from_iter(receiver.collect().await.iter().map(Record::to_string)),
        [r#"{"k":"007","next":8,"text":3}"#]
    );
    folder.expect_dead_letters(&[(0, "too late")]);
}

#[tokio::test]
async fn a_longer_within_holds_for_the_keys_that_dedupe_has_saved() {
    let (folder, mut passed) = (Folder::new(), 0);
    for (within, time) in [("1m", 0), ("1h", 180)] {
        let (master, sender, receiver) =
            built_in(&folder, &format!("worker = 'dedupe', key = 'k', config.within = '{within}'"));
        sender.watermark(Time::from_secs(time)).await.unwrap();
        sender.send_at(Time::from_secs(time), Record::new().with("k", 1)).await.unwrap();
        master.stop().await.unwrap();
        passed += receiver.collect().await.len();
    }
    assert_eq!(passed, 1);
}
