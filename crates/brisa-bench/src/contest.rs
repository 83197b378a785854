//! Times engines in turn, and holds their results.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::Options;
use crate::checkpoint::Costs;
use crate::digest::Digest;
use crate::input::Input;

/// One engine in one mode.
pub struct Entrant {
    engine: &'static str,
    mode: &'static str,
    run: Box<dyn Fn() -> (Duration, Digest)>,
    answer: Answer,
}

/// What an input holds, by a plain loop.
#[derive(Clone, Copy)]
pub struct Answer {
    pub items: usize,
    pub digest: Digest,
}

impl Answer {
    pub fn of(input: impl Input) -> Self {
        Self { items: input.all_pairs().count(), digest: Digest::expected(input.all_pairs()) }
    }

    /// An engine that must give this answer. It is timed from before it starts until its threads and
    /// state are gone.
    pub fn entrant(
        self,
        engine: &'static str,
        mode: &'static str,
        run: impl Fn() -> Digest + 'static,
    ) -> Entrant {
        self.timed_entrant(engine, mode, move || {
            let began = Instant::now();
            let digest = run();
            (began.elapsed(), digest)
        })
    }

    /// One that times itself, so that reading its result back does not count.
    pub fn timed_entrant(
        self,
        engine: &'static str,
        mode: &'static str,
        run: impl Fn() -> (Duration, Digest) + 'static,
    ) -> Entrant {
        Entrant { engine, mode, run: Box::new(run), answer: self }
    }
}

pub type Figures = BTreeMap<&'static str, BTreeMap<&'static str, f64>>;

#[derive(Default, Serialize)]
pub struct Results {
    pub items: usize,
    /// The keys that the input really holds, or the lines of the output.
    pub keys: u64,
    /// Items a second, in each engine's best mode.
    pub rate: BTreeMap<&'static str, f64>,
    pub modes: Figures,
    /// Brisa's rate over the best peer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratio: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_key: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99_us: Option<f64>,
    /// The rate with no console over that with one open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console_slowdown: Option<f64>,
    /// What crosses between sites, over what each increment as JSON would take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_bytes: Option<f64>,
    #[serde(flatten)]
    pub checkpoints: Option<Costs>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub latency_us: Figures,
    /// Processor time by mode, of the last round.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cpu_us: Figures,
    /// Those of a workload that has several jobs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub queries: BTreeMap<String, Results>,
    /// Of their ratios.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geomean: Option<f64>,
}

impl Options {
    pub fn includes(&self, engine: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only == engine)
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The entrants take turns within each round, so that a drift in the machine's speed hits all alike.
pub fn hold(options: &Options, mut entrants: Vec<Entrant>) -> Results {
    let Answer { items, digest } = entrants[0].answer;
    entrants.retain(|entrant| options.includes(entrant.engine));
    let mut rates = vec![Vec::new(); entrants.len()];
    for _ in 0..options.rounds {
        for (Entrant { engine, mode, run, answer }, rates) in entrants.iter().zip(&mut rates) {
            let (taken, digest) = run();
            rates.push(answer.items as f64 / taken.as_secs_f64());
            assert_eq!(digest, answer.digest, "{engine} ({mode}) gave a wrong result");
        }
    }
    let mut results = Results { items, keys: digest.keys, ..Results::default() };
    for (entrant, rates) in entrants.iter().zip(rates) {
        let rate = median(rates).round();
        results.modes.entry(entrant.engine).or_default().insert(entrant.mode, rate);
        let best = results.rate.entry(entrant.engine).or_default();
        *best = best.max(rate);
    }
    let peers = results.rate.iter().filter(|(engine, _)| **engine != "brisa");
    let best_peer = peers.map(|(_, rate)| *rate).reduce(f64::max);
    results.ratio = results.rate.get("brisa").zip(best_peer).map(|(own, peer)| own / peer);
    results
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queries.iter().try_for_each(|(name, query)| write!(f, "{name}: {query}"))?;
        if self.queries.is_empty() {
            writeln!(f, "{} items, {} in the result", self.items, self.keys)?;
        }
        if let Some(geomean) = self.geomean {
            writeln!(f, "the geometric mean is {geomean:.2}x")?;
        }
        for (engine, modes) in &self.modes {
            for (mode, rate) in modes {
                let (millions, milliseconds) = (rate / 1e6, self.items as f64 / rate * 1e3);
                writeln!(
                    f,
                    "{engine:8}{mode:20}{millions:8.3} million a second{milliseconds:10.1} ms"
                )?;
            }
        }
        for (engine, quantiles) in &self.latency_us {
            let shown = quantiles.iter().map(|(name, micros)| format!("{name} {micros:.0} µs"));
            writeln!(f, "{engine:8}{}", Vec::from_iter(shown).join(", "))?;
        }
        for (mode, costs) in &self.cpu_us {
            let shown = costs.iter().map(|(name, micros)| format!("{name} {micros:.1} µs"));
            writeln!(f, "{mode}: {}", Vec::from_iter(shown).join(", "))?;
        }
        if let Some(ratio) = self.ratio {
            writeln!(f, "brisa is {ratio:.2}x the best peer")?;
        }
        if let Some(Costs { slowdown, pause_ms, longest_pause_ms, restore_s, stored_bytes }) =
            self.checkpoints
        {
            writeln!(f, "checkpoints slow it {slowdown:.3}x")?;
            writeln!(
                f,
                "with 1% of the keys changing, one pauses it {pause_ms:.1} ms, and at most {longest_pause_ms:.1} ms"
            )?;
            writeln!(f, "restoring {:.1} MB takes {restore_s:.3} s", stored_bytes as f64 / 1e6)?;
        }
        if let Some(slowdown) = self.console_slowdown {
            writeln!(f, "an open console slows it {slowdown:.3}x")?;
        }
        if let Some(share) = self.share_of_bytes {
            writeln!(f, "{:.3}% of the increments' bytes cross between the sites", share * 100.0)?;
        }
        if let Some(bytes) = self.bytes_per_key {
            writeln!(f, "brisa holds {bytes:.0} bytes a key")?;
        }
        Ok(())
    }
}
