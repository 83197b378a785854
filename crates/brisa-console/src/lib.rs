//! The console: a live page, a JSON API over a run's figures and state, and Prometheus metrics.
//!
//! It sees a run only through its [`Monitor`]. `docs/console.md` describes the routes.

mod client;
mod diagnosis;
mod history;
mod metrics;
mod page;
mod routes;
mod state;
mod subjects;
mod tap;
mod topology;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

pub use brisa_http::{Address, Token};
use brisa_http::{Gate, Listener};
use brisa_runtime::{Monitor, Placement};
pub use client::{Sample, print_tap};
use routes::Routes;
use subjects::Subjects;
use tokio::sync::watch;

const MOST_CONNECTIONS: usize = 100;

/// A console that has its socket.
pub struct Console {
    listener: Listener,
    gate: Gate,
}

impl Console {
    /// Any address but loopback needs a token, and fails with `InvalidInput` without one. Call it within a tokio
    /// runtime.
    pub fn bind(address: Address, token: Option<Token>) -> io::Result<Self> {
        let exposed =
            || format!("other machines can reach {address}, so the console needs a token");
        let gate = Gate::new(address, token)
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, exposed()))?;
        Ok(Self { listener: Listener::bind(address)?, gate })
    }

    /// With the port that the system picked, if it was given 0.
    pub fn address(&self) -> SocketAddr {
        self.listener.address().0
    }

    /// Serves until it is dropped. The page has `name` as its title.
    pub async fn serve(self, name: String, monitor: Monitor) -> Infallible {
        let whole = Placement { monitor: Some(monitor), ..Placement::default() };
        self.serve_node(name, watch::channel(vec![whole]).1).await
    }

    /// The same for a node of a cluster.
    pub async fn serve_node(
        self,
        name: String,
        placements: watch::Receiver<Vec<Placement>>,
    ) -> Infallible {
        let routes =
            Arc::new(Routes { name, gate: self.gate, subjects: Subjects::new(placements) });
        tokio::select! {
            biased;
            never = routes.subjects.follow() => never,
            never = self.listener.serve(routes.clone(), MOST_CONNECTIONS) => never,
        }
    }
}
