//! Which request gets what.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use brisa_http::{Gate, Handler, JSON, Refusal, Reply, reply, wrong_method};
use brisa_runtime::{MasterError, Monitor, Phase};
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::json;
use serde_json::value::RawValue;

use crate::subjects::Subjects;
use crate::topology::phase_name;
use crate::{metrics, page, state, tap, topology};

pub(crate) struct Routes {
    pub name: String,
    pub gate: Gate,
    pub subjects: Subjects,
}

pub(crate) struct Query<'a>(HashMap<Cow<'a, str>, Cow<'a, str>>);

impl Query<'_> {
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let parsed = self.0.get(name).map(|text| text.parse()).transpose();
        parsed.map_err(|error| Refusal::bad(format_args!("`{name}`: {error}")))
    }
}

pub(crate) fn json(value: impl Display) -> Reply {
    reply(JSON, format!("{value}\n"))
}

pub(crate) fn refusal(error: MasterError) -> Refusal {
    match error {
        MasterError::Misuse(reason) => Refusal::new(StatusCode::NOT_FOUND, reason),
        other => internal(other),
    }
}

fn internal(error: impl Display) -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}

impl Handler for Routes {
    async fn handle(&self, head: &Parts, _: &mut Incoming) -> Result<Reply, Refusal> {
        self.gate.check_host(&head.headers)?;
        let mut reply = match page::file(head.uri.path()) {
            _ if !matches!(head.method, Method::GET | Method::HEAD) => {
                wrong_method("GET, HEAD", "the console only reads")
            }
            // The page's files hold nothing of the run, so a link may lead to it, and it can ask for the token.
            Some(mut file) => {
                if head.uri.path() == "/" && self.gate.check_token(&head.headers).is_err() {
                    *file.status_mut() = StatusCode::UNAUTHORIZED;
                    file.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                }
                file
            }
            None => {
                self.gate.check(&head.headers)?;
                self.data(head).await?
            }
        };
        reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(reply)
    }
}

impl Routes {
    /// A node's partitions stop whenever they are handed over, which is no ill health.
    fn health(&self) -> Result<Reply, Refusal> {
        let whole = self.subjects.named(Some(String::new()));
        match whole.map_or(Phase::Running, |whole| whole.monitor.snapshot().phase) {
            phase @ (Phase::Running | Phase::Replaying) => {
                Ok(json(json!({ "phase": phase_name(phase) })))
            }
            phase => Err(Refusal::busy(format_args!("the run's phase is `{}`", phase_name(phase)))),
        }
    }

    async fn data(&self, head: &Parts) -> Result<Reply, Refusal> {
        let query = Query(
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect(),
        );
        // A key is all the rest, slashes included.
        let parts = head
            .uri
            .path()
            .splitn(5, '/')
            .skip(1)
            .map(|part| percent_decode_str(part).decode_utf8());
        let parts: Vec<_> = parts
            .collect::<Result<_, _>>()
            .map_err(|_| Refusal::bad("the path is not valid UTF-8"))?;
        let subject = || self.subjects.named(query.get("partition")?);
        let having = |stage| self.subjects.with_stage(query.get("partition")?, stage);
        let elsewhere = self.subjects.elsewhere();
        match Vec::from_iter(parts.iter().map(|part| &**part))[..] {
            ["health"] => self.health(),
            ["metrics"] => {
                let text = metrics::render(&self.subjects.here()).map_err(internal)?;
                Ok(reply("text/plain; version=0.0.4; charset=utf-8", text))
            }
            ["api", "cluster"] => Ok(json(self.subjects.describe())),
            ["api", "topology"] => {
                let subject = subject()?;
                Ok(json(topology::describe(
                    &self.name,
                    &subject.monitor.snapshot(),
                    &self.subjects.history(&subject),
                )))
            }
            ["api", "dead-letters"] => {
                dead_letters(&subject()?.monitor).map(json).map_err(internal)
            }
            ["api", "tap", stage] => tap::stream(&having(stage)?[0].monitor, stage, &query),
            ["api", "state", stage, key] => {
                state::of_key(&having(stage)?, stage, key, elsewhere).await
            }
            ["api", "state", stage] => match query.get::<String>("key")? {
                Some(key) => state::of_key(&having(stage)?, stage, &key, elsewhere).await,
                None => state::keys(&having(stage)?[0].monitor, stage, &query).await,
            },
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "there are /, /health, /metrics, /api/topology, /api/cluster, /api/dead-letters, /api/tap/STAGE, /api/state/STAGE and /api/state/STAGE/KEY",
            )),
        }
    }
}

/// A record stays the JSON that it was, with every digit.
fn dead_letters(monitor: &Monitor) -> serde_json::Result<String> {
    let recent = monitor.dead_letters();
    let letters = recent.iter().map(|(time, line)| {
        let mut fields: BTreeMap<&str, Box<RawValue>> = serde_json::from_slice(line)?;
        fields.insert("time", serde_json::value::to_raw_value(time)?);
        Ok(fields)
    });
    serde_json::to_string(&letters.collect::<serde_json::Result<Vec<_>>>()?)
}
