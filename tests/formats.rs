//! Each format gives back what went in, through the real binary.

use std::io::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

fn convert(folder: &Folder, from: &str, to: &str) {
    folder.chain(from, &[], to);
    folder.run(0);
}

/// It never spells a number or a formula, which CSV would not give back as the same text.
fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "é", "7", " ", ",", ";", "\t", "\"", "\n", "\r\n", "\\", "😀", "'"];
    (0..rng.usize(..6)).fold("x".to_owned(), |text, _| text + rng.choice(pieces).unwrap())
}

#[test]
fn random_records_survive_each_format() {
    let nio = "path = 'rows.NlLd40Ci%d%d%g%s@texts.LS%s', columns = ['a', 'b', 'c', 'd', 'e']";
    let formats = ["path = 'rows.csv'", "path = 'rows.TSV.gz'", "path = 'rows.ndjson.gz'", nio];
    // The last is many chunks in every format.
    for (seed, rows) in [(0, 1), (1, 40), (2, 15_000)] {
        let (rng, folder) = (&mut Rng::with_seed(seed), Folder::new());
        let rows = Vec::from_iter((0..rows).map(|_| {
            let float = f64::from_bits(rng.u64(..0x7ff0 << 48));
            let sometimes = rng.bool().then(|| rng.u64(..u64::MAX));
            let (inline, pointed) = (text(rng), rng.bool().then(|| text(rng)));
            json!({ "a": rng.i64(-i64::MAX..), "b": sometimes, "c": float, "d": inline, "e": pointed })
        }));
        folder.write("in.jsonl", Vec::from_iter(rows.iter().map(Value::to_string)).join("\n"));
        for format in formats {
            convert(&folder, "path = 'in.jsonl'", format);
            convert(&folder, format, "path = 'out.jsonl'");
            let back = folder.rows("out.jsonl");
            let first_change = back.iter().zip(&rows).find(|(back, row)| back != row);
            assert_eq!((back.len(), first_change), (rows.len(), None), "seed {seed}, {format}");
        }
    }
}

#[test]
fn csv_as_people_save_it_reads_like_the_clean_file() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let variants = [
        b"name,price\nZo\xc3\xab,2.5\nAl,".to_vec(),
        "\u{feff}Prices;\r\n\r\nname;price\r\nZoë;2,5\r\n;\r\nAl;\r\n".into(),
        "name, price\r\"Zoë\", 2.5\rAl, \r\r".into(),
        utf16("\u{feff}name\tprice\r\nZoë\t2.5\r\nAl\t\r\n"),
    ];
    let folder = Folder::new();
    for variant in variants {
        folder.write("in.csv", variant);
        convert(&folder, "path = 'in.csv'", "path = 'out.csv'");
        assert_eq!(folder.read("out.csv"), "name,price\nZoë,2.5\nAl,\n");
    }
}

#[test]
fn a_glob_is_read_in_natural_order_and_each_file_whole() {
    let folder = Folder::new();
    folder.write("day10.csv", "b,a\n3,4\n");
    folder.write("day2.csv", "a,b\n1,2\n");
    folder.write("day9.csv", "a,b\n1,2\n5,6");
    convert(&folder, "path = 'day*.csv'", "path = 'out.csv'");
    assert_eq!(folder.read("out.csv"), "a,b\n1,2\n1,2\n5,6\n4,3\n");
}

#[test]
fn standard_input_is_read_with_types_and_missing_values() {
    let folder = Folder::new();
    let read =
        "path = '-', format = 'csv', types = { id = 'text', on = 'boolean' }, missing = ['-']";
    folder.chain(read, &[], "path = '-'");
    let mut run = folder.spawn(&["run", "t.toml"]);
    run.child().stdin.take().unwrap().write_all(b"id,on,zip,n\n7,1,08123,-\n").unwrap();
    assert_eq!(run.finish().stdout, "{\"id\":\"7\",\"on\":true,\"zip\":\"08123\",\"n\":null}\n");
}

