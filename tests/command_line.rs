use std::io::{BufRead, BufReader, Write};

use crate::support::*;

fn numbers_in(rows: Vec<serde_json::Value>) -> Vec<u64> {
    sorted(rows.iter().map(|row| row["n"].as_u64().unwrap()).collect())
}

#[test]
fn breezes_topology_runs_and_is_summed_up() {
    let folder = Folder::new();
    folder.write("t.toml", include_str!("../topologies/one-two-three.toml"));
    let run = folder.run(0);
    folder.write("out", run.stdout);
    assert_eq!(numbers_in(folder.rows("out")), Vec::from_iter((0..10).flat_map(|n| [n, n])));
    insta::assert_snapshot!("summary", run.stderr.split(" after ").next().unwrap());
    insta::assert_snapshot!("graph", folder.brisa(&["graph", "t.toml"]).stdout);
    assert_eq!(folder.brisa(&["check", "t.toml"]).status, 0);
}

#[test]
fn workers_lists_them_and_their_options() {
    let folder = Folder::new();
    let pages =
        [&["workers"][..], &["workers", "read"]].map(|arguments| folder.brisa(arguments).stdout);
    let text = pages.join("\n");
    let by_default = text.split_inclusive('\n').filter(|line| !line.starts_with("  kafka "));
    insta::assert_snapshot!("workers", String::from_iter(by_default));
    for arguments in [&["workers", "nobody"][..], &["run"], &["run", "absent.toml"]] {
        assert_eq!(folder.brisa(arguments).status, 2);
    }
}

#[test]
fn several_ticks_share_the_numbers() {
    let folder = Folder::new();
    folder.topology("tick", "limit = 1000", None, "out.jsonl");
    folder.write("t.toml", folder.read("t.toml").replace("'tick'", "'tick', count = 3"));
    folder.run(0);
    assert_eq!(numbers_in(folder.rows("out.jsonl")), Vec::from_iter(0..1000));
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_drains_an_endless_run_whose_output_is_appended() {
    let folder = Folder::new();
    folder.write("out.jsonl", r#"{"n":0}"#);
    folder.topology("tick", "", Some("count = 4, config.delay = '1ms'"), "out.jsonl");
    let mut run = folder.spawn(&["run", "t.toml"]);
    until(|| folder.read("out.jsonl").len() > 5000).await;
    run.signal("TERM");
    assert_eq!(run.finish().status, 0);
    let numbers = numbers_in(folder.rows("out.jsonl"));
    assert_eq!(numbers[1..], Vec::from_iter(0..numbers.len() as u64 - 1));
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_finite_run_leaves_the_old_output_and_keeps_a_second_run_out() {
    let folder = Folder::new();
    folder.write("out.jsonl", "old\n");
    folder.topology("tick", "limit = 1000000, rate = 100", None, "out.jsonl");
    let mut run = folder.spawn(&["run", "t.toml"]);
    until(|| !folder.read("out.jsonl.partial").is_empty()).await;
    assert!(folder.run(1).stderr.contains("another run is writing it"));
    run.signal("INT");
    assert_eq!(run.finish().status, 130);
    assert_eq!((folder.read("out.jsonl"), folder.names().len()), ("old\n".into(), 2));
}

#[cfg(unix)]
#[test]
fn a_second_signal_exits_at_once() {
    let folder = Folder::new();
    let stuck = "processing.stuck = { worker = 'debug', config.delay = '1h' }\n";
    folder.topology("tick", "", None, "-");
    folder.write(
        "t.toml",
        folder.read("t.toml").replace("targets.", "targets.stuck = 'all', targets.") + stuck,
    );
    let mut run = folder.spawn(&["run", "t.toml"]);
    let mut rows = BufReader::new(run.child().stdout.take().unwrap()).lines();
    let mut notes = BufReader::new(run.child().stderr.take().unwrap()).lines();
    rows.next().unwrap().unwrap();
    run.signal("TERM");
    assert!(notes.next().unwrap().unwrap().starts_with("stopping"));
    run.signal("TERM");
    assert_eq!(run.finish().status, 130);
}

#[test]
fn a_closed_stdout_ends_the_run() {
    let folder = Folder::new();
    folder.topology("tick", "", None, "-");
    let mut run = folder.spawn(&["run", "t.toml"]);
    BufReader::new(run.child().stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(run.finish().status, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_line_from_a_pipe_comes_out_at_once_and_then_the_workers_sleep() {
    let folder = Folder::new();
    folder.topology("read", "path = '-'", Some("count = 8"), "-");
    let mut run = folder.spawn(&["run", "t.toml"]);
    writeln!(run.child().stdin.as_mut().unwrap(), r#"{{"a":1}}"#).unwrap();
    let row = BufReader::new(run.child().stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(row.starts_with(r#"{"a":1,"worker":"#), "{row}");

    // A thread that sleeps, and is not once switched to between two looks, has used no CPU.
    let threads = format!("/proc/{}/task", run.child().id());
    let look = || -> Vec<String> {
        std::thread::sleep(std::time::Duration::from_millis(300));
        let status = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).unwrap()
        };
        let statuses = std::fs::read_dir(&threads).unwrap().flatten().map(status);
        let workers = statuses.filter(|status| !status.contains("brisa-control"));
        let telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        workers.map(|status| status.lines().filter(telling).collect()).collect()
    };
    let is_idle = |_| {
        Some(look()).is_some_and(|first| {
            first == look() && first.iter().all(|thread| thread.contains("sleeping"))
        })
    };
    assert!((0..100).any(is_idle));
    assert_eq!(run.finish().status, 0);
}

#[test]
fn completions_know_the_commands() {
    let script = Folder::new().brisa(&["completions", "bash"]).stdout;
    assert!(script.contains("--checkpoint-every") && script.contains("-F _brisa"));
}

/// `.ci/install` builds one.
#[test]
fn a_new_project_overwrites_nothing() {
    let folder = Folder::new();
    assert_eq!(folder.brisa(&["new", "My Spikes"]).status, 0);
    assert!(folder.read("My Spikes/Cargo.toml").contains("name = \"my-spikes\""));
    for (arguments, reason) in [
        (&["new", "My Spikes"][..], "is not empty"),
        (&["new", "2nd"], "begins with a letter"),
        (&["new", "other", "--source", "."], "is not a checkout"),
    ] {
        let refused = folder.brisa(arguments);
        assert!(refused.status == 2 && refused.stderr.contains(reason), "{}", refused.stderr);
    }
    assert_eq!(folder.names(), ["My Spikes"]);
}
