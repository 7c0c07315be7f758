//! Takes a finished message to the recipient's MX, or to the relay.
//!
//! Whatever happens out there comes back as a [`Handover`], never as an error, and only a remote server's words or
//! confirmed DNS answers make it a bounce.

mod direct;
mod handover;
pub mod mta_sts;
mod pool;
mod relay;
mod route;
mod trouble;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::reply::Stage;
use synapsea_core::report::names_only_others;
use synapsea_core::verdict::{Judgement, Reason, Verdict};
use tokio::net::{TcpSocket, TcpStream};

pub use self::handover::Handover;
use self::pool::{Destination, Pool};
pub use self::relay::{Relay, RelayUrlError};
use crate::net::dns::Dns;
use crate::net::expiring::Expiring;
use crate::net::guard::Guard;
use crate::net::http_client::HttpClient;
use crate::net::tls::Trust;
use crate::smtp::client::{Connection, Failure, Transaction};
use crate::smtp::within;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Settings {
    /// Our name in EHLO.
    pub hostname: String,
    pub mx_port: u16,
    /// Where policy hosts serve HTTPS: 443.
    pub mta_sts_port: u16,
    pub source_ip: Option<IpAddr>,
    /// Whether to use IPv6 for a host that also has IPv4.
    pub use_ipv6: bool,
    pub relay: Option<Relay>,
}

/// One recipient's copy of an email.
#[derive(Clone, Copy)]
pub struct Parcel<'a> {
    pub return_path: &'a str,
    pub recipient: &'a Address,
    /// What a relay quotes in its reports.
    pub envelope_id: &'a str,
    /// Lines that each end in CRLF, in chunks cut anywhere.
    pub message: &'a [Bytes],
    /// A TXT name that is known to exist. A resolver that denies it too is not believed about the recipient's domain.
    pub control_name: &'a str,
    pub policy: Option<&'a mta_sts::Policy>,
    /// Whether it is still to be sent; asked up to the last moment.
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    settings: Settings,
    dns: Dns,
    guard: Guard,
    trust: Trust,
    http: HttpClient,
    pool: Pool,
    providers: Expiring<DomainName, Arc<str>>,
    /// Addresses that lately let a connection time out.
    silent: Expiring<IpAddr, ()>,
    /// For each domain, the policy id that could not be fetched, and when.
    failed_policies: Expiring<DomainName, (String, jiff::Timestamp)>,
    relay_trouble: Mutex<trouble::Trouble>,
}

/// A transaction on its way, over however many connections it takes.
struct Trip<'a, F> {
    transaction: Transaction<'a>,
    /// Taken when the final dot has been written.
    on_transmitted: Option<F>,
}

/// What one server made of a transaction, and at which stage if it refused.
type Outcome = (Handover, Option<Stage>);

impl Transport {
    pub fn new(settings: Settings, dns: &Dns, guard: &Guard, trust: &Trust) -> Self {
        Self(Arc::new(Shared {
            settings,
            dns: dns.clone(),
            guard: guard.clone(),
            trust: trust.clone(),
            http: HttpClient::new(dns, guard, trust),
            pool: Pool::default(),
            providers: Expiring::new(20_000),
            silent: Expiring::new(4096),
            failed_policies: Expiring::new(4096),
            relay_trouble: Mutex::default(),
        }))
    }

    /// Makes one attempt. `transmitted` is called at most once, when a server has been given the whole message.
    pub async fn deliver(&self, parcel: Parcel<'_>, transmitted: impl FnOnce() + Send) -> Handover {
        let relay = self.0.settings.relay.as_ref();
        let transaction = Transaction {
            sender: parcel.return_path,
            recipient: &parcel.recipient.on_the_wire(),
            report_as: relay.map(|_| parcel.envelope_id),
            message: parcel.message,
            is_wanted: parcel.is_wanted,
        };
        let mut trip = Trip { transaction, on_transmitted: Some(transmitted) };
        let mut handover = match relay {
            Some(relay) => self.deliver_to_relay(relay, &mut trip).await,
            None => self.deliver_to_mx(parcel, &mut trip).await,
        };
        // A server's bounce passes the same guards here as in a later report.
        if let Handover { judgement, smtp: Some(smtp), detail, .. } = &mut handover
            && judgement.verdict == Verdict::Bounced
        {
            if names_only_others(smtp, parcel.recipient) {
                *judgement = Judgement::ANOTHER_ADDRESS;
            }
            *detail = self.check_hearsay(judgement, parcel.recipient.domain(), Some(parcel.control_name)).await;
        }
        handover
    }

    /// Goes as far as a delivery would before naming a sender: to the relay if there is one, else to an MX of
    /// `domain`. Gives the host that answered, or what went wrong.
    pub async fn probe(&self, domain: &DomainName) -> Result<String, String> {
        let reached = match &self.0.settings.relay {
            Some(relay) => self.open_relay(relay).await.map(|connection| (relay.to_string(), connection)),
            None => self.open_any_mx(domain).await,
        };
        let (host, connection) = reached.map_err(|failure| failure.explanation())?;
        connection.quit().await;
        Ok(host)
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if let Some(source) = self.0.settings.source_ip.filter(|source| source.is_ipv4() == address.is_ipv4()) {
            let explain = |error| io::Error::other(format!("cannot send from SYNAPSEA_SOURCE_IP {source}: {error}"));
            socket.bind((source, 0).into()).map_err(explain)?;
        }
        socket.set_nodelay(true)?;
        within(CONNECT_TIMEOUT, socket.connect(address)).await
    }

    /// Tries an idle connection. `None` calls for a new one: there was none, or it had gone stale.
    async fn send_over_idle(&self, to: &Destination, trip: &mut Trip<'_, impl FnOnce()>) -> Option<Outcome> {
        let (handover, stage) = self.send_over(self.0.pool.take(to)?, to, trip).await;
        // A server that is tired of a connection closes it, or refuses the next sender on it.
        (handover.transmitted || handover.withdrawn || matches!(stage, Some(Stage::Rcpt | Stage::Data)))
            .then_some((handover, stage))
    }

    async fn send_over(
        &self,
        mut connection: Connection,
        to: &Destination,
        trip: &mut Trip<'_, impl FnOnce()>,
    ) -> Outcome {
        let Trip { transaction, on_transmitted } = trip;
        let (mut handover, stage) = if transaction.needs_smtputf8() && !connection.offers.smtputf8 {
            let detail = format!("{} does not offer SMTPUTF8, which an address with non-ASCII letters needs", to.host);
            (Handover::found(Verdict::Rejected, Reason::Smtputf8Unsupported, detail), Some(Stage::Rcpt))
        } else {
            match connection.send(transaction, || on_transmitted.take().map_or((), |call| call())).await {
                Ok(reply) => (Handover::answered(Stage::Data, &reply, &to.host), None),
                Err(Failure::Refused(stage, reply)) => (Handover::answered(stage, &reply, &to.host), Some(stage)),
                Err(failure) => (Handover::failed(failure, &to.host), None),
            }
        };
        handover.transmitted = on_transmitted.is_none();
        // The server insists on TLS, whose handshake has just failed; the next one may not.
        if handover.judgement.reason == Some(Reason::Tls) && connection.offers.starttls {
            handover.judgement.verdict = Verdict::Deferred;
        }
        self.0.pool.put(to, connection, matches!(stage, Some(Stage::Connect | Stage::Mail)));
        (handover, stage)
    }
}
