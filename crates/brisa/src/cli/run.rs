//! `brisa run`: signals, progress and the exit status.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brisa_runtime::{
    Checkpoints, Master, MasterError, Outcome, Placement, Registry, Report, Settings,
};
use brisa_topology::{Graph, Topology};
use tokio::sync::{Notify, watch};

use super::signals::{Signal, Signals};
use super::terminal::{self, Progress};
use super::{Refusal, Status, summary};

const REDRAW_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Options {
    /// The topology file
    file: PathBuf,
    /// Keep checkpoints in this folder, for finite input too [default: NAME.state beside NAME.toml, if the input is endless]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Take no checkpoints, and restore none
    #[arg(long, conflicts_with_all = ["state", "fresh", "discard", "checkpoint_every"])]
    no_state: bool,
    /// Start over. The old state is moved to old-1 within its folder
    #[arg(long)]
    fresh: bool,
    /// Drop one stage's saved state, and keep the rest
    #[arg(long, value_name = "STAGE", conflicts_with = "fresh")]
    discard: Vec<String>,
    /// The time from one checkpoint to the next [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    checkpoint_every: Option<Duration>,
    /// Where items that cannot be handled go [default: NAME.dead.jsonl beside NAME.toml]
    #[arg(long, value_name = "FILE")]
    dead_letters: Option<PathBuf>,
    /// How many threads run the workers [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    console: super::console::Listen,
    #[cfg(feature = "nats")]
    #[command(flatten)]
    cluster: super::cluster::Options,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    brisa_topology::duration(text)
        .filter(|duration: &Duration| !duration.is_zero())
        .ok_or("expected a duration such as 500ms, 5s or 1h")
}

impl Options {
    fn settings(&self) -> Settings {
        let (usual, threads) = (
            Settings::default(),
            self.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
        );
        Settings {
            threads: threads.unwrap_or(usual.threads),
            dead_letters: self.dead_letters.clone(),
            checkpoints: match &self.state {
                Some(folder) => Checkpoints::Folder(folder.clone()),
                None if self.no_state => Checkpoints::Off,
                None => Checkpoints::IfEndless,
            },
            checkpoint_every: self.checkpoint_every.unwrap_or(usual.checkpoint_every),
            fresh: self.fresh,
            discard: self.discard.clone(),
            ..usual
        }
    }
}

pub(super) fn run(registry: Registry, options: Options) -> Result<Status, Refusal> {
    let topology = Topology::load(&options.file)?;
    allow_more_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.and_then(|runtime| {
        #[cfg(feature = "nats")]
        if let Some(node) =
            options.cluster.node(&options.file, &registry, &topology, options.settings())
        {
            Progress::new(true).install_logger();
            let outcome = node.map_or_else(
                |refusal| Ok(Err(refusal)),
                |node| {
                    runtime.block_on(super::cluster::supervise(
                        node,
                        &options.file,
                        &options.console,
                    ))
                },
            )?;
            return Ok(outcome.map(|()| None));
        }
        Ok(runtime.block_on(supervise(registry, &options, topology))?.map(Some))
    });
    let report = match outcome {
        // A node has no one run to report on.
        Ok(Ok(None)) => return Ok(Status::Success),
        Ok(Ok(Some(report))) => report,
        Ok(Err(MasterError::Failed(report))) => *report,
        Ok(Err(MasterError::Refused(diagnostics))) => return Err(diagnostics.into()),
        Ok(Err(MasterError::Storage(message))) => {
            terminal::note(format_args!("error: {message}"));
            return Ok(Status::Failed);
        }
        Ok(Err(other)) => return Err(Refusal::Usage(other.to_string())),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            return Err(Refusal::Usage(error.to_string()));
        }
        Err(error) => {
            terminal::note(format_args!("error: cannot start: {error}"));
            return Ok(Status::Failed);
        }
    };
    terminal::note(summary::render(&report));
    Ok(status(&report))
}

/// Under the usual limit of 1,024, a crowd of clients could leave a checkpoint without a file to write.
fn allow_more_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: limit.current.map(|now| now.max(wanted)), ..limit },
        );
    }
}

