use std::path::PathBuf;
use std::time::Duration;

use brisa_nats::{
    Bookmark, Event, Reader, Server, Tls, Urls, check_stream, check_subject, matches,
};
use brisa_record::Record;
use brisa_runtime::{Declaration, Emitter, Error, Flow, Generator, Place, Result, Source, Time};
use schemars::JsonSchema;
use serde::Deserialize;

use super::trouble;
use crate::messages::{MessageFormat, Messages};
use crate::time_options::TimeOptions;

/// Reads a JetStream stream from its first message, and each exactly once.
///
/// Emits a record for each message. Messages that the stream has dropped unread make a dead letter that says which.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Consume {
    /// Such as "nats://localhost:4222", or several with commas between them. It may hold `user:password@` or
    /// `token@`, which no message shows. "tls://" requires TLS.
    #[schemars(with = "String")]
    url: Urls,
    /// The stream's name. It is waited for if there is none yet.
    stream: String,
    /// Only the messages whose subjects match this, such as "orders.*.paid".
    subject: Option<String>,
    /// "json" for one object in each message, or "text", which gives `{line}`.
    #[serde(default)]
    format: MessageFormat,
    /// A `.creds` file.
    credentials: Option<PathBuf>,
    /// PEM files: { ca = "ca.pem" } to trust, and `cert` and `key` for the client's own.
    tls: Option<Tls>,
    /// The field that holds each record's time. Without it, that is when the stream stored the message.
    time: Option<String>,
    /// "s", "ms", "us", "ns" or a strftime pattern. By default RFC 3339 and its relatives are read, and epoch
    /// numbers whose unit follows from their size.
    time_format: Option<String>,
    /// Where times without an offset are, such as "Europe/Oslo". By default UTC.
    timezone: Option<String>,
    /// How far out of order the times may be. The watermark follows them, that far behind. By default "1s".
    #[schemars(with = "Option<String>")]
    max_delay: Option<Duration>,
    /// A record whose time is more than this past the present is a dead letter. By default "1h".
    #[schemars(with = "Option<String>")]
    max_ahead: Option<Duration>,
    #[serde(skip)]
    running: Option<Running>,
}

struct Running {
    source: Source,
    messages: Messages,
    /// Set once it has connected.
    reader: Option<Reader>,
}

impl Consume {
    fn server(&self) -> Server {
        Server {
            urls: self.url.clone(),
            credentials: self.credentials.clone(),
            tls: self.tls.clone(),
        }
    }

    fn time_options(&self) -> TimeOptions<'_> {
        TimeOptions {
            time: self.time.as_deref(),
            time_format: self.time_format.as_deref(),
            timezone: self.timezone.as_deref(),
            max_ahead: self.max_ahead,
        }
    }
}

impl Generator for Consume {
    type Out = Record;
    type Position = Bookmark;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.portable();
        stage.state_depends_on("stream", &self.stream);
        self.time_options().declare_endless(self.max_delay, stage);
        let faults = [
            self.server().fault(),
            check_stream(&self.stream).err().map(|reason| ("stream", reason.into())),
            self.subject
                .as_ref()
                .and_then(|subject| check_subject(subject, true).err())
                .map(|reason| ("subject", reason.into())),
        ];
        faults.into_iter().flatten().for_each(|(option, reason)| stage.refuse(option, reason));
    }

    async fn start(&mut self, _: &Bookmark, place: &Place) -> Result {
        let time = self.time_options().field().map_err(|(_, reason)| Error::fatal(reason))?;
        let source = place.source(&format!("stream {}", self.stream));
        self.running =
            Some(Running { source, messages: Messages::new(self.format, time), reader: None });
        Ok(())
    }

    async fn generate(
        &mut self,
        position: &mut Bookmark,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        let unconnected = self
            .running
            .as_ref()
            .is_some_and(|running| running.reader.is_none())
            .then(|| self.server());
        let Running { source, messages, reader } =
            self.running.as_mut().expect("`start` runs first");
        if !reader.as_ref().is_some_and(Reader::is_caught_up) {
            out.behind();
        }
        if let Some(server) = unconnected {
            *reader = Some(Reader::new(
                server.connect().await.map_err(trouble)?,
                &self.stream,
                *position,
            ));
        }
        let (reader, stream) = (reader.as_mut().expect("it has connected"), &self.stream);
        reader.wait().await.map_err(trouble)?;
        while messages.has_room(out)
            && let Some(event) = reader.take()
        {
            let Bookmark { sequence, stored_at } = reader.bookmark();
            match event {
                Event::Message { subject, .. }
                    if self.subject.as_ref().is_some_and(|wanted| !matches(wanted, &subject)) => {}
                Event::Message { payload, .. } => messages.add(
                    &payload,
                    source.line(sequence),
                    Time::from_nanos(stored_at),
                    (),
                    out,
                ),
                Event::Lost(lost) => {
                    out.place().tally(
                        "messages dropped by the stream before they were read",
                        lost.end - lost.start,
                    );
                    let reason = format!(
                        "stream `{stream}` has dropped messages {} to {sequence} before they were read",
                        lost.start
                    );
                    out.reject("", Some(source.line(lost.start)), reason);
                }
                Event::Replaced => {
                    let since = Time::from_nanos(stored_at);
                    out.reject("", None, format_args!("stream `{stream}` has been made anew or has lost its end, so messages may be lost; going on with those after {since}"));
                }
            }
        }
        messages.emit(out, |_, _, ()| {});
        *position = reader.bookmark();
        Ok(Flow::More)
    }
}
