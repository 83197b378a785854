use std::collections::{BTreeMap, BTreeSet};

use brisa::{Context, Input, NoKey, Output, Routing};

use crate::support::*;

/// The pairs that each of three workers got, in the order that it got them.
async fn spread(routing: Routing) -> BTreeMap<usize, Vec<Pair>> {
    let log = Log::new();
    let seen = log.clone();
    let note = Scripted::<NoKey, ()>::new(move |pair, (), context| {
        seen.push((context.place().index(), *pair));
        Ok(())
    });
    let rig = Rig::new().stage("in", numbers(30_000, 300), |stage| stage.target("note", routing));
    rig.stage("note", note.define(), |stage| stage.count(3)).run().await.unwrap();
    let mut by_worker = BTreeMap::<_, Vec<Pair>>::new();
    log.all()
        .into_iter()
        .for_each(|(worker, pair)| by_worker.entry(worker).or_default().push(pair));
    assert_eq!(by_worker.len(), 3);
    assert!(by_worker.values().all(|pairs| pairs.is_sorted_by_key(|pair| pair.1)));
    by_worker
}

fn values(by_worker: BTreeMap<usize, Vec<Pair>>) -> Vec<u64> {
    sorted(by_worker.into_values().flatten().map(|pair| pair.1).collect())
}

#[tokio::test]
async fn all_reaches_every_worker() {
    assert_eq!(
        values(spread(Routing::All).await),
        Vec::from_iter((0..30_000).flat_map(|n| [n; 3]))
    );
}

#[tokio::test]
async fn random_reaches_one_worker() {
    assert_eq!(values(spread(Routing::Random).await), Vec::from_iter(0..30_000));
}

#[tokio::test]
async fn keyhash_gives_each_key_one_owner() {
    let by_worker = spread(Routing::KeyHash).await;
    let keys = |pairs: &Vec<Pair>| BTreeSet::from_iter(pairs.iter().map(|pair| pair.0)).len();
    assert_eq!(by_worker.values().map(keys).sum::<usize>(), 300);
    assert_eq!(values(by_worker), Vec::from_iter(0..30_000));
}

#[tokio::test]
async fn random_passes_over_a_worker_that_is_backed_up() {
    let (gate, (sink, out)) = (std::sync::Arc::new(std::sync::RwLock::new(())), collector());
    let own = gate.clone();
    let stalls = Scripted::<NoKey, ()>::new(move |pair, (), context| {
        if context.place().index() == 0 {
            drop(own.read());
        }
        context.emit(*pair);
        Ok(())
    });
    let rig = Rig::new().feeding("in", numbers(50_000, 1), "work").last("out", sink);
    let stalls = stalls.declaring(|stage| stage.blocking()).define();
    let rig = rig.stage("work", stalls, |stage| stage.count(2).target("out", Routing::Random));
    let master = {
        let _closed = gate.write();
        let master = rig.start();
        let began = std::time::Instant::now();
        while out.len() < 49_900 {
            assert!(began.elapsed() < PATIENCE, "only {} got past", out.len());
            std::thread::yield_now();
        }
        master
    };
    master.join().await.unwrap();
    assert_eq!(out.len(), 50_000);
}

#[tokio::test]
async fn a_dynamic_worker_starts_retires_and_starts_again_in_order() {
    const OPENED: u64 = u64::MAX;
    let in_threes = Scripted::<u32, u64>::new(|pair, seen, context| {
        context.emit(*pair);
        *seen += 1;
        if *seen == 3 {
            context.retire();
        }
        Ok(())
    });
    let in_threes = in_threes.on("open", |_, context| {
        context.emit((*context.key(), OPENED));
        Ok(())
    });
    let rig = Rig::new().stage("keys", in_threes.define(), |stage| stage.dynamic());
    let (master, sender, mut receiver) = rig.around("keys", Routing::Dynamic);
    sender.send_all((0..7).flat_map(|n| [(1, n), (2, n)])).await.unwrap();
    master.wait().await.unwrap();
    let first = receiver.take_ready().into_iter().filter(|pair| pair.0 == 1).map(|pair| pair.1);
    assert_eq!(Vec::from_iter(first), [OPENED, 0, 1, 2, OPENED, 3, 4, 5, OPENED, 6]);
    assert_eq!(master.state::<u32, u64>("keys", &2).await.unwrap(), Some(1));
}

#[tokio::test]
async fn all_visits_each_live_key_and_no_retired_one() {
    for dynamic in [false, true] {
        let latest = Scripted::<u32, Option<u64>>::new(|&(key, value), state, context| {
            match key == *context.key() {
                true => *state = Some(value).filter(|value| *value > 0),
                false => context.emit((*context.key(), state.unwrap() + value)),
            }
            Ok(())
        });
        let rig = Rig::new().stage("keys", latest.define(), |stage| {
            if dynamic { stage.dynamic() } else { stage.count(3) }
        });
        let mut embedding = rig.embedding();
        let keyed = embedding
            .sender::<Pair>("keys", if dynamic { Routing::Dynamic } else { Routing::KeyHash });
        let all = embedding.sender::<Pair>("keys", Routing::All);
        let mut out = embedding.receiver::<Pair>("keys");
        let master = rig.load(embedding);
        keyed.send_all((0..2000).map(|key| (key, 1)).chain([(7, 0)])).await.unwrap();
        master.wait().await.unwrap();
        all.send((u32::MAX, 10)).await.unwrap();
        master.wait().await.unwrap();
        assert_eq!(
            sorted(out.take_ready()),
            Vec::from_iter((0..2000).filter(|key| *key != 7).map(|key| (key, 11)))
        );
    }
}

#[tokio::test]
async fn inputs_are_found_by_type_or_name_and_outputs_by_name() {
    const WORDS: Input<&str> = Input::opaque("words");
    const SWAPPED: Input<Pair> = Input::named("swapped");
    const NAMES: Output<String> = Output::named("names");
    let worker = relay(|_| Ok(())).declaring(|stage| {
        stage.output(NAMES);
        stage.input(SWAPPED, |_, &(key, value), (), context| {
            context.emit_to(NAMES, format!("{value} {key}"));
            Ok(())
        });
        stage.input(WORDS, |_, name: &&'static str, (), context: &mut Context<_>| {
            context.emit_to(NAMES, name.to_uppercase());
            Ok(())
        });
    });
    let rig = Rig::new().feeding("in", numbers(3, 1), "both").last("both", worker.define());
    let mut embedding = rig.embedding();
    let names = embedding.sender("both", Routing::Random);
    let swapped = embedding.sender_to("both", SWAPPED, Routing::Random);
    let (main, further) =
        (embedding.receiver::<Pair>("both"), embedding.receiver_of("both", NAMES));
    let master = rig.load(embedding);
    names.send("brisa").await.unwrap();
    swapped.send((1, 2)).await.unwrap();
    drop((names, swapped));
    eventually(master.join()).await.unwrap();
    assert_eq!(main.collect().await, [(0, 0), (0, 1), (0, 2)]);
    assert_eq!(sorted(further.collect().await), ["2 1", "BRISA"]);
}
