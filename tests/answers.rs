//! The `http` generator's `answer`: one round trip, and true after a crash.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::*;

fn answering(options: &str, stages: &[&str]) -> Folder {
    let folder = Folder::new();
    let options = format!("listen = 0, answer = 's{}', {options}", stages.len() - 1);
    folder.chain_from("http", &options, stages, "path = 'out.jsonl'");
    folder
}

fn bounded(max: &str) -> String {
    format!("worker = 'counter', key = 'k', count = 3, config = {{ max = '{max}', emit = 'each' }}")
}

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Whether each was accepted, and the total after it.
fn verdicts(text: &str) -> Vec<(bool, u64)> {
    rows(text).iter().map(|row| (row["accepted"] == true, row["total"].as_u64().unwrap())).collect()
}

#[tokio::test]
async fn the_quota_example_lets_a_customer_spend_up_to_the_limit() {
    let folder = Folder::example("quota");
    let mut run = folder.spawn_with(&[("LISTEN", "0"), ("PERIOD", "1200mo")], &["run", "t.toml"]);
    let (site, mut answers) = (run.input(), String::new());
    for cost in [60, 41, 40, 1] {
        answers += &site.post(&json!({ "customer": "acme", "cost": cost }).to_string()).await;
    }
    assert_eq!(verdicts(&answers), [(true, 60), (false, 60), (true, 100), (false, 100)]);
}

#[tokio::test]
async fn a_reply_has_its_own_records_answers_in_order_less_those_dropped_on_the_way() {
    let stages = [
        "worker = 'filter', config.where = 'n % 5 != 0'",
        "worker = 'debug', config.panic_if = 'n % 7 == 0'",
        &bounded("1000000"),
    ];
    let folder = answering("", &stages);
    let mut run = folder.start("5ms");
    let site = run.input();
    let clients = (0..16).map(|client| {
        let site = &site;
        async move {
            for size in [1, 1, 3, 200, 1] {
                let numbers = client * 1001 + size..client * 1001 + 2 * size;
                let body = String::from_iter(
                    numbers.clone().map(|n| json!({ "k": n % 11, "n": n }).to_string()),
                );
                let answered = Vec::from_iter(
                    rows(&site.post(&body).await).iter().map(|row| row["n"].as_u64().unwrap()),
                );
                assert_eq!(answered, Vec::from_iter(numbers.filter(|n| n % 5 != 0 && n % 7 != 0)));
            }
        }
    });
    futures_util::future::join_all(clients).await;
}

#[tokio::test]
async fn what_was_answered_is_replayed_under_the_topology_that_answered_it() {
    let folder = answering("", &[&bounded("4")]);
    let text = folder.read("t.toml");
    folder.write(
        "t.toml",
        text.replace("targets.s1", "targets.side = 'random', targets.s1")
            + "processing.side.worker = 'counter'",
    );
    let mut run = folder.start("1h");
    let site = run.input();
    site.post("{}").await;
    folder.until_saved("total").await;
    let first = site.post_once("key", "{}{}{}{}").await;
    assert_eq!(verdicts(&first.1), [(true, 2), (true, 3), (true, 4), (false, 4)]);
    drop(run);
    folder.write("t.toml", text.replace("max = '4'", "max = '6'"));
    let mut run = folder.spawn(&["run", "t.toml", "--discard", "side"]);
    let site = run.input();
    assert_eq!(site.post_once("key", "{}{}{}{}").await, first);
    assert_eq!(verdicts(&site.post("{}{}{}").await), [(true, 5), (true, 6), (false, 6)]);
    run.stop(0);
    assert_eq!(folder.rows("out.jsonl").len(), 8);
}

#[tokio::test]
async fn a_variable_that_would_change_an_answer_is_refused_until_the_log_is_replayed() {
    let folder = answering("", &[&bounded("${MAX}")]);
    let start =
        |max| folder.spawn_with(&[("MAX", max)], &["run", "t.toml", "--checkpoint-every", "1h"]);
    let mut run = start("3");
    let site = run.input();
    site.post("{}").await;
    folder.until_saved("total").await;
    site.post("{}{}").await;
    drop(run);
    for _ in 0..2 {
        let finished = start("1").finish();
        assert!(
            finished.status == 1 && finished.stderr.contains("stage `s0` has changed"),
            "{}",
            finished.stderr
        );
    }
    let mut run = start("3");
    assert_eq!(verdicts(&run.input().post("{}").await), [(false, 3)]);
    run.stop(0);
    // A stop leaves nothing to replay, and neither does a kill with no request before it.
    start("1").input();
    assert_eq!(verdicts(&start("4").input().post("{}").await), [(true, 4)]);
}

#[tokio::test]
async fn a_replay_meets_the_watermarks_that_quiet_input_had_reached() {
    let folder = answering(
        "time = 't', max_delay = '0s'",
        &["worker = 'counter', config = { reset = '1s', emit = 'each' }"],
    );
    let mut run = folder.spawn(&["run", "t.toml", "--checkpoint-every", "1h", "--listen", "0"]);
    let [console, site] = run.console_and_input();
    site.post("{\"t\":1000}{\"t\":1000}").await;
    console
        .until("api/topology", |graph| {
            graph["stages"][1]["watermark"].as_str() > Some("1970-01-01T00:16:43")
        })
        .await;
    assert_eq!(site.post_once("late", "{\"t\":1000}").await, (200, String::new()));
    drop(run);
    let mut run = folder.start("1h");
    assert_eq!(run.input().post_once("late", "{\"t\":1000}").await, (200, String::new()));
    run.stop(0);
    assert_eq!((folder.rows("out.jsonl").len(), folder.dead_letters().len()), (2, 1));
}

