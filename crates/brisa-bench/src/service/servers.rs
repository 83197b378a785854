//! The servers under load, each in a scratch folder.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::load::{self, Protocol, post};
use crate::files::Scratch;

/// It is killed when dropped.
pub struct Server {
    pub port: u16,
    folder: Rc<Scratch>,
    command: Command,
    process: Child,
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|socket| socket.local_addr())
        .expect("loopback has a port")
        .port()
}

fn spawn(command: &mut Command, port: u16) -> Child {
    let program = command.get_program().to_owned();
    let mut process =
        command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(
            process.try_wait().is_ok_and(|status| status.is_none()),
            "{} has ended",
            program.display()
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    process
}

impl Server {
    fn start(mut command: Command, folder: Rc<Scratch>, port: u16) -> Self {
        command.current_dir(folder.path("")).stdout(Stdio::null()).stderr(Stdio::null());
        Self { port, folder, process: spawn(&mut command, port), command }
    }

    /// `http` into a `counter`, each with further options, and with default settings.
    pub fn counter(http: &str, counter: &str) -> Self {
        Self::brisa(|port| {
            format!(
                "generating.in = {{ worker = 'http', config = {{ listen = {port}{http} }}, targets.totals = 'keyhash' }}\n\
                 processing.totals = {{ worker = 'counter', key = 'user', config = {{ add = 'cost', {counter} }} }}"
            )
        })
    }

    /// `topology` is given a port. If it does not listen there, the console does.
    pub fn brisa(topology: impl FnOnce(u16) -> String) -> Self {
        let (folder, port) = (Scratch::new().expect("there is a temporary folder"), free_port());
        let (text, mut command) = (topology(port), Scratch::program());
        command.args(["run", "t.toml"]);
        if !text.contains(&format!("listen = {port}")) {
            command.args(["--listen", &port.to_string()]);
        }
        std::fs::write(folder.path("t.toml"), text).expect("the folder is ours");
        Self::start(command, folder, port)
    }

    /// A node of a cluster, pinned to these cores.
    pub fn node(topology: &str, url: &str, cores: &str) -> Self {
        let (folder, port) = (Scratch::new().expect("there is a temporary folder"), free_port());
        std::fs::write(folder.path("t.toml"), topology).expect("the folder is ours");
        let mut command = Command::new("taskset");
        command.args(["-c", cores]).arg(Scratch::program().get_program());
        command.args(["run", "t.toml", "--cluster", url, "--listen", &port.to_string()]);
        Self::start(command, folder, port)
    }

    pub fn nats() -> Self {
        let (mut command, port) = (Command::new("nats-server"), free_port());
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
        command.args(["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd", "."]);
        Self::start(command, Scratch::new().expect("there is a temporary folder"), port)
    }

    pub fn redis() -> Self {
        let (mut command, port) = (Command::new("redis-server"), free_port());
        command.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--save",
            "",
        ]);
        Self::start(command, Scratch::new().expect("there is a temporary folder"), port)
    }

    /// The processor time that it has used, in microseconds.
    pub fn cpu_us(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()));
        let ticks = stat.expect("it is running on Linux");
        ticks.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
            * 1e4
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn totals_after_a_kill(mut self) -> Vec<(String, u64)> {
        self.kill();
        self.process = spawn(&mut self.command, self.port);
        // Its reply comes after the replay.
        load::run(self.port, Protocol::Http, 1, &[post(r#"{"cost":0}"#)]);
        Command::new("kill")
            .arg(self.process.id().to_string())
            .status()
            .expect("there is a `kill`");
        assert!(self.process.wait().is_ok_and(|status| status.success()));
        self.folder.brisa(&["state", "t.state", "totals"], "totals");
        let lines =
            std::fs::read_to_string(self.folder.path("totals")).expect("the folder is ours");
        let rows =
            lines.lines().map(|line| serde_json::from_str::<Value>(line).expect("it is JSON"));
        rows.filter_map(|row| {
            Some((row["key"].as_str()?.to_owned(), row["state"]["total"].as_u64()?))
        })
        .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
