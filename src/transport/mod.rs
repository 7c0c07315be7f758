//! Takes a finished message to the recipient's MX, or to a relay.
//!
//! Whatever happens out there comes back as an [`SmtpResult`], never as an error, and only a remote server's words or
//! confirmed DNS answers make it a bounce.

mod blame;
mod direct;
mod egress;
mod mta_sts;
mod mx;
mod pool;
mod rates;
mod relay;
mod relay_url;
mod result;
mod site;
mod transaction;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::report::names_only_others;
use synapsea_core::verdict::{Judgement, Verdict};

pub use self::egress::{Egress, Source};
pub use self::mx::provider_of;
use self::pool::Pool;
pub use self::rates::Rates;
pub use self::relay_url::{Relay, RelayUrlError};
pub use self::result::{Blame, SmtpResult};
pub use self::site::Site;
use crate::cache::{self, Cache};
use crate::net::dns::Dns;
use crate::net::guard::Guard;
use crate::net::http_client::HttpClient;
use crate::net::tls::Trust;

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
}

/// Where one recipient's copy of an email goes.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub sender: &'a str,
    pub recipient: &'a Address,
    /// Asks a relay for reports, which are to quote this.
    pub report_as: Option<&'a str>,
    /// A TXT name that is known to exist. A resolver that denies it too is not believed about the recipient's domain.
    pub canary_name: &'a str,
}

/// Makes the message, and follows its way. It is asked only once a server is ready, so a host that hangs holds no
/// memory.
pub trait Content: Sync {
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
    /// Addresses that answered when an egress last tried them.
    answering: Cache<(i64, IpAddr), ()>,
    /// Addresses that lately let a connection time out.
    silent: Cache<(i64, IpAddr), ()>,
    /// For each domain, the policy id that could not be fetched, and when.
    failed_policies: Cache<DomainName, (String, jiff::Timestamp)>,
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
        }))
    }

    /// Makes one attempt. Dropping the future before [`Content::transmitted`] withdraws the message.
    pub async fn deliver(
        &self,
        egress: &Egress,
        next_hop: NextHop<'_>,
        envelope: Envelope<'_>,
        content: &impl Content,
    ) -> SmtpResult {
        let mut result = match next_hop {
            NextHop::Relay(relay) => self.deliver_to_relay(relay, egress.next_origin(), envelope, content).await,
            NextHop::Site(site) => self.deliver_to_site(site, egress.next_origin(), envelope, content).await,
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
}