/// On endless input such a stage is there for its state.
fn warn_of_dead_ends<T>(graph: &Graph<T>) {
    for (index, node) in graph.nodes.iter().enumerate() {
        let emits = node.signature.outputs.first().is_some_and(|output| output.item.is_record);
        if emits && !node.upstream.is_endless && graph.edges.iter().all(|edge| edge.from != index) {
            tracing::warn!(
                "stage `{}` has no `targets`, so its records go nowhere; a `write` stage would keep them",
                node.name
            );
        }
    }
}

async fn supervise(
    registry: Registry,
    options: &Options,
    topology: Topology,
) -> io::Result<Result<Report, MasterError>> {
    // Rows on the same terminal show progress well enough, and a bar would garble them.
    let graph = registry.check(&topology).ok();
    let progress =
        Progress::new(io::stdout().is_terminal() && graph.as_ref().is_some_and(Graph::uses_stdout));
    progress.install_logger();
    graph.filter(|_| options.state.is_none()).iter().for_each(warn_of_dead_ends);
    let mut signals = Signals::listen()?;
    let console = options.console.bind()?;
    let mut master = Master::start_with(registry, options.settings())?;
    if let Err(refusal) = master.load(topology) {
        return Ok(Err(refusal));
    }
    let first = master.report();
    match &first.checkpoints {
        Some(checkpoints) if checkpoints.was_completed => terminal::note(format_args!(
            "this run has completed already, by {}; `--fresh` runs it again",
            checkpoints.place
        )),
        Some(checkpoints) => checkpoints.restored_from.into_iter().for_each(|taken_at| {
            terminal::note(format_args!(
                "going on from the checkpoint of {taken_at} in {}",
                checkpoints.place
            ));
        }),
        None if options.checkpoint_every.is_some() => {
            terminal::note("warning: finite input takes checkpoints only with `--state`");
        }
        None => {}
    }
    let (mut stopping, wants_reload) = (false, Notify::new());
    let reloads = async {
        loop {
            wants_reload.notified().await;
            progress.note(reload(&master, &options.file).await);
        }
    };
    let watch = async {
        loop {
            tokio::select! {
                () = master.ended() => break,
                () = tokio::time::sleep(REDRAW_EVERY), if progress.is_shown() => progress.show(&first, &master.report()),
                signal = signals.next() => match signal {
                    Signal::Reload => wants_reload.notify_one(),
                    Signal::Stop => {
                        progress.clear();
                        if std::mem::replace(&mut stopping, true) {
                            std::process::exit(Status::Interrupted as i32);
                        }
                        master.request_stop();
                        terminal::note("stopping; a second signal exits at once");
                    }
                },
            }
        }
    };
    let whole = Placement { monitor: master.monitor().ok(), ..Placement::default() };
    let console = console.serve(&options.file, watch::channel(vec![whole]).1);
    tokio::select! {
        biased;
        () = watch => {}
        never = console => match never {},
        never = reloads => never,
    }
    progress.clear();
    Ok(master.join().await)
}

/// Gives what to tell the user.
async fn reload(master: &Master, file: &Path) -> String {
    let outcome = match Topology::load(file) {
        Ok(topology) => master.reload(topology).await,
        Err(diagnostics) => Err(MasterError::Refused(diagnostics)),
    };
    let reason = match outcome {
        Ok(()) => return format!("reloaded {}", file.display()),
        Err(MasterError::Refused(diagnostics)) => terminal::render(&diagnostics),
        Err(other) => format!("error: {other}"),
    };
    format!("{reason}\n{} was not reloaded; the running topology goes on", file.display())
}

fn status(report: &Report) -> Status {
    match report.outcome {
        Some(Outcome::Completed) if report.dead_letters() > 0 => Status::DeadLetters,
        Some(Outcome::Completed | Outcome::Stopped | Outcome::OutputClosed) => Status::Success,
        Some(Outcome::Interrupted) => Status::Interrupted,
        Some(Outcome::Failed | Outcome::Reloaded) | None => Status::Failed,
    }
}
