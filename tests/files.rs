//! `read` and `write`, through the real binary.

use crate::support::*;

#[test]
fn text_and_json_lines_round_trip() {
    let folder = Folder::new();
    let text = "Zürich \"quoted\"\n\n\ttabbed \\\n".repeat(20_000);
    folder.write("in.TXT", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    for (from, to) in [("in.TXT", "middle.ndjson"), ("middle.ndjson", "out.log")] {
        folder.topology("read", &format!("path = '{from}'"), None, to);
        folder.run(0);
    }
    assert!(folder.read("out.log") == text);
}

#[test]
fn bytes_that_are_no_text_are_named_and_encoding_reads_them() {
    let folder = Folder::new();
    folder.write("in.txt", b"plain\ncaf\xe9\n");
    folder.topology("read", "path = 'in.txt'", None, "out.txt");
    assert!(folder.run(3).stderr.contains("in.txt:2: not valid text; set `encoding`"));
    assert_eq!(folder.rows("t.dead.jsonl")[0]["record"], "caf\\xe9");

    folder.topology("read", "path = 'in.txt', encoding = 'latin1'", None, "out.txt");
    folder.run(0);
    assert_eq!(folder.read("out.txt"), "plain\ncafé\n");
    assert_eq!(folder.names(), ["in.txt", "out.txt", "t.toml"], "the old dead letters are gone");
}

#[test]
fn a_run_that_fails_leaves_the_old_output() {
    let folder = Folder::new();
    folder.write("out.jsonl", "old\n");
    folder.topology("read", "path = 'in.jsonl'", None, "out.jsonl");
    assert!(folder.run(1).stderr.contains("cannot read in.jsonl"));
    folder.write("in.jsonl", "a,b\n1,2\n");
    assert!(folder.run(1).stderr.contains("stage `in` rejected every item"));
    assert_eq!(folder.read("out.jsonl"), "old\n");
    assert_eq!(folder.names(), ["in.jsonl", "out.jsonl", "t.dead.jsonl", "t.toml"]);
}

#[test]
fn no_input_is_ever_overwritten() {
    let folder = Folder::new();
    folder.write("in.jsonl", "{}\n");
    std::fs::hard_link(folder.path("in.jsonl"), folder.path("alias.jsonl")).unwrap();
    for output in ["./in.jsonl", "alias.jsonl"] {
        folder.topology("read", "path = 'in.jsonl'", None, output);
        assert!(folder.run(2).stderr.contains("this file is the input of `in`"));
    }
    folder.topology("read", "path = 'in.jsonl'", None, "-");
    assert_eq!(folder.brisa(&["run", "t.toml", "--dead-letters", "in.jsonl"]).status, 2);
    assert_eq!(folder.read("in.jsonl"), "{}\n");
}

#[test]
fn a_record_that_is_no_line_of_text_is_a_dead_letter() {
    let folder = Folder::new();
    folder.write(
        "in.jsonl",
        "{\"only\":1.50}\n{\"a\":1,\"b\":2}\n{\"line\":\"x\\ny\"}\n{\"a\":1,\"line\":\"z\"}\n",
    );
    folder.topology("read", "path = 'in.jsonl'", None, "out.txt");
    folder.run(3);
    assert_eq!(folder.read("out.txt"), "1.50\nz\n");
    assert_eq!(
        Vec::from_iter(folder.rows("t.dead.jsonl").iter().map(|letter| letter["line"].clone())),
        [2, 3]
    );
}
