use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brisa::{Error, Routing};

use crate::support::*;

fn combined(worker: Scripted<u32, u64>) -> brisa::Definition {
    worker.declaring(|stage| stage.combine(|total, part| *total += part)).define()
}

async fn totals(
    items: u64,
    keys: u32,
    worker: brisa::Definition,
) -> (Rig, brisa::Report, Vec<Pair>) {
    let (sink, out) = collector();
    let rig = Rig::new()
        .stage("in", numbers(items, keys), |stage| stage.count(2).target("sum", Routing::KeyHash))
        .stage("sum", worker, |stage| stage.count(3).target("out", Routing::Random))
        .last("out", sink);
    let report = rig.run().await.unwrap();
    (rig, report, sorted(out.all()))
}

fn model(numbers: impl Iterator<Item = u64>, keys: u32) -> Vec<Pair> {
    let mut totals = BTreeMap::new();
    numbers.for_each(|n| *totals.entry((n % u64::from(keys)) as u32).or_default() += n);
    totals.into_iter().collect()
}

#[tokio::test]
async fn few_parts_cross_for_many_items_and_refused_items_are_dead_letters() {
    static MERGES: AtomicU64 = AtomicU64::new(0);
    let worker = sum(|pair| match pair.1 {
        5 => panic!("five"),
        6 => Err(Error::reject("six")),
        _ => Ok(()),
    });
    let worker = worker.declaring(|stage| {
        stage.combine(|total, part| {
            MERGES.fetch_add(1, Relaxed);
            *total += part;
        });
    });
    let (rig, report, got) = totals(100_000, 10, worker.define()).await;
    assert_eq!(got, model((0..100_000).filter(|n| ![5, 6].contains(n)), 10));
    assert_eq!(sorted(rig.dead_pairs()), [(5, 5), (6, 6)]);
    let stage = report.stage("sum").unwrap();
    assert_eq!((stage.handled, stage.emitted, stage.restarts), (99_998, 10, 1));
    assert!((10..50_000).contains(&MERGES.load(Relaxed)), "{MERGES:?}");
}

#[tokio::test]
async fn it_stops_while_keys_do_not_repeat() {
    static MERGES: AtomicU64 = AtomicU64::new(0);
    let worker = sum(|_| Ok(())).declaring(|stage| {
        stage.combine(|total, part| {
            MERGES.fetch_add(1, Relaxed);
            *total += part;
        });
    });
    let (_, report, got) = totals(400_000, 300_000, worker.define()).await;
    assert_eq!(got, model(0..400_000, 300_000));
    assert_eq!(report.stage("sum").unwrap().handled, 400_000);
    assert!(MERGES.load(Relaxed) < 350_000, "{MERGES:?}");
}

#[tokio::test]
async fn a_part_arrives_without_more_input_and_before_a_wait_ends() {
    let rig = Rig::new().stage("sum", combined(sum(|_| Ok(()))), |stage| stage.count(2));
    let (master, sender, _receiver) = rig.around("sum", Routing::KeyHash);
    let total = || master.state::<u32, u64>("sum", &1);
    sender.send((1, 5)).await.unwrap();
    eventually(async {
        while total().await.unwrap() != Some(5) {
            tokio::task::yield_now().await
        }
    })
    .await;
    sender.send((1, 5)).await.unwrap();
    master.wait().await.unwrap();
    assert_eq!(total().await.unwrap(), Some(10));
}

#[tokio::test]
async fn a_combining_worker_that_emits_fails_the_run_rather_than_lose_it() {
    let emits = Scripted::<u32, u64>::new(|pair, _, context| {
        context.emit(*pair);
        Ok(())
    });
    let rig = Rig::new().feeding("in", numbers(10, 2), "sum").last("sum", combined(emits));
    assert!(failure(rig.run().await).contains("`process` may only update its state"));
}

#[tokio::test]
async fn open_sees_the_first_items_time_and_can_refuse_a_key() {
    let worker = sum(|_| Ok(())).on("open", |_, context| match *context.key() {
        2 => Err(Error::reject("not two")),
        key => {
            context.emit((key, context.time().as_nanos() as u64));
            Ok(())
        }
    });
    let rig = Rig::new().stage("sum", combined(worker), |stage| stage.count(2));
    let (master, sender, out) = rig.around("sum", Routing::KeyHash);
    for (time, pair) in [(70, (1, 1)), (80, (1, 2)), (90, (2, 4))] {
        sender.send_at(brisa::Time::from_nanos(time), pair).await.unwrap();
    }
    master.stop().await.unwrap();
    assert_eq!((out.collect().await, rig.dead_pairs()), (vec![(1, 70), (1, 3)], vec![(2, 4)]));
}
