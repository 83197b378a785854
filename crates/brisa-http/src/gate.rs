//! Whom a server lets in.

use std::net::IpAddr;
use std::str::FromStr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::{Address, Refusal};

/// A bearer token. It cannot be printed.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(String);

impl FromStr for Token {
    type Err = &'static str;

    /// A line end is dropped, since one that was read from a file often has one.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim_ascii() {
            "" => Err("a token cannot be empty"),
            text if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(text.to_owned())),
            _ => Err("a token is ASCII, with no space"),
        }
    }
}

impl TryFrom<String> for Token {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// An address, and the token that requests to it need.
#[derive(Clone)]
pub struct Gate {
    address: Address,
    token: Option<Token>,
}

impl Gate {
    /// `None` for an address that other machines can reach and no token.
    pub fn new(address: Address, token: Option<Token>) -> Option<Self> {
        (address.is_loopback() || token.is_some()).then_some(Self { address, token })
    }

    /// Where it is.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Refuses a name that a foreign page has pointed at loopback.
    pub fn check_host(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let is_own = |host: &hyper::header::HeaderValue| {
            Authority::try_from(host.as_bytes()).is_ok_and(|host| is_loopback_name(host.host()))
        };
        match !self.address.is_loopback() || headers.get_all(HOST).iter().all(is_own) {
            true => Ok(()),
            false => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the `Host` must be localhost or a loopback address",
            )),
        }
    }

    /// Refuses a request without the token, if there is one.
    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(Token(own)) = &self.token else { return Ok(()) };
        let credentials =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match given
            .is_some_and(|(_, given)| given.trim_ascii().as_bytes().ct_eq(own.as_bytes()).into())
        {
            true => Ok(()),
            false => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "this needs `Authorization: Bearer` and the token",
            )),
        }
    }

    /// Both of those checks, and it refuses what a browser sends for another site's page.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        self.check_host(headers)?;
        let is_cross_site = match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
            (Some(site), _) if site != "same-origin" && site != "none" => true,
            (Some(_), _) | (None, None) => false,
            (None, Some(origin)) => {
                let host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
                host.zip(headers.get(HOST)).is_none_or(|((_, host), own)| own != host)
            }
        };
        if is_cross_site {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "a request from another site's page is refused",
            ));
        }
        self.check_token(headers)
    }
}

pub(crate) fn is_loopback_name(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(address: &str, token: Option<&str>, headers: &[(&'static str, &str)]) -> u16 {
        let gate =
            Gate::new(address.parse().unwrap(), token.map(|token| token.parse().unwrap())).unwrap();
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        gate.check(&headers.collect()).map_or_else(|refusal| refusal.status().as_u16(), |()| 200)
    }

    #[test]
    fn loopback_takes_its_own_names_and_no_other_sites_page() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:9"] {
            assert_eq!(status("80", None, &[("host", host)]), 200, "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example:80", "", "10.0.0.1"] {
            assert_eq!(status("80", None, &[("host", host)]), 403, "{host}");
        }
        let from = |name, value| status("80", None, &[("host", "localhost:80"), (name, value)]);
        assert_eq!(
            [from("origin", "http://localhost:80"), from("sec-fetch-site", "same-origin")],
            [200; 2]
        );
        assert_eq!(
            [
                from("origin", "http://localhost:81"),
                from("origin", "null"),
                from("sec-fetch-site", "same-site")
            ],
            [403; 3]
        );
    }

    #[test]
    fn any_other_address_needs_the_token() {
        assert!(Gate::new("0.0.0.0:80".parse().unwrap(), None).is_none());
        let with = |value| {
            status(
                "0.0.0.0:80",
                Some("secret\n"),
                &[("host", "a.example"), ("authorization", value)],
            )
        };
        assert_eq!(["Bearer secret", "bearer  secret"].map(with), [200; 2]);
        assert_eq!(
            ["Bearer secre", "Bearer secrets", "Basic secret", "secret", "Bearer "].map(with),
            [401; 5]
        );
    }
}
