//! NATS JetStream in and out.

mod consume;
mod publish;

use brisa_nats::{Connection, Server};
use brisa_runtime::{Error, Result};
pub(crate) use consume::Consume;
pub(crate) use publish::Publish;

/// A server that is down is waited for, and so is a stream that has yet to be made.
pub(crate) fn trouble(error: brisa_nats::Error) -> Error {
    match error {
        brisa_nats::Error::Misconfigured(reason) => Error::fatal(reason),
        other => Error::retry(other),
    }
}

/// Connects when it is first needed, so that a run starts without its server.
pub(crate) async fn connected<'a>(
    connection: &'a mut Option<Connection>,
    server: &Server,
) -> Result<&'a Connection> {
    Ok(match connection {
        Some(connection) => connection,
        None => connection.insert(server.connect().await.map_err(trouble)?),
    })
}
