//! HTTP requests to addresses that strangers chose: guarded, bounded in time and size, never redirected or proxied.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::http::Extensions;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{HeaderMap, Request, Response, StatusCode, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector, dns::Name};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower_service::Service;

use super::dns::{Dns, DnsError};
use super::guard::{Forbidden, Guard};
use super::tls::{self, TlsFault, Trust};

/// Under the 5 s after which Node and Apache close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Shared among a name's addresses, so that a silent one leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The pool finishes a connection in the background when another has served the request that asked for it.
const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const LATE_TIMER: Duration = Duration::from_millis(100);
const CATCHING_UP: Duration = Duration::from_secs(1);
/// Unwanted body is read this far to save the connection; beyond it, a new connection is cheaper.
const MAX_DRAINED: usize = 256 * 1024;
const MAX_HEAD: usize = 64 * 1024;

#[derive(Debug)]
pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// As much of the start as the caller asked to keep.
    pub body: Vec<u8>,
    /// There was more of it, or it broke off, or its end did not come in time.
    pub is_cut: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Forbidden(Forbidden),
    #[error("the name {0} was not found in DNS")]
    NameNotFound(String),
    #[error("{0}")]
    Dns(DnsError),
    #[error("connection refused: nothing listens on that port")]
    Refused,
    #[error("{1}")]
    Tls(TlsFault, String),
    #[error("timed out after {} s", .0.as_secs_f32())]
    Timeout(Duration),
    #[error("the connection was closed before a full answer came")]
    Closed,
    #[error("the answer is not valid HTTP/1.1: {0}")]
    Malformed(String),
    #[error("the request failed: {0}")]
    Other(String),
}