#[test]
fn a_formula_stays_text_and_a_number_stays_a_number() {
    let folder = Folder::new();
    folder.write("in.csv", "=h,n\n=A1,-5\n+cmd,+1.5\n@x,-\n\" =1,2\",-1e3\n");
    folder.chain("path = 'in.csv'", &[], "path = 'out.csv'");
    assert!(folder.run(0).stderr.contains("not to run as formulas: 5"));
    assert_eq!(folder.read("out.csv"), "'=h,n\n'=A1,-5\n'+cmd,+1.5\n'@x,-\n\"' =1,2\",-1e3\n");
    convert(&folder, "path = 'in.csv'", "path = 'out.csv', escape_formulas = false");
    assert_eq!(folder.read("out.csv"), folder.read("in.csv"));
}

#[test]
fn a_bad_row_names_its_line_however_far_into_the_file() {
    let (folder, good) = (Folder::new(), "1,\"two\r\nlines\"\r\n".repeat(60_000));
    folder.write("in.csv", format!("t,b\r\n{good}2,\"open\r\n3\r\n01/02/2024,x\r\n,y\r\n4,z"));
    folder.chain("path = 'in.csv', time = 't'", &[], "path = 'out.jsonl'");
    folder.run(3);
    folder.expect_dead_letters(&[
        (120_002, "a quote opens a cell"),
        (120_003, "it has 1 cell"),
        (120_004, "set `time_format`"),
        (120_005, "is missing"),
    ]);
    assert_eq!(folder.read("out.jsonl").lines().count(), 60_001);
}

#[test]
fn a_time_that_looks_like_a_spreadsheets_is_doubted() {
    let folder = Folder::new();
    folder.write("in.csv", "day,n\n45352,1\n");
    for (option, is_doubted) in [("", true), (", time_format = 'serial'", false)] {
        folder.chain(&format!("path = 'in.csv', time = 'day'{option}"), &[], "path = '-'");
        assert_eq!(folder.run(0).stderr.contains("a spreadsheet's date"), is_doubted);
    }
}

#[test]
fn a_further_field_is_never_left_out_of_csv_in_silence() {
    let folder = Folder::new();
    folder.write("in.jsonl", "{\"a\":1,\"b\":[2]}\n{\"b\":3}\n{\"a\":4,\"c\":{\"d\":5}}\n");
    folder.chain("path = 'in.jsonl'", &[], "path = 'out.csv'");
    folder.run(3);
    assert_eq!(folder.read("out.csv"), "a,b\n1,[2]\n,3\n");
    folder.expect_dead_letters(&[(
        3,
        "no column `c`; list the ones that it should have in `columns`",
    )]);
    convert(&folder, "path = 'in.jsonl'", "path = 'out.csv', columns = ['c.d', 'a']");
    assert_eq!(folder.read("out.csv"), "c.d,a\n,1\n,\n5,4\n");
}

#[test]
fn what_the_first_rows_leave_open_is_said() {
    let folder = Folder::new();
    let cases = [
        ("name\nDoe, Jo\nRoe, Al\n", "line 2 is taken for the header, and \"name\" above it"),
        ("price\tparents\n1.5\t1,2\n", "\"1,2\" is ambiguous as a number, so it is read as text"),
    ];
    for (text, doubt) in cases {
        folder.write("in.csv", text);
        folder.chain("path = 'in.csv'", &[], "path = '-'");
        assert!(folder.run(0).stderr.contains(doubt), "{text}");
    }
}

#[test]
fn types_reach_nested_fields_and_a_dead_letter_is_as_it_was_read() {
    let folder = Folder::new();
    let bad = r#"{"m":"-","a":{"b":"x"}}"#;
    folder.write("in.jsonl", format!("{}\n{bad}", bad.replace('x', "123456789012345678901")));
    folder.chain("path = 'in.jsonl', missing = ['-'], types.'a.b' = 'number'", &[], "path = '-'");
    assert_eq!(folder.run(3).stdout, "{\"m\":null,\"a\":{\"b\":123456789012345678901}}\n");
    assert!(folder.read("t.dead.jsonl").contains(bad));
}

#[test]
fn a_lone_column_keeps_its_missing_values() {
    let (folder, rows) = (Folder::new(), "{\"a\":1}\n{\"a\":null}\n{\"a\":3}\n");
    folder.write("in.jsonl", rows);
    convert(&folder, "path = 'in.jsonl'", "path = 'rows.csv'");
    convert(&folder, "path = 'rows.csv'", "path = 'out.jsonl'");
    assert_eq!(folder.read("out.jsonl"), rows);
}
