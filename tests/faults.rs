//! Checkpoints that cannot be written, or are damaged. The simulation in `brisa-runtime` covers each step.
#![cfg(unix)]

use std::path::PathBuf;

use crate::support::*;

/// A stopped run that has counted two rows, and the files of its checkpoints, oldest first.
async fn counted() -> (Folder, Vec<PathBuf>) {
    let folder = Folder::new();
    folder.write("in.log", "a\nb\n");
    folder.chain(
        "path = 'in.log', follow = true",
        &["worker = 'counter', config.emit = 'each'"],
        "path = 'out.txt', columns = ['total']",
    );
    let run = folder.start("1h");
    folder.lines("out.txt", 2).await;
    run.stop(0);
    let files = folder.path("t.state").read_dir().unwrap().map(|file| file.unwrap().path());
    let files = sorted(files.filter(|path| path.extension().is_some()).collect());
    (folder, files)
}

fn cut_short(path: &PathBuf) {
    let bytes = std::fs::read(path).unwrap();
    std::fs::write(path, &bytes[..bytes.len() - 9]).unwrap();
}

#[tokio::test]
async fn after_damage_to_the_newest_it_starts_from_the_one_before_and_says_so() {
    let (folder, files) = counted().await;
    cut_short(&files[1]);
    folder.append("in.log", "c\n");
    let run = folder.start("10ms");
    folder.until_saved(r#""total":3"#).await;
    let log = run.stop(0).stderr;
    assert!(
        log.contains(".checkpoint is damaged or cut short; starting from the last good checkpoint"),
        "{log}"
    );
    assert_eq!(folder.read("out.txt"), "1\n2\n3\n");
}

#[tokio::test]
async fn with_none_whole_it_is_refused_and_nothing_is_touched() {
    let (folder, files) = counted().await;
    files.iter().for_each(cut_short);
    assert!(folder.run(1).stderr.contains("no earlier checkpoint is whole"));
    assert!(files.iter().all(|file| file.exists()) && folder.read("out.txt") == "1\n2\n");
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (folder, files) = counted().await;
    let mut file = b"brisa checkpoint\n\x63\0\0\0who knows".to_vec();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    std::fs::write(&files[1], file).unwrap();
    for finished in [folder.run(1), folder.brisa(&["state", "t.state"])] {
        assert!(
            finished.status == 1 && finished.stderr.contains("is in format 99"),
            "{}",
            finished.stderr
        );
    }
}

#[tokio::test]
async fn a_checkpoint_that_the_disk_refuses_fails_the_run_and_loses_nothing() {
    let (folder, _) = counted().await;
    folder.append("in.log", "c\n");
    // With this signal ignored, a write past the limit fails as on a full disk.
    let command =
        format!("trap '' XFSZ; ulimit -f 1; exec '{}' run t.toml", env!("CARGO_BIN_EXE_brisa"));
    let output = std::process::Command::new("sh")
        .args(["-c", &command])
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1)
            && log.contains("a checkpoint failed: cannot write t.state/"),
        "{log}"
    );
    let run = folder.start("10ms");
    assert_eq!(folder.lines("out.txt", 3).await, ["1", "2", "3"]);
    assert!(!run.stop(0).stderr.contains("damaged"));
}
