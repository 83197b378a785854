//! Several nodes that share a topology, on real servers.
#![cfg(unix)]

use std::time::Duration;

use brisa::{Bytes, Storage};
use brisa_cluster::{Lease, Names, Shelf};
use serde_json::{Value, json};

use crate::support::*;

/// Each record with its key's count, and the same records in windows by another key, then rolled up in one place.
fn topology(url: &str) -> String {
    format!(
        r#"
        generating.in = {{ worker = "nats", config = {{ url = "{url}", stream = "IN", time = "t", max_delay = "2h" }}, targets.counts = "keyhash" }}
        [processing]
        counts = {{ worker = "counter", key = "k", count = 3, config.emit = "each", targets = {{ minutes = "keyhash", each = "random" }} }}
        minutes = {{ worker = "window", key = "j", count = 2, config = {{ every = "1m", revise = false, fields.sum = "sum(total)" }}, targets.hours = "random" }}
        hours = {{ worker = "window", config = {{ every = "1h", fields = {{ sum = "sum(sum)", rows = "count()" }} }}, targets.rolled = "random" }}
        each = {{ worker = "nats", config = {{ url = "{url}", subject = "out.each" }} }}
        rolled = {{ worker = "nats", config = {{ url = "{url}", subject = "out.rolled" }} }}
        "#
    )
}

