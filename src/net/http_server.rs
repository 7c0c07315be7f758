//! Serves a router so that no client, however slow or numerous, holds more than a bounded share of the process.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::listener::{self, ConnectionLimits};
use super::pace::Paced;
use super::tls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 4096;
const MAX_PER_CLIENT: usize = 512;
const MAX_HEAD: usize = 64 * 1024;
/// Until the next request's head has come. A load balancer keeps an idle connection for 60 s, and a request that it
/// sends just as we close fails.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// For a TLS handshake, and for a stalled body.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a client may go on sending a body that has already been refused.
const LINGER: Duration = Duration::from_secs(5);
const BUSY: &str =
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

/// Returns after `shutdown`, once the requests in flight are answered. Handlers can extract `ConnectInfo<SocketAddr>`.
pub async fn serve(listener: TcpListener, router: Router, tls: Option<TlsAcceptor>, shutdown: CancellationToken) {
    let refusal = if tls.is_some() { "" } else { BUSY };
    let limits = ConnectionLimits { connections: MAX_CONNECTIONS, per_client: MAX_PER_CLIENT, refusal };
    // This builds the routes once; otherwise axum would do it for every request.
    let router = router.with_state(());
    listener::accept(listener, limits, &shutdown, |stream, peer| {
        // A child token has its own lock, which the connection takes each time it is polled.
        let (router, tls, shutdown) = (router.clone(), tls.clone(), shutdown.child_token());
        let stream = Paced::new(stream, PATIENCE);
        async move {
            let Some(tls) = tls else { return converse(stream, peer, router, shutdown).await };
            let handshake = Box::pin(timeout(PATIENCE, tls.accept(stream)));
            if let Some(Ok(Ok(stream))) = shutdown.run_until_cancelled(handshake).await {
                converse(Box::new(stream), peer, router, shutdown).await;
            }
        }
    })
    .await;
}

async fn converse<S>(mut stream: S, peer: SocketAddr, router: Router, shutdown: CancellationToken)
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().call(request.map(|body| Paced::new(body, PATIENCE)))
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_header_size(MAX_HEAD)
        .max_buf_size(2 * MAX_HEAD);
    let ending = {
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        match shutdown.run_until_cancelled(connection.as_mut()).await {
            Some(ending) => ending,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if let Err(error) = ending {
        tracing::debug!(%peer, "an HTTP connection broke off: {error}");
    }
    // RFC 9112 §9.6: closing on unread input resets the connection, and the client would never see its 413.
    let linger = async {
        stream.shutdown().await?;
        let mut unread = vec![0; 16 * 1024];
        while stream.read(&mut unread).await? > 0 {}
        std::io::Result::Ok(())
    };
    shutdown.run_until_cancelled(timeout(LINGER, linger)).await;
}
