//! Makes the input files.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use clap::ValueEnum;
use fastrand::Rng;

use crate::Options;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

impl Format {
    pub fn file(self, stem: &str) -> String {
        format!("{stem}.{}", if self == Self::Csv { "csv" } else { "jsonl" })
    }

    pub fn other(self) -> Self {
        if self == Self::Csv { Self::Jsonl } else { Self::Csv }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum RowShape {
    /// 6 fields, or 4 floats
    Narrow,
    /// 100 fields
    Wide,
    /// 6 fields and a sentence with commas and quotes
    Quoted,
}

impl RowShape {
    pub fn usual_rows(self) -> usize {
        if self == Self::Wide { 500_000 } else { 5_000_000 }
    }
}

pub struct Event {
    pub value: u32,
    pub status: &'static str,
}

enum Cell {
    Number(String),
    Text(String),
}

const SITES: [&str; 4] = ["north", "south", "east", "west"];

fn row(index: usize, event: &Event, shape: RowShape, random: &mut Rng) -> Vec<Cell> {
    let mut cells = vec![
        Cell::Number((1_767_225_600_000 + 2 * index).to_string()),
        Cell::Text(format!("sensor-{}", random.u32(..1000))),
        Cell::Number(event.value.to_string()),
        Cell::Text(SITES[random.usize(..4)].to_owned()),
        Cell::Text(event.status.to_owned()),
        Cell::Text(format!("t{:031x}", random.u128(..) >> 4)),
    ];
    match shape {
        RowShape::Narrow => {}
        RowShape::Quoted => cells.push(Cell::Text(match random.u8(..4) {
            0 => format!("said \"go {}\", and left", SITES[random.usize(..4)]),
            _ => format!("seen at gate {}, lane {}", random.u16(..), random.u8(..)),
        })),
        RowShape::Wide => cells.extend((6..100).map(|column| match column % 3 {
            0 => Cell::Number(random.u32(..100_000).to_string()),
            // Each has one shortest spelling, so that every engine writes it back alike.
            1 => Cell::Number(format!(
                "{}.{}{}",
                random.i32(-999..999),
                random.u8(..10),
                random.u8(1..10)
            )),
            _ => Cell::Text(SITES[random.usize(..4)].to_owned()),
        })),
    }
    cells
}

/// The same seed gives the same rows, in either format.
pub fn write_events(
    path: &Path,
    format: Format,
    options: &Options,
    rows: usize,
    keep: fn(&Event) -> bool,
) -> io::Result<()> {
    let (mut out, mut random) = (BufWriter::new(File::create(path)?), Rng::with_seed(options.seed));
    let first = ["ts", "key", "value", "site", "status", "trace"].map(String::from);
    let names =
        Vec::from_iter(first.into_iter().chain((6..100).map(|column| format!("field_{column}"))));
    for index in 0..rows {
        let event = Event {
            value: random.u32(..1000),
            status: if random.u8(..10) == 0 { "fault" } else { "ok" },
        };
        let cells = row(index, &event, options.shape, &mut random);
        if index == 0 && format == Format::Csv {
            writeln!(out, "{}", names[..cells.len()].join(","))?;
        }
        if !keep(&event) {
            continue;
        }
        for (column, (cell, name)) in cells.iter().zip(&names).enumerate() {
            match format {
                Format::Csv => out.write_all(if column == 0 { b"" } else { b"," })?,
                Format::Jsonl => write!(out, "{}\"{name}\":", if column == 0 { '{' } else { ',' })?,
            }
            match (cell, format) {
                (Cell::Text(text), Format::Jsonl) => serde_json::to_writer(&mut out, text)?,
                (Cell::Text(text), Format::Csv) if text.contains(',') => {
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?
                }
                (Cell::Text(text) | Cell::Number(text), _) => out.write_all(text.as_bytes())?,
            }
        }
        out.write_all(if format == Format::Csv { b"\n" } else { b"}\n" })?;
    }
    out.into_inner()?.sync_all()
}

/// They have up to six digits, which `nio print` and DuckDB both write in full.
pub fn floats(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Rng::with_seed(seed);
    let mut float =
        || f64::from(random.i32(-999_999..999_999)) / [1e2, 1e3, 1e4, 1e5][random.usize(..4)];
    (0..count).map(|_| float() as f32).collect()
}

pub fn write_floats(path: &Path, names: &[String], floats: &[f32]) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "{}", names.join(","))?;
    for row in floats.chunks(names.len()) {
        writeln!(out, "{}", Vec::from_iter(row.iter().map(f32::to_string)).join(","))?;
    }
    out.into_inner()?.sync_all()
}

pub fn write_binary(path: &Path, floats: &[f32]) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    floats.iter().try_for_each(|float| out.write_all(&float.to_ne_bytes()))?;
    out.into_inner()?.sync_all()
}
