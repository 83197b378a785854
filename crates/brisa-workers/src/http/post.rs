use std::time::{Duration, SystemTime};

use brisa_http::reqwest::{Client, Response};
use brisa_http::{JSON, Url, describe};
use brisa_record::Record;
use brisa_runtime::{Declaration, Error, Items, Place, Result, Sink};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

const KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// A longer `Retry-After` is taken for this.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// A reply is read this far, which lets its connection be used again.
const MOST_REPLY_BYTES: usize = 64 << 10;

/// A word that is shorter than this gives little away, and may be in a reply by chance.
const SHORTEST_SECRET: usize = 6;

/// POSTs each record as JSON, with an `Idempotency-Key`, once a checkpoint holds it.
///
/// It retries a 408, a 429, a 5xx and a lost connection. Any other refusal is a dead letter. Each worker sends one record
/// at a time, in order, so `count` sets how many are in flight.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Post {
    /// An http or https URL. Messages show only its host, so the rest may be secret.
    url: String,
    /// Further headers: { Authorization = "Bearer ${TOKEN}" }.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    headers: IndexMap<String, String>,
    /// How long a request may take before it is tried again. By default "30s".
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    #[serde(skip)]
    running: Option<(Client, Url, HeaderMap)>,
}

impl Post {
    /// No error repeats a value.
    fn url(&self) -> std::result::Result<Url, String> {
        match Url::parse(&self.url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            Err(error) if self.url.contains("://") => Err(format!("not a valid URL: {error}")),
            _ => Err("it must begin with http:// or https://".to_owned()),
        }
    }

    fn headers(&self) -> std::result::Result<HeaderMap, String> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        for (name, value) in &self.headers {
            let own =
                HeaderName::try_from(name).map_err(|_| format!("`{name}` is no header name"))?;
            if [KEY.as_str(), "content-length", "transfer-encoding"].contains(&own.as_str()) {
                return Err(format!("`{name}` is set for each record"));
            }
            let mut value = HeaderValue::try_from(value.trim_ascii()).map_err(|_| {
                format!("the value of `{name}` holds a line end or another control character")
            })?;
            value.set_sensitive(true);
            headers.insert(own, value);
        }
        Ok(headers)
    }
}

impl Sink for Post {
    type In = Record;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
        stage.portable();
        self.url().err().into_iter().for_each(|reason| stage.refuse("url", reason));
        self.headers().err().into_iter().for_each(|reason| stage.refuse("headers", reason));
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            stage.refuse("timeout", "it must be longer than zero");
        }
    }

    fn largest_batch(&self) -> usize {
        1
    }

    async fn start(&mut self, (): &mut (), place: &Place) -> Result {
        let url = self.url().map_err(Error::fatal)?;
        let client = place
            .shared(|| brisa_http::client(&url).map_err(|error| Error::fatal(describe(error))))?;
        self.running = Some((Client::clone(&client), url, self.headers().map_err(Error::fatal)?));
        Ok(())
    }

    async fn write(&mut self, items: &Items<'_, Record>, (): &mut ()) -> Result {
        let ((client, url, headers), mut json) =
            (self.running.as_ref().expect("`start` runs first"), Vec::new());
        items[0].write_json(&mut json);
        let request =
            client.post(url.clone()).headers(headers.clone()).header(KEY, items.id(0)).body(json);
        let host = || url.origin().ascii_serialization();
        let sent = request.timeout(self.timeout.unwrap_or(Duration::from_secs(30))).send().await;
        let response = sent.map_err(|error| {
            Error::retry(format_args!("cannot reach {}: {}", host(), describe(error)))
        })?;
        let (status, pause) = (response.status(), pause_asked(response.headers()));
        let mut text = beginning(response).await;
        if status.is_success() {
            return Ok(());
        }
        secret_words(client, url, headers).iter().for_each(|word| text = text.replace(word, "…"));
        let reason = || {
            format!(
                "{} replied {status}{}{:.200}",
                host(),
                if text.is_empty() { "" } else { ": " },
                text
            )
        };
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
            || status.is_server_error()
        {
            return Err(Error::retry_after(pause.unwrap_or_default().min(LONGEST_PAUSE), reason()));
        }
        items.reject(0, reason());
        Ok(())
    }
}

/// A server may repeat what it was sent, escaped in any way. The letters and digits stay as they are.
fn secret_words(client: &Client, url: &Url, headers: &HeaderMap) -> Vec<String> {
    // Building a request turns the URL's password into a header.
    let built = client
        .post(url.clone())
        .headers(headers.clone())
        .build()
        .map(|request| request.headers().clone())
        .unwrap_or_default();
    let values =
        built.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
    let sent = values.chain([url.path()]).chain(url.query()).chain(url.password());
    let words = sent.flat_map(|text| text.split(|character: char| !character.is_alphanumeric()));
    words.filter(|word| word.len() >= SHORTEST_SECRET).map(String::from).collect()
}

fn pause_asked(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date)
}

/// On one line. The status has settled the outcome, so a body that breaks off is no failure.
async fn beginning(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < MOST_REPLY_BYTES
        && let Ok(Some(part)) = response.chunk().await
    {
        bytes.extend(part);
    }
    String::from_utf8_lossy(&bytes).trim().replace(char::is_control, " ")
}
