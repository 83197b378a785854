//! `brisa run`: signals, progress and the exit status.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use brisa_runtime::{Master, MasterError, Outcome, Registry, Report, Settings};
use brisa_topology::Topology;

use super::terminal::{self, Progress};
use super::{Refusal, Status, summary};

const REDRAW_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Options {
    /// The topology file
    file: PathBuf,
    /// Where items that cannot be handled go [default: NAME.dead.jsonl beside NAME.toml]
    #[arg(long, value_name = "FILE")]
    dead_letters: Option<PathBuf>,
    /// How many threads run the workers [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

pub(super) fn run(registry: Registry, options: Options) -> Result<Status, Refusal> {
    let topology = Topology::load(&options.file)?;
    let mut settings = Settings { dead_letters: options.dead_letters, ..Settings::default() };
    let threads = options.threads.and_then(|threads| NonZeroUsize::new(threads.into()));
    settings.threads = threads.unwrap_or(settings.threads);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.and_then(|runtime| runtime.block_on(supervise(registry, settings, topology)));
    let report = match outcome {
        Ok(Ok(report)) => report,
        Ok(Err(MasterError::Failed(report))) => *report,
        Ok(Err(MasterError::Refused(diagnostics))) => return Err(diagnostics.into()),
        Ok(Err(other)) => return Err(Refusal::Usage(other.to_string())),
        Err(error) => {
            terminal::note(format_args!("error: cannot start: {error}"));
            return Ok(Status::Failed);
        }
    };
    terminal::note(summary::render(&report));
    Ok(status(&report))
}

async fn supervise(
    registry: Registry,
    settings: Settings,
    topology: Topology,
) -> io::Result<Result<Report, MasterError>> {
    // Rows on the same terminal show progress well enough, and a bar would garble them.
    let prints = || registry.check(&topology).is_ok_and(|graph| graph.uses_stdout());
    let progress = Progress::new(io::stdout().is_terminal() && prints());
    progress.install_logger();
    let mut signals = Signals::listen()?;
    let mut master = Master::start_with(registry, settings)?;
    if let Err(refusal) = master.load(topology) {
        return Ok(Err(refusal));
    }
    let mut stopping = false;
    loop {
        tokio::select! {
            () = master.ended() => break,
            () = tokio::time::sleep(REDRAW_EVERY), if progress.is_shown() => progress.show(&master.report()),
            () = signals.next() => {
                progress.clear();
                if std::mem::replace(&mut stopping, true) {
                    std::process::exit(Status::Interrupted as i32);
                }
                master.request_stop();
                terminal::note("stopping; a second signal exits at once");
            }
        }
    }
    progress.clear();
    Ok(master.join().await)
}

fn status(report: &Report) -> Status {
    match report.outcome {
        Some(Outcome::Completed) if report.dead_letters() > 0 => Status::DeadLetters,
        Some(Outcome::Completed | Outcome::Stopped | Outcome::OutputClosed) => Status::Success,
        Some(Outcome::Interrupted) => Status::Interrupted,
        Some(Outcome::Failed) | None => Status::Failed,
    }
}

/// SIGINT and SIGTERM.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
