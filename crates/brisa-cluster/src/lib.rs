//! Runs one topology on several machines. NATS JetStream holds all that they share, and a node keeps nothing.
//!
//! Each partition has a **head**: one message that names its owner and its checkpoint's files, and is only ever replaced
//! by compare-and-set. That alone keeps two nodes from both committing. Heartbeats only say when to try.

mod charter;
mod exchange;
mod head;
mod membership;
mod names;
mod node;
mod shelf;
mod sweeper;

use std::time::Duration;

pub use brisa_nats::{Server, Urls};
pub use head::Lease;
pub use names::Names;
pub use node::Node;
pub use shelf::Shelf;

fn unreachable(error: impl ToString) -> brisa_runtime::MasterError {
    brisa_runtime::MasterError::Storage(error.to_string())
}

/// Tries until the servers are there. It logs why not, now and then.
async fn persist<T, F>(attempt: impl Fn() -> F) -> Result<T, brisa_nats::Error>
where
    F: Future<Output = Result<T, brisa_nats::Error>>,
{
    let mut tries = 0_u32;
    loop {
        match attempt().await {
            Err(error @ (brisa_nats::Error::Unavailable(_) | brisa_nats::Error::Refused(..))) => {
                if tries.is_multiple_of(50) {
                    tracing::warn!("waiting for the cluster's servers: {error}");
                }
                tries += 1;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            outcome => return outcome,
        }
    }
}
