use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use brisa::{Call, Error, Items, Result, Sink, worker};

use crate::support::*;

#[derive(Clone, Default)]
struct Lookup {
    in_flight: Arc<AtomicUsize>,
    most_in_flight: Arc<AtomicUsize>,
    was_busy: Arc<AtomicUsize>,
}

impl Call for Lookup {
    type In = Pair;
    type Out = Pair;

    fn concurrency(&self) -> usize {
        5
    }

    async fn call(&self, pair: &Pair) -> Result<Pair> {
        self.most_in_flight.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        // No call ends until five have overlapped, and then earlier ones end later.
        until(|| self.most_in_flight.load(SeqCst) >= 5).await;
        tokio::time::sleep(Duration::from_millis(4 - pair.1 % 5)).await;
        self.in_flight.fetch_sub(1, SeqCst);
        match pair.1 {
            10 => panic!("ten"),
            20 => Err(Error::reject("twenty")),
            30 if self.was_busy.fetch_add(1, SeqCst) == 0 => Err(Error::retry("busy")),
            _ => Ok(*pair),
        }
    }
}

#[tokio::test]
async fn calls_overlap_within_their_bound_and_land_in_order() {
    let (lookup, (sink, out)) = (Lookup::default(), collector());
    let own = lookup.clone();
    let rig = Rig::new().feeding("in", numbers(60, 1), "call").feeding(
        "call",
        worker!(move || own.clone()),
        "out",
    );
    let rig = rig.last("out", sink);
    assert_eq!(rig.run().await.unwrap().stage("call").unwrap().restarts, 1);
    assert_eq!(lookup.most_in_flight.load(SeqCst), 5);
    assert_eq!(
        out.all(),
        Vec::from_iter((0..60).filter(|n| ![10, 20].contains(n)).map(|n| (0, n)))
    );
    assert_eq!(rig.dead_pairs(), [(0, 10), (0, 20)]);
}

/// Is down for its first three tries, and takes only even numbers.
struct Picky(usize, Log<u64>);

impl Sink for Picky {
    type In = Pair;
    type Position = ();

    async fn write(&mut self, pairs: &Items<'_, Pair>, (): &mut ()) -> Result {
        let (even, odd): (Vec<_>, Vec<_>) =
            pairs.iter().enumerate().partition(|(_, pair)| pair.1 % 2 == 0);
        odd.into_iter().for_each(|(index, _)| pairs.reject(index, "odd"));
        self.0 += 1;
        if (2..5).contains(&self.0) {
            return Err(Error::retry("down"));
        }
        even.into_iter().for_each(|(_, pair)| _ = self.1.push(pair.1));
        Ok(())
    }
}

#[tokio::test]
async fn a_sink_that_is_down_is_retried_and_loses_nothing() {
    let written = Log::new();
    let own = written.clone();
    let rig = Rig::new()
        .feeding("in", numbers(100, 1), "out")
        .last("out", worker!(move || Picky(0, own.clone())));
    rig.run().await.unwrap();
    assert_eq!(written.all(), Vec::from_iter((0..100).step_by(2)));
    assert_eq!(rig.dead_pairs(), Vec::from_iter((1..100).step_by(2).map(|n| (0, n))));
}

#[tokio::test]
async fn a_call_that_fails_the_run_releases_the_drain_behind_it() {
    struct Fails;

    impl Call for Fails {
        type In = Pair;
        type Out = Pair;

        async fn call(&self, _: &Pair) -> Result<Pair> {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Err(Error::fatal("gone"))
        }
    }

    let mut rig = Rig::new().last("call", worker!(|| Fails));
    rig.settings.shutdown_deadline = PATIENCE * 2;
    let (master, sender, _receiver) = rig.around("call", brisa::Routing::Random);
    sender.send((0, 0)).await.unwrap();
    assert_eq!(eventually(master.wait()).await.unwrap_err().to_string(), "stage `call`: gone");
    failure(eventually(master.join()).await);
}

#[tokio::test]
async fn a_sink_with_a_long_round_trip_gets_large_batches() {
    struct Remote(Log<usize>);

    impl Sink for Remote {
        type In = Pair;
        type Position = ();

        async fn write(&mut self, pairs: &Items<'_, Pair>, (): &mut ()) -> Result {
            tokio::time::sleep(Duration::from_millis(30)).await;
            self.0.push(pairs.len());
            Ok(())
        }
    }

    let sizes = Log::new();
    let own = sizes.clone();
    let rig = Rig::new()
        .feeding("in", numbers(u64::MAX, 1), "out")
        .last("out", worker!(move || Remote(own.clone())));
    let _master = rig.start();
    until(|| sizes.all().iter().any(|size| *size >= 1000)).await;
}
