//! `run --cluster`.

use std::io;
use std::path::{Path, PathBuf};

use brisa_cluster::{Node, Server};
use brisa_runtime::{MasterError, Registry, Settings};
use brisa_topology::Topology;
use tokio::sync::watch;

use super::console::Listen;
use super::signals::{Signal, Signals};
use super::{Status, terminal};

#[derive(clap::Args)]
#[group(id = "membership")]
pub(super) struct Options {
    /// Share the topology with all nodes that run a file of the same name through these NATS servers
    #[arg(long, value_name = "URL", conflicts_with_all = ["state", "no_state", "fresh", "discard", "dead_letters"])]
    cluster: Option<String>,
    /// A .creds file for those servers
    #[arg(long, value_name = "FILE", requires = "cluster")]
    cluster_credentials: Option<PathBuf>,
}

/// The machine's name, and the process's id.
fn label() -> String {
    #[cfg(unix)]
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    #[cfg(not(unix))]
    let machine = std::env::var("COMPUTERNAME").unwrap_or_default();
    format!("{machine}:{}", std::process::id())
}

impl Options {
    pub fn node(
        &self,
        file: &Path,
        registry: &Registry,
        topology: &Topology,
        settings: Settings,
    ) -> Option<Result<Node, MasterError>> {
        // Clap would repeat a bad URL, with its password.
        let urls = self
            .cluster
            .clone()?
            .try_into()
            .map_err(|reason| MasterError::Misuse(format!("--cluster: {reason}")));
        let server = urls.map(|urls| Server {
            urls,
            credentials: self.cluster_credentials.clone(),
            tls: None,
        });
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        Some(server.and_then(|server| {
            Node::new(&name, label(), server, registry.clone(), topology.clone(), settings)
        }))
    }
}

pub(super) async fn supervise(
    node: Node,
    file: &Path,
    console: &Listen,
) -> io::Result<Result<(), MasterError>> {
    let (mut signals, (stop, stopped)) = (Signals::listen()?, watch::channel(false));
    let console = console.bind()?.serve(file, node.placements());
    let watch = async {
        loop {
            match signals.next().await {
                Signal::Reload => terminal::note(
                    "a node cannot reload; stop all nodes, and start them with the new file",
                ),
                Signal::Stop if stop.send_replace(true) => {
                    std::process::exit(Status::Interrupted as i32)
                }
                Signal::Stop => terminal::note("handing over; a second signal exits at once"),
            }
        }
    };
    tokio::select! {
        outcome = node.run(stopped) => Ok(outcome),
        never = watch => never,
        never = console => match never {},
    }
}
