//! DuckDB and NumPy, in a Python that has started and imported them before anything is timed.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::THREADS;

/// Runs each line, and replies with the seconds that it took and what it printed.
const SERVER: &str = "
import duckdb, json, numpy, sys, time
database = duckdb.connect(config={'threads': sys.argv[1]})
database.execute('set enable_progress_bar = false')
print('ready', flush=True)
for line in sys.stdin:
    code = compile(json.loads(line), 'job', 'exec')
    began = time.perf_counter()
    exec(code)
    print(';', time.perf_counter() - began, flush=True)
";

pub struct Python(RefCell<Child>);

impl Python {
    pub fn start(folder: &Path) -> io::Result<Self> {
        let mut command = Command::new("python3");
        command.args(["-c", SERVER, &THREADS.to_string()]).current_dir(folder);
        let python = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?.into());
        match python.reply().as_str() {
            "ready" => Ok(python),
            _ => Err(io::Error::other("this workload needs `pip install duckdb numpy`")),
        }
    }

    fn reply(&self) -> String {
        let (mut child, mut line) = (self.0.borrow_mut(), String::new());
        let _ = BufReader::new(child.stdout.as_mut().expect("it is piped")).read_line(&mut line);
        line.trim().to_owned()
    }

    pub fn run(&self, code: &str) -> (Duration, String) {
        let line = serde_json::Value::from(code);
        writeln!(self.0.borrow_mut().stdin.as_mut().expect("it is piped"), "{line}")
            .expect("Python is there");
        let reply = self.reply();
        let (printed, seconds) = reply.rsplit_once("; ").expect("the job succeeds");
        (Duration::from_secs_f64(seconds.parse().expect("it is a number")), printed.to_owned())
    }

    pub fn sql(&self, query: &str) -> Duration {
        self.run(&format!("database.execute({})", serde_json::Value::from(query))).0
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.0.get_mut().wait();
    }
}
