use std::time::Duration;

use brisa::{Result, Routing, TestKit, Time, Watermark};

use crate::support::*;

/// Counts a key's items, and emits the count when the watermark reaches the first item's value.
fn deadline() -> Scripted<u32, Option<u64>> {
    let worker = Scripted::new(|pair: &Pair, count: &mut Option<u64>, context| {
        if count.is_none() {
            context.set_event_timer("due", Time::from_secs(pair.1 as i64));
        }
        *count.get_or_insert(0) += 1;
        Ok(())
    });
    worker.on("due", |count, context| {
        context.emit((*context.key(), count.take().unwrap()));
        Ok(())
    })
}

#[tokio::test]
async fn the_watermark_is_the_least_of_the_open_inputs_and_crosses_stages() {
    let rig = Rig::new()
        .stage("relay", relay(|_| Ok(())).define(), |stage| {
            stage.count(3).target("keys", Routing::KeyHash)
        })
        .stage("keys", deadline().define(), |stage| stage.count(2));
    let mut embedding = rig.embedding().watermark(Watermark::Manual);
    let [fast, slow] = [(); 2].map(|()| embedding.sender::<Pair>("relay", Routing::Random));
    let mut out = embedding.receiver::<Pair>("keys");
    let master = rig.load(embedding);
    let mut settled = async || {
        master.wait().await.unwrap();
        out.take_ready()
    };
    for key in 1..=4 {
        fast.send_at(Time::from_secs(0), (key, u64::from(key) * 10)).await.unwrap();
    }
    fast.watermark(Time::from_secs(25)).await.unwrap();
    assert_eq!(settled().await, []);
    slow.watermark(Time::from_secs(10)).await.unwrap();
    assert_eq!(settled().await, [(1, 1)]);
    slow.send_at(Time::from_secs(35), (9, 99)).await.unwrap();
    drop(slow);
    assert_eq!(eventually(out.recv()).await, Some((2, 1)));

    // At the end it moves to the greatest time seen, which was the other input's.
    master.stop().await.unwrap();
    assert_eq!(out.collect().await, [(3, 1)]);
}

#[tokio::test]
async fn a_timer_that_is_due_fires_before_the_next_item() {
    let rig = Rig::new().last("keys", deadline().define());
    let (master, sender, mut receiver) = rig.around("keys", Routing::KeyHash);
    sender.watermark(Time::from_secs(10)).await.unwrap();
    master.wait().await.unwrap();
    sender.send_all([(1, 5); 1000]).await.unwrap();
    master.wait().await.unwrap();
    assert_eq!(receiver.take_ready(), [(1, 1); 1000]);
}

#[tokio::test]
async fn an_items_time_travels_with_what_is_emitted_for_it() {
    let tell = Scripted::<u32, ()>::new(|pair, (), context| {
        context.emit((pair.0, context.time().as_nanos() as u64));
        Ok(())
    });
    let rig = Rig::new()
        .stage("relay", relay(|_| Ok(())).define(), |stage| stage.target("tell", Routing::KeyHash))
        .stage("tell", tell.define(), |stage| stage.count(3));
    let mut embedding = rig.embedding().watermark(Watermark::Manual);
    let (sender, out) =
        (embedding.sender::<Pair>("relay", Routing::Random), embedding.receiver::<Pair>("tell"));
    let master = rig.load(embedding);
    for key in 0..500 {
        sender.send_at(Time::from_nanos(i64::from(key) * 3), (key, 0)).await.unwrap();
    }
    master.stop().await.unwrap();
    assert_eq!(
        sorted(out.collect().await),
        Vec::from_iter((0..500).map(|key| (key, u64::from(key) * 3)))
    );
}

#[test]
fn the_kit_moves_both_clocks_and_tells_what_changed() -> Result {
    let mut kit = TestKit::new(deadline());
    kit.send((1, 10))?;
    kit.send((2, 20))?;
    assert_eq!(sorted(kit.changed_keys()), [1, 2]);
    kit.advance(Duration::from_secs(3600))?;
    assert_eq!((kit.emitted(), kit.changed_keys()), (vec![], vec![]));
    kit.watermark(Time::from_secs(10))?;
    assert_eq!((kit.emitted(), kit.changed_keys()), (vec![(1, 1)], vec![1]));
    assert_eq!((kit.state(&1), kit.state(&2)), (None, Some(&Some(1))));
    Ok(())
}

#[test]
fn a_key_with_no_state_lives_just_as_long_as_its_timers() -> Result {
    let worker = Scripted::<u32, ()>::new(|pair, (), context| {
        match pair.1 {
            0 => context.cancel_timer("ring"),
            secs => context.set_timer("ring", Duration::from_secs(secs)),
        }
        Ok(())
    });
    let mut kit = TestKit::new(worker.on("ring", |(), context| {
        context.emit((*context.key(), context.now().since(Time::from_secs(0)).as_secs()));
        Ok(())
    }));
    for pair in [(1, 5), (2, 5), (3, 5), (1, 0), (2, 9), (3, 2)] {
        kit.send(pair)?;
    }
    assert_eq!(kit.live_keys(), 2);
    kit.advance(Duration::from_secs(60))?;
    assert_eq!((kit.emitted(), kit.live_keys()), (vec![(3, 2), (2, 9)], 0));
    Ok(())
}

#[tokio::test]
async fn no_item_overtakes_a_watermark_or_takes_the_time_of_another() {
    let worker = deadline().on("open", |_, context| {
        assert!(context.time() > Time::from_secs(0));
        Ok(())
    });
    let rig = Rig::new().last("keys", worker.define());
    let mut embedding = rig.embedding().watermark(Watermark::Manual);
    let (sender, out) =
        (embedding.sender::<Pair>("keys", Routing::KeyHash), embedding.receiver::<Pair>("keys"));
    // All of this is queued before the run starts, and could go as one batch.
    for key in 1..=100 {
        sender.send((0, u32::MAX.into())).await.unwrap();
        sender.send_at(Time::from_secs(1), (key, key.into())).await.unwrap();
        sender.watermark(Time::from_secs(key.into())).await.unwrap();
        sender.send_at(Time::from_secs(1), (key, u32::MAX.into())).await.unwrap();
    }
    assert_eq!(rig.load(embedding).stop().await.unwrap().dead_letters(), 0);
    assert_eq!(out.collect().await, Vec::from_iter((1..=100).map(|key| (key, 1))));
}

#[tokio::test]
async fn a_crowd_of_clock_timers_all_fire_before_the_next_item() {
    const TIMERS: u32 = 500;
    let fired = Log::new();
    let own = fired.clone();
    let worker = Scripted::<u32, ()>::new(move |pair, (), context| {
        match pair.1 {
            0 => (0..TIMERS).for_each(|name| context.set_timer(&name.to_string(), Duration::ZERO)),
            _ => context.emit((0, own.len() as u64)),
        }
        Ok(())
    });
    let worker = worker.on("499", move |(), _| {
        fired.push(());
        Ok(())
    });
    let rig = Rig::new().last("keys", worker.define());
    let (_master, sender, mut out) = rig.around("keys", Routing::KeyHash);
    sender.send_all([(0, 0), (0, 1)]).await.unwrap();
    assert_eq!(eventually(out.recv()).await, Some((0, 1)));
}
