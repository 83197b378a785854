//! Runs rows through built-in workers, in this process. A row's time is its field `t`, in seconds.

use std::time::Duration;

use brisa::{
    Declaration, Embedding, Emitter, Flow, Generator, Master, Record, Result, Settings, Time,
    Topology, Watermark, worker,
};
use serde_json::Value;

use super::{Folder, eventually, routing_into};

#[derive(Clone, Default)]
pub struct Replay {
    pub rows: Vec<Value>,
    /// How many go in a batch. With 0 they come from `read`.
    pub batch: usize,
    pub max_delay: Option<u64>,
}

impl Generator for Replay {
    type Out = Record;
    type Position = usize;

    fn declare(&self, stage: &mut Declaration<Self>) {
        let delay = self.max_delay.map(Duration::from_secs);
        stage.watermark(delay.map_or(Watermark::AtEnd, Watermark::Behind));
    }

    async fn generate(&mut self, next: &mut usize, out: &mut Emitter<Record>) -> Result<Flow> {
        for row in self.rows.iter().skip(*next).take(self.batch) {
            out.emit_at(Time::from_secs(row["t"].as_i64().unwrap()), row.to_string().parse()?);
            *next += 1;
        }
        Ok(if *next < self.rows.len() { Flow::More } else { Flow::End })
    }
}

pub fn seconds(time: &Value) -> i64 {
    serde_json::from_value::<Time>(time.clone()).unwrap().as_nanos() / 1_000_000_000
}

impl Replay {
    /// Of JSON objects in one text.
    pub fn of(rows: &str) -> Self {
        let rows = serde_json::Deserializer::from_str(rows).into_iter();
        Self { rows: rows.map(std::result::Result::unwrap).collect(), ..Self::default() }
    }

    /// Gives what the last of these stages emits, and the dead letters.
    pub async fn run(&self, stages: &[&str]) -> (Vec<Value>, Vec<Value>) {
        let folder = Folder::new();
        folder.write("in.jsonl", String::from_iter(self.rows.iter().map(|row| format!("{row}\n"))));
        let delay =
            self.max_delay.map_or(String::new(), |delay| format!(", max_delay = '{delay}s'"));
        let path = folder.path("in.jsonl");
        let mut text = match self.batch {
            0 => format!(
                "generating.in = {{ worker = 'read', config = {{ path = {path:?}, time = 't'{delay} }}"
            ),
            _ => "generating.in = { worker = 'replay'".to_owned(),
        };
        for (index, stage) in stages.iter().enumerate() {
            let routing = routing_into(stage);
            text +=
                &format!(", targets.s{index} = '{routing}' }}\nprocessing.s{index} = {{ {stage}");
        }
        let mut embedding = Embedding::new(Topology::parse(&(text + " }")).unwrap());
        let out = embedding.receiver::<Record>(&format!("s{}", stages.len() - 1));
        let own = self.clone();
        let registry = brisa::builtins().with("replay", worker!(move || own.clone()));
        let settings =
            Settings { dead_letters: Some(folder.path("dead.jsonl")), ..Settings::default() };
        let mut master = Master::start_with(registry, settings).unwrap();
        master.load(embedding).unwrap_or_else(|error| panic!("{error}"));
        let (rows, report) = eventually(async { tokio::join!(out.collect(), master.join()) }).await;
        report.unwrap();
        let rows = rows.iter().map(|row| serde_json::to_value(row).unwrap());
        (rows.collect(), folder.rows("dead.jsonl"))
    }

    /// These fields of each row that one stage emits, as JSON, and the reason of each dead letter.
    pub async fn pick(&self, stage: &str, fields: &[&str]) -> (String, Vec<String>) {
        let (rows, dead) = self.run(&[stage]).await;
        let value = |row: &Value, field: &str| match field {
            "start" | "end" | "time" => seconds(&row[field]).to_string(),
            _ => row[field].to_string(),
        };
        let brief =
            |row: &Value| Vec::from_iter(fields.iter().map(|field| value(row, field))).join(",");
        let reasons = dead.iter().map(|letter| letter["reason"].as_str().unwrap().to_owned());
        (Vec::from_iter(rows.iter().map(brief)).join(" "), reasons.collect())
    }
}
