//! A scratch folder, and the `brisa` binary run inside it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

const BRISA: &str = env!("CARGO_BIN_EXE_brisa");

pub struct Folder(tempfile::TempDir);

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Killed when dropped, so that a failing test leaves nothing behind.
pub struct Running(Option<Child>);

/// The one that suits a stage with these keys.
pub fn routing_into(stage: &str) -> &'static str {
    match (stage.contains("'dynamic'"), stage.contains("key =")) {
        (true, _) => "dynamic",
        (_, true) => "keyhash",
        _ => "random",
    }
}

pub fn signal(process: &Child, name: &str) {
    let command = format!("kill -{name} {}", process.id());
    assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file =
            std::fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        std::io::Write::write_all(&mut file, contents.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    /// Waits until the file has at least so many whole lines, and gives those.
    pub async fn lines(&self, name: &str, count: usize) -> Vec<String> {
        let whole = || {
            Vec::from_iter(
                self.read(name)
                    .split_inclusive('\n')
                    .filter_map(|line| Some(line.strip_suffix('\n')?.to_owned())),
            )
        };
        super::until(|| whole().len() >= count).await;
        whole()
    }

    /// Waits until `brisa state` prints this text for `t.state`.
    pub async fn until_saved(&self, text: &str) {
        super::until(|| self.brisa(&["state", "t.state"]).stdout.contains(text)).await;
    }

    /// Runs `t.toml` in the background, with a checkpoint each `every`.
    pub fn start(&self, every: &str) -> Running {
        self.spawn(&["run", "t.toml", "--state", "t.state", "--checkpoint-every", every])
    }

    /// Copies one of the topologies that ship as examples to `t.toml`.
    pub fn example(name: &str) -> Self {
        let (folder, root) = (Self::new(), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../.."));
        std::fs::copy(root.join(format!("topologies/{name}.toml")), folder.path("t.toml")).unwrap();
        folder
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Whether this file holds the text, or any file within this folder.
    pub fn holds(&self, name: impl AsRef<Path>, text: &str) -> bool {
        let path = self.0.path().join(name);
        match path.read_dir() {
            Ok(mut entries) => entries.any(|entry| self.holds(entry.unwrap().path(), text)),
            Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(text),
        }
    }

    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        super::sorted(
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect(),
        )
    }

    /// Writes `t.toml`: a generator, a `debug` stage if it has options, and `write`.
    pub fn topology(&self, worker: &str, options: &str, debug: Option<&str>, write: &str) {
        let next = if debug.is_some() { "middle" } else { "out" };
        let mut text = format!(
            "generating.in = {{ worker = '{worker}', config = {{ {options} }}, targets.{next} = 'random' }}\n\
             processing.out = {{ worker = 'write', config.path = '{write}' }}\n"
        );
        if let Some(options) = debug {
            text += &format!(
                "processing.middle = {{ worker = 'debug', {options}, targets.out = 'random' }}\n"
            );
        }
        self.write("t.toml", text);
    }

    /// Writes `t.toml`: `read`, then a stage for each of `stages`, then `write`.
    pub fn chain(&self, read: &str, stages: &[&str], write: &str) {
        self.chain_from("read", read, stages, write);
    }

    /// The same from another generator.
    pub fn chain_from(&self, worker: &str, options: &str, stages: &[&str], write: &str) {
        let link = |to: usize| {
            format!(
                "targets.s{to} = '{}'",
                stages.get(to).map_or("random", |stage| routing_into(stage))
            )
        };
        let mut text = format!(
            "generating.in = {{ worker = '{worker}', config = {{ {options} }}, {} }}\n",
            link(0)
        );
        for (index, stage) in stages.iter().enumerate() {
            text += &format!("processing.s{index} = {{ {stage}, {} }}\n", link(index + 1));
        }
        let last = stages.len();
        text += &format!("processing.s{last} = {{ worker = 'write', config = {{ {write} }} }}\n");
        self.write("t.toml", text);
    }

    /// The line and reason of each dead letter, in the order of the lines.
    pub fn dead_letters(&self) -> Vec<(u64, String)> {
        let brief = |letter: Value| {
            (letter["line"].as_u64().unwrap_or(0), letter["reason"].as_str().unwrap().to_owned())
        };
        super::sorted(self.rows("t.dead.jsonl").into_iter().map(brief).collect())
    }

    /// Each dead letter has the next of these lines, and a reason that holds the text.
    #[track_caller]
    pub fn expect_dead_letters(&self, want: &[(u64, &str)]) {
        let found = self.dead_letters();
        let fits = |(found, want): (&(u64, String), &(u64, &str))| {
            found.0 == want.0 && found.1.contains(want.1)
        };
        assert!(found.len() == want.len() && found.iter().zip(want).all(fits), "{found:?}");
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        self.spawn_with(&[], arguments)
    }

    pub fn spawn_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Running {
        let mut command = Command::new(BRISA);
        self.launch(
            command
                .env_clear()
                .envs(variables.iter().copied())
                .args(arguments)
                .stderr(Stdio::piped()),
        )
    }

    /// Where a seed is given by hand, its log goes to the terminal.
    pub fn spawn_on(&self, host: &super::Host, arguments: &[&str]) -> Running {
        let log = std::env::var_os("BRISA_SEED").map_or_else(Stdio::piped, |_| Stdio::inherit());
        self.launch(host.command(BRISA).args(arguments).stderr(log))
    }

    fn launch(&self, command: &mut Command) -> Running {
        command.current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Running(Some(command.spawn().unwrap()))
    }

    pub fn brisa(&self, arguments: &[&str]) -> Finished {
        self.spawn(arguments).finish()
    }

    /// Runs `t.toml`, which must end with `status`.
    #[track_caller]
    pub fn run(&self, status: i32) -> Finished {
        let finished = self.brisa(&["run", "t.toml"]);
        assert_eq!(finished.status, status, "{}", finished.stderr);
        finished
    }
}

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, name: &str) {
        signal(self.child(), name);
    }

    /// Sends SIGTERM, after which it must end with `status`.
    #[track_caller]
    pub fn stop(mut self, status: i32) -> Finished {
        self.signal("TERM");
        let finished = self.finish();
        assert_eq!(finished.status, status, "{}", finished.stderr);
        finished
    }

    /// Sends SIGHUP, and gives what it logs until that has had its effect.
    pub fn reload(&mut self) -> String {
        self.signal("HUP");
        self.log_until(|text| text.contains("reloaded t.toml") || text.contains("topology goes on"))
    }

    pub fn until_logged(&mut self, text: &str) {
        self.log_until(|logged| logged.contains(text));
    }

    /// It reads a byte at a time, so that the rest is left for `finish`.
    pub fn log_until(&mut self, is_enough: impl Fn(&str) -> bool) -> String {
        let (log, mut text, mut byte) = (self.child().stderr.as_mut().unwrap(), String::new(), [0]);
        while !(text.ends_with('\n') && is_enough(&text)) {
            std::io::Read::read_exact(log, &mut byte)
                .unwrap_or_else(|_| panic!("it has ended: {text}"));
            text.push(byte[0].into());
        }
        text
    }

    pub fn finish(mut self) -> Finished {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
