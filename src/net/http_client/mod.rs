//! HTTP requests to addresses that strangers chose: guarded, bounded in time and size, never redirected or proxied.

mod connection;
mod error;
mod pool;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response, StatusCode};

use self::connection::{Connection, Connector};
pub use self::error::HttpError;
use self::pool::{Origin, Pool};
use super::dns::Dns;
use super::guard::Guard;
use super::tls::Trust;

pub const USER_AGENT: &str = concat!("Synapsea/", env!("CARGO_PKG_VERSION"));
const LATE_TIMER: Duration = Duration::from_millis(100);
const CATCHING_UP: Duration = Duration::from_secs(1);
/// Unwanted body is read this far to save the connection; beyond it, a new connection is cheaper.
const MAX_DRAINED: usize = 256 * 1024;

#[derive(Debug)]
pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// As much of the start as the caller asked to keep.
    pub body: Vec<u8>,
    /// There was more of it, or it broke off, or its end did not come in time.
    pub is_cut: bool,
}

#[derive(Clone)]
pub struct HttpClient(Arc<Shared>);

struct Shared {
    connector: Connector,
    pool: Pool,
}

impl HttpClient {
    pub fn new(dns: &Dns, guard: &Guard, trust: &Trust) -> Self {
        Self(Arc::new(Shared { connector: Connector::new(dns, guard, trust), pool: Pool::default() }))
    }

    /// `timeout` covers everything from the DNS lookup to the end of the answer, of which `keep` bytes are kept. Once the
    /// status has come there is an answer, whatever becomes of its body.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
        timeout: Duration,
        keep: usize,
    ) -> Result<HttpResponse, HttpError> {
        self.make_and_send(|| Ok(request.clone()), timeout, keep).await
    }

    /// The same without a spare copy: the request is made again in the rare case that it must be sent again.
    pub async fn make_and_send(
        &self,
        make: impl Fn() -> hyper::http::Result<Request<Full<Bytes>>>,
        timeout: Duration,
        keep: usize,
    ) -> Result<HttpResponse, HttpError> {
        let began = Instant::now();
        let answer = {
            let mut exchange = pin!(self.exchange(make));
            match tokio::time::timeout(timeout, &mut exchange).await {
                // A timer this late means that the process was held up, and the answer may lie unread since long before.
                Err(_) if began.elapsed() > timeout + LATE_TIMER => tokio::time::timeout(CATCHING_UP, exchange).await,
                answer => answer,
            }
        };
        let (response, origin, mut connection) = answer.unwrap_or(Err(HttpError::Timeout(timeout)))?;
        let (head, incoming) = response.into_parts();
        // Hanging up sooner would stop a receiver that answers first and then does its work.
        let (mut body, time_left) = (Vec::new(), timeout.saturating_sub(began.elapsed()));
        let read = connection.wire.during(read_body(incoming, &mut body, keep));
        let length = tokio::time::timeout(time_left, read).await.unwrap_or_default();
        if length.is_some() && connection.is_open() {
            self.0.pool.put(origin, connection);
        }
        Ok(HttpResponse {
            status: head.status,
            headers: head.headers,
            body,
            is_cut: length.is_none_or(|length| length > keep),
        })
    }

    async fn exchange(
        &self,
        make: impl Fn() -> hyper::http::Result<Request<Full<Bytes>>>,
    ) -> Result<(Response<Incoming>, Origin, Connection), HttpError> {
        let make = move || make().map_err(|error| HttpError::Other(error.to_string()));
        let mut request = make()?;
        let origin = Origin::of(request.uri());
        if let Some(mut connection) = self.0.pool.take(&origin) {
            match connection.ask(request).await {
                // RFC 9112 §9.5: a server may close an idle connection just as we write to it.
                Err(HttpError::Closed) => request = make()?,
                response => return Ok((response?, origin, connection)),
            }
        }
        let url = request.uri().clone();
        let mut connection = Box::pin(self.0.connector.connect(&url)).await?;
        Ok((connection.ask(request).await?, origin, connection))
    }
}

/// Gives its length, if it has been read to its end.
async fn read_body(mut incoming: Incoming, body: &mut Vec<u8>, keep: usize) -> Option<usize> {
    let mut length = 0;
    while let Some(frame) = incoming.frame().await {
        let data = frame.ok()?.into_data().unwrap_or_default();
        body.extend_from_slice(&data[..data.len().min(keep - body.len())]);
        length += data.len();
        if length > keep.saturating_add(MAX_DRAINED) {
            return None;
        }
    }
    Some(length)
}