#[test]
fn a_stage_that_cannot_answer_is_refused() {
    let each = "worker = 'counter', config.emit = 'each'";
    let keyed = &bounded("1");
    let cases = [
        ("listen = '0.0.0.0:80'", vec![]),
        ("listen = 'http://localhost', token = ''", vec![]),
        ("listen = 80, answer = 's00'", vec![each]),
        ("listen = 80, answer = 'in'", vec![]),
        ("listen = 80, answer = 's0'", vec![]),
        ("listen = 80, answer = 's1'", vec!["worker = 'counter'", "worker = 'debug'"]),
        ("listen = 80, answer = 's0'", vec!["worker = 'debug', ordered = true"]),
        (
            "listen = 80, answer = 's1'",
            vec![
                "worker = 'debug', count = 2",
                "worker = 'dedupe', config.within = '1m', ordered = false",
            ],
        ),
        (
            "listen = 80, answer = 's1'",
            vec!["worker = 'filter', key = 'k', count = 2, config.where = 'true'", keyed],
        ),
        ("listen = 80, answer = 's0'", vec!["worker = 'debug'"]),
    ];
    let mut found = String::new();
    for (index, (options, stages)) in cases.iter().enumerate() {
        let folder = Folder::new();
        folder.chain_from("http", options, stages, "path = '-'");
        if index + 1 == cases.len() {
            folder
                .append("t.toml", "generating.other = { worker = 'tick', targets.s0 = 'random' }");
        }
        let errors = folder.run(2).stderr;
        found.extend(
            errors
                .split_inclusive('\n')
                .filter(|line| line.starts_with("error") || line.contains("help")),
        );
    }
    insta::assert_snapshot!("answers", found);
}

/// Clients that retry with their keys ask for more than there is, while the run is killed and rescaled.
#[tokio::test(flavor = "multi_thread")]
async fn through_kills_under_load_no_bound_is_overspent_and_no_answer_is_lost() {
    const CLIENTS: usize = 16;
    let kills = std::env::var("KILLS").map_or(15, |kills| kills.parse().unwrap());
    let (max, folder) = (10, answering("", &[&bounded("10")]));
    let (mut random, text, done) =
        (fastrand::Rng::with_seed(6), folder.read("t.toml"), Arc::new(AtomicUsize::new(0)));
    let mut run = folder.start("1h");
    let (current, sites) = watch::channel(run.input());
    let clients = Vec::from_iter((0..CLIENTS).map(|client| {
        let (mut sites, done) = (sites.clone(), done.clone());
        tokio::spawn(async move {
            let mut answers = Vec::new();
            while sites.has_changed().is_ok() {
                // Keys change as it goes, so that each kill finds some near their bound.
                let (id, key) = (format!("{client}-{}", answers.len()), done.load(Relaxed) / 15);
                loop {
                    let request = sites
                        .borrow_and_update()
                        .to_post(json!({ "k": key, "id": id }).to_string());
                    match async {
                        request
                            .header("Idempotency-Key", &id)
                            .send()
                            .await?
                            .error_for_status()?
                            .text()
                            .await
                    }
                    .await
                    {
                        Ok(text) => break answers.extend(rows(&text)),
                        Err(error) => sites.changed().await.unwrap_or_else(|_| panic!("{error}")),
                    }
                }
                done.fetch_add(1, Relaxed);
            }
            answers
        })
    }));
    for _ in 0..kills {
        let goal = done.load(Relaxed) + random.usize(1..300);
        until(|| done.load(Relaxed) >= goal).await;
        drop(run);
        folder
            .write("t.toml", text.replace("count = 3", &format!("count = {}", random.usize(1..5))));
        run = folder.start(["1h", "3ms", "20ms"][random.usize(..3)]);
        current.send_replace(run.input());
    }
    drop(current);
    let mut answers = Vec::new();
    for client in clients {
        answers.extend(eventually(client).await.unwrap());
    }
    run.stop(0);

    let mut spent = BTreeMap::<u64, Vec<u64>>::new();
    for answer in answers.iter().filter(|answer| answer["accepted"] == true) {
        spent
            .entry(answer["k"].as_u64().unwrap())
            .or_default()
            .push(answer["total"].as_u64().unwrap());
    }
    for totals in spent.into_values() {
        assert!(
            totals.len() <= max && sorted(totals.clone()).into_iter().eq(1..=totals.len() as u64),
            "{totals:?}"
        );
    }
    assert!(answers.iter().any(|answer| answer["accepted"] == false));
    let texts = |rows: Vec<Value>| sorted(rows.iter().map(Value::to_string).collect());
    assert!(
        texts(folder.rows("out.jsonl")) == texts(answers),
        "what counted differs from what was answered"
    );
}

#[tokio::test]
async fn what_was_taken_before_there_was_an_answer_keeps_its_reply() {
    let folder = answering("", &[&bounded("9")]);
    let text = folder.read("t.toml");
    folder.write("t.toml", text.replace("answer = 's0', ", ""));
    let mut run = folder.start("1h");
    let site = run.input();
    site.post("{}").await;
    folder.until_saved("total").await;
    let first = site.post_once("key", "{}").await;
    drop(run);
    folder.write("t.toml", text);
    let mut run = folder.start("1h");
    let site = run.input();
    assert_eq!(verdicts(&site.post("{}").await), [(true, 3)]);
    assert_eq!(site.post_once("key", "{}").await, first);
}
