//! Runs Brisa and its peers in turn on one input, checks their results, and reports medians.
//!
//! `docs/benchmarks.md` has the method and the current figures.

mod checkpoint;
mod console;
mod contest;
mod digest;
mod engines;
mod files;
mod input;
mod latency;
mod nexmark;
mod service;
mod structures;
mod workloads;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// Every engine gets this many generators, workers and, where it can be told, threads.
const THREADS: usize = 2;

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Sum of (u64, u64) by key, with every item crossing the edge
    Keyed,
    /// The same with keys of 8 to 40 bytes
    KeyedStrings,
    /// The same with Zipf keys
    KeyedSkewed,
    /// The same sum, each engine in its best mode
    Combine,
    /// Word counts with one tokenizer for all, each engine in its best mode
    Wordcount,
    /// Nexmark's queries 0 to 8
    Nexmark,
    /// A worker per key, beside a ractor actor per key
    Dynamic,
    /// The keyed sum with a checkpoint a second and without; pauses; a restore
    Checkpoint,
    /// The keyed sum with a console open and without
    Console,
    /// POSTs of 1,000 records each, durable before their replies
    HttpBatch,
    /// One bounded increment in each POST, from 64 connections, beside Redis
    HttpAnswer,
    /// From one NATS stream to another, beside a bare loop
    Nats,
    /// The bytes that a counter sends to another site
    Sites,
    /// Costly workers on one node and on two, each pinned to a core
    Cluster,
    /// Cheap workers on one machine and in a cluster's partitions, with what each record costs the node and the server
    Exchange,
    /// Sums a field of a Kafka topic's records, beside a bare loop that only polls
    Kafka,
    /// Three stages at 10,000 items a second
    Latency,
    /// Read a file and write the rows that meet a condition, beside a bare loop
    Filter,
    /// CSV to JSON Lines or back, beside DuckDB
    Convert,
    /// The least and greatest of 100 million floats, beside NumPy
    NioMoments,
    /// `nio fromSV` of a CSV of floats, beside DuckDB
    NioLoad,
    /// `nio print` of a table of floats, beside DuckDB
    NioPrint,
    /// A stateful query on a file, beside DuckDB
    Query,
    /// A ring's pushes and updates
    Ring,
    /// Puts and gets with a TTL for each entry, beside moka
    Ttl,
}

/// Brisa beside its peers, on the same input and threads.
#[derive(Parser)]
struct Options {
    workload: Workload,
    /// How many keys, or words of vocabulary, the input draws from
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    keys: u32,
    /// How many items [default: 50 million; 20 million strings, words or Nexmark events; 10,000 for latency; 10 million for
    /// http-batch and 400,000 for http-answer; 1 million for nats, sites and exchange; 4 million for kafka; 40,000 for cluster; for files, some hundreds of megabytes]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    items: Option<u64>,
    /// Picks the input
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many times each engine runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// For checkpoint: how many, and so how many seconds each mode runs
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    checkpoints: u16,
    /// For wordcount: a text to count in place of a generated one
    #[arg(long)]
    file: Option<PathBuf>,
    /// For nexmark: run only this query, for profiling
    #[arg(long, value_parser = clap::value_parser!(u8).range(..9))]
    number: Option<u8>,
    /// For query: which
    #[arg(long, value_enum, default_value = "rollup")]
    query: files::Query,
    /// For query: 200,000 long keys in nested JSON, with the rows out of order
    #[arg(long, conflicts_with_all = ["format", "shape"])]
    scattered: bool,
    /// For filter, convert and query: the input's format
    #[arg(long, value_enum, default_value = "csv")]
    format: files::Format,
    /// For files: what the rows are like
    #[arg(long, value_enum, default_value = "narrow")]
    shape: files::RowShape,
    /// Run only this engine, for profiling
    #[arg(long, value_name = "ENGINE", value_parser = ["brisa", "timely", "renoir", "ractor", "bare", "duckdb", "numpy", "moka", "redis"])]
    only: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> std::io::Result<()> {
    let options = Options::parse();
    let results = workloads::run(&options)?;
    if options.json {
        println!("{}", serde_json::to_string(&results)?);
    } else {
        print!("{results}");
    }
    Ok(())
}
