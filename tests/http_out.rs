//! The `http` sink.
#![cfg(unix)]

use serde_json::Value;

use crate::support::*;

fn posting(tick: &str, options: &str) -> Folder {
    let folder = Folder::new();
    folder.chain_from("tick", tick, &[], options);
    folder.write("t.toml", folder.read("t.toml").replace("'write'", "'http'"));
    folder
}

fn numbers(bodies: &[Value]) -> Vec<u64> {
    bodies.iter().map(|body| body["n"].as_u64().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_busy_is_retried_and_one_that_refuses_makes_a_dead_letter() {
    let hook = Webhook::start(|bodies| [200, 500, 429, 408, 200, 400, 301, 200][bodies.len() - 1]);
    let folder =
        posting("limit = 5", "url = '${HOOK}', headers.Authorization = 'Bearer ${SECRET}'");
    let variables = [
        ("HOOK", &*format!("{}/hidden-path?key=hidden-key", hook.url)),
        ("SECRET", "hidden-token\n"),
        ("RUST_LOG", "trace"),
    ];
    let finished = folder.spawn_with(&variables, &["run", "t.toml", "--state", "t.state"]).finish();
    assert_eq!((finished.status, numbers(&hook.bodies())), (3, vec![0, 1, 1, 1, 1, 2, 3, 4]));
    let mut keys = hook.headers("idempotency-key");
    keys.dedup();
    assert_eq!((keys.len(), &*hook.headers("authorization")[0]), (5, "Bearer hidden-token"));
    folder.expect_dead_letters(&[
        (0, "replied 301 Moved Permanently"),
        (0, "replied 400 Bad Request: {\"error\":\"no to /…"),
    ]);
    assert!(
        finished.stderr.contains("replied 500")
            && !finished.stderr.contains("hidden")
            && !folder.holds("", "hidden")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_address_that_a_reload_mends_loses_nothing() {
    let ((_socket, dead), hook) = (dead_address(), Webhook::start(|_| 200));
    let folder = posting("", &format!("url = '{dead}'"));
    let mut run = folder.spawn(&["run", "t.toml", "--listen", "0"]);
    let console = run.console();
    // Its outbox is full, and the generator waits.
    let graph = console
        .until("api/topology", |graph| {
            graph["stages"][0]["blocked"].as_f64() > Some(0.5)
                && graph["stages"][1]["workers"][0]["retrying"].is_string()
        })
        .await;
    assert_eq!(graph["bottleneck"], "s0");
    folder.write("t.toml", folder.read("t.toml").replace(&dead, &hook.url));
    assert!(run.reload().contains("reloaded t.toml"));
    until(|| hook.bodies().len() >= 100).await;
    run.stop(0);
    let before = hook.bodies().len();
    let run = folder.start("1h");
    until(|| hook.bodies().len() >= before + 100).await;
    drop(run);
    // Only the one that was in flight at the stop may come again.
    let mut sent = numbers(&hook.bodies());
    sent.dedup();
    assert!(sent.iter().copied().eq(0..sent.len() as u64), "{sent:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_kill_a_record_comes_again_only_with_the_same_key() {
    let hook = Webhook::start(|_| 200);
    let folder = posting("rate = 500", &format!("url = '{}'", hook.url));
    for turn in 1..6 {
        let _run = folder.start("1h");
        until(|| numbers(&hook.bodies()).last() >= Some(&(turn * 30))).await;
    }
    let mut sent = Vec::from_iter(
        hook.bodies()
            .iter()
            .zip(hook.headers("idempotency-key"))
            .map(|(body, key)| (body["n"].as_u64().unwrap(), body.to_string(), key)),
    );
    sent.sort();
    sent.dedup();
    assert!(sent.iter().map(|(n, ..)| *n).eq(0..sent.len() as u64), "{sent:?}");
}

#[test]
fn bad_options_are_refused_without_repeating_them() {
    let mistyped = posting("", "url = 'http://localhost', headers = 'Bearer ${SECRET}'");
    let errors =
        mistyped.spawn_with(&[("SECRET", "hidden-token")], &["check", "t.toml"]).finish().stderr;
    assert!(errors.contains("option `headers`") && !errors.contains("hidden"), "{errors}");
    for (options, want) in [
        ("url = 'hidden.example/hook'", "it must begin with http:// or https://"),
        ("url = 'http://hidden:port/'", "not a valid URL: invalid port number"),
        (
            "url = 'http://localhost', headers.Token = \"hidden\\nInjected: 1\"",
            "the value of `Token` holds a line end",
        ),
        (
            "url = 'http://localhost', headers.Idempotency-Key = 'hidden'",
            "`Idempotency-Key` is set for each record",
        ),
    ] {
        let errors = posting("", options).brisa(&["check", "t.toml"]).stderr;
        assert!(
            errors
                .lines()
                .next()
                .is_some_and(|line| line.contains(want) && !line.contains("hidden")),
            "{errors}"
        );
    }
}
