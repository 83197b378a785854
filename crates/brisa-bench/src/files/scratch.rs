//! A scratch folder, and the `brisa` program run inside it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::python::Python;
use crate::THREADS;
use crate::contest::{Answer, Entrant};
use crate::digest::Digest;

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> io::Result<Rc<Self>> {
        tempfile::tempdir().map(Self).map(Rc::new)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The `brisa` that was built beside this program.
    pub fn program() -> Command {
        Command::new(std::env::current_exe().expect("a program has a path").with_file_name("brisa"))
    }

    pub fn brisa(&self, arguments: &[&str], stdout: &str) -> Duration {
        let mut command = Self::program();
        let stdout = File::create(self.path(stdout)).expect("the folder is ours");
        command.args(arguments).current_dir(self.0.path()).stdout(stdout).stderr(Stdio::piped());
        let began = Instant::now();
        let output = command.output().expect("`cargo build --release` builds `brisa` first");
        let taken = began.elapsed();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        taken
    }

    /// Runs a topology from `input` to `output`, with a filter between if there is a condition.
    pub fn topology(&self, input: &str, condition: Option<&str>, output: &str) -> Duration {
        let next = if condition.is_some() { "pick" } else { "out" };
        let mut text = format!(
            "generating.in = {{ worker = 'read', config.path = '{input}', targets.{next} = 'random' }}\n\
             processing.out = {{ worker = 'write', config.path = '{output}' }}\n"
        );
        text.extend(condition.map(|condition| {
            format!("processing.pick = {{ worker = 'filter', config.where = '{condition}', targets.out = 'random' }}")
        }));
        self.run(&text)
    }

    pub fn run(&self, topology: &str) -> Duration {
        fs::write(self.path("t.toml"), topology).expect("the folder is ours");
        self.brisa(&["run", "t.toml", "--threads", &THREADS.to_string()], "stdout")
    }

    /// Of each line with its number, as `read` gives it. The file is then removed.
    pub fn take_digest<T: std::hash::Hash>(
        &self,
        name: &str,
        read: impl Fn(String) -> T,
    ) -> Digest {
        let mut digest = Digest::default();
        let lines = BufReader::new(File::open(self.path(name)).expect("it was written")).lines();
        lines
            .zip(0..)
            .for_each(|(line, number)| digest.add(&read(line.expect("it is text")), number));
        fs::remove_file(self.path(name)).expect("the folder is ours");
        digest
    }

    /// An entrant that writes the text file `output`, which is held to `answer` line by line.
    pub fn entrant(
        self: &Rc<Self>,
        answer: Answer,
        engine: &'static str,
        output: &str,
        run: impl Fn(&Self) -> Duration + 'static,
    ) -> Entrant {
        let (scratch, output) = (self.clone(), output.to_owned());
        answer.timed_entrant(engine, "", move || {
            (run(&scratch), scratch.take_digest(&output, |line| line))
        })
    }

    pub fn python(&self) -> io::Result<Rc<Python>> {
        Python::start(self.0.path()).map(Rc::new)
    }
}
