//! The SMTP server of both the inbound and the submission port. It never relays: a [`Handler`] decides on every
//! recipient and message, and a client hears 250 only after the handler has said so.

mod command;
mod session;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use moka::sync::Cache;
use synapsea_core::id::ProjectId;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::wire::Stream;
use crate::fair::Budget;
use crate::net::guard::is_public;
use crate::net::listener::{self, ConnectionLimits, client_of};
use crate::net::tls::TlsAcceptor;

const MAX_CONNECTIONS: usize = 1024;
const MAX_PER_CLIENT: usize = 64;
/// All the messages that one port holds in memory at once.
const MAX_BUFFERED: usize = 256 * 1024 * 1024;
/// A public address is locked out after this many failed logins, until it has been quiet for [`FAILURE_MEMORY`].
const MAX_FAILED_LOGINS: u32 = 10;
const FAILURE_MEMORY: Duration = Duration::from_secs(5 * 60);

/// A 4xx or 5xx reply. It displays as its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    code: u16,
    enhanced: &'static str,
    text: String,
}

impl Refusal {
    pub fn new(code: u16, enhanced: &'static str, text: impl Into<String>) -> Self {
        Self { code, enhanced, text: reply_text(&text.into()) }
    }

    pub fn code(&self) -> u16 {
        self.code
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.code, self.enhanced, self.text)
    }
}

/// One line that fits the 512 octets of a reply (RFC 5321 §4.5.3.1.5). It is ASCII, unless it quotes the client.
fn reply_text(text: &str) -> String {
    text[..text.floor_char_boundary(480)].replace(char::is_control, " ")
}

/// The addresses as the client gave them, without the outer angle brackets but perhaps with names. A report's sender is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope {
    pub sender: String,
    pub recipients: Vec<String>,
}

/// What a port does with its mail.
pub trait Handler: Send + Sync + 'static {
    type Login: Clone + Send + Sync;
    const MAX_SIZE: usize;
    const MAX_RECIPIENTS: usize;
    /// Whether AUTH is offered, and demanded before MAIL.
    const NEEDS_LOGIN: bool;

    /// A 5xx refusal counts as a failed login of the client's address.
    fn login(&self, password: &str) -> impl Future<Output = Result<Self::Login, Refusal>> + Send;

    /// Whose share of the port's memory a message takes.
    fn project_of(_: Option<&Self::Login>) -> ProjectId {
        ProjectId(0)
    }

    fn recipient(&self, address: &str) -> impl Future<Output = Result<(), Refusal>> + Send;

    /// Keeps the message, and gives the text to follow `250 2.0.0`. Its lines may be over-long or end in a bare LF.
    fn message(
        &self,
        login: Option<Self::Login>,
        envelope: Envelope,
        data: Vec<u8>,
    ) -> impl Future<Output = Result<String, Refusal>> + Send;
}

pub struct Server<H> {
    pub hostname: String,
    pub tls: Option<TlsAcceptor>,
    /// With `tls`: shake hands before the greeting (RFC 8314) instead of offering STARTTLS.
    pub implicit_tls: bool,
    /// Besides loopback, the ranges that may log in without TLS.
    pub trusted: Vec<IpNet>,
    pub handler: H,
}

impl<H: Handler> Server<H> {
    /// Returns after `shutdown`, once the messages in flight are answered.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) {
        let refusal = if self.implicit_tls { "" } else { "421 4.7.0 Too many connections, try again later\r\n" };
        let limits = ConnectionLimits { connections: MAX_CONNECTIONS, per_client: MAX_PER_CLIENT, refusal };
        let port = Arc::new(Port::new(self));
        listener::accept(listener, limits, &shutdown, |stream, peer| {
            let (port, shutdown) = (port.clone(), shutdown.child_token());
            async move { session::run(&port, stream, peer.ip(), shutdown).await }
        })
        .await;
    }

    /// Holds a single conversation over any stream, as if with a client at `peer`.
    pub async fn converse(self, stream: impl Stream, peer: IpAddr) {
        session::run(&Port::new(self), stream, peer, CancellationToken::new()).await;
    }
}

/// What the sessions of one port share.
struct Port<H> {
    pub server: Server<H>,
    /// The bytes of the messages that are held in memory.
    pub memory: Budget,
    failed_logins: Cache<IpAddr, u32>,
}

impl<H: Handler> Port<H> {
    fn new(server: Server<H>) -> Self {
        // This cache keeps the keys that are asked for most, so a flood of new addresses lifts no lockout.
        let failed_logins = Cache::builder().max_capacity(10_000).time_to_live(FAILURE_MEMORY).build();
        Self { server, memory: Budget::new(MAX_BUFFERED), failed_logins }
    }

    /// Each failure from an address is answered more slowly than the last. A private address is never locked out:
    /// it is often shared, and one application's stale key must not stop the others' mail.
    pub async fn log_in(&self, peer: IpAddr, password: &str) -> Result<H::Login, Refusal> {
        let client = client_of(peer);
        let failures = || self.failed_logins.get(&client).unwrap_or(0);
        if failures() >= MAX_FAILED_LOGINS && is_public(peer) {
            return Err(Refusal::new(421, "4.7.0", "Too many failed logins, try again in 5 minutes"));
        }
        let result = self.server.handler.login(password).await;
        if result.as_ref().is_err_and(|refusal| refusal.code >= 500) {
            let earlier = failures().min(MAX_FAILED_LOGINS);
            self.failed_logins.insert(client, earlier + 1);
            tracing::info!(%peer, "an SMTP login failed");
            if earlier > 0 {
                tokio::time::sleep(Duration::from_millis(200) * earlier).await;
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Door;

    impl Handler for Door {
        type Login = ();
        const MAX_SIZE: usize = 0;
        const MAX_RECIPIENTS: usize = 0;
        const NEEDS_LOGIN: bool = true;

        async fn login(&self, password: &str) -> Result<(), Refusal> {
            password.parse().map_or(Ok(()), |code| Err(Refusal::new(code, "", "")))
        }

        async fn recipient(&self, _: &str) -> Result<(), Refusal> {
            Ok(())
        }

        async fn message(&self, _: Option<()>, _: Envelope, _: Vec<u8>) -> Result<String, Refusal> {
            Ok(String::new())
        }
    }

    #[tokio::test]
    async fn wrong_passwords_lock_out_a_public_address_only() {
        let port = Port::new(Server {
            hostname: String::new(),
            tls: None,
            implicit_tls: false,
            trusted: Vec::new(),
            handler: Door,
        });
        let [public, other, private] = [[1, 2, 3, 4], [1, 2, 3, 5], [10, 0, 0, 1]].map(IpAddr::from);
        for (peer, password) in [(public, "535"), (public, "454"), (public, "535")] {
            assert!(port.log_in(peer, password).await.is_err());
        }
        assert_eq!(port.failed_logins.get(&public), Some(2));

        for peer in [public, private] {
            port.failed_logins.insert(peer, MAX_FAILED_LOGINS);
        }
        for stranger in 0..30_000 {
            assert!(port.log_in(std::net::Ipv4Addr::from(0x0200_0000 + stranger).into(), "535").await.is_err());
            if stranger % 10_000 == 5000 {
                assert!(port.log_in(public, "right").await.is_err());
            }
        }
        assert_eq!(port.log_in(public, "right").await.unwrap_err().code(), 421);
        assert!(port.log_in(other, "right").await.is_ok() && port.log_in(private, "right").await.is_ok());
    }
}
