//! A whole topology as it was written, before any check.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::Secrets;
use crate::diagnostics::{Diagnostics, Located, Problem, Source};
use crate::parse;
use crate::stage::{Stage, Target};

const MOST_BYTES: u64 = 1 << 20;

/// Stages and the wiring between them, from a file or built in Rust.
///
/// Reading fails only for text that is no TOML. Every other problem waits for the check, so that
/// all of them are reported together.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub(crate) stages: Vec<Stage>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) source: Option<Source>,
    pub(crate) path: Option<PathBuf>,
    pub(crate) secrets: Secrets,
}

impl Topology {
    /// A topology with no stage yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a topology file, taking `${NAME}` from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Diagnostics> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let refuse = |cause: String| {
            let problem = Problem::new(format!("cannot read `{name}`: {cause}"), &None);
            Diagnostics::new(vec![problem], None)
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(refuse("a topology file holds at most 1 MiB".into()));
        }
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.chars().take_while(|&c| c != '\u{fffd}').filter(|&c| c == '\n').count();
            let (line, encoding) = (line + 1, encoding.name());
            return Err(refuse(format!("line {line} is not valid {encoding}; save it as UTF-8")));
        }
        let topology = Self::parse_with(&name, &text, environment)?;
        Ok(Self { path: Some(path.to_owned()), ..topology })
    }

    /// Reads a topology from TOML text, taking `${NAME}` from the environment.
    pub fn parse(text: &str) -> Result<Self, Diagnostics> {
        Self::parse_with("topology.toml", text, environment)
    }

    /// Reads TOML text that diagnostics call `name`, taking `${NAME}` from `variables`.
    pub fn parse_with(
        name: &str,
        text: &str,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Diagnostics> {
        let secrets = RefCell::new(Secrets::default());
        let noting =
            |name: &str| variables(name).inspect(|value| secrets.borrow_mut().add(name, value));
        let topology =
            parse::topology(Source { name: name.to_owned(), text: text.to_owned() }, &noting)?;
        Ok(Self { secrets: secrets.into_inner(), ..topology })
    }

    /// Adds a stage.
    #[must_use]
    pub fn stage(mut self, stage: Stage) -> Self {
        self.stages.push(stage);
        self
    }

    /// Adds a stage, and feeds it through `target` from the stage named `from`.
    #[must_use]
    pub fn attach(mut self, from: &str, target: Target, stage: Stage) -> Self {
        let Some(sender) = self.stages.iter_mut().find(|stage| stage.name.value == from) else {
            let names = self.stages.iter().map(|stage| stage.name.value.as_str());
            self.problems.push(Problem::unknown(
                "stage",
                &Located::nowhere(from.to_owned()),
                names,
            ));
            return self;
        };
        sender.targets.push(target);
        self.stage(stage)
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The TOML that it was read from, with no variable filled in.
    pub fn text(&self) -> Option<&str> {
        self.source.as_ref().map(|source| &*source.text)
    }

    /// What its variables held.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
