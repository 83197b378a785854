//! Standard error: notes, logs and the progress bar, kept out of each other's way.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use brisa_runtime::Report;
use brisa_topology::{Diagnostics, Kind};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

/// The two libraries log each failed try, which the worker that makes it reports already.
const USUAL_LOGS: &str =
    "warn,listening=info,cluster=info,async_nats=off,rustls_platform_verifier=off";

fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub(super) fn render(diagnostics: &Diagnostics) -> String {
    if has_colour() { diagnostics.styled().to_string() } else { diagnostics.to_string() }
}

/// Unlike `eprintln!`, this does not panic if standard error is closed.
pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// A bar if the input has a known size, and a spinner if not. It shows only on a terminal.
#[derive(Clone)]
pub(super) struct Progress(ProgressBar);

const STEPS: u64 = 1000;

impl Progress {
    /// With `hidden`, it only passes logs through.
    pub fn new(hidden: bool) -> Self {
        Self(if hidden { ProgressBar::hidden() } else { ProgressBar::new(STEPS) })
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    /// Sends logs around the bar, unless the program has set up its own.
    pub fn install_logger(&self) {
        let directives = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|text| !text.is_empty());
        let filter = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into());
        let writer = self.clone();
        let _ = tracing_subscriber::fmt()
            .with_env_filter(filter.parse_lossy(directives.as_deref().unwrap_or(USUAL_LOGS)))
            .with_target(false)
            .with_ansi(has_colour())
            .log_internal_errors(false)
            .with_writer(move || writer.clone())
            .try_init();
    }

    pub fn note(&self, text: impl Display) {
        self.0.suspend(|| note(text));
    }

    /// `first` has the counts from before a restore.
    pub fn show(&self, first: &Report, report: &Report) {
        let brought = |report: &Report| -> u64 {
            let generators = report.stages.iter().filter(|stage| stage.kind == Kind::Generating);
            generators.map(|stage| stage.emitted).sum()
        };
        let items = brought(report);
        let rate = HumanCount(
            (items.saturating_sub(brought(first)) as f64 / report.elapsed.as_secs_f64()) as u64,
        );
        let mut message = format!("{} items, {rate} a second", HumanCount(items));
        if report.dead_letters() > 0 {
            message += &format!(", {} dead letters", HumanCount(report.dead_letters()));
        }
        let template = match report.progress {
            Some(_) => "{bar:24} {percent:>3}%  {eta} left  {wide_msg}",
            None => "{spinner} {elapsed}  {wide_msg}",
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        self.0.set_message(message);
        self.0.set_position((report.progress.unwrap_or(0.0) * STEPS as f64) as u64);
        self.0.tick();
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl Write for Progress {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write(text))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
