//! `filter`, `map` and `lookup`, and the check of the fields that they name.

use crate::support::*;

#[test]
fn large_integers_keep_their_digits_through_map_key_and_sink() {
    let folder = Folder::new();
    folder.write("in.csv", "id,n\n9007199254740993,1\n18446744073709551615,2\n");
    folder.write("t.toml", r#"
        generating.in = { worker = "read", config.path = "in.csv", targets.map = "random" }
        processing.map = { worker = "map", config.set.same = "id - 1 + 1", targets.each = "dynamic" }
        processing.each = { worker = "debug", count = "dynamic", key = "same", targets.out = "random" }
        processing.out = { worker = "write", config = { path = "-", columns = ["id", "same", "worker"] } }
    "#);
    let row = |id| format!(r#"{{"id":{id},"same":{id},"worker":{id}}}"#);
    let stdout = folder.run(0).stdout;
    assert_eq!(sorted(stdout.lines().collect()), [u64::MAX, 9007199254740993].map(row));
}

#[test]
fn map_sets_then_keeps_then_drops() {
    let folder = Folder::new();
    folder.write("in.jsonl", r#"{"a":1,"b":2.50,"deep":{"x":3,"y":4},"gone":0}"#);
    let map = "worker = 'map', config = { set = { a = 'b', b = 'a' }, keep = ['deep.x', 'deep', 'b', 'a'], drop = ['deep.y'] }";
    folder.chain("path = 'in.jsonl'", &[map], "path = '-'");
    assert_eq!(folder.run(0).stdout, "{\"deep.x\":3,\"deep\":{\"x\":3},\"b\":1,\"a\":2.50}\n");
}

#[test]
fn pure_stages_keep_the_order_their_counts_and_their_dead_letters() {
    let folder = Folder::new();
    let cell = |n: u64| if n % 100_000 == 99_998 { "oops".to_owned() } else { n.to_string() };
    folder.write("in.csv", String::from_iter((0..300_000).map(|n| format!("{}\n", cell(n)))));
    let stages = [
        "worker = 'filter', config.where = 'n % 3 == 0'",
        "worker = 'map', config = { set.m = '-n + 0 / (n - 150000)', keep = ['m'] }",
    ];
    folder.chain("path = 'in.csv', columns = ['n']", &stages, "path = 'out.txt'");
    let summary = folder.run(3).stderr;
    let want = (0..300_000).step_by(3).filter(|n| ![150_000, 199_998].contains(n));
    assert!(
        folder
            .read("out.txt")
            .lines()
            .map(|line| -line.parse::<f64>().unwrap())
            .eq(want.map(f64::from))
    );
    folder.expect_dead_letters(&[
        (99_999, "in `n % 3 == 0`: \"oops\" is not a number"),
        (150_001, "field `m`: in `-n + 0 / (n - 150000)`: division by zero"),
        (199_999, "oops"),
        (299_999, "oops"),
    ]);
    let words = Vec::from_iter(summary.split_whitespace()).join(" ");
    assert!(
        words.contains("s0 filter 1 300,000 99,999 3 0 s1 map 1 99,999 99,998 1 0"),
        "{summary}"
    );
}

#[test]
fn lookup_matches_by_text_and_refuses_a_key_with_two_rows() {
    let folder = Folder::new();
    folder.write("in.jsonl", "{\"s\":404}\n{\"s\":\"200\"}\n{\"s\":1}\n{\"s\":null}\n");
    folder.write("codes.csv", "code,meaning\n200,fine\n404,gone\n,nothing\n200,fine\n");
    let lookup = "worker = 'lookup', config = { path = 'codes.csv', on.s = 'code' }";
    folder.chain("path = 'in.jsonl'", &[lookup], "path = 'out.csv'");
    folder.run(0);
    assert_eq!(folder.read("out.csv"), "s,meaning\n404,gone\n200,fine\n1,\n,\n");
    folder.write("codes.csv", "code,s\n200,fine\n");
    assert!(folder.run(1).stderr.contains("column `s` would replace the record's own"));
    folder.write("codes.csv", "id,meaning\n");
    assert!(folder.run(2).stderr.contains("codes.csv has no column `code`"));
    folder.write("codes.csv", "code,meaning\n200,fine\n200,other\n");
    assert!(folder.run(1).stderr.contains("codes.csv:3: an earlier row has the key 200 too"));
}

#[test]
fn a_misspelled_field_is_refused_or_reported() {
    let folder = Folder::new();
    let stages =
        ["worker = 'map', config.drop = ['b']", "worker = 'filter', config.where = 'b > 0'"];
    folder.write("1.csv", "a,b\n1,2\n");
    folder.write("2.csv", "a,c\n1,2\n");
    folder.write("3.jsonl", "{\"a\":1}\n");
    let cases = [
        ("1.csv", &stages[..], 2, "no field `b`"),
        ("?.csv", &stages[1..], 1, "2.csv has no column `b`"),
        ("3.jsonl", &stages[1..], 0, "no record had the field `b`"),
    ];
    for (path, stages, status, message) in cases {
        folder.chain(&format!("path = '{path}'"), stages, "path = '-'");
        let stderr = folder.run(status).stderr;
        assert!(stderr.contains(message), "{stderr}");
    }
}

#[test]
fn panic_if_makes_a_dead_letter_and_a_restart() {
    let folder = Folder::new();
    folder.topology("tick", "limit = 4", Some("config.panic_if = 'n == 2'"), "out.jsonl");
    folder.run(3);
    assert_eq!(
        Vec::from_iter(folder.rows("out.jsonl").iter().map(|row| row["n"].clone())),
        [0, 1, 3]
    );
    folder.expect_dead_letters(&[(0, "`n == 2` holds")]);
}