impl HttpError {
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout(_))
    }

    /// Finds the cause beneath the layers of the HTTP library.
    fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(own) = error.downcast_ref::<Self>() {
            return own.clone();
        }
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => return Self::Refused,
            Some(ErrorKind::TimedOut) => return Self::Timeout(CONNECT_TIMEOUT),
            Some(
                ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof,
            ) => return Self::Closed,
            _ => {}
        }
        match (error.downcast_ref::<hyper::Error>(), tls::explain(error), error.source()) {
            (Some(http), ..) if http.is_parse() => Self::Malformed(http.to_string()),
            (Some(http), ..) if http.is_incomplete_message() || http.is_canceled() || http.is_closed() => Self::Closed,
            (_, Some(words), _) => Self::Tls(TlsFault::of(error), words),
            (.., Some(cause)) => Self::of(cause),
            _ => Self::Other(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct HttpClient(Arc<Clients>);

struct Clients {
    pooled: Client<Connector, Full<Bytes>>,
    fresh: Client<Connector, Full<Bytes>>,
}

impl HttpClient {
    pub fn new(dns: &Dns, guard: &Guard, trust: &Trust) -> Self {
        let mut tcp = HttpConnector::new_with_resolver(Resolver { dns: dns.clone(), guard: guard.clone() });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = Connector(Arc::new((guard.clone(), HttpsConnector::from((tcp, trust.verified.clone())))));

        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).http1_max_buf_size(MAX_HEAD);
        // Names are case-blind, but hand-made receivers look them up as their documentation spells them.
        builder.http1_title_case_headers(true);
        let pooled = builder.build(connector.clone());
        Self(Arc::new(Clients { pooled, fresh: builder.pool_max_idle_per_host(0).build(connector) }))
    }

    /// `timeout` covers everything from the DNS lookup to the end of the answer, of which `keep` bytes are kept. Once the
    /// status has come there is an answer, whatever becomes of its body.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
        timeout: Duration,
        keep: usize,
    ) -> Result<HttpResponse, HttpError> {
        let (began, mut exchange) = (Instant::now(), pin!(self.exchange(request)));
        let mut answer = tokio::time::timeout(timeout, &mut exchange).await;
        // A timer this late means that the process was held up, and the answer may lie unread since long before.
        if answer.is_err() && began.elapsed() > timeout + LATE_TIMER {
            answer = tokio::time::timeout(CATCHING_UP, exchange).await;
        }
        let (head, incoming) = answer.unwrap_or(Err(HttpError::Timeout(timeout)))?.into_parts();
        if let Some(history) = head.extensions.get::<Arc<History>>() {
            history.has_answered.store(true, Relaxed);
        }
        // Hanging up sooner would stop a receiver that answers first and then does its work.
        let (mut body, time_left) = (Vec::new(), timeout.saturating_sub(began.elapsed()));
        let is_whole = tokio::time::timeout(time_left, read_body(incoming, &mut body, keep)).await == Ok(true);
        Ok(HttpResponse { status: head.status, headers: head.headers, body, is_cut: !is_whole })
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, HttpError> {
        let started = Instant::now();
        let response = match self.0.pooled.request(request.clone()).await {
            // RFC 9112 §9.5: a server may close an idle connection just as we write to it.
            Err(error) if is_stale(&error, started) => self.0.fresh.request(request).await,
            result => result,
        };
        response.map_err(|error| HttpError::of(&error))
    }
}

/// `true` if all of it has been kept.
async fn read_body(mut incoming: Incoming, body: &mut Vec<u8>, keep: usize) -> bool {
    let mut length = 0;
    while length <= keep.saturating_add(MAX_DRAINED)
        && let Some(frame) = incoming.frame().await
    {
        let Ok(frame) = frame else { return false };
        let data = frame.into_data().unwrap_or_default();
        body.extend_from_slice(&data[..data.len().min(keep - body.len())]);
        length += data.len();
    }
    length <= keep
}

/// Whether the peer closed a connection that was not made for this request.
fn is_stale(error: &legacy::Error, started: Instant) -> bool {
    let mut extras = Extensions::new();
    if let Some(connection) = error.connect_info() {
        connection.get_extras(&mut extras);
    }
    let is_reused = |history: &Arc<History>| history.opened < started || history.has_answered.load(Relaxed);
    extras.get().is_some_and(is_reused) && HttpError::of(error) == HttpError::Closed
}

/// Gives the connector only addresses that the guard permits, so a name cannot change between check and use.
#[derive(Clone)]
struct Resolver {
    dns: Dns,
    guard: Guard,
}

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = HttpError;
    type Future = BoxFuture<'static, Result<Self::Response, HttpError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { dns, guard } = self.clone();
        Box::pin(async move {
            let addresses = match dns.url_host(name.as_str()).await {
                Ok(found) if !found.is_empty() => guard.filter(found).map_err(HttpError::Forbidden)?,
                Ok(_) | Err(DnsError::NoSuchName) => return Err(HttpError::NameNotFound(name.to_string())),
                Err(error) => return Err(HttpError::Dns(error)),
            };
            Ok(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect::<Vec<_>>().into_iter())
        })
    }
}

#[derive(Clone)]
struct Connector(Arc<(Guard, HttpsConnector<HttpConnector<Resolver>>)>);

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = HttpError;
    type Future = BoxFuture<'static, Result<Stream, HttpError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let (guard, mut https) = (*self.0).clone();
        Box::pin(async move {
            // A literal address never reaches the resolver.
            if let Some(ip) = uri.host().and_then(|host| host.trim_matches(['[', ']']).parse().ok()) {
                guard.check(ip).map_err(HttpError::Forbidden)?;
            }
            let connected = tokio::time::timeout(SETUP_TIMEOUT, https.call(uri)).await;
            let io =
                connected.map_err(|_| HttpError::Timeout(SETUP_TIMEOUT))?.map_err(|error| HttpError::of(&*error))?;
            Ok(Stream { io, history: Arc::new(History { opened: Instant::now(), has_answered: false.into() }) })
        })
    }
}

struct History {
    opened: Instant,
    has_answered: AtomicBool,
}

/// A connection whose [`History`] the pool attaches to every answer and error.
struct Stream {
    io: MaybeHttpsStream<TokioIo<TcpStream>>,
    history: Arc<History>,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.history.clone())
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
