use brisa::{Closed, Embedding, Master, MasterError, NoKey, Record, Routing, Stage, Topology};

use crate::support::*;

#[tokio::test]
async fn two_masters_share_a_process_and_a_topology() {
    let rig = Rig::new().stage("sum", sum(|_| Ok(())).define(), |stage| stage.count(2));
    let (first, to_first, _) = rig.around("sum", Routing::KeyHash);
    let (second, to_second, totals) = rig.around("sum", Routing::KeyHash);
    to_first.send((1, 10)).await.unwrap();
    to_second.send((1, 20)).await.unwrap();
    first.wait().await.unwrap();
    assert_eq!(first.state::<u32, u64>("sum", &1).await.unwrap(), Some(10));
    first.stop().await.unwrap();
    assert_eq!(to_first.send((1, 1)).await, Err(Closed));

    to_second.send((1, 1)).await.unwrap();
    second.stop().await.unwrap();
    assert_eq!(totals.collect().await, [(1, 21)]);
}

#[tokio::test]
async fn a_stop_needs_no_reader_for_what_it_finishes() {
    let rig = Rig::new().last("sum", sum(|_| Ok(())).define());
    let (master, sender, totals) = rig.around("sum", Routing::KeyHash);
    sender.send_all((0..200_000).map(|key| (key, 1))).await.unwrap();
    eventually(master.stop()).await.unwrap();
    assert_eq!(totals.collect().await.len(), 200_000);
}

#[tokio::test]
async fn many_tasks_send_and_wait_at_once() {
    let count = Scripted::<NoKey, u64>::new(|_, count, _| {
        *count += 1;
        Ok(())
    });
    let rig = Rig::new().stage("count", count.define(), |stage| stage.count(3));
    let (master, sender, _receiver) = rig.around("count", Routing::All);
    let master = std::sync::Arc::new(master);
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..4 {
        let (master, sender) = (master.clone(), sender.clone());
        tasks.spawn(async move {
            for round in 1..=50 {
                sender.send_all([(0, 0); 100]).await.unwrap();
                master.wait().await.unwrap();
                assert!(master.worker_states::<u64>("count").await.unwrap()[2] >= round * 100);
            }
        });
    }
    eventually(tasks.join_all()).await;
    assert_eq!(master.worker_states::<u64>("count").await.unwrap(), [20_000; 3]);
}

#[tokio::test]
async fn dropping_the_master_stops_its_run_in_order() {
    let rig = Rig::new().last("sum", sum(|_| Ok(())).define());
    let (master, sender, totals) = rig.around("sum", Routing::KeyHash);
    sender.send((1, 2)).await.unwrap();
    drop(master);
    assert_eq!(eventually(totals.collect()).await, [(1, 2)]);
}

#[tokio::test]
async fn a_refused_topology_leaves_the_master_ready_for_another() {
    let mut master = Master::start(brisa::builtins()).unwrap();
    assert!(matches!(master.wait().await, Err(MasterError::Misuse(_))));
    let topology = Topology::new().stage(Stage::processing("show", "debug"));

    let mut wrong = Embedding::new(topology.clone());
    let sender = wrong.sender::<u8>("show", Routing::Random);
    let _receiver = wrong.receiver::<Record>("shwo");
    let problems = master.load(wrong).unwrap_err().to_string();
    assert!(problems.contains("it emits `u8`, but `show` takes `Record`"), "{problems}");
    assert!(problems.contains("did you mean `show`?"), "{problems}");
    assert_eq!(sender.send(1).await, Err(Closed));

    let mut right = Embedding::new(topology.clone());
    let (sender, mut receiver) =
        (right.sender("show", Routing::Random), right.receiver::<Record>("show"));
    master.load(right).unwrap();
    sender.send(Record::new().with("a", 1)).await.unwrap();
    assert_eq!(eventually(receiver.recv()).await.unwrap().to_string(), r#"{"a":1,"worker":0}"#);
    assert!(matches!(master.load(topology), Err(MasterError::Misuse(_))));
    assert!(matches!(master.state::<u8, u8>("show", &1).await, Err(MasterError::Misuse(_))));
}

#[tokio::test]
async fn waits_that_never_let_up_starve_neither_generators_nor_timers() {
    let (worker, beats) = relay(|_| Ok(())).beating(std::time::Duration::from_millis(1));
    let master = Rig::new()
        .feeding("in", numbers(u64::MAX, 1), "work")
        .last("work", worker.define())
        .start();
    let keep_waiting = || async {
        while beats.len() < 100 || master.report().stages[1].handled < 100_000 {
            master.wait().await.unwrap();
        }
    };
    eventually(async { tokio::join!(keep_waiting(), keep_waiting(), keep_waiting()) }).await;
}
