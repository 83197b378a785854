//! `brisa state`: a checkpoint as JSON lines.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use brisa_runtime::{Registry, SavedState};

use super::terminal::{self, Progress};
use super::{Refusal, Status, printed};

#[derive(clap::Args)]
pub(super) struct Options {
    /// The state folder, or the topology file that it lies beside
    folder: PathBuf,
    /// Only this stage
    stage: Option<String>,
    /// Only this key. Put commas between the values of several fields
    #[arg(allow_hyphen_values = true)]
    key: Option<String>,
}

pub(super) fn run(
    registry: &Registry,
    Options { folder, stage, key }: Options,
) -> Result<Status, Refusal> {
    Progress::new(true).install_logger();
    let folder = if folder.is_file() { folder.with_extension("state") } else { folder };
    let saved = match SavedState::read(&folder) {
        Ok(saved) => saved,
        Err(error) => {
            terminal::note(format_args!("error: {error}"));
            return Ok(Status::Failed);
        }
    };
    let stages = Vec::from_iter(
        saved.stages().filter(|name| stage.as_deref().is_none_or(|stage| stage == *name)),
    );
    if let (Some(stage), []) = (&stage, &stages[..]) {
        let known = Vec::from_iter(saved.stages()).join(", ");
        return Err(Refusal::Usage(format!("no stage `{stage}` is saved; choose from {known}")));
    }
    let (mut out, mut lines) = (BufWriter::new(io::stdout().lock()), 0);
    let outcome = stages.iter().try_for_each(|stage| {
        saved.each(registry, stage, key.as_deref(), |line| {
            lines += 1;
            writeln!(out, "{}", line.borrow())
        })
    });
    if let (Some(stage), Some(key), 0, Ok(())) = (&stage, &key, lines, &outcome) {
        terminal::note(format_args!(
            "error: stage `{stage}` had no key `{key}` at {}",
            saved.taken_at()
        ));
        return Ok(Status::Failed);
    }
    Ok(printed(outcome.and_then(|()| out.flush())))
}
