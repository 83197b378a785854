use std::sync::{Arc, Mutex};
use std::time::Duration;

use brisa::{Declaration, Emitter, Error, Flow, Generator, Result, worker};

use crate::support::*;

/// Emits two numbers a call, up to 10, and then asks `after` how the call went.
struct Twos<F>(F);

impl<F: Fn(u64) -> Result + Send + 'static> Generator for Twos<F> {
    type Out = Pair;
    type Position = u64;

    async fn generate(&mut self, next: &mut u64, out: &mut Emitter<Pair>) -> Result<Flow> {
        out.extend([(0, *next), (0, *next + 1)]);
        *next += 2;
        self.0(*next)?;
        Ok(if *next < 10 { Flow::More } else { Flow::End })
    }
}

fn rig(
    after: impl Fn(u64) -> Result + Clone + Send + Sync + 'static,
) -> (Rig, impl Fn() -> Vec<u64>) {
    let (sink, out) = collector();
    let twos = worker!(move || Twos(after.clone()));
    let rig = Rig::new()
        .stage("in", twos, |stage| stage.restart_limit(3).target("out", brisa::Routing::Random));
    (rig.last("out", sink), move || out.all().into_iter().map(|pair| pair.1).collect())
}

#[tokio::test]
async fn a_panic_restarts_it_from_its_last_delivered_batch() {
    let calls = Log::new();
    let (rig, out) = rig(move |_| if calls.push(()) % 3 != 0 { panic!("flaky") } else { Ok(()) });
    assert_eq!(rig.run().await.unwrap().stage("in").unwrap().restarts, 10);
    assert_eq!(out(), Vec::from_iter(0..10));
}

#[tokio::test]
async fn one_that_keeps_panicking_fails_the_run() {
    let (rig, out) = rig(|next| if next == 6 { panic!("stuck") } else { Ok(()) });
    assert!(failure(rig.run().await).starts_with("stage `in` reached its `restart.limit` of 3"));
    assert_eq!(out(), [0, 1, 2, 3]);
}

#[tokio::test]
async fn what_it_emitted_before_an_error_is_delivered() {
    let (retries, out) = rig(|next| if next == 4 { Err(Error::retry("later")) } else { Ok(()) });
    retries.run().await.unwrap();
    assert_eq!(out(), Vec::from_iter(0..10));

    let (fails, out) =
        rig(|next| if next == 4 { Err(std::io::Error::other("gone").into()) } else { Ok(()) });
    assert_eq!(failure(fails.run().await), "stage `in`: gone");
    assert_eq!(out(), [0, 1, 2, 3]);
}

#[tokio::test]
async fn with_no_position_to_go_back_to_a_panic_keeps_what_was_emitted() {
    struct Pipe(Log<()>);

    impl Generator for Pipe {
        type Out = Pair;
        type Position = ();

        async fn generate(&mut self, (): &mut (), out: &mut Emitter<Pair>) -> Result<Flow> {
            let taken = self.0.push(());
            out.emit((0, taken as u64));
            if taken == 1 { panic!("after taking one") } else { Ok(Flow::End) }
        }
    }

    let (taken, (sink, out)) = (Log::new(), collector());
    Rig::new()
        .feeding("in", worker!(move || Pipe(taken.clone())), "out")
        .last("out", sink)
        .run()
        .await
        .unwrap();
    assert_eq!(out.all(), [(0, 1), (0, 2)]);
}

/// Each batch is one second on. The second worker is slow, and ends early.
struct Racer(Arc<Mutex<Vec<(usize, i64)>>>);

impl Generator for Racer {
    type Out = u64;
    type Position = i64;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
        stage.watermark(brisa::Watermark::Manual);
        stage.max_lead(Duration::from_secs(3));
    }

    async fn generate(&mut self, second: &mut i64, out: &mut Emitter<u64>) -> Result<Flow> {
        let index = out.place().index();
        if index == 1 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        *second += 1;
        self.0.lock().unwrap().push((index, *second));
        out.watermark(brisa::Time::from_secs(*second));
        Ok(if *second < [100, 20][index] { Flow::More } else { Flow::End })
    }
}

#[tokio::test]
async fn a_worker_waits_for_a_slower_one_until_that_ends() {
    let turns = Arc::new(Mutex::new(Vec::new()));
    let (own, drop_all) = (turns.clone(), || brisa::FilterMap::new(|_: &u64| None::<()>));
    let workers = brisa::Registry::new()
        .with("racer", worker!(move || Racer(own.clone())))
        .with("drop", worker!(move || drop_all()));
    let mut master = brisa::Master::start(workers).unwrap();
    let text = "generating.in = { worker = 'racer', count = 2, targets.out = 'random' }\nprocessing.out.worker = 'drop'";
    master.load(brisa::Topology::parse(text).unwrap()).unwrap();
    eventually(master.join()).await.unwrap();
    let mut reached = [0, 0];
    for &(index, second) in &*turns.lock().unwrap() {
        reached[index] = second;
        assert!(reached[1] == 20 || reached[0] <= reached[1] + 4, "{reached:?}");
    }
    assert_eq!(reached, [100, 20]);
}
