//! `read` with `follow`.
#![cfg(unix)]

use std::io::Write;
use std::ops::Range;

use crate::support::*;

fn following(read: &str) -> Folder {
    let folder = Folder::new();
    folder.chain(&format!("follow = true, {read}"), &[], "path = 'out.txt'");
    folder
}

fn numbers(range: Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// The output must come to be just these lines.
async fn expect(folder: &Folder, want: &str) {
    assert_eq!(folder.lines("out.txt", want.lines().count()).await, Vec::from_iter(want.lines()));
}

fn shell(folder: &Folder, command: &str) {
    let status = std::process::Command::new("sh")
        .args(["-c", command])
        .current_dir(folder.path(""))
        .status();
    assert!(status.unwrap().success(), "{command}");
}

#[tokio::test]
async fn half_a_line_is_held_until_its_end_comes_across_a_restart_too() {
    let folder = following("path = 'in.log'");
    let run = folder.start("10ms");
    folder.write("in.log", "one\r\ntw");
    expect(&folder, "one").await;
    folder.append("in.log", "o\r");
    expect(&folder, "one\ntwo").await;
    folder.append("in.log", "\nthr");
    folder.until_saved(r#""line":3"#).await;
    drop(run);
    folder.append("in.log", "ee\nfour");
    let run = folder.start("10ms");
    expect(&folder, "one\ntwo\nthree").await;
    run.stop(0);
    assert_eq!(folder.read("out.txt"), "one\ntwo\nthree\n");
}

/// Each leaves `in.log` with what `new` holds. The old one has gained a last line first.
const ROTATIONS: [&str; 5] = [
    "mv in.log in.log.1 && cp new in.log",
    "mv in.log elsewhere && cp new in.log",
    "mv in.log in.log-20240301 && cp new in.log && gzip in.log-20240301",
    "cp in.log in.log.1 && cat new > in.log",
    "mv in.log in.log.2 && sleep 0.05 && head -3 new > in.log && mv in.log in.log.1 && sleep 0.05 && tail -n +4 new > in.log",
];

#[tokio::test]
async fn a_rotated_file_is_finished_before_its_successor_whether_the_run_is_going_or_not() {
    for (rotation, is_going) in
        ROTATIONS.into_iter().flat_map(|rotation| [(rotation, true), (rotation, false)])
    {
        let folder = following("path = 'in.log'");
        folder.write("in.log", numbers(0..5));
        // It is longer than the old one, and has the same first line.
        folder.write("new", numbers(0..1) + &numbers(100..120));
        let run = folder.start("10ms");
        folder.until_saved(r#""line":6"#).await;
        let run = is_going.then_some(run);
        shell(&folder, &format!("printf '5\\n6' >> in.log && {rotation}"));
        let _run = run.unwrap_or_else(|| folder.start("10ms"));
        println!("{rotation}, {is_going}");
        expect(&folder, &(numbers(0..7) + &folder.read("new"))).await;
    }
}

#[tokio::test]
async fn a_file_that_is_rewritten_or_made_again_is_read_from_its_start() {
    let (folder, mut want) = (following("path = 'in.log'"), String::new());
    let mut run = folder.start("10ms");
    for (turn, length) in [3, 30, 2, 2, 2, 9].into_iter().enumerate() {
        let text =
            numbers(0..1) + &numbers(100 * (turn as u32 + 1)..100 * (turn as u32 + 1) + length);
        if turn >= 4 {
            run.stop(0);
            folder.write("in.log", &text);
            run = folder.start("10ms");
        } else {
            if turn == 2 {
                folder.remove("in.log");
            }
            folder.write("in.log", &text);
        }
        want += &text;
        expect(&folder, &want).await;
    }
    assert!(run.stop(0).stderr.contains("in.log was removed or rewritten since the checkpoint"));
}

#[tokio::test]
async fn a_longer_rewrite_that_differs_only_in_its_middle_is_no_append() {
    let (folder, mut want) = (following("path = 'in.log'"), String::new());
    let mut run = folder.start("10ms");
    for turn in 0..3 {
        let text = numbers(0..1000) + &numbers(turn..turn + 1) + &numbers(0..1000 + turn);
        want += &text;
        if turn == 2 {
            // The last chunk, which a restart always checks, must not hold the middle.
            folder.append("in.log", "1001\n");
            folder.lines("out.txt", 4004).await;
            want.insert_str(want.len() - text.len(), "1001\n");
            run.stop(0);
            folder.write("in.log", &text);
            run = folder.start("10ms");
        } else {
            // With no truncating, which a look could catch in the act.
            let mut options = std::fs::File::options();
            let file = options.create(true).truncate(false).write(true).open(folder.path("in.log"));
            file.unwrap().write_all(text.as_bytes()).unwrap();
        }
        expect(&folder, &want).await;
    }
}

#[tokio::test]
async fn a_glob_takes_new_files_and_no_copy_of_an_old_one() {
    let folder = following("path = 'in*.log*'");
    (0..200).for_each(|file| folder.write(&format!("in{file}.log"), numbers(file..file + 1)));
    let run = folder.start("10ms");
    expect(&folder, &numbers(0..200)).await;
    folder.append("in3.log", numbers(200..202));
    expect(&folder, &numbers(0..202)).await;
    shell(&folder, "cp in3.log in3.log.1 && : > in3.log && mv in4.log in4.log.1 && gzip in4.log.1");
    folder.write("in-new.log", numbers(202..203));
    expect(&folder, &numbers(0..203)).await;
    run.stop(0);
    folder.append("in3.log", numbers(203..204));
    let run = folder.start("10ms");
    expect(&folder, &numbers(0..204)).await;
    run.stop(0);
    expect(&folder, &numbers(0..204)).await;
}

#[tokio::test]
async fn backlogs_in_several_files_make_no_record_late() {
    let (folder, window) =
        (Folder::new(), "worker = 'window', config = { every = '100s', fields.n = 'count()' }");
    folder.chain(
        "path = '?.csv', follow = true, time = 't', header = 1, rate = 2000",
        &[window],
        "path = 'out.txt', columns = ['n']",
    );
    for lap in 0..2 {
        for name in ["a.csv", "b.csv"] {
            folder.append(
                name,
                ["t\n", ""][lap].to_owned() + &numbers(300 * lap as u32..300 * (lap as u32 + 1)),
            );
        }
        let run = folder.start("10ms");
        expect(&folder, &"200\n".repeat(2 + 3 * lap)).await;
        run.stop(0);
    }
    folder.expect_dead_letters(&[]);
}

#[tokio::test]
async fn from_the_end_holds_only_while_the_state_is_new_and_lines_keep_their_numbers() {
    let folder = following("path = 'in.csv', from = 'end', delimiter = ','");
    folder.write("in.csv", "line\nold\n\"two\nlines\"\nha");
    let run = folder.start("1h");
    folder.until_saved("in.csv").await;
    drop(run);
    folder.append("in.csv", "lf\ntoo,wide\nnew\n");
    let run = folder.start("1h");
    expect(&folder, "half\nnew").await;
    run.stop(0);
    folder.expect_dead_letters(&[(6, "cells")]);
}

#[tokio::test]
async fn gzip_and_utf_16_can_grow_too() {
    let folder = following("path = 'in.*'");
    let utf_16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    folder.write("in.txt", &utf_16("\u{feff}é\n")[..3]);
    let run = folder.start("10ms");
    shell(&folder, "echo a | gzip > in.log.gz");
    expect(&folder, "a").await;
    folder.append("in.txt", &utf_16("\u{feff}é\n")[3..]);
    expect(&folder, "a\né").await;
    shell(&folder, "echo b | gzip >> in.log.gz");
    expect(&folder, "a\né\nb").await;
    run.stop(0);
    shell(&folder, "echo c | gzip >> in.log.gz");
    folder.append("in.txt", utf_16("ü\n"));
    let _run = folder.start("10ms");
    assert_eq!(sorted(folder.lines("out.txt", 5).await), ["a", "b", "c", "é", "ü"]);
}

#[tokio::test]
async fn what_a_pipe_brought_is_logged_and_counts_once_after_a_kill() {
    let folder = following("path = '-', format = 'csv', delimiter = ','");
    for (text, want) in [("line\na\nb\n", "a\nb"), ("line\nc\n", "a\nb\nc")] {
        let mut run = folder.start("1h");
        run.child().stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
        expect(&folder, want).await;
    }
    assert_eq!(folder.start("1h").finish().status, 0);
    expect(&folder, "a\nb\nc").await;
}

#[tokio::test]
async fn a_named_pipe_that_stays_open_loses_nothing_and_its_log_stays_small() {
    let folder = following("path = 'in.log'");
    shell(&folder, "mkfifo in.log");
    let mut pipe =
        std::fs::File::options().read(true).write(true).open(folder.path("in.log")).unwrap();
    let text = String::from_iter((0..30_000).map(|number| format!("{number:01000}\n")));
    let (own, length) =
        (text.clone(), || std::fs::metadata(folder.path("out.txt")).map_or(0, |file| file.len()));
    let writer = std::thread::spawn(move || pipe.write_all(own.as_bytes()).map(|()| pipe).unwrap());
    for goal in [3_000_000, 12_000_000, 20_000_000] {
        let _run = folder.start("5ms");
        until(|| length() > goal).await;
    }
    let run = folder.start("5ms");
    folder.until_saved(r#""line":30001"#).await;
    let logged = || -> u64 {
        let files = folder.path("t.state/stages/in").read_dir().unwrap();
        files.filter_map(|file| file.ok()?.metadata().ok()).map(|file| file.len()).sum()
    };
    until(|| logged() < 10_000_000).await;
    run.stop(0);
    assert!(folder.read("out.txt") == text);
    writer.join().unwrap();
}

#[test]
fn a_glob_that_would_follow_the_output_is_refused() {
    let folder = following("path = './*.txt', from = 'end'");
    assert!(folder.run(2).stderr.contains("this file would become input of `in`"));
    folder.chain("path = 'in.log', from = 'end'", &[], "path = '-'");
    assert!(folder.run(2).stderr.contains("with `follow = true`"));
}

#[tokio::test]
async fn lines_that_came_and_were_rotated_away_while_the_run_was_down_are_found() {
    for rotation in ["cp in.log in.log.1 && : > in.log", "mv in.log in.log.1 && gzip in.log.1"] {
        let folder = following("path = 'in.log'");
        folder.write("in.log.2", "older\n");
        folder.write("in.log", "");
        let run = folder.start("10ms");
        folder.until_saved("in.log").await;
        run.stop(0);
        shell(&folder, &format!("echo a >> in.log && {rotation}"));
        let run = folder.start("10ms");
        expect(&folder, "a").await;
        run.stop(0);
        expect(&folder, "a").await;
    }
}

#[tokio::test]
async fn logs_that_are_named_by_date_are_each_read_though_they_begin_alike() {
    let folder = following("path = 'app.log.*'");
    folder.write("app.log.20240301", "started\n");
    let _run = folder.start("10ms");
    expect(&folder, "started").await;
    folder.write("app.log.20240302", "started\nmore\n");
    expect(&folder, "started\nstarted\nmore").await;
}

#[tokio::test]
async fn a_writer_that_does_not_append_can_have_its_file_truncated() {
    let folder = following("path = 'in.log'");
    let (mut file, _run) =
        (std::fs::File::create(folder.path("in.log")).unwrap(), folder.start("10ms"));
    for (line, want) in [("one\n", "one"), ("two\n", "one\ntwo"), ("three\n", "one\ntwo\nthree")] {
        file.set_len(0).unwrap();
        file.write_all(line.as_bytes()).unwrap();
        expect(&folder, want).await;
    }
}

#[tokio::test]
async fn a_folder_that_is_missing_at_a_start_is_not_read_again_when_it_comes_back() {
    let folder = following("path = 'logs/*.log'");
    shell(&folder, "mkdir logs && echo a > logs/in.log");
    let run = folder.start("10ms");
    expect(&folder, "a").await;
    run.stop(0);
    folder.rename("logs", "unmounted");
    let mut run = folder.start("10ms");
    run.until_logged("was removed or rewritten");
    shell(&folder, "echo b >> unmounted/in.log && mv unmounted logs");
    expect(&folder, "a\nb").await;
}

#[tokio::test]
async fn a_named_pipe_takes_one_short_writer_after_another() {
    let folder = following("path = 'in.log'");
    shell(&folder, "mkfifo in.log");
    let _run = folder.start("10ms");
    shell(&folder, "for n in $(seq 0 499); do /bin/echo $n > in.log || exit 1; done");
    expect(&folder, &numbers(0..500)).await;
}

#[tokio::test]
async fn a_file_on_standard_input_goes_on_unless_it_has_changed() {
    let folder = following("path = '-', format = 'text'");
    let run = format!("'{}' run t.toml < in 2> /dev/null", env!("CARGO_BIN_EXE_brisa"));
    for (file, output) in [(0..5, 0..5), (0..9, 0..9), (9..30, 0..30)] {
        folder.write("in", numbers(file));
        shell(&folder, &run);
        assert_eq!(folder.read("out.txt"), numbers(output));
    }
}

#[tokio::test]
async fn a_line_that_a_restart_cuts_off_is_a_dead_letter() {
    let folder = following("path = '-', format = 'text'");
    let mut run = folder.start("10ms");
    run.child().stdin.as_mut().unwrap().write_all(b"100\n20").unwrap();
    expect(&folder, "100").await;
    run.signal("KILL");
    drop(run);
    let mut run = folder.start("10ms");
    run.child().stdin.as_mut().unwrap().write_all(b"300\n").unwrap();
    expect(&folder, "100\n300").await;
    run.stop(0);
    folder.expect_dead_letters(&[(2, "may not be whole")]);
}

#[tokio::test]
async fn copies_of_a_file_that_was_empty_at_the_stop_come_before_it() {
    let folder = following("path = 'in.log'");
    folder.write("in.log", "");
    let run = folder.start("10ms");
    folder.until_saved("in.log").await;
    run.stop(0);
    shell(
        &folder,
        "sleep 0.05; seq 0 3 > in.log; cp in.log in.log.1; sleep 0.05; seq 4 5 > in.log",
    );
    let _run = folder.start("10ms");
    expect(&folder, &numbers(0..6)).await;
}

#[tokio::test]
async fn a_quote_that_holds_many_lines_back_is_reported() {
    let folder = following("path = 'in.csv'");
    folder.write("in.csv", "n\n1\n");
    let mut run = folder.start("10ms");
    folder.until_saved(r#""line":3"#).await;
    folder.append("in.csv", format!("\"{}", numbers(0..100)));
    run.until_logged("in.csv: a quote is still open");
}

#[tokio::test]
async fn a_file_that_first_comes_and_is_rotated_while_the_run_is_down_is_found() {
    let folder = following("path = 'in.log'");
    folder.write("in.log.2", "from before the run\n");
    let run = folder.start("10ms");
    folder.until_saved("in.log").await;
    run.stop(0);
    shell(
        &folder,
        "sleep 0.05; seq 0 3 > in.log; mv in.log in.log.1; sleep 0.05; seq 4 5 > in.log",
    );
    let _run = folder.start("10ms");
    expect(&folder, &numbers(0..6)).await;
}
