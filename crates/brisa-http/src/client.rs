//! Making requests.

use std::error::Error;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use crate::gate::is_loopback_name;

/// A client for this URL. It follows no redirect, which would take its headers elsewhere.
pub fn client(url: &Url) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("brisa/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" {
        // Otherwise a machine that has no certificates could not send even this.
        builder = builder.tls_certs_only([]);
    }
    if url.host_str().is_some_and(is_loopback_name) {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// The root of a failure. It leaves out the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
