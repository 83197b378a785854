//! The command line.

#[cfg(feature = "nats")]
mod cluster;
#[cfg_attr(not(feature = "console"), path = "no_console.rs")]
mod console;
mod new;
mod nio;
mod reference;
mod run;
mod signals;
mod state;
mod summary;
mod terminal;
mod workers;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use brisa_runtime::Registry;
use brisa_topology::{Diagnostics, Topology};
use clap::{CommandFactory, Parser, Subcommand};

/// Stream processing on supervised actors that lose nothing.
#[derive(Parser)]
#[command(name = "brisa", version, after_help = STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a topology to the end of its input, or until a signal
    Run(run::Options),
    /// Check a topology without running it
    Check {
        /// The topology file
        file: PathBuf,
    },
    /// Print a topology as a Mermaid flowchart
    Graph {
        /// The topology file
        file: PathBuf,
    },
    /// List the workers, or one worker's options
    Workers {
        /// The worker to describe
        name: Option<String>,
        /// Describe all of them, as a Markdown page
        #[arg(long, conflicts_with = "name")]
        markdown: bool,
    },
    /// Write a small project: a worker, a topology and a test
    New(new::Options),
    /// Print a JSON Schema of topology files, for editors
    Schema,
    /// Print a script that completes this program's commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print saved state as JSON lines, whether its run is going or has stopped
    State(state::Options),
    /// Sample the output of a stage of a run that has --listen
    #[cfg(feature = "console")]
    Tap(console::Tap),
    /// Tools for NIO files, whose rows are binary numbers and whose names tell the format
    #[command(subcommand, infer_subcommands = true, infer_long_args = true, after_help = nio::NAMES)]
    Nio(nio::Tool),
}

const STATUSES: &str = "\
Exit status:
    0  all handled, an endless run stopped by a signal, or stdout closed
    1  the run failed
    2  bad usage or topology
    3  finished, with dead letters
  130  a finite run was interrupted";

#[derive(Clone, Copy)]
enum Status {
    Success = 0,
    Failed = 1,
    Refused = 2,
    DeadLetters = 3,
    Interrupted = 130,
}

/// Runs the whole `brisa` command line with these workers. Return what it gives from your `main`.
///
/// It starts a runtime of its own, so `main` must not be async.
pub fn main(registry: Registry) -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(options) => run::run(registry, options),
        Command::Check { file } => check(&registry, &file),
        Command::State(options) => state::run(&registry, options),
        #[cfg(feature = "console")]
        Command::Tap(options) => console::tap(options),
        Command::Nio(tool) => nio::run(tool),
        Command::Graph { file } => graph(&registry, &file),
        Command::New(options) => new::run(&options),
        Command::Schema => Ok(print(&format!("{:#}\n", registry.schema()))),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Workers { markdown: true, .. } => Ok(print(&reference::page(&registry))),
        Command::Workers { name, .. } => {
            workers::describe(&registry, name.as_deref()).map(|text| print(&text))
        }
    };
    ExitCode::from(outcome.unwrap_or_else(Refusal::report) as u8)
}

/// Why a command did not even start.
enum Refusal {
    Topology(Diagnostics),
    Usage(String),
}

impl From<Diagnostics> for Refusal {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Topology(diagnostics)
    }
}

impl Refusal {
    fn report(self) -> Status {
        match self {
            Self::Topology(diagnostics) => terminal::note(terminal::render(&diagnostics)),
            Self::Usage(message) => terminal::note(format_args!("error: {message}")),
        }
        Status::Refused
    }
}

fn check(registry: &Registry, file: &Path) -> Result<Status, Refusal> {
    let stages = registry.check(&Topology::load(file)?)?.nodes.len();
    terminal::note(format_args!("{}: {stages} stages, no problem found", file.display()));
    Ok(Status::Success)
}

fn graph(registry: &Registry, file: &Path) -> Result<Status, Refusal> {
    Ok(print(&registry.check(&Topology::load(file)?)?.mermaid()))
}

/// They are for the name that the program was run by, which is the user's own.
fn completions(shell: clap_complete::Shell) -> Status {
    let (program, mut script) =
        (PathBuf::from(std::env::args_os().next().unwrap_or_default()), Vec::new());
    let name = program.file_stem().unwrap_or_default().to_string_lossy();
    clap_complete::generate(shell, &mut Arguments::command(), name, &mut script);
    printed(io::stdout().write_all(&script))
}

fn print(text: &str) -> Status {
    printed(io::stdout().write_all(text.as_bytes()))
}

fn printed(outcome: io::Result<()>) -> Status {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            terminal::note(format_args!("error: cannot write to standard output: {error}"));
            Status::Failed
        }
        _ => Status::Success,
    }
}
