//! A real `nats-server` on loopback, or on a host of its own.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use brisa_nats::{Bookmark, Connection, Event, Publication, Reader, Server};
use serde_json::{Value, json};

use super::{Folder, Host, eventually};

/// It is killed when dropped.
pub struct Nats {
    pub url: String,
    port: u16,
    host: Option<Host>,
    pub folder: Folder,
    process: Option<Child>,
}

/// One below those that the system hands out, so that it is still free when a server comes back to it.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let ports = std::iter::repeat_with(|| {
        20_000 + (std::process::id() % 100) as u16 * 100 + NEXT.fetch_add(1, Relaxed)
    });
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Writes `ca.pem`, and `own.pem` and `own.key` for 127.0.0.1.
pub fn make_certificates(folder: &Folder) {
    let script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.pem &&
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own -keyout own.key -out own.pem \
        -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    let made = Command::new("sh").args(["-c", script]).current_dir(folder.path("")).output();
    assert!(made.unwrap().status.success());
}

fn address_of(host: &Option<Host>) -> &str {
    host.as_ref().map_or("127.0.0.1", |host| &host.address)
}

/// A server that has just started may not be ready.
async fn persist<T>(attempt: impl AsyncFn() -> Result<T, brisa_nats::Error>) -> T {
    eventually(async {
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

impl Nats {
    /// It has yet to be started. `config` is added to its file.
    pub fn with(config: &str) -> Self {
        Self::on(None, config)
    }

    fn on(host: Option<Host>, config: &str) -> Self {
        let (folder, port, address) = (Folder::new(), free_port(), address_of(&host));
        folder.write("nats.conf", format!("listen: {address}:{port}\nserver_name: n{port}\njetstream {{ store_dir: store }}\n{config}"));
        Self { url: format!("nats://{address}:{port}"), port, host, folder, process: None }
    }

    /// With the streams `IN` and `OUT`, of the subjects `in.>` and `out.>`.
    pub async fn with_streams() -> Self {
        let mut nats = Self::with("");
        nats.start();
        nats.add_streams(json!({})).await;
        nats
    }

    pub fn alone_on(host: &Host) -> Self {
        let mut nats = Self::on(Some(host.clone()), "");
        nats.start();
        nats
    }

    pub fn three(hosts: [Option<Host>; 3]) -> [Self; 3] {
        let places = hosts.map(|host| (format!("{}:{}", address_of(&host), free_port()), host));
        let routes = places.each_ref().map(|(place, _)| format!("nats://{place}")).join(", ");
        places.map(|(place, host)| {
            let mut nats = Self::on(
                host,
                &format!("cluster {{ name: three, listen: {place}, routes: [{routes}] }}"),
            );
            nats.start();
            nats
        })
    }

    /// Its place among `servers`.
    pub async fn leader_of(stream: &str, servers: &[Self]) -> usize {
        persist(async || {
            let info = servers[0].call(&format!("STREAM.INFO.{stream}"), json!({})).await;
            let leads = |nats: &Self| {
                servers.len() == 1 || info["cluster"]["leader"] == format!("n{}", nats.port)
            };
            servers
                .iter()
                .position(leads)
                .ok_or(brisa_nats::Error::Unavailable("an election".into()))
        })
        .await
    }

    pub fn start(&mut self) {
        let program = "nats-server";
        let mut command =
            self.host.as_ref().map_or_else(|| Command::new(program), |host| host.command(program));
        command.env("PATH", super::search_path()).args(["-c", "nats.conf"]);
        self.process =
            Some(command.current_dir(self.folder.path("")).stderr(Stdio::null()).spawn().unwrap());
    }

    pub fn signal(&self, name: &str) {
        super::signal(self.process.as_ref().unwrap(), name);
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub async fn connect(&self) -> Connection {
        let server =
            Server { urls: self.url.clone().try_into().unwrap(), credentials: None, tls: None };
        persist(async || server.connect().await).await
    }

    pub async fn add_streams(&self, mut config: Value) {
        let connection = self.connect().await;
        for name in ["in", "out"] {
            config["subjects"] = json!([format!("{name}.>")]);
            persist(async || connection.ensure_stream(&name.to_uppercase(), config.clone()).await)
                .await;
        }
    }

    pub async fn call(&self, path: &str, body: Value) -> Value {
        let connection = self.connect().await;
        persist(async || connection.call(path, body.clone()).await).await
    }

    pub async fn publish(&self, subject: &str, payloads: impl IntoIterator<Item: Into<Vec<u8>>>) {
        let (connection, series) = (self.connect().await, fastrand::u64(..));
        let payloads = Vec::from_iter(payloads.into_iter().map(Into::into).enumerate());
        let publication = |(index, payload): &(usize, Vec<u8>)| Publication {
            payload: payload.clone().into(),
            id: Some(format!("{series}-{index}")),
        };
        for part in payloads.chunks(1000) {
            assert!(
                persist(async || connection.publish(subject, part.iter().map(publication)).await)
                    .await
                    .is_empty()
            );
        }
    }

    pub async fn output(&self, count: usize) -> Vec<Value> {
        self.rows("OUT", count).await
    }

    /// All of a stream, once that has at least so many messages.
    pub async fn rows(&self, stream: &str, count: usize) -> Vec<Value> {
        let (mut reader, mut rows) =
            (Reader::new(self.connect().await, stream, Bookmark::default()), Vec::new());
        eventually(async {
            while rows.len() < count || !reader.is_caught_up() {
                if reader.wait().await.is_err() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                while let Some(event) = reader.take() {
                    let Event::Message { payload, .. } = event else {
                        panic!("the output has lost messages")
                    };
                    rows.push(serde_json::from_slice(&payload).unwrap());
                }
            }
        })
        .await;
        rows
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}
