//! A client for a run's servers, and a server for its `http` sink. All of it is on loopback.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brisa_http::reqwest::{Client, RequestBuilder};
use brisa_http::{Handler, JSON, Listener, Refusal, Reply, reply};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use serde_json::Value;

use super::{Running, eventually};

#[derive(Clone)]
pub struct Site {
    pub url: String,
    client: Client,
}

impl Running {
    /// The `http` generator that it says it has started.
    pub fn input(&mut self) -> Site {
        self.site("taking records at ")
    }

    /// Likewise its console.
    pub fn console(&mut self) -> Site {
        self.site("the console is at ")
    }

    /// Both, in whichever order it tells of them.
    pub fn console_and_input(&mut self) -> [Site; 2] {
        let notices = ["the console is at ", "taking records at "];
        let log = self.log_until(|log| notices.iter().all(|notice| log.contains(notice)));
        notices.map(|notice| Site::after(notice, &log))
    }

    fn site(&mut self, notice: &str) -> Site {
        Site::after(notice, &self.log_until(|log| log.contains(notice)))
    }
}

impl Site {
    fn after(notice: &str, log: &str) -> Self {
        Self::at(log.split_once(notice).unwrap().1.lines().next().unwrap().to_owned())
    }

    pub fn at(url: String) -> Self {
        Self { client: brisa_http::client(&url.parse().unwrap()).unwrap(), url }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    pub fn to_post(&self, body: impl Into<Vec<u8>>) -> RequestBuilder {
        self.client.post(&self.url).body(body.into())
    }

    pub fn to_get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    /// The status and the body.
    pub async fn send(request: RequestBuilder) -> (u16, String) {
        let response = eventually(request.send()).await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// It must get a 200.
    pub async fn post(&self, body: &str) -> String {
        let (status, text) = Self::send(self.to_post(body)).await;
        assert_eq!(status, 200, "{text}");
        text
    }

    pub async fn post_once(&self, key: &str, body: &str) -> (u16, String) {
        Self::send(self.to_post(body).header("Idempotency-Key", key)).await
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        Self::send(self.to_get(path)).await
    }

    /// Asks until the JSON of a 200 meets the condition.
    pub async fn until(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(async {
            loop {
                let (status, text) = self.get(path).await;
                match serde_json::from_str(&text).unwrap() {
                    value if status == 200 && condition(&value) => return value,
                    _ => tokio::time::sleep(Duration::from_millis(10)).await,
                }
            }
        })
        .await
    }
}

/// Keeps each request's headers and body. `judge` is given those so far, and gives the last one's status.
pub struct Webhook {
    pub url: String,
    received: Mutex<Vec<(HeaderMap, Value)>>,
    judge: fn(&[Value]) -> u16,
}

impl Webhook {
    pub fn start(judge: fn(&[Value]) -> u16) -> Arc<Self> {
        let listener = Listener::bind("0".parse().unwrap()).unwrap();
        let hook = Arc::new(Self {
            url: format!("http://{}", listener.address()),
            received: Mutex::default(),
            judge,
        });
        tokio::spawn(listener.serve(hook.clone(), 100));
        hook
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.received.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn headers(&self, name: &str) -> Vec<String> {
        self.received
            .lock()
            .unwrap()
            .iter()
            .map(|(headers, _)| headers[name].to_str().unwrap().to_owned())
            .collect()
    }
}

impl Handler for Webhook {
    async fn handle(&self, head: &Parts, body: &mut Incoming) -> Result<Reply, Refusal> {
        let body = body.collect().await.map_err(Refusal::bad)?.to_bytes();
        self.received
            .lock()
            .unwrap()
            .push((head.headers.clone(), serde_json::from_slice(&body).unwrap()));
        match (self.judge)(&self.bodies()) {
            200 => Ok(reply(JSON, "{}")),
            // As a careless server would, it repeats what it was sent.
            status => Err(Refusal::new(
                status.try_into().unwrap(),
                format!("no to {} {:?}", head.uri, head.headers.get("authorization")),
            )),
        }
    }
}

/// Nothing listens there for as long as the socket lives.
pub fn dead_address() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
