//! Kills the real binary again and again, over all the stateful built-ins, and compares with an unbroken run.
//!
//! `KILLS=1000 cargo test --release --test suite soak -- --nocapture` runs a long one.
#![cfg(unix)]

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

const ROWS: usize = 3000;
const AGGREGATES: &str = "fields = { n = 'count()', sum = 'sum(v)', first = 'first(v)', last = 'last(tag)', p90 = 'quantile(v, 0.9)' }";

/// Each stage's name, worker, further keys, and the stage that it feeds if that is not its own file.
fn stages(follows: bool) -> Vec<(&'static str, String, Option<&'static str>)> {
    let stage = |name, worker: &str, config: &str, next| {
        (name, format!("worker = '{worker}', config = {{ {config} }}"), next)
    };
    let mut stages = vec![
        stage("sliding", "window", &format!("every = '10m', over = '1h', {AGGREGATES}"), None),
        stage("hours", "window", "every = '1h', revise = false, fields.n = 'sum(v)'", Some("top")),
        stage("top", "top", "n = 2, by = 'n'", None),
        stage("sessions", "window", &format!("gap = '7m', {AGGREGATES}"), None),
        stage("last", "window", &format!("last = 5, {AGGREGATES}"), None),
        stage("expired", "ttl", "fields = { v = '6m', tag = '15m' }, emit = 'expired'", None),
        stage("alive", "ttl", "fields = { v = '25m', tag = 'never' }, touch = true", None),
        stage("dedupe", "dedupe", "within = '15m'", None),
        stage("quota", "counter", "add = 'v', max = 900, reset = '2h', emit = 'each'", None),
        stage("increase", "increase", "of = 'v'", None),
        stage("panics", "debug", "panic_if = 'v == 7'", Some("running")),
        stage("running", "counter", "add = 'v', emit = 'each'", None),
    ];
    // These wait for the end of input, or else are emitted by the clock.
    if !follows {
        stages.extend([
            stage("totals", "counter", "add = 'v'", None),
            stage("best", "top", "n = 3, by = 'v'", None),
        ]);
    }
    stages
}

fn output_of(stage: &str) -> String {
    format!("{stage}.{}", if matches!(stage, "sliding" | "quota") { "csv" } else { "jsonl" })
}

fn write_topology(folder: &Folder, follows: bool, rate: &str, random: &mut Rng) {
    let (mut text, stages) = (String::new(), stages(follows));
    let mut edges = vec![("in", "all.jsonl", "random")];
    for (name, rest, next) in &stages {
        let (count, routing) = match random.u8(..4) {
            _ if matches!(*name, "top" | "panics") => ("1".to_owned(), "random"),
            0 => ("'dynamic'".to_owned(), "dynamic"),
            _ => (random.u8(1..6).to_string(), "keyhash"),
        };
        let key = if routing == "random" { "" } else { ", key = 'k'" };
        let ordered = if matches!(*name, "increase" | "alive") { ", ordered = true" } else { "" };
        text += &format!(
            "processing.{name} = {{ {rest}, count = {count}{key}{ordered}, TARGETS of {name} }}\n"
        );
        edges.push((
            stages.iter().find(|(.., next)| *next == Some(name)).map_or("in", |stage| stage.0),
            name,
            routing,
        ));
        if next.is_none() {
            text += &format!(
                "processing.{name}-out = {{ worker = 'write', config.path = '{}' }}\n",
                output_of(name)
            );
            text = text.replace(
                &format!("TARGETS of {name} "),
                &format!("targets.{name}-out = 'random' "),
            );
        }
    }
    let input = if follows { "path = 'in.jsonl', follow = true" } else { "path = 'in.csv'" };
    // The watermark is 50 s short of a whole minute, so quiet input closes nothing more.
    text += &format!(
        "generating.in = {{ worker = 'read', config = {{ {input}, time = 't', max_delay = '1190s'{rate} }}, TARGETS of in }}\n"
    );
    text += "processing.'all.jsonl' = { worker = 'write', config.path = 'all.jsonl' }\n";
    for from in ["in", "hours", "panics"] {
        let own = edges
            .iter()
            .filter(|edge| edge.0 == from)
            .map(|(_, to, routing)| format!("targets.'{to}' = '{routing}'"));
        text = text.replace(&format!("TARGETS of {from} "), &Vec::from_iter(own).join(", "));
    }
    folder.write("t.toml", text);
}

