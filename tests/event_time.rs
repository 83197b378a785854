//! Watermarks on endless input, and `ordered`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brisa::{
    Embedding, Master, Receiver, Record, RecordKey, Routing, Sender, Settings, Time, Topology,
    Watermark,
};
use serde_json::{Value, json};

use crate::support::*;

const WINDOW: &str = "worker = 'window', config = { every = '2s', fields.n = 'count()' }";

/// One stage, with ways in and out.
struct Live {
    master: Master,
    senders: Vec<Sender<Record>>,
    out: Receiver<Record>,
    folder: Folder,
}

impl Live {
    fn start(stage: &str, senders: usize, watermark: Watermark) -> Self {
        let (folder, topology) =
            (Folder::new(), Topology::parse(&format!("processing.s = {{ {stage} }}")).unwrap());
        let mut embedding = Embedding::new(topology).watermark(watermark);
        let senders = (0..senders).map(|_| embedding.sender("s", Routing::Random)).collect();
        let out = embedding.receiver("s");
        let settings =
            Settings { dead_letters: Some(folder.path("dead.jsonl")), ..Settings::default() };
        let mut master = Master::start_with(brisa::builtins(), settings).unwrap();
        master.load(embedding).unwrap();
        Self { master, senders, out, folder }
    }

    async fn send(&self, sender: usize, times: impl IntoIterator<Item = i64>) {
        for time in times {
            self.senders[sender]
                .send_at(Time::from_secs(time), Record::new().with("k", time).with("v", 1))
                .await
                .unwrap();
        }
    }

    async fn next(&mut self) -> Value {
        serde_json::to_value(eventually(self.out.recv()).await.unwrap()).unwrap()
    }

    /// Its start, count and revision.
    async fn next_window(&mut self) -> Value {
        let row = self.next().await;
        json!([seconds(&row["start"]), row["n"], row["revision"]])
    }
}

const AT_ONCE: Watermark = Watermark::Behind(Duration::ZERO);

#[tokio::test]
async fn a_wild_time_closes_nothing_and_quiet_closes_the_last_window() {
    let mut live = Live::start(WINDOW, 1, AT_ONCE);
    let tomorrow = Time::now().as_nanos() / 1_000_000_000 + 86_400;
    live.send(0, [100, 86_500, 101, tomorrow, 102, 103]).await;
    assert_eq!(
        [live.next_window().await, live.next_window().await],
        [json!([100, 2, 0]), json!([102, 2, 0])]
    );
    live.send(0, [-999, 103]).await;
    assert_eq!(live.next_window().await, json!([102, 3, 1]));
    live.master.wait().await.unwrap();
    let letters = live.folder.read("dead.jsonl");
    assert!(
        letters.lines().count() == 2
            && letters.contains("`max_ahead`")
            && letters.contains("`history`"),
        "{letters}"
    );
}

#[tokio::test]
async fn an_input_that_starts_later_is_on_time() {
    let mut live = Live::start(WINDOW, 2, Watermark::Manual);
    live.send(0, [1000, 1001]).await;
    live.senders[0].watermark(Time::from_secs(1001)).await.unwrap();
    live.master.wait().await.unwrap();
    live.send(1, [10]).await;
    live.senders[1].watermark(Time::from_secs(12)).await.unwrap();
    assert_eq!(live.next_window().await, json!([10, 1, 0]));
}

#[tokio::test]
async fn windows_close_though_one_input_has_had_nothing() {
    let mut live = Live::start(WINDOW, 2, AT_ONCE);
    live.send(0, [100, 110, 111]).await;
    assert_eq!(live.next_window().await, json!([100, 1, 0]));
    live.send(1, [101]).await;
    let rows = [live.next_window().await, live.next_window().await];
    assert!(rows.contains(&json!([100, 2, 1])), "{rows:?}");
}

#[tokio::test]
async fn blocked_input_is_not_quiet() {
    let is_open = Arc::new(AtomicBool::new(false));
    let (own, late) = (is_open.clone(), Log::new());
    let seen = late.clone();
    let stalled = Scripted::<u32, ()>::new(move |pair, (), context| {
        if !own.load(Relaxed) {
            return Err(brisa::Error::retry("it is down"));
        }
        if context.time() < context.watermark() {
            seen.push(*pair);
        }
        Ok(())
    });
    let rig = Rig::new().last("stalled", stalled.define());
    let mut embedding = rig.embedding().watermark(Watermark::Behind(Duration::from_secs(60)));
    let senders = [(); 2].map(|()| embedding.sender::<Pair>("stalled", Routing::KeyHash));
    // Both have a backlog from the start, whose last items are as early as is still on time.
    for sender in &senders {
        for n in 0..1000 {
            sender.send_at(Time::from_secs(if n < 900 { 100 } else { 40 }), (0, n)).await.unwrap();
        }
    }
    let master = rig.load(embedding);
    tokio::time::sleep(Duration::from_millis(2500)).await;
    is_open.store(true, Relaxed);
    drop(senders);
    assert_eq!(eventually(master.join()).await.unwrap().stage("stalled").unwrap().handled, 2000);
    assert_eq!(late.len(), 0);
}

