//! One connection. The task that has a request on it also moves its bytes, which spares a second task and its wake-ups.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue};
use hyper::http::uri::Scheme;
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::HttpError;
use crate::net::dns::{Dns, DnsError};
use crate::net::guard::Guard;
use crate::net::tls::Trust;

/// Shared among a name's addresses, so that a silent one leaves time for the next.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 * 1024;

pub(super) struct Connector {
    guard: Guard,
    https: HttpsConnector<HttpConnector<Resolver>>,
}

impl Connector {
    pub fn new(dns: &Dns, guard: &Guard, trust: &Trust) -> Self {
        let mut tcp = HttpConnector::new_with_resolver(Resolver { dns: dns.clone(), guard: guard.clone() });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self { guard: guard.clone(), https: HttpsConnector::from((tcp, trust.verified.clone())) }
    }

    pub async fn connect(&self, url: &Uri) -> Result<Connection, HttpError> {
        let name = url.host().unwrap_or_default();
        // A literal address never reaches the resolver.
        if let Ok(ip) = name.trim_matches(['[', ']']).parse() {
            self.guard.check(ip).map_err(HttpError::Forbidden)?;
        }
        let usual_port = if url.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 };
        let host = match url.port_u16() {
            Some(port) if port != usual_port => format!("{name}:{port}"),
            _ => name.to_owned(),
        };
        let host = HeaderValue::try_from(host).map_err(|error| HttpError::of(&error))?;
        let stream = self.https.clone().call(url.clone()).await.map_err(|error| HttpError::of(&*error))?;
        // Names are case-blind, but hand-made receivers look them up as their documentation spells them.
        let handshake =
            http1::Builder::new().title_case_headers(true).writev(false).max_buf_size(MAX_HEAD).handshake(stream);
        let (requests, wire) = handshake.await.map_err(|error| HttpError::of(&error))?;
        Ok(Connection { host, requests, wire: Wire(Some(Box::new(wire))) })
    }
}

pub(super) struct Connection {
    host: HeaderValue,
    requests: http1::SendRequest<Full<Bytes>>,
    pub wire: Wire,
}

impl Connection {
    /// The answer's body must be read through [`Wire::during`].
    pub async fn ask(&mut self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, HttpError> {
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        let target = request.uri().path_and_query().filter(|target| target.as_str() != "/").cloned();
        *request.uri_mut() = target.map(Uri::from).unwrap_or_default();
        self.wire.during(self.requests.ready()).await.map_err(|_| HttpError::Closed)?;
        self.wire.during(self.requests.send_request(request)).await.map_err(|error| HttpError::of(&error))
    }

    /// Ends TLS properly, in the background.
    pub fn close(self) {
        if let Some(wire) = self.wire.0 {
            tokio::spawn(tokio::time::timeout(CLOSE_TIMEOUT, wire));
        }
    }

    pub fn is_open(&self) -> bool {
        self.wire.0.is_some()
    }
}

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// What reads and writes, until the connection has ended.
pub(super) struct Wire(Option<Box<http1::Connection<Stream, Full<Bytes>>>>);

impl Wire {
    /// If the connection fails, `work` gets the error.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.0.take_if(|wire| Pin::new(wire).poll(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }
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
