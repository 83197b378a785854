//! The `kafka` workers, on Tansu. What that cannot do runs on librdkafka's mock cluster.
#![cfg(all(unix, feature = "kafka"))]

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::{Message, Offset};
use serde_json::{Value, json};

use crate::support::kafka::{Client, Tansu, mock};
use crate::support::*;

const COUNTING: &str = "worker = 'counter', key = 'k', count = 2, config.emit = 'each'";

fn to_a_file(client: &Client, options: &str, stages: &[&str]) -> Folder {
    let (folder, brokers) = (Folder::new(), &client.brokers);
    let options = format!("brokers = '{brokers}', topic = 'in', {options}");
    folder.chain_from("kafka", &options, stages, "path = 'out.jsonl'");
    folder
}

fn from_a_file(client: &Client, options: &str) -> Folder {
    let (folder, brokers) = (Folder::new(), &client.brokers);
    let options = format!("brokers = '{brokers}', topic = 'out', {options}");
    folder.chain("path = 'in.jsonl', follow = true", &[], &options);
    folder.write("t.toml", folder.read("t.toml").replace("'write'", "'kafka'"));
    folder
}

fn numbered(numbers: Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|n| json!({ "k": n % 7, "n": n }).to_string())
}

fn numbers(folder: &Folder) -> Vec<u64> {
    sorted(folder.rows("out.jsonl").iter().map(|row| row["n"].as_u64().unwrap()).collect())
}

fn value(message: &OwnedMessage) -> Value {
    serde_json::from_slice(message.payload().unwrap()).unwrap()
}

/// Sends six lots of `size` to three partitions, and kills the run while it reads each.
async fn count_through_kills(client: &Client, size: u64) {
    let (folder, mut random) = (to_a_file(client, "", &[COUNTING]), fastrand::Rng::with_seed(1));
    for turn in 0..6 {
        let _run = folder.start("20ms");
        client.send(turn as i32 % 3, numbered(turn * size..(turn + 1) * size)).await;
        folder.lines("out.jsonl", (turn * size) as usize + 1).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..60))).await;
    }
    let mut run = folder.start("20ms");
    run.until_logged("going on from");
    until(|| client.committed("brisa-in", 3) == [Offset::Offset(2 * size as i64); 3]).await;
    folder.lines("out.jsonl", 6 * size as usize).await;
    run.stop(0);
    assert!(numbers(&folder).into_iter().eq(0..6 * size));
    let totals = folder.rows("out.jsonl").into_iter().filter(|row| row["k"] == 0);
    assert!(totals.map(|row| row["total"].as_u64().unwrap()).eq(1..=(6 * size).div_ceil(7)));
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn each_message_counts_once_through_kills() {
    let tansu = Tansu::start(&[]).await;
    tansu.client.add_topic("in", 3).await;
    count_through_kills(&tansu.client, 100).await;
}

