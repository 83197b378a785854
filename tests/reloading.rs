//! Replacing a topology while it runs.
#![cfg(unix)]

use std::io::Write;

use brisa::{MasterError, Routing, Stage, Topology};

use crate::support::*;

#[tokio::test]
async fn sighup_keeps_state_and_a_pipes_bytes_and_a_bad_file_changes_nothing() {
    let (counter, write) = (
        "worker = 'counter', config = { emit = 'each', add = '1' }",
        "path = 'out.csv', columns = ['line', 'total']",
    );
    for (read, option) in [
        ("follow = true", "--fresh"),
        ("follow = true", "--no-state"),
        ("follow = false", "--no-state"),
    ] {
        let (folder, read) = (Folder::new(), format!("path = '-', format = 'text', {read}"));
        folder.chain(&read, &[counter], write);
        let (good, mut run) = (folder.read("t.toml"), folder.spawn(&["run", "t.toml", option]));
        let mut pipe = run.child().stdin.take().unwrap();
        let changes = [
            (good.replace("'1'", "'10'"), "reloaded t.toml"),
            ("not toml [".to_owned(), "t.toml:1"),
            (
                good.replace("'each'", "'each', reset = '1h'"),
                "stage `s0`: it has saved 1 key, and `reset` was not set",
            ),
            (good.replace("['line', 'total']", "['total']"), "the new rows do not fit its columns"),
            (good.replace("out.csv", "no/such/folder.csv"), "cannot write no/such/folder.csv"),
        ];
        pipe.write_all(b"a").unwrap();
        for (index, (text, outcome)) in changes.into_iter().enumerate() {
            pipe.write_all(b"b\na").unwrap();
            folder
                .lines(if read.contains("true") { "out.csv" } else { "out.csv.partial" }, index + 2)
                .await;
            folder.write("t.toml", text);
            let log = run.reload();
            assert!(log.contains(outcome), "{log}");
        }
        drop(pipe);
        assert_eq!(run.finish().status, 0);
        assert_eq!(
            folder.read("out.csv"),
            "line,total\nab,1\nab,11\nab,21\nab,31\nab,41\na,51\n",
            "{read} {option}"
        );
    }
}

#[tokio::test]
async fn a_reload_repeats_no_header_on_standard_output() {
    let folder = Folder::new();
    folder.write("in.log", "a\n");
    folder.chain("path = 'in.log', follow = true", &[], "path = '-', format = 'csv'");
    let mut run = folder.start("10ms");
    folder.until_saved(r#""line":2"#).await;
    run.reload();
    folder.append("in.log", "b\n");
    folder.until_saved(r#""line":3"#).await;
    assert_eq!(run.stop(0).stdout, "line\na\nb\n");
}

#[tokio::test]
async fn a_program_reloads_under_load_and_keeps_its_senders_and_receivers() {
    let rig = Rig::new().last("sum", sum(|_| Ok(())).define());
    let (master, sender, totals) = rig.around("sum", Routing::KeyHash);
    let sending = tokio::spawn(async move {
        sender.send_all((0..200_000).map(|n| (n % 50, 1))).await.map(|()| sender)
    });
    for count in [3, 1, 4, 2] {
        eventually(
            master.reload(Topology::new().stage(Stage::processing("sum", "sum").count(count))),
        )
        .await
        .unwrap();
        eventually(master.wait()).await.unwrap();
    }
    let refused = master.reload(Topology::new().stage(Stage::processing("sum", "unknown"))).await;
    assert!(matches!(refused, Err(MasterError::Refused(_))));
    let _sender = sending.await.unwrap().unwrap();
    assert_eq!(master.stop().await.unwrap().stage("sum").unwrap().handled, 200_000);
    assert_eq!(sorted(totals.collect().await), Vec::from_iter((0..50).map(|key| (key, 4000))));
}
