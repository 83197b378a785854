//! Accepts connections, and bounds how many there are and how slow each may be.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::EXPECT;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

use crate::{Address, Refusal, Reply};

/// A client may take this long over a request's head, be idle for it, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(30);
/// So many connections beyond the limit are told so, each within this time. Further ones wait to be accepted.
const TURNED_AWAY: (usize, Duration) = (64, Duration::from_secs(2));
/// A client that is cut off while it sends a refused body would never read why.
const LINGER: Duration = Duration::from_secs(5);
/// For a request's head, and for each read of a body.
const BUFFER_BYTES: usize = 128 << 10;

/// Serves requests.
pub trait Handler: Send + Sync + 'static {
    /// It is dropped where it waits if the client goes.
    fn handle(
        &self,
        head: &Parts,
        body: &mut Incoming,
    ) -> impl Future<Output = Result<Reply, Refusal>> + Send;
}

struct Full(usize);

impl Handler for Full {
    async fn handle(&self, _: &Parts, _: &mut Incoming) -> Result<Reply, Refusal> {
        Err(Refusal::busy(format_args!("there are {} connections already", self.0)))
    }
}

/// A bound socket.
pub struct Listener {
    socket: TcpListener,
    address: Address,
}

impl Listener {
    /// It needs a tokio runtime. The error names the address.
    pub fn bind(address: Address) -> io::Result<Self> {
        let bind = || {
            let socket =
                if address.0.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this would let another program take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address.0)?;
            let socket = socket.listen(1024)?;
            Ok(Self { address: Address(socket.local_addr()?), socket })
        };
        bind().map_err(|error: io::Error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })
    }

    /// With the port that the system picked, if it was given 0.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Serves up to `most` connections at a time. They all end when this is dropped.
    pub async fn serve(self, handler: Arc<impl Handler>, most: usize) -> Infallible {
        let (mut served, mut turned_away) = (JoinSet::new(), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                Some(_) = served.join_next() => {}
                Some(_) = turned_away.join_next() => {}
                accepted = self.socket.accept(), if turned_away.len() < TURNED_AWAY.0 => match accepted {
                    Ok((stream, _)) if served.len() < most => _ = served.spawn(converse(stream, handler.clone(), true)),
                    Ok((stream, _)) => _ = turned_away.spawn(timeout(TURNED_AWAY.1, converse(stream, Arc::new(Full(most)), false))),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                        sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }
}

async fn converse(stream: TcpStream, handler: Arc<impl Handler>, keeps_alive: bool) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(PATIENCE));
    let respond = |request: hyper::Request<Incoming>| async {
        let (head, mut body) = request.into_parts();
        let outcome = handler.handle(&head, &mut body).await;
        if outcome.is_err() && !body.is_end_stream() && !head.headers.contains_key(EXPECT) {
            tokio::spawn(timeout(
                LINGER,
                async move { while let Some(Ok(_)) = body.frame().await {} },
            ));
        }
        Ok::<_, Infallible>(outcome.unwrap_or_else(Reply::from))
    };
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(BUFFER_BYTES)
        .keep_alive(keeps_alive);
    if let Err(error) =
        builder.serve_connection(TokioIo::new(Box::pin(stream)), service_fn(respond)).await
    {
        tracing::debug!("a connection has ended: {error}");
    }
}
