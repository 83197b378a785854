use brisa::{
    Context, Keyed, Master, Record, RecordKey, Result, Settings, Topology, Worker, worker,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::*;

fn record(json: &str) -> Record {
    json.parse().unwrap()
}

#[test]
fn fields_are_written_as_they_were_read() {
    let json =
        r#"{"big":18446744073709551615,"price":1.10,"text":"caf\u00e9\n","deep":{"a": [1, 2]}}"#;
    let read = record(json);
    assert_eq!([read.to_string(), read.clone().to_string()], [json; 2]);
    assert_eq!(read.get("big").unwrap().as_u64(), Some(u64::MAX));
    assert_eq!(read.get("text").unwrap().as_str().unwrap(), "café\n");
    let changed = read.share().with("price", "a \"b\"").with("new", f64::NAN).to_string();
    assert_eq!(changed, json.replace("1.10", r#""a \"b\"""#).replace("]}}", r#"]},"new":null}"#));
}

#[test]
fn a_name_is_tried_exactly_and_then_as_a_path() {
    let read = record(r#"{"a.b":1,"a":{"b":2,"c":{"d\u0021":3}},"x":1,"x":4}"#);
    let number = |name| read.get(name).map(|value| value.as_i64().unwrap());
    assert_eq!(
        ["a.b", "a.c.d!", "a.z", "x.y", "x"].map(number),
        [Some(1), Some(3), None, None, Some(4)]
    );
}

#[test]
fn keys_compare_by_their_text() {
    let key = |json| RecordKey::of(&record(json), &[brisa::Field::new("k")]);
    assert_eq!(key(r#"{"k":1}"#), key(r#"{"k":"\u0031"}"#));
    assert_eq!(key(r#"{"k":null}"#), key("{}"));
    assert_eq!(key(r#"{"k":1}"#), RecordKey::new(["1"]));
    assert_ne!(key(r#"{"k":1.10}"#), key(r#"{"k":1.1}"#));
    assert_ne!(key(r#"{"k":"null"}"#), key("{}"));
    assert_ne!(RecordKey::new(["ab", "c"]), RecordKey::new(["a", "bc"]));
}

#[test]
fn deep_nesting_is_refused() {
    let error = format!(r#"{{"a":{}"#, "[".repeat(100_000)).parse::<Record>().unwrap_err();
    assert!(error.to_string().contains("nested more than 200 deep"), "{error}");
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Sale {
    shop: String,
    cents: u32,
}

impl Keyed for Sale {
    type Key = String;

    fn key(&self) -> &String {
        &self.shop
    }
}

#[derive(Deserialize)]
struct Running;

impl Worker for Running {
    type In = Sale;
    type Key = String;
    type State = u32;
    type Out = Sale;

    fn process(&mut self, sale: &Sale, total: &mut u32, context: &mut Context<Self>) -> Result {
        *total += 100 / sale.cents;
        context.emit(Sale { cents: *total, ..sale.clone() });
        Ok(())
    }
}

#[tokio::test]
async fn a_struct_sits_between_records_and_its_dead_letters_name_file_and_line() {
    let folder = Folder::new();
    let sales = [json!(50), json!("ten"), json!(0), json!(25)]
        .map(|cents| json!({ "shop": "a", "cents": cents }));
    folder.write("in.jsonl", sales.each_ref().map(ToString::to_string).join("\n"));
    let text = r#"
        generating.in = { worker = "read", config.path = "${in}", targets.sum = "keyhash" }
        processing.sum = { worker = "running", count = 2, targets.out = "random" }
        processing.out = { worker = "write", config.path = "${out}" }
    "#;
    let path = |name: &str| Some(folder.path(&format!("{name}.jsonl")).display().to_string());
    let settings =
        Settings { dead_letters: Some(folder.path("dead.jsonl")), ..Settings::default() };
    let mut master =
        Master::start_with(brisa::builtins().with("running", worker!(Running)), settings).unwrap();
    master.load(Topology::parse_with("t.toml", text, path).unwrap()).unwrap();
    master.join().await.unwrap();

    assert_eq!(
        folder.rows("out.jsonl"),
        [2, 6].map(|cents| json!({ "shop": "a", "cents": cents }))
    );
    let letters = folder.rows("dead.jsonl");
    assert_eq!(letters[0]["reason"], "field `cents`: invalid type: string \"ten\", expected u32");
    for (letter, line) in letters.iter().zip([2, 3]) {
        let want = [&json!("sum"), &json!(path("in")), &json!(line), &sales[line - 1]];
        assert_eq!(["stage", "file", "line", "record"].map(|field| &letter[field]), want);
    }
    assert_eq!(letters.len(), 2);
}

#[test]
fn a_cell_becomes_the_type_that_the_struct_asks_for() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Typed {
        zip: String,
        count: Option<u8>,
        note: Option<String>,
        on: bool,
        at: brisa::Time,
        tags: Vec<u8>,
    }
    let read = |count| {
        let cells = [
            ("zip", "08123"),
            ("count", count),
            ("note", "NA"),
            ("on", "True"),
            ("at", "60"),
            ("tags", "[1]"),
        ];
        let cell = |(name, text)| (name, brisa::Value::cell(text, brisa::Decimal::NoComma).into());
        Record::from_fields(cells.map(cell)).deserialize_into::<Typed>()
    };
    let (zip, note, at) = ("08123".into(), Some("NA".into()), brisa::Time::from_secs(60));
    assert_eq!(read("NA"), Ok(Typed { zip, count: None, note, on: true, at, tags: vec![1] }));
    assert_eq!(read("2.0").unwrap().count, Some(2));
    assert!(read("300").unwrap_err().to_string().starts_with("field `count`: invalid value"));
}

#[test]
fn a_lookup_that_matches_nothing_and_a_stage_that_leads_nowhere_are_warned_of() {
    let folder = Folder::new();
    folder.write("in.log-20240301", "a\n");
    folder.write("table.csv", "code,name\na,Alpha\n");
    let said = |column: &str| {
        folder.write("t.toml", format!(
            "generating.in = {{ worker = 'read', config.path = 'in.log*', targets.named = 'random' }}\n\
             processing.named = {{ worker = 'lookup', config = {{ path = 'table.csv', on.line = '{column}' }} }}"
        ));
        folder.run(0).stderr
    };
    assert!(said("name").contains("no record has matched"));
    assert!(!said("code").contains("no record has matched") && said("code").contains("go nowhere"));
}
