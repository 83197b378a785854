//! One thread of clients, each of which sends its next request when it has a reply.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[derive(Clone, Copy)]
pub enum Protocol {
    Http,
    Redis,
}

pub fn post(body: &str) -> Vec<u8> {
    format!("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .into()
}

pub fn command(words: &[&str]) -> Vec<u8> {
    let parts = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", words.len(), String::from_iter(parts)).into()
}

impl Protocol {
    /// Whether these bytes are a whole reply, which must be no error.
    fn is_whole(self, reply: &[u8]) -> bool {
        let (is_good, is_whole) = match self {
            // Each body is one line of JSON.
            Self::Http => (
                b"HTTP/1.1 200".starts_with(&reply[..reply.len().min(12)]),
                reply.ends_with(b"}\n"),
            ),
            Self::Redis => (
                reply[0] != b'-',
                reply.ends_with(b"\r\n")
                    && (reply[0] != b'$' || find(reply, b"\r\n") < Some(reply.len() - 2)),
            ),
        };
        assert!(is_good, "{}", String::from_utf8_lossy(reply));
        is_whole
    }
}

pub struct Outcome {
    pub taken: Duration,
    /// One of each for each request.
    pub replies: Vec<Vec<u8>>,
    pub delays: Vec<Duration>,
}

pub fn run(port: u16, protocol: Protocol, connections: usize, requests: &[Vec<u8>]) -> Outcome {
    let (next, done) = (Cell::new(0), RefCell::new(vec![Default::default(); requests.len()]));
    let converse = async |mut stream: TcpStream| {
        while let Some(request) = requests.get(next.get()) {
            let (index, began, mut reply) =
                (next.replace(next.get() + 1), Instant::now(), Vec::with_capacity(256));
            stream.write_all(request).await?;
            loop {
                assert!(
                    stream.read_buf(&mut reply).await? > 0,
                    "the server has closed a connection"
                );
                if protocol.is_whole(&reply) {
                    break;
                }
            }
            done.borrow_mut()[index] = (reply, began.elapsed());
        }
        std::io::Result::Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .expect("a runtime starts");
    let taken = runtime.block_on(async {
        let mut streams = Vec::new();
        for _ in 0..connections {
            let stream = TcpStream::connect(("127.0.0.1", port)).await.expect("the server listens");
            stream.set_nodelay(true).expect("the socket is open");
            streams.push(stream);
        }
        let began = Instant::now();
        join_all(streams.into_iter().map(&converse))
            .await
            .into_iter()
            .for_each(|outcome| outcome.expect("the server stays"));
        began.elapsed()
    });
    let (replies, delays) = done.into_inner().into_iter().unzip();
    Outcome { taken, replies, delays }
}
