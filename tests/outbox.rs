//! Sinks that cannot take their output back, and checkpoints beside workers that hold things up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brisa::{
    Declaration, Definition, Emitter, Error, Flow, Generator, Items, Outcome, Result, Routing,
    Sink, worker,
};

use crate::support::*;

/// It logs each try, with the item's id.
#[derive(Clone)]
struct Broker {
    is_up: Arc<AtomicBool>,
    has_outbox: bool,
    tried: Log<(String, Pair)>,
}

impl Broker {
    fn new(is_up: bool) -> Self {
        Self { is_up: Arc::new(is_up.into()), has_outbox: true, tried: Log::new() }
    }

    fn define(&self) -> Definition {
        let own = self.clone();
        worker!(move || own.clone())
    }
}

impl Sink for Broker {
    type In = Pair;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        if self.has_outbox {
            stage.outbox();
        }
    }

    async fn write(&mut self, pairs: &Items<'_, Pair>, (): &mut ()) -> Result {
        pairs
            .iter()
            .enumerate()
            .for_each(|(index, pair)| _ = self.tried.push((pairs.id(index), *pair)));
        if self.is_up.load(Relaxed) { Ok(()) } else { Err(Error::retry("it is down")) }
    }
}

#[tokio::test]
async fn an_item_brings_its_checkpoint_forward_and_outlasts_a_stop_with_its_id() {
    let (folder, down, up) = (Folder::new(), Broker::new(false), Broker::new(true));
    for broker in [&down, &up, &up] {
        let rig = Rig::saving_in(&folder).last("out", broker.define());
        let mut embedding = rig.embedding();
        let sender = embedding.sender::<Pair>("out", Routing::Random);
        let master = rig.load(embedding);
        if down.tried.len() == 0 {
            sender.send((1, 1)).await.unwrap();
        }
        until(|| broker.tried.len() > 0).await;
        if up.tried.len() == 0 {
            assert!(folder.brisa(&["state", "t.state"]).stdout.contains(r#""outbox":1"#));
        }
        assert_eq!(eventually(master.stop()).await.unwrap().outcome, Some(Outcome::Stopped));
    }
    assert_eq!(up.tried.all(), down.tried.all()[..1]);
}

#[tokio::test]
async fn a_dead_destination_stops_the_generator_and_a_reload_that_mends_it_loses_nothing() {
    let (folder, down, up) = (Folder::new(), Broker::new(false), Broker::new(true));
    let mut rig = Rig::saving_in(&folder)
        .feeding("in", numbers(u64::MAX, 1), "out")
        .last("out", down.define());
    rig.settings.checkpoint_every = Duration::from_millis(1);
    let master = rig.start();
    let brought = || master.report().stages[0].emitted;
    until(|| down.tried.all().iter().filter(|(_, pair)| pair.1 == 0).count() > 8).await;
    assert!(brought() < 1_500_000, "{}", brought());
    eventually(master.reload(rig.topology())).await.unwrap();
    eventually(master.stop()).await.unwrap();

    let master = Rig::saving_in(&folder)
        .feeding("in", numbers(u64::MAX, 1), "out")
        .last("out", up.define())
        .start();
    let before = master.report().stages[0].emitted;
    until(|| up.tried.len() as u64 > before).await;
    eventually(master.stop()).await.unwrap();
    assert!(up.tried.all().iter().map(|(_, pair)| pair.1).eq(0..up.tried.len() as u64));
}

#[tokio::test]
async fn a_stage_that_keeps_retrying_holds_up_no_other_branch_and_declines_a_reload() {
    let (folder, broker) = (Folder::new(), Broker { has_outbox: false, ..Broker::new(false) });
    let (sink, seen) = collector();
    let mut rig = (Rig::saving_in(&folder)
        .feeding("one", numbers(1, 1), "stuck")
        .last("stuck", broker.define()))
    .feeding("many", numbers(u64::MAX, 1), "slow")
    .feeding(
        "slow",
        relay(|_| {
            std::thread::sleep(Duration::from_millis(1));
            Ok(())
        })
        .declaring(|stage| stage.blocking())
        .define(),
        "out",
    )
    .last("out", sink);
    rig.settings.checkpoint_every = Duration::from_millis(5);
    let master = rig.start();
    until(|| broker.tried.len() > 0).await;
    let declined = eventually(master.reload(rig.topology())).await.unwrap_err().to_string();
    assert!(declined.contains("stage `stuck` keeps retrying"), "{declined}");
    let before = seen.len();
    until(|| seen.len() > before + 200).await;
    broker.is_up.store(true, Relaxed);
    eventually(master.stop()).await.unwrap();
}

#[tokio::test]
async fn a_generator_that_blocks_in_a_call_holds_up_no_checkpoint() {
    #[derive(Clone)]
    struct Waits(Arc<std::sync::Barrier>);

    impl Generator for Waits {
        type Out = Pair;
        type Position = u64;

        fn declare(&self, stage: &mut Declaration<Self>) {
            stage.blocking();
        }

        async fn generate(&mut self, _: &mut u64, out: &mut Emitter<Pair>) -> Result<Flow> {
            self.0.wait();
            self.0.wait();
            out.emit((1, 1));
            Ok(Flow::End)
        }
    }

    let (folder, barrier, (sink, seen)) =
        (Folder::new(), Arc::new(std::sync::Barrier::new(2)), collector());
    let waits = Waits(barrier.clone());
    let master = Rig::saving_in(&folder)
        .feeding("in", worker!(move || waits.clone()), "out")
        .last("out", sink)
        .start();
    barrier.wait();
    eventually(master.checkpoint()).await.unwrap();
    barrier.wait();
    eventually(master.join()).await.unwrap();
    assert_eq!(seen.all(), [(1, 1)]);
}

#[tokio::test]
async fn a_split_whose_one_branch_drops_everything_keeps_moving_through_checkpoints() {
    let (folder, (sink, seen)) = (Folder::new(), collector());
    let mut rig = Rig::saving_in(&folder)
        .stage("in", numbers(300_000, 7), |stage| {
            stage.target("keeps", Routing::Random).target("drops", Routing::Random)
        })
        .feeding("keeps", relay(|_| Ok(())).define(), "out")
        .feeding("drops", Scripted::<u32, u64>::new(|_, _, _| Ok(())).define(), "out")
        .last("out", sink);
    rig.settings.checkpoint_every = Duration::from_micros(1);
    assert!(rig.run().await.unwrap().checkpoints.unwrap().taken > 1);
    assert!(seen.all().iter().map(|pair| pair.1).eq(0..300_000));
}

#[test]
fn items_that_a_checkpoint_must_hold_need_serde() {
    #[derive(Clone, Debug)]
    struct Opaque;

    impl Sink for Opaque {
        type In = Self;
        type Position = ();

        async fn write(&mut self, _: &Items<'_, Self>, (): &mut ()) -> Result {
            Ok(())
        }
    }

    let rig = Rig::new().stage("s", worker!(|| Opaque), |stage| stage.ordered(true));
    let mut embedding = rig.embedding();
    let _sender = embedding.opaque_sender::<Opaque>("s", Routing::Random);
    assert!(rig.try_load(embedding).err().unwrap().to_string().contains("cannot save `Opaque`"));
}
