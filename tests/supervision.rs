use std::time::Duration;

use brisa::{Error, Items, Master, NoKey, Result, Routing, Sink, worker};

use crate::support::*;

fn panic_on(
    condition: impl Fn(&Pair) -> bool + Send + Sync,
) -> impl Fn(&Pair) -> Result + Send + Sync {
    move |pair| if condition(pair) { panic!("bad {pair:?}") } else { Ok(()) }
}

fn restarts(master: &Master, stage: &str) -> u64 {
    master.report().stage(stage).unwrap().restarts
}

/// Only a supervisor counts restarts, and only a new actor runs `start`.
#[tokio::test]
async fn the_supervisor_replaces_a_worker_which_keeps_its_state_and_queue() {
    let (starts, (sink, totals)) = (Log::new(), collector());
    let own = starts.clone();
    let worker = sum(panic_on(|pair| pair.1 % 100 == 7)).on_start(move || {
        own.push(());
        Ok(())
    });
    let rig = Rig::new()
        .stage("in", numbers(5000, 2), |stage| stage.target("sum", Routing::KeyHash))
        .stage("sum", worker.define(), |stage| stage.count(2).target("out", Routing::Random))
        .last("out", sink);
    let report = rig.run().await.unwrap();

    let total = |key| (0..5000).filter(|n| n % 2 == key && n % 100 != 7).sum();
    assert_eq!(sorted(totals.all()), [(0, total(0)), (1, total(1))]);
    assert_eq!(rig.dead_pairs(), Vec::from_iter((7..5000).step_by(100).map(|n| (1, n))));
    assert_eq!((report.stage("sum").unwrap().restarts, starts.len()), (50, 2 + 50));
    let reason = rig.dead_letters()[0]["reason"].as_str().unwrap().to_owned();
    assert!(reason.contains("supervision.rs:") && reason.ends_with("bad (1, 7)"), "{reason}");
}

#[tokio::test]
async fn what_a_call_did_before_it_panicked_stands_and_so_do_timers() {
    let worker = Scripted::<u32, u64>::new(|pair, total, context| {
        *total += pair.1;
        context.emit(*pair);
        context.set_timer("later", Duration::from_millis(20));
        panic!("too late");
    });
    let worker = worker.on("later", |total, context| {
        context.emit((99, *total));
        Ok(())
    });
    let rig = Rig::new().last("work", worker.define());
    let (master, sender, mut receiver) = rig.around("work", Routing::KeyHash);
    sender.send((1, 5)).await.unwrap();
    assert_eq!(eventually(receiver.recv()).await, Some((1, 5)));
    assert_eq!(eventually(receiver.recv()).await, Some((99, 5)));
    assert_eq!(restarts(&master, "work"), 1);
}

#[tokio::test]
async fn a_fused_stage_keeps_its_own_supervision_and_counts() {
    let (sink, out) = collector();
    let rig = Rig::new()
        .feeding("in", numbers(1000, 1), "first")
        .feeding("first", relay(|_| Ok(())).define(), "second")
        .feeding("second", relay(panic_on(|pair| pair.1 % 10 == 0)).define(), "out")
        .last("out", sink);
    let report = rig.run().await.unwrap();
    let facts = |name| {
        report.stage(name).map(|stage| (stage.fused, stage.handled, stage.restarts)).unwrap()
    };
    assert_eq!([facts("first"), facts("second")], [(true, 1000, 0), (true, 900, 100)]);
    assert_eq!(out.all(), Vec::from_iter((0..1000).filter(|n| n % 10 != 0).map(|n| (0, n))));
}

#[tokio::test]
async fn the_limit_counts_panics_with_no_item_handled_between() {
    let run = |in_a_row: u64| async move {
        let worker = relay(panic_on(move |pair| pair.1 % 10 < in_a_row)).define();
        let rig = Rig::new().feeding("in", numbers(100, 1), "work");
        rig.stage("work", worker, |stage| stage.restart_limit(3)).run().await
    };
    assert_eq!(run(2).await.unwrap().dead_letters(), 20);
    let reason = failure(run(3).await);
    assert!(reason.starts_with("stage `work` reached its `restart.limit` of 3"), "{reason}");
}

