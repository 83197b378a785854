//! Counts the words of a text, with two workers of our own between the built-in `read` and `write`.
//!
//!     INPUT=book.txt cargo run --release --example wordcount -- run examples/wordcount/wordcount.toml

use brisa::{Context, Declaration, Error, NoKey, Record, Result, Text, Worker, worker};
use serde::{Deserialize, Serialize};

/// A word is a run of letters, in lower case.
#[derive(Deserialize)]
struct Split;

impl Worker for Split {
    type In = Record;
    type Key = NoKey;
    type State = ();
    type Out = (Text, u64);

    fn process(&mut self, record: &Record, _: &mut (), context: &mut Context<Self>) -> Result {
        let line = record.get("line").and_then(|line| line.as_str());
        let line = line.ok_or_else(|| Error::reject("it has no `line` of text"))?.to_lowercase();
        for word in line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
            context.emit((word.into(), 1));
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Count;

/// It derives `Serialize`, so it can go wherever a record can.
#[derive(Clone, Debug, Serialize)]
struct Total {
    word: Text,
    count: u64,
}

impl Worker for Count {
    type In = (Text, u64);
    type Key = Text;
    type State = u64;
    type Out = Total;

    fn process(&mut self, (_, n): &(Text, u64), count: &mut u64, _: &mut Context<Self>) -> Result {
        *count += n;
        Ok(())
    }

    /// Counts add up, so each sender can count by itself and send only its totals.
    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(|count, part| *count += part);
    }

    fn finish(&mut self, &mut count: &mut u64, context: &mut Context<Self>) -> Result {
        context.emit(Total { word: context.key().clone(), count });
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    brisa::main(workers())
}

fn workers() -> brisa::Registry {
    brisa::builtins().with("split", worker!(Split)).with("count", worker!(Count))
}

#[tokio::test]
async fn counts_a_file_by_its_topology() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out.jsonl"));
    std::fs::write(&input, "\u{feff}The cat’s hat,\r\n\r\nthe ÉTÉ ".repeat(500)).unwrap();
    let variable =
        |name: &str| Some(if name == "INPUT" { &input } else { &output }.display().to_string());
    let topology =
        brisa::Topology::parse_with("wordcount.toml", include_str!("wordcount.toml"), variable);
    let mut master = brisa::Master::start(workers()).unwrap();
    master.load(topology.unwrap()).unwrap();
    master.join().await.unwrap();

    let output = std::fs::read_to_string(output).unwrap();
    let mut rows: Vec<_> = output.lines().collect();
    rows.sort();
    let want = [("cat", 500), ("hat", 500), ("s", 500), ("the", 1000), ("été", 500)];
    assert_eq!(rows, want.map(|(word, count)| format!(r#"{{"word":"{word}","count":{count}}}"#)));
}
