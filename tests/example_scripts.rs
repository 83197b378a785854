//! The examples that start servers and nodes of their own.
#![cfg(unix)]

use std::process::Command;

use serde_json::Value;

/// Its rows. It takes four ports, and `turn` keeps them from another example's.
fn run(example: &str, turn: u32) -> Vec<Value> {
    let script = format!("{}/../../examples/{example}/run.sh", env!("CARGO_MANIFEST_DIR"));
    let port = 10_000 + std::process::id() % 1000 * 8 + turn * 4;
    let mut command = Command::new(script);
    command.env("BRISA", env!("CARGO_BIN_EXE_brisa")).env("NATS_PORT", port.to_string());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let rows = text.lines().filter_map(|line| Some(&line[line.find('{')?..]));
    rows.map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[test]
#[ignore = "needs nats-server and curl"]
fn two_sites_keep_to_their_shares() {
    let accepted = Vec::from_iter(run("sites", 0).iter().map(|row| row["accepted"] == true));
    assert_eq!(accepted, [true, true, true, false, true]);
}

#[test]
#[ignore = "needs nats-server and curl"]
fn three_nodes_give_each_minute_once_and_whole() {
    let rows = run("cluster", 1);
    for (minute, row) in rows[..10].iter().enumerate() {
        assert_eq!(row["start"], format!("1970-01-01T00:0{minute}:00Z"));
        assert_eq!(row["readings"], 1200);
    }
}