#[tokio::test]
async fn each_dynamic_worker_has_a_limit_of_its_own() {
    let run = |bad: fn(&Pair) -> bool| async move {
        let rig = Rig::new()
            .stage("in", numbers(1000, 100), |stage| stage.target("keys", Routing::Dynamic));
        rig.stage("keys", sum(panic_on(bad)).define(), |stage| stage.dynamic().restart_limit(3))
            .run()
            .await
    };
    assert_eq!(run(|pair| pair.1 / 100 % 3 != 0).await.unwrap().dead_letters(), 600);
    let reason = failure(run(|pair| pair.0 == 42).await);
    assert!(reason.starts_with("the worker for the key 42 in stage `keys` reached"), "{reason}");
}

#[tokio::test]
async fn a_rejected_item_is_a_dead_letter_and_no_restart() {
    let (sink, totals) = collector();
    let worker =
        sum(|pair| if pair.0 == 1 { Err("x".parse::<u8>().unwrap_err().into()) } else { Ok(()) });
    let rig = Rig::new()
        .feeding("in", numbers(4, 2), "sum")
        .feeding("sum", worker.define(), "out")
        .last("out", sink);
    assert_eq!(rig.run().await.unwrap().stage("sum").unwrap().restarts, 0);
    let letter = serde_json::json!({ "stage": "sum", "reason": "invalid digit found in string", "record": [1, 1] });
    assert_eq!(rig.dead_letters()[0], letter);
    assert_eq!(totals.all(), [(0, 2)], "a key with only rejected items has no total");
}

#[tokio::test]
async fn a_retry_brings_the_same_item_again() {
    let (tries, (sink, out)) = (Log::new(), collector());
    let own = tries.clone();
    let worker =
        relay(
            move |pair| {
                if (2..4).contains(&own.push(pair.1)) { Err(Error::retry("busy")) } else { Ok(()) }
            },
        );
    let rig = Rig::new()
        .feeding("in", numbers(3, 1), "work")
        .feeding("work", worker.define(), "out")
        .last("out", sink);
    assert_eq!(rig.run().await.unwrap().dead_letters(), 0);
    assert_eq!((tries.all(), out.all()), (vec![0, 1, 1, 1, 2], vec![(0, 0), (0, 1), (0, 2)]));
}

#[tokio::test]
async fn a_timer_that_panics_is_a_dead_letter() {
    let worker = Scripted::<u32, u64>::new(|_, _, context| {
        context.set_timer("alarm", Duration::ZERO);
        Ok(())
    });
    let rig = Rig::new().last("work", worker.on("alarm", |_, _| panic!("no bell")).define());
    let (master, sender, _receiver) = rig.around("work", Routing::KeyHash);
    sender.send((4, 0)).await.unwrap();
    until(|| restarts(&master, "work") == 1).await;
    assert_eq!(rig.dead_letters()[0]["record"], serde_json::json!({ "timer": "alarm", "key": 4 }));
}

struct Broken;

impl Sink for Broken {
    type In = Pair;
    type Position = ();

    async fn write(&mut self, _: &Items<'_, Pair>, (): &mut ()) -> Result {
        panic!("broken")
    }
}

#[tokio::test]
async fn what_cannot_be_restarted_ends_the_run_at_once() {
    let healthy = || sum(|_| Ok(()));
    let cases = [
        (worker!(|| Broken), "stage `work`: panicked at"),
        (
            healthy().on("finish", |_, _| panic!()).define(),
            "stage `work`: in `finish`: panicked at",
        ),
        (
            healthy().declaring(|stage| stage.combine(|_, _| panic!())).define(),
            "stage `work`: in a merge: panicked",
        ),
        (sum(|_| Err(Error::fatal("no disk"))).define(), "stage `work`: no disk"),
        (
            healthy().on_start(|| Err(Error::reject("no socket"))).define(),
            "stage `work`: no socket",
        ),
        (sum(|_| Err(Error::reject("no"))).define(), "stage `work` rejected every item"),
    ];
    for (worker, want) in cases {
        let reason = failure(
            Rig::new().feeding("in", numbers(10, 2), "work").last("work", worker).run().await,
        );
        assert!(reason.starts_with(want), "{reason}");
    }
}

