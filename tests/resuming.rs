//! Finite input under `--state`, and output files across a crash.
#![cfg(unix)]

use std::io::Write;

use crate::support::*;

const RESUME: [&str; 4] = ["run", "t.toml", "--state", "t.state"];

fn rows(count: usize) -> String {
    (0..count).map(|n| format!("{{\"a\":{n},\"b\":{}}}\n", n * 7)).collect()
}

/// Runs slowly until a checkpoint is past the first chunk of rows, and then kills it.
async fn break_off(folder: &Folder, read: &str, write: &str, stdin: &str) {
    folder.chain(
        &format!("{read}, rate = 40000"),
        &["worker = 'debug', config.delay = '10us'"],
        write,
    );
    let mut run = folder.start("5ms");
    let (mut pipe, text) = (run.child().stdin.take().unwrap(), stdin.to_owned());
    std::thread::spawn(move || pipe.write_all(text.as_bytes()));
    until(|| {
        let saved = folder.brisa(&["state", "t.state", "in"]).stdout;
        serde_json::from_str(&saved).is_ok_and(|saved: serde_json::Value| {
            saved["position"]["bookmark"]["first_line"].as_u64() > Some(2)
        })
    })
    .await;
}

fn go_on(folder: &Folder, read: &str, write: &str, stdin: &str) -> Finished {
    folder.chain(read, &["worker = 'debug'"], write);
    let mut run = folder.spawn(&RESUME);
    let _ = run.child().stdin.take().unwrap().write_all(stdin.as_bytes());
    run.finish()
}

#[tokio::test]
async fn each_format_goes_on_where_it_was_in_and_out() {
    let all = rows(70_000);
    for name in ["data.jsonl", "data.csv", "data.tsv.gz", "data.Nll"] {
        let (folder, columns) =
            (Folder::new(), if name.contains(".N") { ", columns = ['a', 'b']" } else { "" });
        folder.write("in.jsonl", &all);
        let legs = [
            ("path = 'in.jsonl'".to_owned(), format!("path = '{name}', columns = ['a', 'b']")),
            (
                format!("path = '{name}'{columns}"),
                "path = 'out.jsonl', columns = ['a', 'b']".to_owned(),
            ),
        ];
        for (read, write) in legs {
            break_off(&folder, &read, &write, "").await;
            let finished = go_on(&folder, &read, &write, "");
            assert!(
                finished.status == 0 && finished.stderr.contains("going on"),
                "{name}: {}",
                finished.stderr
            );
            std::fs::remove_dir_all(folder.path("t.state")).unwrap();
        }
        assert!(folder.read("out.jsonl") == all, "{name}");
    }
}

#[tokio::test]
async fn input_that_has_changed_is_noticed_and_one_that_was_only_touched_is_not() {
    let (all, write) = (rows(70_000), "path = 'out.jsonl', columns = ['a', 'b']");
    let changed = all.replacen("\"b\":700}", "\"b\":701}", 1);
    for read in ["path = 'in.jsonl'", "path = '-'"] {
        let folder = Folder::new();
        folder.write("in.jsonl", &all);
        let piped = |text| if read.contains('-') { text } else { "" };
        break_off(&folder, read, write, piped(&all)).await;
        folder.write("in.jsonl", &changed);
        let refused = go_on(&folder, read, write, piped(&changed));
        assert!(
            refused.status == 1 && refused.stderr.contains("changed since the checkpoint"),
            "{}",
            refused.stderr
        );
        folder.write("in.jsonl", &all);
        assert_eq!(go_on(&folder, read, write, piped(&all)).status, 0);
        assert!(folder.read("out.jsonl") == all);
    }
}

#[tokio::test]
async fn a_glob_whose_earlier_files_have_changed_is_noticed() {
    let (folder, read, write) = (Folder::new(), "path = 'in*.jsonl'", "path = 'out.jsonl'");
    folder.write("in2.jsonl", rows(3));
    folder.write("in10.jsonl", rows(70_000));
    break_off(&folder, read, write, "").await;
    folder.write("in1.jsonl", rows(1));
    assert!(
        go_on(&folder, read, write, "").stderr.contains("its files up to in10.jsonl have changed")
    );
    folder.remove("in1.jsonl");
    assert_eq!(go_on(&folder, read, write, "").status, 0);
    assert_eq!(folder.read("out.jsonl").lines().count(), 70_003);
}

