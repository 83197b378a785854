//! `ttl`, `dedupe`, `counter` and `increase`, and what the check refuses of the stateful workers.

use std::collections::BTreeMap;

use brisa::Topology;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn ttl_fields_expire_each_by_itself_and_an_older_record_overwrites_nothing() {
    let replay = Replay::of(
        r#"{"t":0,"a":1,"b":2} {"t":8,"a":3} {"t":7,"a":4} {"t":17} {"t":18} {"t":31,"a":5}"#,
    );
    let stage =
        |more| format!("worker = 'ttl', config = {{ fields = {{ a = '10s', b = '30s' }}{more} }}");
    let alive = replay.pick(&stage(""), &["time", "a", "b"]).await.0;
    assert_eq!(alive, "0,1,2 8,3,2 8,3,2 17,3,2 18,null,2 31,5,null");
    assert_eq!(
        replay.pick(&stage(", touch = true"), &["a", "b"]).await.0,
        "1,2 3,2 3,2 3,2 3,2 5,2"
    );
    assert_eq!(replay.pick(&stage(", emit = 'expired'"), &["time", "value"]).await.0, "18,3 30,2");
}

#[tokio::test]
async fn a_ttl_can_come_from_the_record_and_another_keys_time_runs_it_out() {
    let replay = Replay::of(
        r#"{"t":0,"k":"x","a":1,"s":5} {"t":0,"k":"y","a":1,"s":-1} {"t":0,"k":"z","a":1} {"t":1,"k":"w","a":1,"s":-2} {"t":99,"k":"w","a":1}"#,
    );
    let stage =
        "worker = 'ttl', key = 'k', config = { fields.a = '1m', ttl_from = 's', emit = 'expired' }";
    let (rows, dead) = replay.pick(stage, &["k", "time"]).await;
    assert_eq!(rows, r#""x",5 "z",60"#);
    assert!(matches!(&dead[..], [reason] if reason.contains("-1 for never")), "{dead:?}");
}

#[test]
fn ttl_joins_files_that_each_have_some_of_its_fields() {
    let folder = Folder::new();
    folder.write("owners.csv", "t,id,owner\n1,p1,ada\n5,p1,bo\n");
    folder.write("temps.csv", "t,id,temp\n2,p1,20\n9,p1,21\n");
    folder.write(
        "t.toml",
        "generating.a = { worker = 'read', config = { path = 'owners.csv', time = 't' }, targets.join = 'keyhash' }
         generating.b = { worker = 'read', config = { path = 'temps.csv', time = 't' }, targets.join = 'keyhash' }
         processing.join = { worker = 'ttl', key = 'id', ordered = true, config.fields = { owner = 'never', temp = '3s' }, targets.out = 'random' }
         processing.out = { worker = 'write', config = { path = '-', format = 'csv', columns = ['owner', 'temp'] } }",
    );
    assert_eq!(folder.run(0).stdout, "owner,temp\nada,\nada,20\nbo,\nbo,21\n");
}

#[tokio::test]
async fn counters_and_dedupe_equal_a_plain_loop_over_the_rows_in_time_order() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut events = Vec::from_iter(
            (0..300).map(|n| (random.i64(-90..90), random.i64(0..5), random.i64(-9..12), n)),
        );
        let rows =
            events.iter().map(|(t, k, v, n)| json!({ "t": t, "k": k, "v": v, "n": n })).collect();
        let replay = Replay { rows, batch: [0, 1, 50][seed as usize % 3], max_delay: None };
        let count = ["1", "3", "'dynamic'"][random.usize(..3)];
        let run = async |stage: &str, pick: fn(&Value) -> Value| {
            let stage = format!("key = 'k', count = {count}, {stage}");
            let (rows, _) = replay.run(&["worker = 'debug', count = 3", &stage]).await;
            sorted(Vec::from_iter(rows.iter().map(|row| pick(row).to_string())))
        };
        events.sort_by_key(|&(t, .., n)| (t, n));
        let (mut totals, mut bounded, mut passed_at) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let (mut answers, mut firsts) = (Vec::new(), Vec::new());
        for (t, k, v, n) in events {
            *totals.entry((k, t.div_euclid(60) * 60)).or_insert(0) += v;
            let total = bounded.entry((k, t.div_euclid(60))).or_insert(0);
            let accepted = (-5..=20).contains(&(*total + v));
            *total += v * i64::from(accepted);
            answers.push(json!([n, accepted, total]).to_string());
            if passed_at.get(&k).is_none_or(|at| t >= at + 7) {
                passed_at.insert(k, t);
                firsts.push(n.to_string());
            }
        }
        let totals = totals.iter().map(|((k, start), total)| json!([k, start, total]).to_string());
        let stage = "worker = 'counter', config = { add = 'v', reset = '1m' }";
        assert_eq!(
            run(stage, |row| json!([row["k"], seconds(&row["start"]), row["total"]])).await,
            sorted(totals.collect())
        );
        let stage = "worker = 'counter', ordered = true, config = { add = 'v', reset = '1m', min = -5, max = 20, emit = 'each' }";
        assert_eq!(
            run(stage, |row| json!([row["n"], row["accepted"], row["total"]])).await,
            sorted(answers)
        );
        assert_eq!(
            run("worker = 'dedupe', ordered = true, config.within = '7s'", |row| row["n"].clone())
                .await,
            sorted(firsts)
        );
    }
}

