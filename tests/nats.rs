//! The `nats` workers, on real servers.
#![cfg(unix)]

use std::ops::Range;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::support::*;

const COUNTING: &str = "worker = 'counter', key = 'k', count = 2, config.emit = 'each'";

/// From the stream `IN` to the stream `OUT`. `access` are the options that both ends have.
fn relaying(access: &str, stages: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.chain_from(
        "nats",
        &format!("{access}, stream = 'IN'"),
        stages,
        &format!("{access}, subject = 'out.rows'"),
    );
    folder.write("t.toml", folder.read("t.toml").replace("'write'", "'nats'"));
    folder
}

fn to_a_file(nats: &Nats, options: &str) -> Folder {
    let folder = Folder::new();
    folder.chain_from(
        "nats",
        &format!("url = '{}', stream = 'IN', {options}", nats.url),
        &[],
        "path = 'out.jsonl'",
    );
    folder
}

fn numbered(numbers: Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|n| json!({ "k": n % 7, "n": n }).to_string())
}

fn numbers(rows: &[Value]) -> Vec<u64> {
    rows.iter().map(|row| row["n"].as_u64().unwrap()).collect()
}

/// Each number is there once, with its key's count up to it.
fn expect_counted(rows: &[Value], count: u64) {
    assert!(sorted(numbers(rows)).into_iter().eq(0..count), "{} rows for {count}", rows.len());
    assert!(rows.iter().all(|row| row["total"] == row["n"].as_u64().unwrap() / 7 + 1));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn after_a_stop_none_repeats_and_a_rare_checkpoint_stalls_nothing() {
    let nats = Nats::with_streams().await;
    let folder = to_a_file(&nats, "");
    for range in [0..3, 3..4, 4..30_000] {
        let run = folder.start("1h");
        nats.publish("in.a", numbered(range.clone())).await;
        folder.lines("out.jsonl", range.end as usize).await;
        run.stop(0);
        assert!(numbers(&folder.rows("out.jsonl")).into_iter().eq(0..range.end));
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn through_kills_each_message_counts_once_and_is_published_once() {
    let (nats, mut random) = (Nats::with_streams().await, fastrand::Rng::with_seed(7));
    let folder = relaying(&format!("url = '{}'", nats.url), &[COUNTING]);
    for turn in 0..10 {
        let _run = folder.start(["1h", "5ms"][random.usize(..2)]);
        nats.publish("in.a", numbered(turn * 1500..turn * 1500 + 1500)).await;
        let goal = turn * 1500 + random.u64(1..1500);
        while nats.call("STREAM.INFO.OUT", json!({})).await["state"]["messages"].as_u64()
            < Some(goal)
        {}
    }
    let run = folder.start("1h");
    nats.output(15_000).await;
    run.stop(0);
    expect_counted(&nats.output(0).await, 15_000);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_server_that_is_down_is_waited_for_and_what_was_published_meanwhile_arrives_once() {
    let mut nats = Nats::with("");
    let folder = relaying(&format!("url = '{}'", nats.url), &[COUNTING]);
    folder.write(
        "t.toml",
        folder.read("t.toml").replace("emit = 'each'", "emit = 'each', ordered = false"),
    );
    folder.append(
        "t.toml",
        "generating.posted = { worker = 'http', config.listen = 0, targets.s0 = 'keyhash' }",
    );
    let mut run = folder.spawn(&["run", "t.toml", "--listen", "0"]);
    let [console, site] = run.console_and_input();
    let says = async |text: &str| {
        let is_shown = |stage: &Value| {
            stage["workers"][0]["retrying"].as_str().is_some_and(|reason| reason.contains(text))
        };
        console
            .until("api/topology", |graph| graph["stages"].as_array().unwrap().iter().any(is_shown))
            .await;
    };
    site.post(&String::from_iter(numbered(0..100))).await;
    says("cannot reach NATS at 127.0.0.1").await;
    nats.start();
    says("stream not found").await;
    nats.add_streams(json!({})).await;
    nats.output(100).await;
    nats.publish("in.a", numbered(100..200)).await;
    nats.output(200).await;
    nats.kill();
    site.post(&String::from_iter(numbered(200..300))).await;
    says("the connection is lost").await;
    nats.start();
    nats.publish("in.a", numbered(300..400)).await;
    nats.output(400).await;
    run.stop(0);
    expect_counted(&nats.output(0).await, 400);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn of_three_servers_one_can_be_killed() {
    let mut servers = Nats::three([None, None, None]);
    servers[0].add_streams(json!({ "num_replicas": 3 })).await;
    let folder = relaying(
        &format!("url = '{}'", servers.each_ref().map(|nats| &*nats.url).join(",")),
        &[COUNTING],
    );
    let run = folder.start("1h");
    servers[0].publish("in.a", numbered(0..5000)).await;
    let victim = Nats::leader_of("IN", &servers).await;
    servers[victim].kill();
    let other = &servers[(victim + 1) % 3];
    other.publish("in.a", numbered(5000..6000)).await;
    other.output(6000).await;
    run.stop(0);
    // What was published during the election may have been stored out of order.
    let (mut want, mut totals) = (other.rows("IN", 6000).await, [0; 7]);
    for row in &mut want {
        let total = &mut totals[row["k"].as_u64().unwrap() as usize];
        *total += 1;
        (row["accepted"], row["total"]) = (true.into(), (*total).into());
    }
    let texts = |rows: Vec<Value>| sorted(rows.iter().map(Value::to_string).collect());
    assert!(texts(other.output(0).await) == texts(want));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn messages_that_the_stream_has_dropped_unread_are_reported() {
    let nats = Nats::with_streams().await;
    let folder = to_a_file(&nats, "");
    let read = async |count| {
        let run = folder.start("1h");
        folder.lines("out.jsonl", count).await;
        run.stop(0);
    };
    nats.publish("in.a", numbered(1..3)).await;
    read(2).await;
    nats.publish("in.a", numbered(3..9)).await;
    nats.call("STREAM.PURGE.IN", json!({ "seq": 5 })).await;
    nats.call("STREAM.MSG.DELETE.IN", json!({ "seq": 7 })).await;
    read(5).await;
    nats.call("STREAM.DELETE.IN", json!({})).await;
    nats.add_streams(json!({})).await;
    nats.publish("in.a", numbered(9..29)).await;
    read(25).await;
    assert!(
        numbers(&folder.rows("out.jsonl")).into_iter().eq([1, 2, 5, 6].into_iter().chain(8..29))
    );
    folder.expect_dead_letters(&[
        (0, "has been made anew"),
        (3, "dropped messages 3 to 4 before"),
        (7, "dropped messages 7 to 7"),
    ]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_bad_message_or_one_too_large_to_publish_is_a_dead_letter() {
    let nats = Nats::with_streams().await;
    let folder = relaying(
        &format!("url = '{}'", nats.url),
        &["worker = 'map', config.set.twice = 'text + text'"],
    );
    folder.write(
        "t.toml",
        folder.read("t.toml").replace("stream = 'IN'", "stream = 'IN', subject = 'in.*'"),
    );
    let run = folder.start("1h");
    let large = json!({ "text": "x".repeat(600_000) }).to_string();
    nats.publish("in.a", [&b"{\n  \"text\": \"a\"\n}"[..], b"", b"\xff", large.as_bytes()]).await;
    nats.publish("in.a.other", ["{}"]).await;
    nats.publish("in.b", [r#"{"text":"b"}"#]).await;
    assert_eq!(
        nats.output(2).await,
        [json!({ "text": "a", "twice": "aa" }), json!({ "text": "b", "twice": "bb" })]
    );
    run.stop(0);
    folder.expect_dead_letters(&[
        (2, "not a JSON object"),
        (3, "not valid UTF-8"),
        (4, "too large for NATS"),
    ]);
    let as_text = to_a_file(&nats, "format = 'text', subject = 'in.b'");
    let _run = as_text.start("1h");
    assert_eq!(
        as_text.lines("out.jsonl", 1).await,
        [json!({ "line": r#"{"text":"b"}"# }).to_string()]
    );
}

#[tokio::test]
#[ignore = "needs nats-server and openssl"]
async fn it_logs_in_over_tls_and_shows_no_password() {
    let mut nats = Nats::with_streams().await;
    nats.publish("in.a", numbered(0..3)).await;
    nats.kill();
    make_certificates(&nats.folder);
    nats.folder.append("nats.conf", "tls { cert_file: own.pem, key_file: own.key, ca_file: ca.pem, verify: true }\nauthorization { user: me, password: 'hidden@1' }");
    nats.start();
    let [ca, cert, key] = ["ca.pem", "own.pem", "own.key"].map(|name| nats.folder.path(name));
    let start = |password: &str, tls: &str| {
        let folder = to_a_file(&nats, &format!("tls = {{ cert = {cert:?}, key = {key:?}{tls} }}"));
        folder.write(
            "t.toml",
            folder
                .read("t.toml")
                .replace(&nats.url, &format!("tls://me:{password}@{}", nats.address())),
        );
        (folder.spawn_with(&[("RUST_LOG", "debug")], &["run", "t.toml"]), folder)
    };
    let trusted = format!(", ca = {ca:?}");
    let (run, folder) = start("hidden%401", &trusted);
    folder.lines("out.jsonl", 3).await;
    assert!(!run.stop(0).stderr.contains("hidden") && !folder.holds("t.state", "hidden"));
    let (run, _folder) = start("hidden", &trusted);
    let refused = run.finish();
    assert!(
        refused.status == 1
            && refused.stderr.contains("has refused the credentials")
            && !refused.stderr.contains("hidden")
    );
    let (mut run, _folder) = start("hidden%401", "");
    run.until_logged("invalid peer certificate");
}

/// A JWT by which `issuer` vouches for `subject`.
fn vouch(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let body = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), body];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn it_logs_in_with_a_credentials_file() {
    let (operator, [account, system]) =
        (KeyPair::new_operator(), [(); 2].map(|()| KeyPair::new_account()));
    let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "imports": -1, "exports": -1, "wildcards": true });
    let mut claims = json!({ "type": "account", "version": 2, "limits": limits });
    let of_system = vouch(&operator, &system, claims.clone());
    claims["limits"]["disk_storage"] = (-1).into();
    let mut nats = Nats::with(&format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {1}: {of_system:?}, {}: {:?} }}",
        vouch(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        system.public_key(),
        account.public_key(),
        vouch(&operator, &account, claims),
    ));
    nats.start();
    let (folder, user) = (to_a_file(&nats, "credentials = 'user.creds'"), KeyPair::new_user());
    let issue = |issuer| {
        let token = vouch(
            issuer,
            &user,
            json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }),
        );
        let block =
            |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        folder.write(
            "user.creds",
            block("NATS USER JWT", token) + &block("USER NKEY SEED", user.seed().unwrap()),
        );
    };
    let stranger = KeyPair::new_account();
    issue(&stranger);
    assert!(folder.run(1).stderr.contains("has refused the credentials"));
    issue(&account);
    // Only one who is logged in can be told that.
    folder.start("1h").until_logged("stream not found");
}

#[test]
fn names_that_could_not_go_into_the_protocol_are_refused() {
    for (from, to, want) in [
        ("'IN'", "'in.>'", "it is not a subject"),
        ("'out.rows'", "'out.*'", "no `*` or `>`"),
        ("nats://localhost", "http://localhost", "expected nats://HOST:PORT"),
        ("//localhost", "//to#ken@localhost", "`#` as %23"),
        ("//localhost", "//to,ken@localhost", "`,` as %2C"),
        ("stream =", "credentials = 'none.creds', stream =", "cannot read none.creds"),
    ] {
        let folder = relaying("url = 'nats://localhost'", &[]);
        folder.write("t.toml", folder.read("t.toml").replace(from, to));
        assert!(folder.brisa(&["check", "t.toml"]).stderr.contains(want), "{want}");
    }
}
