use std::path::PathBuf;

use brisa_nats::{Connection, Publication, Server, Tls, Urls, check_subject};
use brisa_record::Record;
use brisa_runtime::{Declaration, Items, Result, Sink};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{connected, trouble};

/// Publishes each record as JSON to a JetStream stream, once a checkpoint holds it.
///
/// Each has a `Nats-Msg-Id`, so it is stored exactly once if a restart comes within the stream's duplicate window.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Publish {
    /// Such as "nats://localhost:4222", or several with commas between them. It may hold `user:password@` or
    /// `token@`, which no message shows. "tls://" requires TLS.
    #[schemars(with = "String")]
    url: Urls,
    /// A stream must take it. One is waited for if there is none yet.
    subject: String,
    /// A `.creds` file.
    credentials: Option<PathBuf>,
    /// PEM files: { ca = "ca.pem" } to trust, and `cert` and `key` for the client's own.
    tls: Option<Tls>,
    #[serde(skip)]
    connection: Option<Connection>,
}

impl Publish {
    fn server(&self) -> Server {
        Server {
            urls: self.url.clone(),
            credentials: self.credentials.clone(),
            tls: self.tls.clone(),
        }
    }
}

impl Sink for Publish {
    type In = Record;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
        stage.portable();
        self.server().fault().into_iter().for_each(|(option, reason)| stage.refuse(option, reason));
        check_subject(&self.subject, false)
            .err()
            .into_iter()
            .for_each(|reason| stage.refuse("subject", reason));
    }

    fn largest_batch(&self) -> usize {
        Connection::MOST_IN_FLIGHT
    }

    async fn write(&mut self, items: &Items<'_, Record>, (): &mut ()) -> Result {
        let server = self.server();
        let connection = connected(&mut self.connection, &server).await?;
        let all = Vec::from_iter(items.iter().enumerate().map(|(index, record)| {
            let mut json = Vec::new();
            record.write_json(&mut json);
            Publication { payload: json.into(), id: Some(items.id(index)) }
        }));
        let too_large = connection.publish(&self.subject, all).await.map_err(trouble)?;
        too_large.into_iter().for_each(|(index, reason)| items.reject(index, reason));
        Ok(())
    }
}