#[tokio::test]
async fn after_a_failure_what_was_emitted_is_delivered_but_nothing_is_finished() {
    let ((rows, rows_out), (totals, totals_out)) = (collector(), collector());
    let fails = relay(|pair| if pair.1 == 500 { Err(Error::fatal("enough")) } else { Ok(()) });
    let rig = Rig::new()
        .feeding("in", numbers(u64::MAX, 2), "work")
        .stage("work", fails.define(), |stage| {
            stage.target("rows", Routing::Random).target("sum", Routing::KeyHash)
        })
        .feeding("sum", sum(|_| Ok(())).define(), "totals")
        .last("rows", rows)
        .last("totals", totals);
    failure(rig.run().await);
    assert_eq!((rows_out.len(), totals_out.len()), (500, 0));
}

#[tokio::test]
async fn a_dead_letter_that_cannot_be_written_fails_the_run() {
    let worker =
        Scripted::<NoKey, ()>::new(
            |pair, (), _| if pair.1 == 1 { Err(Error::reject("no")) } else { Ok(()) },
        );
    let mut rig = Rig::new().feeding("in", numbers(3, 1), "work").last("work", worker.define());
    rig.settings.dead_letters.as_mut().unwrap().push("no such folder");
    assert!(failure(rig.run().await).starts_with("cannot write dead letters to"));
}

#[tokio::test]
async fn a_dynamic_key_whose_only_item_panics_leaves_nothing_behind() {
    let rig = Rig::new()
        .stage("keys", sum(panic_on(|pair| pair.0 == 2)).define(), |stage| stage.dynamic());
    let (master, sender, totals) = rig.around("keys", Routing::Dynamic);
    sender.send_all([(1, 5), (2, 5)]).await.unwrap();
    master.stop().await.unwrap();
    assert_eq!(totals.collect().await, [(1, 5)]);
}

#[tokio::test]
async fn a_broadcast_that_panics_for_every_key_counts_as_one_panic() {
    let worker = sum(panic_on(|pair| pair.1 == 0)).define();
    let rig = Rig::new().stage("keys", worker, |stage| stage.restart_limit(2));
    let mut embedding = rig.embedding();
    let [keyed, all] =
        [Routing::KeyHash, Routing::All].map(|routing| embedding.sender::<Pair>("keys", routing));
    let master = rig.load(embedding);
    keyed.send_all((0..10).map(|key| (key, 1))).await.unwrap();
    master.wait().await.unwrap();
    all.send((0, 0)).await.unwrap();
    master.wait().await.unwrap();
    assert_eq!(rig.dead_letters().len(), 10);
    all.send((0, 0)).await.unwrap();
    assert!(eventually(master.wait()).await.is_err());
}

#[tokio::test]
async fn a_wait_hears_of_a_flush_that_failed() {
    struct FullDisk;

    impl Sink for FullDisk {
        type In = Pair;
        type Position = ();

        async fn write(&mut self, _: &Items<'_, Pair>, (): &mut ()) -> Result {
            // Long enough for the drain's question to be next in the queue.
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(())
        }

        async fn flush(&mut self) -> Result {
            Err(Error::fatal("full"))
        }
    }

    let rig = Rig::new().last("out", worker!(|| FullDisk));
    for _ in 0..10 {
        let mut embedding = rig.embedding();
        let sender = embedding.sender::<Pair>("out", Routing::Random);
        let master = rig.load(embedding);
        sender.send((0, 0)).await.unwrap();
        assert_eq!(eventually(master.wait()).await.unwrap_err().to_string(), "stage `out`: full");
    }
}
