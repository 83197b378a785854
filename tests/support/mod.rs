//! What the tests share.

mod broker;
#[cfg(feature = "kafka")]
pub mod kafka;
mod network;
mod program;
mod replay;
mod rig;
mod scripted;
mod web;

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

pub use broker::{Nats, free_port, make_certificates};
pub use network::{Host, Network};
pub use program::{Finished, Folder, Running, routing_into, signal};
pub use replay::{Replay, seconds};
pub use rig::{Rig, failure};
pub use scripted::{Log, Pair, Scripted, collector, numbers, relay, sum};
pub use web::{Site, Webhook, dead_address};

/// Turns a hang into a failure. No test depends on how long anything takes.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn eventually<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub async fn until(condition: impl Fn() -> bool) {
    eventually(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

/// Debian keeps servers where only root's `PATH` looks.
fn search_path() -> String {
    std::env::var("PATH").unwrap() + ":/usr/sbin"
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Gives a way to read all warnings that the process logs from now on.
pub fn capture_logs() -> impl Fn() -> String {
    #[derive(Clone, Default)]
    struct Buffer(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Buffer {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    static LOGS: LazyLock<Buffer> = LazyLock::new(|| {
        let logger =
            tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_ansi(false);
        logger.with_writer(|| LOGS.clone()).init();
        Buffer::default()
    });
    let logs = LOGS.clone();
    move || String::from_utf8_lossy(&logs.0.lock().unwrap()).into_owned()
}
