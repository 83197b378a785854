//! A cluster's streams and subjects.

use brisa_nats::{Connection, Error, token};
use brisa_runtime::Cut;
use serde_json::{Value, json};

const REPLICAS: u32 = 3;
/// The code by which a server says that it is alone.
const NOT_CLUSTERED: u32 = 10074;
/// With this much on its way along one edge, the senders wait.
const CUT_BYTES: u64 = 256 << 20;

/// Those of one cluster.
#[derive(Clone)]
pub struct Names(String);

/// A stream, and what its subjects begin with.
#[derive(Clone)]
pub(crate) struct Place {
    pub stream: String,
    prefix: String,
}

impl Place {
    pub fn subject(&self, rest: impl std::fmt::Display) -> String {
        format!("{}.{rest}", self.prefix)
    }

    /// A stream that is there already is left as it is, so it can be made beforehand with other settings.
    async fn ensure(&self, connection: &Connection, mut config: Value) -> Result<(), Error> {
        (config["subjects"], config["num_replicas"]) =
            (json!([self.subject(">")]), REPLICAS.into());
        match connection.ensure_stream(&self.stream, config.clone()).await {
            Err(Error::Refused(NOT_CLUSTERED, _)) => {
                config["num_replicas"] = 1.into();
                connection.ensure_stream(&self.stream, config).await
            }
            outcome => outcome,
        }
    }
}

impl Names {
    /// Nodes that give the same name are one cluster.
    pub fn new(name: &str) -> Self {
        Self(token(name))
    }

    fn place(&self, part: &str) -> Place {
        Place {
            stream: format!("BRISA-{}-{part}", self.0),
            prefix: format!("brisa.cluster.{}.{part}", self.0),
        }
    }

    pub(crate) fn state(&self) -> Place {
        self.place("state")
    }

    pub(crate) fn dead_letters(&self) -> Place {
        self.place("dead")
    }

    pub(crate) fn cut(&self, cut: &Cut) -> Place {
        self.place(&format!("edge-{}", token(&cut.name)))
    }

    pub(crate) fn heartbeats(&self) -> String {
        format!("brisa.cluster.{}.nodes", self.0)
    }

    /// Makes the streams that are not there yet.
    pub async fn ensure(&self, connection: &Connection, cuts: &[Cut]) -> Result<(), Error> {
        self.state().ensure(connection, json!({})).await?;
        self.dead_letters().ensure(connection, json!({})).await?;
        for cut in cuts {
            self.cut(cut)
                .ensure(connection, json!({ "max_bytes": CUT_BYTES, "discard": "new" }))
                .await?;
        }
        Ok(())
    }
}
