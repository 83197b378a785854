//! What `brisa tap` does.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use brisa_http::{Url, describe};

/// What to ask a console's tap for.
pub struct Sample {
    /// The console's: a port on loopback, a host and a port, or a URL.
    pub address: String,
    /// The stage whose items are sampled.
    pub stage: String,
    /// The console's, if it has one.
    pub token: Option<String>,
    /// How many items to stop after.
    pub limit: Option<NonZeroUsize>,
    /// Whether to go on for as long as the stage does.
    pub follows: bool,
}

impl Sample {
    fn url(&self) -> Option<Url> {
        let mut url = Url::parse(&match self.address.parse::<u16>() {
            Ok(port) => format!("http://127.0.0.1:{port}"),
            Err(_) if self.address.contains("://") => self.address.clone(),
            Err(_) => format!("http://{}", self.address),
        })
        .ok()?;
        url.path_segments_mut().ok()?.pop_if_empty().extend(["api", "tap", &self.stage]);
        let limit = self.limit.map(|limit| ("limit", limit.to_string()));
        url.query_pairs_mut().append_pair("follow", &self.follows.to_string()).extend_pairs(limit);
        Some(url)
    }
}

/// Writes the sample as JSON lines while it comes, and gives whether it held any. What the console refuses is
/// `InvalidInput`.
pub async fn print_tap(sample: &Sample, mut out: impl Write) -> io::Result<bool> {
    let invalid = |reason: String| io::Error::new(io::ErrorKind::InvalidInput, reason);
    let url = sample
        .url()
        .ok_or_else(|| invalid(format!("`{}` is no port, address or URL", sample.address)))?;
    let origin = url.origin().ascii_serialization();
    let unreachable = |error| {
        io::Error::other(format!(
            "cannot reach a console at {origin}: {}; `brisa run --listen` starts one",
            describe(error)
        ))
    };
    let mut request = brisa_http::client(&url).map_err(unreachable)?.get(url);
    if let Some(token) = &sample.token {
        request = request.bearer_auth(token.trim_ascii());
    }
    let mut response = request.send().await.map_err(unreachable)?;
    if let status @ (..200 | 300..) = response.status().as_u16() {
        let body = serde_json::from_slice::<serde_json::Value>(
            &response.bytes().await.unwrap_or_default(),
        )
        .unwrap_or_default();
        let hint = if status == 401 { "; set BRISA_TOKEN" } else { "" };
        return Err(invalid(format!(
            "{origin} replied {status}: {}{hint}",
            body["error"].as_str().unwrap_or("it is no console")
        )));
    }
    let mut has_any = false;
    // The stream breaks off when the run ends.
    while let Ok(Some(lines)) = response.chunk().await {
        out.write_all(&lines).and_then(|()| out.flush())?;
        has_any = true;
    }
    Ok(has_any)
}
