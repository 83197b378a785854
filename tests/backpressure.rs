use std::sync::Arc;
use std::time::Duration;

use brisa::{Emitter, Flow, Generator, Items, Master, NoKey, Result, Routing, Sink, worker};

use crate::support::*;

fn handled(master: &Master, stage: &str) -> u64 {
    master.report().stage(stage).unwrap().handled
}

/// Takes this many items at full speed, and then never returns.
struct Stalls<T>(usize, std::marker::PhantomData<T>);

impl<T: brisa::Item> Sink for Stalls<T> {
    type In = T;
    type Position = usize;

    async fn write(&mut self, items: &Items<'_, T>, taken: &mut usize) -> Result {
        *taken += items.len();
        if *taken > self.0 { std::future::pending().await } else { Ok(()) }
    }
}

/// How many items the generator is ahead of the sink, once it has come to rest.
async fn backlog(rig: Rig, taken: u64) -> u64 {
    let mut rig = rig;
    rig.settings.shutdown_deadline = Duration::from_millis(1);
    let master = rig.start();
    until(|| handled(&master, "in") > taken).await;
    eventually(async {
        loop {
            let before = handled(&master, "in");
            tokio::time::sleep(Duration::from_millis(100)).await;
            if handled(&master, "in") == before {
                return before.saturating_sub(handled(&master, "out"));
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_stalled_sink_stops_the_generator_however_fast_it_was() {
    let rig = Rig::new()
        .stage("in", numbers(u64::MAX, 100), |stage| stage.target("work", Routing::KeyHash))
        .stage("work", relay(|_| Ok(())).define(), |stage| {
            stage.count(2).target("out", Routing::Random)
        })
        .last("out", worker!(|| Stalls::<Pair>(500_000, Default::default())));
    assert!(backlog(rig, 500_000).await * (size_of::<Pair>() as u64) < 5 << 20);
}

#[tokio::test]
async fn queues_are_bounded_by_what_items_hold_on_the_heap() {
    struct Pages(Arc<str>);

    impl Generator for Pages {
        type Out = Arc<str>;
        type Position = ();

        async fn generate(&mut self, (): &mut (), out: &mut Emitter<Arc<str>>) -> Result<Flow> {
            out.extend(std::iter::repeat_n(self.0.clone(), out.room()));
            Ok(Flow::More)
        }
    }

    let rig = Rig::new()
        .feeding("in", worker!(|| Pages("x".repeat(100_000).into())), "out")
        .last("out", worker!(|| Stalls::<Arc<str>>(5000, Default::default())));
    assert!(backlog(rig, 5000).await * 100_000 < 3 << 20);
}

fn slow() -> Scripted<NoKey, ()> {
    let worker = relay(|_| {
        std::thread::sleep(Duration::from_millis(1));
        Ok(())
    });
    worker.declaring(|stage| stage.blocking())
}

#[tokio::test]
async fn fast_stages_before_a_slow_one_queue_little() {
    let rig = Rig::new()
        .stage("in", numbers(u64::MAX, 100), |stage| stage.target("fast", Routing::KeyHash))
        .stage("fast", relay(|_| Ok(())).define(), |stage| {
            stage.count(2).target("slow", Routing::Random)
        })
        .last("slow", slow().define());
    let master = rig.start();
    until(|| handled(&master, "slow") > 300).await;
    let report = master.report();
    let backlog = report.stage("in").unwrap().handled - report.stage("slow").unwrap().handled;
    assert!(backlog < 1000, "{backlog}");
}

#[tokio::test]
async fn a_split_whose_one_branch_drops_everything_keeps_moving_through_drains() {
    let (sink, out) = collector();
    let drops = Scripted::<NoKey, u8>::new(|_, _, _| Ok(()));
    // The slow join keeps every queue tiny.
    let rig = Rig::new()
        .stage("in", numbers(600, 10), |stage| {
            stage.target("drops", Routing::Random).target("keeps", Routing::KeyHash)
        })
        .feeding("drops", drops.define(), "join")
        .stage("keeps", relay(|_| Ok(())).define(), |stage| {
            stage.count(2).target("join", Routing::Random)
        })
        .feeding("join", slow().define(), "out")
        .last("out", sink);
    let master = rig.start();
    while master.report().outcome.is_none() {
        let before = handled(&master, "in");
        eventually(master.wait()).await.unwrap();
        assert!(out.len() as u64 >= before);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(sorted(out.all().iter().map(|pair| pair.1).collect()), Vec::from_iter(0..600));
}

#[tokio::test]
async fn a_full_inbox_holds_up_neither_timers_nor_queries_nor_a_stop() {
    let (worker, beats) = slow().beating(Duration::from_millis(5));
    let master = Rig::new()
        .feeding("in", numbers(u64::MAX, 1), "slow")
        .last("slow", worker.define())
        .start();
    until(|| beats.len() >= 20).await;
    assert_eq!(eventually(master.worker_states::<()>("slow")).await.unwrap(), [()]);
    let report = eventually(master.stop()).await.unwrap();
    assert_eq!(report.stage("slow").unwrap().handled, report.stage("in").unwrap().handled);
}

#[tokio::test]
async fn one_item_and_then_silence_comes_out_by_itself() {
    let (sink, out) = collector();
    let rig = Rig::new()
        .stage("fused", relay(|_| Ok(())).define(), |stage| stage.target("keyed", Routing::KeyHash))
        .stage("keyed", relay(|_| Ok(())).define(), |stage| {
            stage.count(8).target("out", Routing::Random)
        })
        .last("out", sink);
    let (master, sender, receiver) = rig.around("fused", Routing::Random);
    drop(receiver);
    // Enough traffic first for batches to have grown.
    sender.send_all((0..50_000).map(|n| (n, 0))).await.unwrap();
    master.wait().await.unwrap();
    sender.send((1, 1)).await.unwrap();
    until(|| out.len() == 50_001).await;
}