#[tokio::test]
async fn keys_that_have_expired_leave_nothing_behind() {
    let stages = [
        "worker = 'window', config = { every = '2s', over = '4s', fields.n = 'count()' }",
        "worker = 'window', config = { gap = '2s', fields.n = 'count()' }",
        "worker = 'ttl', config.fields.v = '5s'",
        "worker = 'dedupe', config.within = '5s'",
        "worker = 'counter', config = { reset = '5s', emit = 'each' }",
    ];
    for stage in stages {
        let live = Live::start(&format!("key = 'k', {stage}"), 1, Watermark::Manual);
        let live_keys = async || {
            live.master.wait().await.unwrap();
            live.master.live_keys("s").await.unwrap()
        };
        live.send(0, 0..1000).await;
        assert_eq!(live_keys().await, 1000, "{stage}");
        live.senders[0].watermark(Time::from_secs(2000)).await.unwrap();
        assert_eq!(live_keys().await, 0, "{stage}");
    }
}

#[tokio::test]
async fn an_endless_counter_emits_only_the_keys_that_changed() {
    let mut live =
        Live::start("worker = 'counter', key = 'k', config.emit_every = '5ms'", 1, AT_ONCE);
    for (key, total) in [(1, 1), (2, 1), (1, 2)] {
        live.send(0, [key]).await;
        assert_eq!(live.next().await, json!({ "k": key, "total": total }));
    }
    live.master.stop().await.unwrap();
    assert_eq!(live.out.collect().await.len(), 0);
}

#[tokio::test]
async fn ordered_items_wait_for_the_watermark_and_a_late_one_is_a_dead_letter() {
    let mut live = Live::start(
        "worker = 'dedupe', key = 'k', ordered = true, config.within = '1s'",
        2,
        Watermark::Manual,
    );
    live.send(0, [5, 1, 4]).await;
    live.send(1, [3, 2]).await;
    for sender in &live.senders {
        sender.watermark(Time::from_secs(4)).await.unwrap();
    }
    live.master.wait().await.unwrap();
    let keys = |rows: Vec<Record>| {
        Vec::from_iter(rows.iter().map(|row| row.get("k").unwrap().as_i64().unwrap()))
    };
    assert_eq!(keys(live.out.take_ready()), [1, 2, 3]);
    assert!(
        live.master.state::<_, Option<Time>>("s", &RecordKey::new([1])).await.unwrap().is_none()
    );
    live.send(1, [0]).await;
    live.master.stop().await.unwrap();
    assert_eq!(keys(live.out.collect().await), [4, 5]);
    assert!(live.folder.read("dead.jsonl").contains("too late for `ordered`"));
}

#[test]
fn a_file_gives_the_same_rows_fast_and_slowly_and_a_sink_can_be_ordered() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    folder.write(
        "in.jsonl",
        String::from_iter((0..300).map(|n| format!("{{\"t\":{}}}\n", n - random.i32(0..12)))),
    );
    let [fast, slow] = ["", ", rate = 1000"].map(|rate| {
        folder.chain(
            &format!("path = 'in.jsonl', time = 't', max_delay = '3s'{rate}"),
            &[WINDOW],
            "path = '-'",
        );
        folder.run(0).stdout
    });
    assert!(fast == slow && fast.contains(r#""revision":1"#));

    folder.chain(
        "path = 'in.jsonl', time = 't'",
        &["worker = 'debug', count = 3"],
        "path = 'out.jsonl' }, ordered = true, restart = { limit = 1",
    );
    folder.run(0);
    let rows = folder.rows("out.jsonl");
    assert!(rows.len() == 300 && rows.is_sorted_by_key(|row| row["t"].as_i64()));
}

#[test]
fn a_glob_holds_the_watermark_until_its_files_are_read() {
    let folder = Folder::new();
    folder.write("day2.csv", "t\n5000\n5001\n");
    folder.write("day10.csv", "t\n0\n1\n");
    folder.chain(
        "path = 'day*.csv', time = 't', max_delay = '0s'",
        &[WINDOW],
        "path = 'out.jsonl'",
    );
    folder.run(0);
    let rows =
        folder.rows("out.jsonl").into_iter().map(|row| json!([seconds(&row["start"]), row["n"]]));
    assert_eq!(Value::from_iter(rows), json!([[0, 2], [5000, 2]]));
}
