use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brisa::{
    Declaration, Emitter, Error, Flow, Generator, Items, Outcome, Result, Routing, Sink, worker,
};

use crate::support::*;

#[tokio::test]
async fn a_stop_handles_all_that_was_taken_in_finishes_and_flushes() {
    for (limit, outcome) in [(u64::MAX, Outcome::Stopped), (u64::MAX - 1, Outcome::Interrupted)] {
        let (sink, totals) = collector();
        let master = Rig::new()
            .stage("in", numbers(limit, 7), |stage| stage.target("sum", Routing::KeyHash))
            .stage("sum", sum(|_| Ok(())).define(), |stage| {
                stage.count(3).target("out", Routing::Random)
            })
            .last("out", sink)
            .start();
        until(|| master.report().stages[0].handled > 10_000).await;
        let report = eventually(master.stop()).await.unwrap();
        assert_eq!(report.outcome, Some(outcome));
        let total: u64 = totals.all().iter().map(|pair| pair.1).sum();
        assert_eq!(total, (0..report.stages[0].handled).sum::<u64>());
    }
}

#[tokio::test]
async fn a_waiting_generator_is_stopped_and_keeps_what_it_cannot_read_again() {
    struct Waits(Log<()>);

    impl Generator for Waits {
        type Out = Pair;
        type Position = ();

        fn declare(&self, stage: &mut Declaration<Self>) {
            stage.endless();
        }

        async fn generate(&mut self, (): &mut (), out: &mut Emitter<Pair>) -> Result<Flow> {
            out.emit((1, 1));
            self.0.push(());
            std::future::pending().await
        }
    }

    let (calls, (sink, out)) = (Log::new(), collector());
    let own = calls.clone();
    let master = Rig::new()
        .feeding("in", worker!(move || Waits(own.clone())), "out")
        .last("out", sink)
        .start();
    until(|| calls.len() == 1).await;
    eventually(master.wait()).await.unwrap();
    eventually(master.stop()).await.unwrap();
    assert_eq!((calls.len(), out.all()), (1, vec![(1, 1)]));
}

#[tokio::test]
async fn a_worker_that_spins_is_reported_and_abandoned_while_others_go_on() {
    let (logs, released, (sink, out)) =
        (capture_logs(), Arc::new(AtomicBool::new(false)), collector());
    let own = released.clone();
    let spins = relay(move |_| {
        while !own.load(Relaxed) {
            std::hint::spin_loop();
        }
        Ok(())
    });
    let mut rig = Rig::new()
        .feeding("lender", numbers(u64::MAX, 1), "spinner")
        .last("spinner", spins.define())
        .feeding("healthy", numbers(1000, 1), "out")
        .last("out", sink);
    rig.settings.shutdown_deadline = Duration::from_millis(100);
    let master = rig.start();
    until(|| out.len() == 1000 && logs().contains("stage `spinner` has held its thread")).await;
    assert!(!logs().contains("stage `lender` has held"));
    let reason = failure(eventually(master.stop()).await);
    released.store(true, Relaxed);
    assert!(reason.starts_with("stage `spinner` was abandoned"), "{reason}");
}

#[tokio::test]
async fn workers_that_declare_blocking_take_no_data_thread() {
    let meeting = Arc::new(std::sync::Barrier::new(5));
    let meets = relay(move |_| {
        meeting.wait();
        Ok(())
    });
    let rig = Rig::new()
        .stage("in", numbers(3, 1), |stage| stage.target("meet", Routing::All))
        .stage("meet", meets.declaring(|stage| stage.blocking()).define(), |stage| stage.count(5));
    assert_eq!(rig.run().await.unwrap().stage("meet").unwrap().handled, 15);
}

#[tokio::test]
async fn a_destination_that_stays_down_cannot_hang_a_stop() {
    struct Down;

    impl Sink for Down {
        type In = Pair;
        type Position = ();

        async fn write(&mut self, _: &Items<'_, Pair>, (): &mut ()) -> Result {
            Err(Error::retry("refused"))
        }
    }

    let mut rig = Rig::new()
        .feeding("in", numbers(u64::MAX, 1), "relay")
        .feeding("relay", relay(|_| Ok(())).define(), "out")
        .last("out", worker!(|| Down));
    rig.settings.shutdown_deadline = Duration::from_millis(500);
    let master = rig.start();
    until(|| master.report().stages[1].emitted > 0).await;
    assert!(failure(eventually(master.stop()).await).starts_with("stage `out` was abandoned"));
}

#[tokio::test]
async fn a_stop_pauses_generators_even_while_a_senders_items_are_stuck() {
    let stuck = relay(|_| Err(Error::retry("down")));
    let mut rig = Rig::new()
        .feeding("in", numbers(u64::MAX, 1), "healthy")
        .last("healthy", sum(|_| Ok(())).define())
        .last("stuck", stuck.define());
    rig.settings.shutdown_deadline = Duration::from_millis(500);
    let mut embedding = rig.embedding();
    let sender = embedding.sender::<Pair>("stuck", Routing::Random);
    sender.send_all([(0, 0); 1000]).await.unwrap();
    assert!(failure(eventually(rig.load(embedding).stop()).await).contains("was abandoned"));
}