fn events(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = String> {
    numbers.map(|n| {
        if n % 1000 == 999 {
            json!("bad").to_string()
        } else {
            json!({ "k": n % 23, "j": n % 5, "t": n * 7 }).to_string()
        }
    })
}

/// Two records that close every window before them, and whose own stay open.
fn closing() -> impl Iterator<Item = String> {
    std::iter::repeat_n(json!({ "k": 0, "j": 0, "t": 10_000_000 }).to_string(), 2)
}

fn node(folder: &Folder, url: &str) -> Running {
    folder.spawn(&["run", "t.toml", "--cluster", url, "--threads", "1"])
}

fn texts(rows: Vec<Value>) -> Vec<String> {
    sorted(rows.iter().map(Value::to_string).collect())
}

#[track_caller]
fn assert_same(rows: &[String], want: &[String]) {
    let mut surplus = std::collections::BTreeMap::<_, i64>::new();
    for (texts, sign) in [(rows, 1), (want, -1)] {
        texts.iter().for_each(|text| *surplus.entry(text).or_default() += sign);
    }
    surplus.retain(|_, count| *count != 0);
    let some = Vec::from_iter(surplus.iter().step_by(surplus.len() / 20 + 1));
    assert!(
        surplus.is_empty(),
        "{} rows for {}, and {} differ: {some:#?}",
        rows.len(),
        want.len(),
        surplus.len()
    );
}

/// `count` events and the closing ones, in the order that the stream `IN` has them.
async fn on_one_machine(source: &Nats, count: u64) -> Vec<String> {
    let (nats, folder) = (Nats::with_streams().await, Folder::new());
    folder.write("t.toml", topology(&nats.url));
    nats.publish("in.a", source.rows("IN", count as usize + 2).await.iter().map(Value::to_string))
        .await;
    let run = folder.start("1h");
    nats.output((count - count / 1000 + 2 + (count * 7).div_ceil(3600)) as usize).await;
    run.stop(0);
    texts(nats.output(0).await)
}

#[derive(Clone, Copy, Debug)]
#[cfg(target_os = "linux")]
enum Fault {
    StopNode,
    KillNode,
    PauseNode,
    CutOffNode,
    KillServer,
    PauseServer,
    CutOffServer,
    CutOffAllServers,
}

/// `BRISA_SEED` picks another run. `BRISA_REPLICATED` gives it three servers in place of one, with which it does not
/// always pass: see `docs/cluster.md`.
#[tokio::test]
#[cfg(target_os = "linux")]
#[ignore = "needs nats-server, and root for network namespaces"]
async fn through_kills_pauses_and_partitions_nodes_give_the_rows_of_one_machine() {
    use Fault::*;
    let seed = std::env::var("BRISA_SEED").map_or(7, |seed| seed.parse().unwrap());
    let (mut random, mut network, folder) =
        (fastrand::Rng::with_seed(seed), Network::new(), Folder::new());
    let [server_hosts, node_hosts] = [(); 2].map(|()| [(); 3].map(|()| network.add_host()));
    let mut servers = match std::env::var_os("BRISA_REPLICATED") {
        Some(_) => Nats::three(server_hosts.clone().map(Some)).into(),
        None => vec![Nats::alone_on(&server_hosts[0])],
    };
    let config = json!({ "num_replicas": servers.len(), "duplicate_window": 3_600_000_000_000u64 });
    servers[0].add_streams(config).await;
    let urls = Vec::from_iter(servers.iter().map(|nats| &*nats.url)).join(",");
    folder.write("t.toml", topology(&urls));
    let start =
        |host| folder.spawn_on(host, &["run", "t.toml", "--cluster", &urls, "--threads", "1"]);
    let mut nodes = node_hosts.each_ref().map(start);
    let mut faults = [
        StopNode,
        KillNode,
        PauseNode,
        CutOffNode,
        KillServer,
        PauseServer,
        CutOffServer,
        CutOffAllServers,
    ];
    random.shuffle(&mut faults);
    for (turn, fault) in (0..).zip(faults) {
        let [first, second, mut third] =
            [0, 1, 2].map(|part| events(turn * 1500 + part * 500..).take(500));
        servers[0].publish("in.a", first).await;
        servers[0].output(turn as usize * 1500 + 1).await;
        let (node, server) = (random.usize(..3), Nats::leader_of("BRISA-t-state", &servers).await);
        servers[0].publish("in.a", second).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..200))).await;
        eprintln!("seed {seed}: {fault:?}");
        match fault {
            StopNode => _ = std::mem::replace(&mut nodes[node], start(&node_hosts[node])).stop(0),
            KillNode => nodes[node] = start(&node_hosts[node]),
            PauseNode => nodes[node].signal("STOP"),
            CutOffNode => node_hosts[node].cut_off(),
            KillServer => servers[server].kill(),
            PauseServer => servers[server].signal("STOP"),
            CutOffServer => server_hosts[server].cut_off(),
            CutOffAllServers => {
                server_hosts.iter().for_each(Host::cut_off);
                tokio::time::sleep(Duration::from_millis(random.u64(..8000))).await;
                server_hosts.iter().for_each(Host::join);
            }
        }
        // The others must go on while the fault lasts. With no other server, it lasts a while.
        let is_outage =
            servers.len() == 1 && matches!(fault, KillServer | PauseServer | CutOffServer);
        if is_outage {
            tokio::time::sleep(Duration::from_millis(random.u64(2000..9000))).await;
        } else {
            let other = &servers[(server + 1) % servers.len()];
            other.publish("in.a", third.by_ref()).await;
            other.output(turn as usize * 1500 + 1480).await;
        }
        match fault {
            PauseNode => nodes[node].signal("CONT"),
            CutOffNode => node_hosts[node].join(),
            KillServer => servers[server].start(),
            PauseServer => servers[server].signal("CONT"),
            CutOffServer => server_hosts[server].join(),
            StopNode | KillNode | CutOffAllServers => {}
        }
        servers[0].publish("in.a", third).await;
    }
    servers[0].publish("in.a", closing()).await;
    let want = on_one_machine(&servers[0], 12_000).await;
    servers[0].output(want.len()).await;
    nodes.into_iter().for_each(|node| _ = node.stop(0));
    assert_same(&texts(servers[0].output(0).await), &want);
    assert_eq!(servers[0].rows("BRISA-t-dead", 12).await.len(), 12);
    assert_eq!(folder.names(), ["t.toml"]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn nodes_outlast_the_server_that_leads_their_state() {
    let (mut servers, folder) = (Nats::three([None, None, None]), Folder::new());
    servers[0].add_streams(json!({ "num_replicas": 3 })).await;
    let urls = servers.each_ref().map(|nats| &*nats.url).join(",");
    folder.write("t.toml", topology(&urls));
    let [doomed, nodes @ ..] = [(); 3].map(|()| node(&folder, &urls));
    servers[0].publish("in.a", events(0..3000)).await;
    servers[0].output(1).await;
    let victim = Nats::leader_of("BRISA-t-state", &servers).await;
    servers[victim].kill();
    drop(doomed);
    let other = &servers[(victim + 1) % 3];
    other.publish("in.a", events(3000..4000).chain(closing())).await;
    let want = on_one_machine(other, 4000).await;
    other.output(want.len()).await;
    // Packets are deleted once their receiver has checkpointed them.
    let kept = async || {
        other.call("STREAM.INFO.BRISA-t-edge-in_3Ecounts", json!({})).await["state"]["first_seq"]
            .as_u64()
    };
    eventually(async {
        while kept().await <= Some(1) {
            tokio::time::sleep(Duration::from_millis(200)).await
        }
    })
    .await;
    nodes.into_iter().for_each(|node| _ = node.stop(0));
    assert_same(&texts(other.output(0).await), &want);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn an_owner_that_has_been_taken_over_commits_nothing() {
    let (nats, names) = (Nats::with_streams().await, Names::new("fence"));
    let connection = nats.connect().await;
    names.ensure(&connection, &[]).await.unwrap();
    let read = async || Lease::read(&connection, &names, "p").await.unwrap();
    let save = async |shelf: &Shelf, name: &str, byte| {
        shelf.create(name.into(), vec![Bytes::from(vec![byte; 1_500_000])]).await?;
        shelf.sync(name.into()).await
    };
    let old = Shelf::take_over(read().await, 1).await.unwrap().unwrap();
    save(&old, "1", b'a').await.unwrap();
    let (first, second) = (read().await, read().await);
    let new = Shelf::take_over(first, 2).await.unwrap().unwrap();
    assert!(Shelf::take_over(second, 3).await.unwrap().is_none());
    old.remove("1".into()).await.unwrap();
    assert!(
        save(&old, "2", b'b').await.unwrap_err().to_string().contains("taken the partition over")
    );
    save(&new, "2", b'c').await.unwrap();
    let next = Shelf::take_over(read().await, 4).await.unwrap().unwrap();
    assert_eq!(next.list().await.unwrap(), ["1", "2"]);
    for (name, byte) in [("1", b'a'), ("2", b'c')] {
        assert!(next.read(name.into()).await.unwrap() == vec![byte; 1_500_000]);
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_node_that_joins_gets_its_share_unless_its_topology_differs() {
    let (nats, folder) = (Nats::with_streams().await, Folder::new());
    let text = topology(&nats.url);
    folder.write("t.toml", &text);
    let mut first = node(&folder, &nats.url);
    first.log_until(|log| log.matches("took partition").count() == 7);
    let mut second = folder.spawn(&["run", "t.toml", "--cluster", &nats.url, "--listen", "0"]);
    let (console, label) = (second.console(), format!(":{}", second.child().id()));
    let is_own = |one: &&Value| {
        one["is_here"] == true && one["node"].as_str().is_some_and(|node| node.ends_with(&label))
    };
    let is_shared = |all: &Vec<Value>| {
        all.iter().all(|one| one["node"].is_string())
            && (3..=4).contains(&all.iter().filter(is_own).count())
    };
    console.until("api/cluster", |all| is_shared(all.as_array().unwrap())).await;
    assert!(console.get("metrics").await.1.contains("brisa_stage_keys{partition=\"counts-"));
    nats.publish("in.a", events(0..230)).await;
    nats.output(230).await;
    let mut found = 0;
    for key in 0..23 {
        let (status, reply) = console.get(&format!("api/state/counts/{key}")).await;
        found += usize::from(status == 200);
        assert!(
            reply.contains(if status == 200 { "10" } else { "another node may have it" }),
            "{reply}"
        );
    }
    assert!((1..23).contains(&found));
    folder.write("t.toml", text.replace("2h", "3h"));
    let refused = node(&folder, &nats.url).finish();
    assert!(
        refused.status == 2 && refused.stderr.contains("a different topology"),
        "{}",
        refused.stderr
    );
    [first, second].into_iter().for_each(|node| _ = node.stop(0));
    let mut changed = node(&folder, &nats.url);
    changed.until_logged("took partition");
    changed.stop(0);
    folder.write("t.toml", text.replace("count = 3", "count = 4"));
    assert!(node(&folder, &nats.url).finish().stderr.contains("is of the partitions"));
}

#[test]
fn a_topology_that_is_tied_to_one_machine_is_refused() {
    let folder = Folder::new();
    folder.chain_from("http", "listen = 0", &[], "path = '-'");
    let refused = node(&folder, "nats://127.0.0.1:1").finish();
    assert!(
        refused.status == 2 && refused.stderr.matches("is tied to one machine").count() == 2,
        "{}",
        refused.stderr
    );
}
