//! Takes a finished message to the recipient's MX, or to the relay.
//!
//! Whatever happens out there comes back as an [`SmtpResult`], never as an error, and only a remote server's words or
//! confirmed DNS answers make it a bounce.

mod direct;
mod mta_sts;
mod mx;
mod pool;
mod rates;
mod relay;
mod result;
mod site;
mod transaction;
mod trouble;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::report::names_only_others;
use synapsea_core::verdict::{Judgement, Verdict};
use tokio::net::{TcpSocket, TcpStream};

pub use self::mx::provider_of;
use self::pool::Pool;
pub use self::rates::Rates;
pub use self::relay::{Relay, RelayUrlError};
pub use self::result::SmtpResult;
pub use self::site::Site;
use crate::cache::{self, Cache};
use crate::net::dns::Dns;
use crate::net::guard::Guard;
use crate::net::http_client::HttpClient;
use crate::net::tls::Trust;
use crate::smtp::within;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than the first retry, so that every message's next attempt is a real one.
const SILENCE_MEMORY: Duration = Duration::from_secs(50);
const ANSWER_MEMORY: Duration = Duration::from_hours(1);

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

/// Where one recipient's copy of an email goes.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub return_path: &'a str,
    pub recipient: &'a Address,
    /// What a relay quotes in its reports.
    pub id: &'a str,
    /// A TXT name that is known to exist. A resolver that denies it too is not believed about the recipient's domain.
    pub canary_name: &'a str,
}

/// Makes the message, and follows its way. It is asked only once a server is ready, so a host that hangs holds no
/// memory.
pub trait Source: Sync {
    /// Lines that each end in CRLF, in chunks cut anywhere.
    type Message: AsRef<[Bytes]> + Send + Sync;

    /// `None` withdraws it.
    fn message(&self) -> impl Future<Output = Option<Self::Message>> + Send;
    /// Whether other mail waits for the memory that the message takes.
    fn is_memory_wanted(&self, message: &Self::Message) -> bool;
    /// Whether it is still to be sent; asked before each block, up to the last moment.
    fn should_continue(&self) -> bool;
    /// Called at most once, when a server has been given the whole message.
    fn transmitted(&self);
}

#[derive(Clone, Copy)]
pub enum NextHop<'a> {
    Relay(&'a Relay),
    Site(&'a Site),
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
    /// Addresses that answered when they were last tried.
    answering: Cache<IpAddr, ()>,
    /// Addresses that lately let a connection time out.
    silent: Cache<IpAddr, ()>,
    /// For each domain, the policy id that could not be fetched, and when.
    failed_policies: Cache<DomainName, (String, jiff::Timestamp)>,
    relay_trouble: Mutex<trouble::Trouble>,
}

impl Transport {
    pub fn new(settings: Settings, dns: &Dns, guard: &Guard, trust: &Trust) -> Self {
        Self(Arc::new(Shared {
            settings,
            dns: dns.clone(),
            guard: guard.clone(),
            trust: trust.clone(),
            http: HttpClient::new(dns, guard, trust),
            pool: Pool::default(),
            answering: cache::of_recent(20_000, ANSWER_MEMORY),
            silent: cache::of_recent(4096, SILENCE_MEMORY),
            failed_policies: cache::of_recent(4096, mta_sts::PAUSE_AFTER_FAILURE),
            relay_trouble: Mutex::default(),
        }))
    }

    /// Makes one attempt. Dropping the future before [`Source::transmitted`] withdraws the message.
    pub async fn deliver(&self, next_hop: NextHop<'_>, envelope: Envelope<'_>, source: &impl Source) -> SmtpResult {
        let mut result = match next_hop {
            NextHop::Relay(relay) => self.deliver_to_relay(relay, envelope, source).await,
            NextHop::Site(site) => self.deliver_to_site(site, envelope, source).await,
        };
        // A server's bounce passes the same guards here as in a later report.
        if let SmtpResult { judgement, smtp: Some(smtp), detail, .. } = &mut result
            && judgement.verdict == Verdict::Bounced
        {
            if names_only_others(smtp, envelope.recipient) {
                *judgement = Judgement::ANOTHER_ADDRESS;
            }
            *detail = self.confirm_in_dns(judgement, envelope.recipient.domain(), Some(envelope.canary_name)).await;
        }
        result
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
}
