//! Where the servers are, and how to get in.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::{Connection, Error};

/// A server that has gone without closing its connections is given up after three of these.
const PING_EVERY: Duration = Duration::from_secs(2);

/// One URL, or several with commas between them. What comes before an `@` is held apart, and never shown.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Urls {
    addresses: Vec<ServerAddr>,
    /// A user and a password, or a token alone.
    login: Option<(String, Option<String>)>,
}

impl TryFrom<String> for Urls {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut urls = Self { addresses: Vec::new(), login: None };
        for part in text.split(',').map(str::trim) {
            let whole =
                if part.contains("://") { part.to_owned() } else { format!("nats://{part}") };
            let mut url =
                Url::parse(&whole).map_err(|error| format!("not a valid URL: {error}"))?;
            if !matches!(url.scheme(), "nats" | "tls") || !url.has_host() || url.path().len() > 1 {
                return Err("expected nats://HOST:PORT or tls://HOST:PORT".to_owned());
            }
            // Either is the rest of a password, whose start would be taken for a host, and shown.
            let is_cut = urls.login.is_none() && !urls.addresses.is_empty() && part.contains('@');
            if is_cut || url.query().or(url.fragment()).is_some() {
                return Err("in a login, write `,` as %2C, `?` as %3F and `#` as %23".to_owned());
            }
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            if !url.username().is_empty() {
                urls.login = Some((decoded(url.username()), url.password().map(decoded)));
            }
            let _ = url.set_password(None).and_then(|()| url.set_username(""));
            urls.addresses.push(ServerAddr::from_url(url).map_err(|error| error.to_string())?);
        }
        Ok(urls)
    }
}

/// Files in PEM. With any of them, the connection must be TLS.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Tls {
    /// The certificates to trust, in place of the system's.
    ca: Option<PathBuf>,
    /// The client's own certificate.
    cert: Option<PathBuf>,
    /// Its private key.
    key: Option<PathBuf>,
}

/// All that it takes to connect.
#[derive(Clone)]
pub struct Server {
    /// Any one of them will do.
    pub urls: Urls,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// Set for TLS with files of its own.
    pub tls: Option<Tls>,
}

impl Server {
    /// An option that cannot work, and why.
    pub fn fault(&self) -> Option<(&'static str, String)> {
        let Tls { ca, cert, key } = self.tls.clone().unwrap_or_default();
        if cert.is_some() != key.is_some() {
            return Some(("tls", "`cert` and `key` go together".to_owned()));
        }
        let files =
            [("credentials", self.credentials.clone()), ("tls", ca), ("tls", cert), ("tls", key)];
        files.into_iter().find_map(|(option, path)| {
            let error = std::fs::File::open(path.as_ref()?).err()?;
            Some((option, format!("cannot read {}: {error}", path?.display())))
        })
    }

    /// It tries each server once. A connection that is lost later comes back by itself.
    pub async fn connect(&self) -> Result<Connection, Error> {
        let hosts = Vec::from_iter(
            self.urls
                .addresses
                .iter()
                .map(|address| format!("{}:{}", address.host(), address.port())),
        );
        let name = format!("NATS at {}", hosts.join(", "));
        match self.options().await?.connect(&self.urls.addresses).await {
            Ok(client) => Ok(Connection::new(client, name)),
            Err(error) => Err(match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    Error::Misconfigured(format!(
                        "{name} has refused the credentials, or needs some: {error}"
                    ))
                }
                _ => Error::Unavailable(format!("cannot reach {name}: {error}")),
            }),
        }
    }

    async fn options(&self) -> Result<ConnectOptions, Error> {
        let mut options = ConnectOptions::new().name("brisa").ping_interval(PING_EVERY);
        options = match self.urls.login.clone() {
            Some((user, Some(password))) => options.user_and_password(user, password),
            Some((token, None)) => options.token(token),
            None => options,
        };
        if let Some(path) = &self.credentials {
            let unread = |error| {
                Error::Misconfigured(format!(
                    "cannot read credentials from {}: {error}",
                    path.display()
                ))
            };
            options = options.credentials_file(path).await.map_err(unread)?;
        }
        if let Some(Tls { ca, cert, key }) = self.tls.clone() {
            options = ca
                .into_iter()
                .fold(options.require_tls(true), ConnectOptions::add_root_certificates);
            options = cert
                .zip(key)
                .into_iter()
                .fold(options, |options, (cert, key)| options.add_client_certificate(cert, key));
        }
        Ok(options)
    }
}
