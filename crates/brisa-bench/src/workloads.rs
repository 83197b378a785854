//! Which engines run in which modes, for each workload.

use std::{fs, io};

use crate::contest::{Answer, Entrant, Results, hold};
use crate::engines::{Mode, brisa, ractor, renoir, timely};
use crate::input::{self, Ids, Input, Lines, Pairs};
use crate::{Options, Workload, checkpoint, console, files, latency, nexmark, service, structures};

/// ractor is too slow for the whole input, and its mailboxes would hold most of it.
const RACTOR_ROWS: usize = 2_000_000;
const RACTOR_LINES: usize = RACTOR_ROWS / 12;
const RACTOR_ACTORS: u32 = 100_000;

pub fn run(options: &Options) -> io::Result<Results> {
    let &Options { keys, seed, .. } = options;
    let items = |default| options.items.map_or(default, |items| items as usize);
    let (many, fewer) = (items(50_000_000), items(20_000_000));
    Ok(match options.workload {
        Workload::Keyed => sum(options, Ids(input::uniform(keys, many, seed), u64::from), EXCHANGE),
        Workload::KeyedSkewed => {
            sum(options, Ids(input::zipf(keys, many, seed), u64::from), EXCHANGE)
        }
        Workload::KeyedStrings => {
            let names = input::names(keys, seed);
            let input =
                Ids(input::uniform(keys, fewer, seed), move |id| names[id as usize].clone());
            sum(options, input, EXCHANGE)
        }
        Workload::Combine => sum(options, Ids(input::uniform(keys, many, seed), u64::from), BOTH),
        Workload::Wordcount => {
            let text = match &options.file {
                Some(file) => fs::read_to_string(file)?,
                None => input::prose(keys, fewer, seed),
            };
            word_count(options, Lines::of(text))
        }
        Workload::Nexmark => nexmark::run(options, fewer),
        Workload::Dynamic => dynamic(options, many)?,
        Workload::Checkpoint => checkpoint::run(options, many)?,
        Workload::Console => {
            console::run(options, Ids(input::uniform(keys, many, seed), u64::from))
        }
        Workload::HttpBatch => service::batches(options, items(10_000_000)),
        Workload::HttpAnswer => service::answers(options, items(400_000)),
        Workload::Nats => service::relay(options, items(1_000_000)),
        Workload::Sites => service::sites(options, items(1_000_000)),
        Workload::Cluster => service::scaling(options, items(40_000)),
        Workload::Exchange => service::exchange(options, items(1_000_000)),
        Workload::Kafka => service::consume(options, items(4_000_000))?,
        Workload::Filter => files::filter(options)?,
        Workload::Convert => files::convert(options)?,
        Workload::NioMoments => files::moments(options)?,
        Workload::NioLoad => files::load(options)?,
        Workload::NioPrint => files::print(options)?,
        Workload::Query => files::query(options)?,
        Workload::Ring => structures::ring(options, items(100_000_000)),
        Workload::Ttl => structures::ttl(options, items(5_000_000)),
        Workload::Latency => latency::run(options, items(10_000)),
    })
}

const EXCHANGE: &[Mode] = &[Mode::Exchange];
const BOTH: &[Mode] = &[Mode::Exchange, Mode::Combine];

/// Brisa runs only in the last of the modes: it decides for itself whether combining pays.
fn sum(options: &Options, input: impl Pairs, modes: &[Mode]) -> Results {
    let (answer, last) = (Answer::of(input), modes[modes.len() - 1]);
    let mut entrants = vec![answer.entrant("brisa", last.name(), move || brisa::sum(input, last))];
    for &mode in modes {
        entrants.push(answer.entrant("timely", mode.name(), move || timely::sum(input, mode)));
        entrants.push(answer.entrant("renoir", mode.name(), move || renoir::sum(input, mode)));
    }
    entrants.push(two_actors(input.prefix(RACTOR_ROWS)));
    hold(options, entrants)
}

fn word_count(options: &Options, lines: Lines) -> Results {
    let answer = Answer::of(lines);
    let mut entrants =
        vec![answer.entrant("brisa", Mode::Combine.name(), move || brisa::word_count(lines))];
    for &mode in BOTH {
        entrants
            .push(answer.entrant("timely", mode.name(), move || timely::word_count(lines, mode)));
        entrants
            .push(answer.entrant("renoir", mode.name(), move || renoir::word_count(lines, mode)));
    }
    entrants.push(two_actors(lines.prefix(RACTOR_LINES)));
    hold(options, entrants)
}

fn two_actors(input: impl Input) -> Entrant {
    Answer::of(input).entrant("ractor", "a message per item", move || ractor::sum(input))
}

fn dynamic(options: &Options, items: usize) -> io::Result<Results> {
    let ids = |keys, items| Ids(input::uniform(keys, items, options.seed), u64::from);
    let input = ids(options.keys, items);
    // First, while no freed memory lies about to be reused.
    let before = resident_bytes()?;
    let (digest, after) = brisa::dynamic(input, resident_bytes);
    let bytes_per_key = after?.saturating_sub(before) as f64 / digest.keys as f64;

    let capped = ids(options.keys.min(RACTOR_ACTORS), items.min(RACTOR_ROWS));
    let entrants = vec![
        Answer::of(input)
            .entrant("brisa", "a worker per key", move || brisa::dynamic(input, || ()).0),
        Answer::of(capped)
            .entrant("ractor", "an actor per key", move || ractor::actor_per_key(capped)),
    ];
    Ok(Results { bytes_per_key: Some(bytes_per_key), ..hold(options, entrants) })
}

fn resident_bytes() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes
        .map(|size| size * 1024)
        .ok_or_else(|| io::Error::other("no VmRSS in /proc/self/status"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// `hold` itself fails on a wrong result.
    #[test]
    fn every_engine_gets_every_workload_right() {
        let all = ["brisa", "ractor", "renoir", "timely"];
        let sums = ["keyed", "keyed-strings", "keyed-skewed", "combine", "wordcount"];
        let cases = sums.map(|name| (name, &all[..])).into_iter();
        let others = [
            ("dynamic", &all[..2]),
            ("latency", &all[..2]),
            ("console", &all[..1]),
            ("ring", &all[..1]),
            ("ttl", &["brisa", "moka"]),
        ];
        for (workload, engines) in cases.chain(others) {
            let arguments = ["bench", workload, "--keys=300", "--items=3001", "--rounds=1"];
            let results = run(&Options::parse_from(arguments)).unwrap();
            assert_eq!(Vec::from_iter(results.rate.into_keys()), engines, "{workload}");
            assert_eq!(results.items, 3001, "{workload}");
        }
    }

    #[test]
    fn every_engine_gets_every_nexmark_query_right() {
        let arguments = ["bench", "nexmark", "--items=250001", "--rounds=1"];
        let Results { queries, geomean, .. } = run(&Options::parse_from(arguments)).unwrap();
        assert!(queries.len() == 9 && geomean.is_some());
        assert!(queries.values().all(|query| query.rate.len() == 3 && query.keys > 0));
    }

    /// The workload itself fails on a wrong total after the restore.
    #[test]
    fn the_restored_sum_has_every_key() {
        let arguments = ["bench", "checkpoint", "--keys=300", "--items=9001", "--checkpoints=1"];
        assert_eq!(run(&Options::parse_from(arguments)).unwrap().keys, 300);
    }
}