/// Out of order. Finite input has late rows too, which in a rotated file could be taken to be on time.
fn rows(follows: bool, random: &mut Rng) -> Vec<String> {
    let row = |index: usize| {
        let back =
            if !follows && random.u8(..30) == 0 { random.usize(..200) } else { random.usize(..15) };
        let (t, k, tag) = (60 * (1000 + index / 3 - back), random.u8(..12), random.u8(..5));
        let v = if random.u8(..100) == 0 {
            "\"bad\"".to_owned()
        } else {
            random.i32(-20..100).to_string()
        };
        match follows {
            true => format!("{{\"t\":{t},\"k\":\"k{k}\",\"v\":{v},\"tag\":\"0{tag}\"}}\n"),
            false => format!("{t},k{k},{v},0{tag}\r\n"),
        }
    };
    (0..ROWS).map(row).collect()
}

fn results(folder: &Folder, follows: bool) -> Vec<(String, Vec<String>)> {
    let files = stages(follows)
        .into_iter()
        .filter(|(.., next)| next.is_none())
        .map(|(name, ..)| output_of(name));
    let lines = |name: &str| folder.read(name).lines().map(String::from).collect();
    let mut all = Vec::from_iter(files.map(|name| (name.clone(), sorted(lines(&name)))));
    let letter = |letter: serde_json::Value| format!("{} {}", letter["stage"], letter["record"]);
    all.push((
        "dead letters".to_owned(),
        sorted(folder.rows("t.dead.jsonl").into_iter().map(letter).collect()),
    ));
    all.push(("all.jsonl, in order".to_owned(), lines("all.jsonl")));
    all
}

async fn complete(folder: &Folder, follows: bool) {
    let run = folder.start("10ms");
    if follows {
        // A kill may have left the last row in the file, and not in a checkpoint.
        folder.until_saved("\"at_last\"").await;
        run.stop(0);
    } else {
        let finished = run.finish();
        assert_eq!(finished.status, 3, "{}", finished.stderr);
    }
}

/// Gives how many times it killed.
async fn round(seed: u64) -> usize {
    let (mut random, follows) = (Rng::with_seed(seed), seed % 2 == 1);
    let (mut rows, unbroken, broken) = (rows(follows, &mut random), Folder::new(), Folder::new());
    if follows {
        rows.push(format!(
            "{{\"t\":{},\"k\":\"at_last\",\"v\":1,\"tag\":\"0\"}}\n",
            60 * (1000 + ROWS / 3)
        ));
        unbroken.write("in.jsonl", rows.concat());
        broken.write("in.jsonl", &rows[0]);
    } else {
        for folder in [&unbroken, &broken] {
            folder.write("in.csv", "t,k,v,tag\r\n".to_owned() + &rows.concat());
        }
    }
    write_topology(&unbroken, follows, "", &mut random);
    complete(&unbroken, follows).await;

    let (mut kills, mut rest) = (0, rows[1..].concat());
    while kills < 20 {
        write_topology(&broken, follows, ", rate = 2000", &mut random);
        let mut run = broken.start(["3ms", "10ms", "40ms"][random.usize(..3)]);
        if follows {
            if kills == 0 {
                broken.until_saved("in.jsonl").await;
            }
            let cut = random.usize(..rest.len() / 8);
            let rotates = random.u8(..4) == 0;
            let cut = if rotates { cut + rest[cut..].find('\n').unwrap() + 1 } else { cut };
            broken.append("in.jsonl", String::from_iter(rest.drain(..cut)));
            if rotates {
                broken.rename("in.jsonl", &format!("in.jsonl.{kills}"));
            }
        }
        tokio::time::sleep(Duration::from_micros(random.u64(10_000..160_000))).await;
        if let Some(status) = run.child().try_wait().unwrap() {
            assert_eq!(status.code(), Some(3), "seed {seed}: {}", run.finish().stderr);
            break;
        }
        kills += 1;
    }
    if follows {
        broken.append("in.jsonl", rest);
    }
    write_topology(&broken, follows, "", &mut random);
    complete(&broken, follows).await;
    for ((name, got), (_, want)) in
        results(&broken, follows).into_iter().zip(results(&unbroken, follows))
    {
        let difference =
            (0..got.len().max(want.len())).find(|&index| got.get(index) != want.get(index));
        assert_eq!(
            difference.map(|index| (got.get(index), want.get(index))),
            None,
            "seed {seed}: {name}"
        );
        assert!(want.len() > 10, "seed {seed}: {name} has too few rows to tell");
    }
    kills
}

#[tokio::test]
async fn killed_and_rescaled_again_and_again_it_gives_the_unbroken_rows() {
    let (goal, mut kills) = (std::env::var("KILLS").map_or(40, |text| text.parse().unwrap()), 0);
    for seed in 0.. {
        kills += round(seed).await;
        println!("{kills} kills");
        if kills >= goal {
            break;
        }
    }
}