#[tokio::test]
async fn each_message_counts_once_through_kills_in_the_middle_of_batches() {
    let (_cluster, client) = mock(3, 3);
    count_through_kills(&client, 20_000).await;
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn a_topic_and_a_broker_are_waited_for_and_a_stop_tells_the_group() {
    let mut tansu = Tansu::start(&[]).await;
    let folder = to_a_file(&tansu.client, "", &[]);
    let mut run = folder.start("1h");
    run.until_logged("there is no topic `in` yet");
    tansu.client.add_topic("in", 1).await;
    tansu.client.send(0, numbered(0..3)).await;
    folder.lines("out.jsonl", 3).await;
    tansu.cut_off();
    run.until_logged("cannot read topic `in`");
    tansu.listen("TCP-LISTEN", "").await;
    tansu.client.send(0, numbered(3..6)).await;
    folder.lines("out.jsonl", 6).await;
    run.stop(0);
    assert_eq!(numbers(&folder), Vec::from_iter(0..6));
    assert_eq!(tansu.client.committed("brisa-in", 1), [Offset::Offset(6)]);
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn a_null_value_is_skipped_and_counted_and_its_offset_advances() {
    let tansu = Tansu::start(&[]).await;
    tansu.client.add_topic("in", 1).await;
    let value = |text: &str| Some(text.into());
    let messages = [
        (Some(&b"a"[..]), value(r#"{"n":0}"#)),
        (None, value(r#"{"n":1}"#)),
        (Some(b"\xff"), value(r#"{"n":2}"#)),
        (Some(b"b"), value("bad")),
        (Some(b"a"), None),
    ];
    tansu.client.send_keyed(0, messages).await;
    let folder = to_a_file(&tansu.client, "key_field = 'id', group = 'g'", &[]);
    let run = folder.start("20ms");
    until(|| tansu.client.committed("g", 1) == [Offset::Offset(5)]).await;
    assert!(run.stop(0).stderr.contains("messages with a null value skipped: 1"));
    assert_eq!(folder.read("out.jsonl"), "{\"n\":0,\"id\":\"a\"}\n{\"n\":1,\"id\":null}\n");
    folder.expect_dead_letters(&[(2, "key is not valid UTF-8"), (3, "JSON")]);
    assert_eq!(folder.rows("t.dead.jsonl")[0]["file"], "topic in partition 0");
}

#[tokio::test]
async fn a_topic_that_is_made_anew_is_reported_and_read() {
    let [(_old, before), (_new, after)] = [1, 2].map(|partitions| mock(1, partitions));
    before.send(0, numbered(0..10)).await;
    let folder = to_a_file(&before, "", &[]);
    let run = folder.start("1h");
    folder.lines("out.jsonl", 10).await;
    run.stop(0);
    after.send(1, numbered(10..12)).await;
    folder.write("t.toml", folder.read("t.toml").replace(&before.brokers, &after.brokers));
    let run = folder.start("1h");
    folder.lines("t.dead.jsonl", 1).await;
    after.send(0, numbered(12..15)).await;
    folder.lines("out.jsonl", 15).await;
    run.stop(0);
    assert_eq!(numbers(&folder), Vec::from_iter(0..15));
    folder.expect_dead_letters(&[(0, "partition 0 of topic `in` has been made anew")]);
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn output_keeps_each_keys_order_and_a_repeat_has_the_same_id() {
    let mut tansu = Tansu::start(&[]).await;
    tansu.client.add_topic("out", 4).await;
    let folder = from_a_file(&tansu.client, "key_field = 'k', settings.compression.type = 'zstd'");
    let add = |numbers| {
        folder.append("in.jsonl", String::from_iter(numbered(numbers).map(|row| row + "\n")))
    };
    add(0..1000);
    folder.append("in.jsonl", json!({ "k": 0, "long": "x".repeat(2 << 20) }).to_string() + "\n");
    let mut run = folder.start("1h");
    folder.lines("t.dead.jsonl", 1).await;
    tansu.cut_off();
    add(1000..2000);
    run.until_logged("cannot write to topic `out`");
    tansu.listen("TCP-LISTEN", "").await;
    assert_eq!(
        tansu
            .client
            .output(4, |all| all.len() == 2000)
            .await
            .iter()
            .map(value)
            .collect::<HashSet<_>>()
            .len(),
        2000
    );
    add(2000..3000);
    tansu.client.output(4, |all| all.len() > 2000).await;
    drop(run);
    add(3000..3007);
    let run = folder.start("1h");
    let is_last = |message: &&OwnedMessage| value(message)["n"].as_u64() >= Some(3000);
    let messages = tansu
        .client
        .output(4, |all| all.len() >= 3007 && all.iter().filter(is_last).count() == 7)
        .await;
    run.stop(0);
    let (mut by_id, mut by_key) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for message in &messages {
        let (row, id) = (value(message), message.headers().unwrap().get(0).value.unwrap());
        assert_eq!(message.key().unwrap(), row["k"].to_string().as_bytes());
        match by_id.insert(id, row.clone()) {
            Some(earlier) => assert_eq!(earlier, row),
            None => by_key
                .entry((row["k"].as_u64().unwrap(), message.partition()))
                .or_default()
                .push(row["n"].as_u64().unwrap()),
        }
    }
    assert_eq!((by_id.len(), by_key.len()), (3007, 7));
    assert!(by_key.values().all(|numbers| numbers.is_sorted()));
    folder.expect_dead_letters(&[(1001, "topic `out` has refused it")]);
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn it_connects_over_tls_and_a_certificate_that_is_not_trusted_fails_the_run() {
    let mut tansu = Tansu::start(&[]).await;
    tansu.client.add_topic("in", 1).await;
    tansu.client.send(0, numbered(0..3)).await;
    make_certificates(&tansu.folder);
    tansu.listen("OPENSSL-LISTEN", ",cert=own.pem,key=own.key,cafile=ca.pem").await;
    let [ca, cert, key] = ["ca.pem", "own.pem", "own.key"].map(|name| tansu.folder.path(name));
    let own = format!(
        "settings = {{ security.protocol = 'ssl', ssl.certificate.location = {cert:?}, ssl.key.location = {key:?}"
    );
    let refused = to_a_file(&tansu.client, &format!("{own} }}"), &[]).run(1);
    assert!(refused.stderr.contains("certificate verify failed"), "{}", refused.stderr);
    let folder = to_a_file(&tansu.client, &format!("{own}, 'ssl.ca.location' = {ca:?} }}"), &[]);
    let run = folder.start("1h");
    folder.lines("out.jsonl", 3).await;
    run.stop(0);
}

#[tokio::test]
#[ignore = "needs tansu and socat"]
async fn a_refused_login_fails_the_run_and_shows_no_password() {
    let tansu = Tansu::start(&["--authentication"]).await;
    let login = "settings = { security.protocol = 'sasl_plaintext', sasl = { mechanism = 'SCRAM-SHA-512', username = 'me', password = 'hidden' } }";
    let writing = from_a_file(&tansu.client, login);
    writing.write("in.jsonl", "{}\n");
    for folder in [to_a_file(&tansu.client, login, &[]), writing] {
        let said = folder.run(1).stderr;
        assert!(said.contains("SASL") && !said.contains("hidden"), "{said}");
    }
}

#[tokio::test]
async fn the_slowest_partition_holds_the_watermark_until_it_is_quiet() {
    let (cluster, client) = mock(2, 3);
    for (partition, broker) in [(0, 1), (1, 2), (2, 1)] {
        cluster.partition_leader("in", partition, Some(broker)).unwrap();
    }
    let at = |times: Range<u64>| times.map(|t| json!({ "t": t }).to_string());
    client.send(0, at(1000..1100)).await;
    client.send(1, at(10..20)).await;
    cluster.broker_round_trip_time(2, Duration::from_millis(300)).unwrap();
    let counting =
        "worker = 'window', config = { every = '100s', revise = false, fields.n = 'count()' }";
    let folder = to_a_file(&client, "time = 't'", &[counting]);
    let run = folder.start("1h");
    // Partition 2 has no message, and 1 goes quiet.
    folder.lines("out.jsonl", 2).await;
    run.stop(0);
    assert_eq!((numbers(&folder), folder.dead_letters()), (vec![10, 100], vec![]));
}

#[tokio::test]
async fn offsets_that_were_dropped_unread_are_reported() {
    let (_cluster, client) = mock(1, 1);
    client.send(0, numbered(0..3)).await;
    let folder = to_a_file(&client, "", &["worker = 'map', config.keep = ['n']"]);
    let run = folder.start("1h");
    folder.lines("out.jsonl", 3).await;
    run.stop(0);
    // The mock keeps 5 MiB of a partition.
    client
        .send(0, (3..20).map(|n| json!({ "n": n, "long": "x".repeat(600_000) }).to_string()))
        .await;
    let run = folder.start("1h");
    until(|| folder.read("out.jsonl").contains("19")).await;
    run.stop(0);
    let kept = numbers(&folder);
    assert_eq!(kept[3..], Vec::from_iter(kept[3]..20));
    folder.expect_dead_letters(&[(3, &format!("has dropped offsets 3 to {}", kept[3] - 1))]);
}

#[test]
fn settings_are_checked_before_the_run() {
    for (options, reason) in [
        ("settings.'sasl.pasword' = 'hidden'", "No such configuration property: \"sasl.pasword\""),
        ("settings.enable.auto.commit = true", "offsets are committed after each checkpoint"),
        ("settings.'fetch.max.bytes' = -1", "outside allowed range"),
    ] {
        let said = to_a_file(&mock(1, 1).1, options, &[]).run(2).stderr;
        assert!(said.contains(reason), "{said}");
    }
}
