//! The console's API, its metrics, and `brisa tap`.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use brisa::{Console, Context, Master, NoKey, Result, Topology, Worker, worker};
use serde_json::{Value, json};

use crate::support::*;

const LISTENING: [&str; 4] = ["run", "t.toml", "--listen", "0"];

fn start(topology: &str) -> (Folder, Running) {
    let folder = Folder::new();
    folder.write("t.toml", topology);
    let run = folder.spawn(&LISTENING);
    (folder, run)
}

const STATEFUL: &str = r#"
    [generating.in]
    worker = "http"
    config = { listen = 0, time = "t", max_delay = "1h" }
    targets = { totals = "keyhash", pairs = "dynamic", all = "random", lives = "keyhash", minutes = "keyhash" }
    [processing]
    totals = { worker = "counter", key = "k", count = 4 }
    pairs = { worker = "counter", key = ["k", "v"], count = "dynamic" }
    all = { worker = "counter" }
    lives = { worker = "ttl", key = "k", config.fields = { v = "1d", t = "never" } }
    minutes = { worker = "window", key = "k", config = { every = "1m", history = 600, fields.sum = "sum(v)" } }
"#;

#[tokio::test]
async fn a_key_is_found_by_its_text_and_shown_as_its_worker_has_it() {
    let (_folder, mut run) = start(STATEFUL);
    let [console, site] = run.console_and_input();
    site.post(r#"{"k":"a/b c","v":1,"t":0}{"k":"a/b c","v":2,"t":60}{"k":1.10,"v":3,"t":9000}{"v":4,"t":9000}{"k":"..","t":9000}"#).await;
    for (path, total) in [
        ("totals/a/b c", 2),
        ("totals/a%2Fb%20c", 2),
        ("totals/1.10", 1),
        ("totals/null", 1),
        ("totals?key=..", 1),
        ("pairs/1.10,3", 1),
        ("pairs/[\"a/b c\",2]", 1),
        ("pairs/[1.10,3]", 1),
        ("all/0", 5),
    ] {
        console
            .until(&format!("api/state/{path}"), |state| *state == json!({ "total": total }))
            .await;
    }
    let window = console.until("api/state/minutes/a/b c", |state| state["open"] == json!([])).await;
    assert_eq!(
        window["history"][1],
        json!({ "start": "1970-01-01T00:01:00Z", "end": "1970-01-01T00:02:00Z", "sum": 2 })
    );
    let fields = &console.until("api/state/lives/1.10", |_| true).await["fields"];
    assert_eq!(
        (&fields["v"]["seconds_left"], &fields["t"]["seconds_left"]),
        (&json!(86_400.0), &Value::Null)
    );
    assert_eq!(
        console.until("api/state/totals", |_| true).await,
        json!({ "keys": ["..", "1.10", "a/b c", "null"], "next": null })
    );
    for path in ["totals/1.1", "totals/a", "all/1", "in", "in/a", "none"] {
        assert_eq!(console.get(&format!("api/state/{path}")).await.0, 404, "{path}");
    }
    assert_eq!(console.get("api/state/totals?limit=0").await.0, 400);
}

#[tokio::test]
async fn pages_give_each_key_once_while_the_tables_grow() {
    let (_folder, mut run) = start(
        &STATEFUL
            .replace("count = 4 }", "count = 4, config.emit = 'each' }")
            .replace("listen = 0", "listen = 0, answer = 'totals'"),
    );
    let [console, site] = run.console_and_input();
    let keys = |range: std::ops::Range<u32>| {
        String::from_iter(range.map(|key| json!({ "k": key, "t": 0 }).to_string()))
    };
    site.post(&keys(0..1000)).await;
    let (mut seen, mut cursor, mut added) = (BTreeSet::new(), json!("0"), 1000);
    while let Some(at) = cursor.as_str() {
        let page =
            console.until(&format!("api/state/totals?limit=200&cursor={at}"), |_| true).await;
        assert!(
            page["keys"]
                .as_array()
                .unwrap()
                .iter()
                .all(|key| seen.insert(key.as_str().unwrap().parse::<u32>().unwrap()))
        );
        site.post(&keys(added..added + 150)).await;
        (cursor, added) = (page["next"].clone(), added + 150);
    }
    assert!(added > 1600 && (0..1000).all(|key| seen.contains(&key)));
    assert_eq!(console.until("api/state/totals?search=999", |_| true).await["keys"][0], "1999");
}

#[tokio::test]
async fn a_program_serves_its_own_workers_state() {
    #[derive(serde::Deserialize)]
    struct Pairs {}

    impl Worker for Pairs {
        type In = brisa::Record;
        type Key = NoKey;
        type State = std::collections::BTreeMap<(u8, u8), bool>;
        type Out = ();

        fn process(
            &mut self,
            _: &Self::In,
            state: &mut Self::State,
            _: &mut Context<Self>,
        ) -> Result {
            state.insert((1, 2), true);
            Ok(())
        }
    }

    let registry = brisa::builtins().with("pairs", worker!(Pairs));
    let mut master = Master::start(registry).unwrap();
    let topology = "generating.in = { worker = 'tick', config.rate = 100, targets.own = 'all' }\nprocessing.own = { worker = 'pairs', count = 2 }";
    master.load(Topology::parse(topology).unwrap()).unwrap();
    let console = Console::bind("0".parse().unwrap(), None).unwrap();
    let site = Site::at(format!("http://{}/", console.address()));
    tokio::spawn(console.serve("own".into(), master.monitor().unwrap()));
    site.until("api/state/own/1", |state| *state == json!({ "[1,2]": true })).await;
    assert_eq!(site.until("api/state/own", |_| true).await["keys"], json!(["0", "1"]));
}

const BACKED_UP: &str = r#"
    [generating]
    fast = { worker = "tick", targets.totals = "keyhash" }
    silent = { worker = "http", config = { listen = 0, time = "t" }, targets.totals = "keyhash" }
    [processing]
    totals = { worker = "counter", key = "n", ordered = false, config.emit = "each", targets = { 'slow "one"\' = "random" } }
    'slow "one"\' = { worker = "debug", config = { delay = "5ms", panic_if = "has(bad)" }, targets.out = "random" }
    out = { worker = "write", config.path = "out.jsonl" }
"#;

#[tokio::test]
async fn a_backed_up_run_names_what_holds_it_and_still_gives_state_and_samples() {
    let (folder, mut run) = start(BACKED_UP);
    let [console, site] = run.console_and_input();
    site.post(r#"{"t":0,"n":-1,"bad":12345678901234567890}{"t":0,"n":-1}"#).await;
    let is_settled = |graph: &Value| {
        graph["bottleneck"] == "slow \"one\"\\"
            && graph["watermark_held_by"] == "silent"
            && graph["stages"][3]["restarts"] == 1
    };
    let graph = console.until("api/topology", is_settled).await;
    assert!(graph["stages"][3]["workers"][0]["last_panic"].as_str().unwrap().contains("panicked"));
    assert_eq!(console.get("api/state/totals/-1").await, (200, "{\"total\":2}\n".into()));
    assert!(console.get("api/dead-letters").await.1.contains("\"bad\":12345678901234567890"));
    let metrics = console.get("metrics").await.1;
    assert!(
        metrics.contains(r#"brisa_stage_restarts_total{stage="slow \"one\"\\"} 1"#),
        "{metrics}"
    );
    for stage in ["totals", "out"] {
        let tapped = folder.brisa(&["tap", console.address(), stage, "-n", "3", "-f"]);
        assert_eq!(
            (tapped.status, tapped.stdout.matches("\"accepted\":true").count()),
            (0, 3),
            "{}",
            tapped.stderr
        );
    }
    let refused = folder.brisa(&["tap", console.address(), "none"]);
    assert!(refused.status == 2 && refused.stderr.contains("there is no stage `none`"));
}

#[tokio::test]
async fn a_tap_sees_each_stages_own_output_although_they_run_ahead_and_across_a_reload() {
    let folder = Folder::new();
    folder.write("in.jsonl", "");
    let stages =
        ["worker = 'filter', config.where = 'n == 1'", "worker = 'map', config.set.m = '2'"];
    folder.chain("path = 'in.jsonl', follow = true", &stages, "path = 'out.jsonl'");
    let mut run = folder.spawn(&LISTENING);
    let (console, mut taps) = (run.console(), Vec::new());
    for stage in ["in", "s0", "s1"] {
        taps.push(console.to_get(&format!("api/tap/{stage}?follow=true")).send().await.unwrap());
    }
    run.reload();
    for (mut tap, want) in
        taps.into_iter().zip(["{\"n\":0}\n", "{\"n\":1}\n", "{\"n\":1,\"m\":2}\n"])
    {
        let feed = until(|| {
            folder.append("in.jsonl", "{\"n\":0}\n{\"n\":1}\n".repeat(50));
            false
        });
        tokio::select! {
            lines = tap.chunk() => assert!(lines.unwrap().unwrap().starts_with(want.as_bytes())),
            () = feed => {}
        }
    }
}

#[tokio::test]
async fn other_machines_need_the_token_and_other_sites_are_refused() {
    let folder = Folder::new();
    folder.chain_from("tick", "rate = 100", &[], "path = 'out.jsonl'");
    let refused = folder.brisa(&["run", "t.toml", "--listen", "0.0.0.0:0"]);
    assert!(
        refused.status == 2 && refused.stderr.contains("set BRISA_TOKEN"),
        "{}",
        refused.stderr
    );
    let token = [("BRISA_TOKEN", "open-sesame")];
    let mut run = folder.spawn_with(&token, &LISTENING);
    let console = run.console();
    for path in ["", "health", "metrics", "api/topology", "api/dead-letters", "api/tap/in?limit=1"]
    {
        let with_token = || console.to_get(path).bearer_auth("open-sesame");
        let requests = [
            console.to_get(path),
            with_token(),
            with_token().header("Host", "other.example"),
            with_token().header("Sec-Fetch-Site", "cross-site"),
        ];
        let statuses = futures_util::future::join_all(
            requests.map(async |request| Site::send(request).await.0),
        )
        .await;
        assert_eq!(statuses, [401, 200, 403, if path.is_empty() { 200 } else { 403 }], "{path}");
    }
    let tap = ["tap", console.address(), "in", "-fn1"];
    assert_eq!(
        (
            folder.brisa(&tap).status,
            folder.spawn_with(&token, &tap).finish().stdout.lines().count()
        ),
        (2, 1)
    );
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let (_folder, mut run) = start(BACKED_UP);
    let console = run.console();
    console.until("api/topology", |graph| graph["stages"][0]["watermark"].is_string()).await;
    let metrics = console.get("metrics").await.1;
    assert_eq!(metrics.matches("# TYPE").count(), 17, "{metrics}");
    let mut promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}