#[tokio::test]
async fn a_counter_sets_within_its_bounds_and_takes_only_integers() {
    let replay = Replay::of(
        r#"{"t":0,"v":2} {"t":0,"to":9} {"t":0,"to":11} {"t":0} {"t":0,"v":0.5} {"t":0,"v":3,"cap":12.5}"#,
    );
    let stage = "worker = 'counter', config = { add = 'v', set = 'to', max = 'has(cap) ? cap : 10', emit = 'each' }";
    let (rows, dead) = replay.pick(stage, &["accepted", "total"]).await;
    assert_eq!(rows, "true,2 true,9 false,9 true,9 true,12");
    assert!(matches!(&dead[..], [reason] if reason.contains("takes integers")), "{dead:?}");
}

#[tokio::test]
async fn increase_passes_over_a_missing_reading_and_takes_a_fall_as_a_reset() {
    let replay =
        Replay::of(r#"{"t":0,"v":10} {"t":1} {"t":2,"v":12.5} {"t":3,"v":"x"} {"t":4,"v":3}"#);
    let (rows, dead) = replay.pick("worker = 'increase', config.of = 'v'", &["increase"]).await;
    assert_eq!((&*rows, dead.len()), ("null null 2.5 3", 1));
}

#[tokio::test]
async fn an_older_value_keeps_the_life_that_newer_touches_gave() {
    let replay =
        Replay::of(r#"{"t":0,"v":1} {"t":50} {"t":100} {"t":10,"v":2} {"t":159} {"t":300}"#);
    let stage = "worker = 'ttl', config = { fields.v = '1m', touch = true }";
    assert_eq!(replay.pick(stage, &["v"]).await.0, "1 1 1 2 2 null");
}

#[tokio::test]
async fn a_late_repeat_never_passes() {
    let rows = r#"{"t":0,"k":1} {"t":150,"k":2} {"t":151,"k":2} {"t":100,"k":1} {"t":100,"k":3} {"t":600,"k":2} {"t":601,"k":2} {"t":0,"k":1}"#;
    let replay = Replay { max_delay: Some(1), ..Replay::of(rows) };
    let (rows, dead) =
        replay.pick("worker = 'dedupe', key = 'k', config.within = '2m'", &["k"]).await;
    assert_eq!(rows, "1 2 3 2");
    assert!(matches!(&dead[..], [reason] if reason.contains("too late to tell")), "{dead:?}");
}

#[tokio::test]
async fn the_totals_of_periods_roll_up_while_the_watermark_moves() {
    let replay = Replay {
        rows: (0..180).map(|n| json!({ "t": n * 60 })).collect(),
        batch: 1,
        max_delay: Some(1),
    };
    let hours = "worker = 'window', config = { every = '1h', fields.n = 'sum(total)' }";
    let (rows, _) = replay.run(&["worker = 'counter', config.reset = '1m'", hours]).await;
    assert!(rows.iter().map(|row| &row["n"]).eq([60; 3].iter()));
}

#[test]
fn a_cell_is_still_text_and_a_number_after_a_stateful_worker() {
    let folder = Folder::new();
    folder.write("in.csv", "t;zip;v\n1;12345;1,5\n2;08123;2,5\n");
    let filter =
        "worker = 'filter', config.where = 'zip == \"12345\" && zip > 9 && v.startsWith(\"1\")'";
    for stage in [
        "worker = 'window', config = { every = '1h', fields.v = 'last(v)' }",
        "worker = 'ttl', config.fields.v = '1h'",
    ] {
        folder.chain(
            "path = 'in.csv', time = 't'",
            &[&format!("key = 'zip', {stage}"), filter],
            "path = '-', columns = ['zip', 'v']",
        );
        assert_eq!(folder.run(0).stdout, "{\"zip\":12345,\"v\":1.5}\n");
    }
}

#[test]
fn a_file_with_no_time_or_with_its_newest_first_is_remarked_on() {
    let (folder, dedupe) = (Folder::new(), "worker = 'dedupe', config.within = '1s'");
    folder.write("in.csv", "t,v\n9,1\n5,1\n");
    for (time, remark) in
        [("", "`read` has no `time`"), (", time = 't'", "`ordered = true` sorts them")]
    {
        folder.chain(&format!("path = 'in.csv'{time}"), &[dedupe], "path = '-'");
        assert!(folder.run(0).stderr.contains(remark), "{remark}");
    }
}

/// The messages for a chain of stages after `tick`, each fed by the routing before its table.
fn refusals(tick: &str, stages: &[&str]) -> String {
    let mut text = format!("generating.in = {{ worker = 'tick'{tick}");
    for (index, stage) in stages.iter().enumerate() {
        let (routing, table) = stage.split_once(": ").unwrap();
        text += &format!(", targets.s{index} = '{routing}' }}\nprocessing.s{index} = {{ {table}");
    }
    let topology = Topology::parse(&(text + " }")).unwrap();
    brisa::builtins().check(&topology).err().map_or(String::new(), |problems| problems.to_string())
}

#[test]
fn a_race_is_refused_however_far_back_it_begins() {
    let (spread, by_n) =
        ("random: worker = 'debug', count = 2", "keyhash: worker = 'debug', key = 'n', count = 2");
    let (one, changes_n) = (
        "random: worker = 'filter', config.where = 'n > 0'",
        "random: worker = 'map', config.set.n = 'n % 2'",
    );
    let totals = "keyhash: worker = 'counter', key = 'n', count = 2";
    let [dedupe, keyless] = ["keyhash: worker = 'dedupe', key = 'n'", "random: worker = 'dedupe'"];
    let settled = "keyhash: worker = 'dedupe', key = 'n', ordered = false";
    let races = |tick, stages: &[&str]| match refusals(tick, stages) {
        message if message.is_empty() => false,
        message => message.contains("set `ordered = true`") || panic!("{message}"),
    };
    for stages in
        [&[one, dedupe][..], &[by_n, one, dedupe], &[spread, settled], &[spread, totals, dedupe]]
    {
        assert!(!races(", config.limit = 9", stages), "{stages:?}");
    }
    for stages in [
        &[spread, one, dedupe][..],
        &[by_n, keyless],
        &[by_n, changes_n, dedupe],
        &[totals, keyless],
    ] {
        assert!(races(", config.limit = 9", stages), "{stages:?}");
    }
    assert!(races(", config.limit = 9, count = 2", &[dedupe]));
}

#[test]
fn a_config_that_cannot_work_is_refused_with_its_remedy() {
    let window = |config| {
        format!("random: worker = 'window', config = {{ fields.c = 'count()', {config} }}")
    };
    let top = "random: worker = 'top', config = { n = 1, by = 'n' }".to_owned();
    let cases = [
        (vec![window("every = '1ms', over = '30d'")], "2592000000 slots"),
        (vec![window("every = '1s', history = 1000000000")], "1000000000 slots"),
        (vec![window("last = 1000000000")], "1000000000 slots"),
        (vec![window("every = '7m', over = '1h'")], "a multiple of `every`"),
        (vec![window("every = 60")], "such as \"90s\""),
        (vec![window("every = '0s'")], "expected a period"),
        (vec![window("every = '1m', gap = '1m'")], "just one of"),
        (vec![window("gap = '1m', fields.start = 'min(n)'")], "two fields called `start`"),
        (vec![window("gap = '1m', fields.x = 'mode(n)'")], "`mode` is no aggregate"),
        (vec![window("gap = '1m', fields.x = 'sum(n) / count()'")], "a `map` after the window"),
        (vec![window("gap = '1m', fields.x = 'quantile(n, 99)'")], "from 0 to 1"),
        (vec![window("gap = '1m', fields.x = 'sum(m)'")], "no field `m`"),
        (vec![window("every = '1m'"), window("every = '1h'")], "set `revise = false`"),
        (vec![top], "which endless input lacks"),
        (vec!["random: worker = 'dedupe'".to_owned()], "on endless input it is required"),
        (
            vec!["random: worker = 'counter', config = { min = 2, max = 1 }".to_owned()],
            "below `min`",
        ),
    ];
    for (stages, want) in cases {
        let message = refusals("", &Vec::from_iter(stages.iter().map(String::as_str)));
        assert!(message.contains(want), "{stages:?}: {message}");
    }
}