#[test]
fn a_completed_run_stays_completed_even_if_it_died_just_after_placing_its_output() {
    let folder = Folder::new();
    folder.write("in.jsonl", rows(3) + "bad\n");
    folder.chain("path = 'in.jsonl'", &[], "path = 'out.csv'");
    assert_eq!(folder.brisa(&RESUME).status, 3);
    let newest = sorted(Vec::from_iter(
        folder.path("t.state").read_dir().unwrap().map(|file| file.unwrap().path()),
    ));
    std::fs::remove_file(newest.iter().rfind(|path| path.extension().is_some()).unwrap()).unwrap();
    folder.write("in.jsonl", rows(1));
    for note in ["going on", "has completed already"] {
        let finished = folder.brisa(&RESUME);
        assert!(finished.status == 3 && finished.stderr.contains(note), "{}", finished.stderr);
        assert_eq!(
            (folder.read("out.csv"), folder.dead_letters().len()),
            ("a,b\n0,0\n1,7\n2,14\n".to_owned(), 1)
        );
    }
    assert_eq!(folder.brisa(&[&RESUME[..], &["--fresh"]].concat()).status, 0);
    assert_eq!(folder.read("out.csv"), "a,b\n0,0\n");
}

#[tokio::test]
async fn a_file_that_someone_else_has_changed_is_never_cut() {
    // What is done to the file after a kill, what is kept of it then, and whether that is worth a warning.
    type Change = (fn(&Folder), &'static str, bool);
    let changes: [Change; 5] = [
        (|_| {}, "old\n", false),
        (|folder| folder.append("out.txt", "theirs\n"), "old\na\ntheirs\n", true),
        (|folder| folder.write("out.txt", "new\nb\n"), "new\nb\n", true),
        (|folder| folder.write("out.txt", "old\nb\n"), "old\nb\n", true),
        (|folder| folder.rename("out.txt", "out.1"), "", false),
    ];
    for (change, kept, warns) in changes {
        let folder = Folder::new();
        folder.write("out.txt", "old\n");
        folder.chain("path = '-', follow = true, format = 'text'", &[], "path = 'out.txt'");
        let mut run = folder.start("1h");
        run.child().stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
        folder.lines("out.txt", 2).await;
        drop(run);
        change(&folder);
        let finished = folder.start("1h").finish();
        assert_eq!(
            (folder.read("out.txt"), finished.stderr.contains("not cut back")),
            (format!("{kept}a\n"), warns)
        );
        // After a clean end, there is nothing of ours to take back.
        folder.append("out.txt", "more\n");
        assert!(!folder.start("1h").finish().stderr.contains("not cut back"));
        assert!(folder.read("out.txt").ends_with("a\nmore\n"));
    }
}

#[tokio::test]
async fn a_sink_with_a_partial_output_cannot_be_renamed() {
    let folder = Folder::new();
    folder.write("in.jsonl", rows(70_000));
    break_off(&folder, "path = 'in.jsonl'", "path = 'out.jsonl'", "").await;
    folder.write("t.toml", folder.read("t.toml").replace("s1", "out"));
    assert!(
        folder.brisa(&RESUME).stderr.contains("stage `s1`: it has saved a position in its output")
    );
}

#[tokio::test]
async fn a_partial_output_that_was_edited_does_not_take_the_name() {
    let folder = Folder::new();
    folder.write("in.jsonl", rows(70_000));
    break_off(&folder, "path = 'in.jsonl'", "path = 'out.jsonl'", "").await;
    folder.write("out.jsonl.partial", folder.read("out.jsonl.partial").replacen('0', "7", 1));
    let finished = go_on(&folder, "path = 'in.jsonl'", "path = 'out.jsonl'", "");
    assert!(
        finished.stderr.contains("does not hold the rows up to the checkpoint"),
        "{}",
        finished.stderr
    );
    assert!(!folder.path("out.jsonl").exists());
}
