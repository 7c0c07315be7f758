//! Delivery to the recipient's own servers: each address of each MX in turn, until one speaks about the message.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use synapsea_core::address::DomainName;
use synapsea_core::reply::Stage;
use synapsea_core::verdict::Reason;

use super::egress::Origin;
use super::pool::PoolKey;
use super::{Blame, Content, Egress, Envelope, Site, SmtpResult, Transport};
use crate::smtp::client::{Connection, Reply, SmtpError};

/// Few enough that one host with many dead addresses leaves time for the next.
const MAX_ADDRESSES_PER_HOST: usize = 8;
const MAX_CONNECTIONS: usize = 20;
/// No further address is tried after this.
const MAX_WALK: Duration = Duration::from_secs(10 * 60);

/// How far a walk through a site's addresses has come.
struct HostWalk<'a> {
    site: &'a Site,
    origin: Origin<'a>,
    began: Instant,
    connections: usize,
    failures: Vec<SmtpResult>,
}

impl<'a> HostWalk<'a> {
    fn new(site: &'a Site, origin: Origin<'a>) -> Self {
        Self { site, origin, began: Instant::now(), connections: 0, failures: site.failures.clone() }
    }

    async fn addresses_of(&mut self, transport: &Transport, host: &str) -> Vec<IpAddr> {
        let mut addresses = if self.site.hosts.first().is_some_and(|first| first == host) {
            self.site.addresses.clone()
        } else {
            Box::pin(transport.mail_addresses(host)).await.unwrap_or_else(|failure| {
                self.failures.push(failure);
                Vec::new()
            })
        };
        addresses.truncate(MAX_ADDRESSES_PER_HOST);
        addresses
    }

    /// `None` after a failure, and once the walk has taken too long.
    async fn open(&mut self, transport: &Transport, to: &PoolKey, ip: IpAddr) -> Option<Connection> {
        if self.connections == MAX_CONNECTIONS || self.began.elapsed() > MAX_WALK {
            return None;
        }
        self.connections += 1;
        // Boxed, so that the usual delivery over an idle connection does not carry a handshake's state.
        Box::pin(transport.open_mx(self.origin, to, ip)).await.map_err(|failure| self.failures.push(failure)).ok()
    }

    fn failure(self) -> SmtpResult {
        // Another route must not be a way round a host whose certificate MTA-STS refuses.
        let has_failed_tls = self.failures.iter().any(|failure| failure.judgement.reason == Some(Reason::Tls));
        match summarise(self.failures) {
            Some(failure) if has_failed_tls => SmtpResult { blame: Blame::Recipient, ..failure },
            Some(failure) => failure,
            None => SmtpResult::deferred(Reason::Connection, "no host was reached".into()),
        }
    }
}

impl Transport {
    pub(super) async fn deliver_to_site(
        &self,
        site: &Site,
        origin: Origin<'_>,
        envelope: Envelope<'_>,
        content: &impl Content,
    ) -> SmtpResult {
        let mut walk = HostWalk::new(site, origin);
        for host in &site.hosts {
            let to = origin.pool_key(host, site.is_verified);
            if let Some(result) = self.send_over_idle(&to, envelope, content).await {
                return result;
            }
            for ip in walk.addresses_of(self, host).await {
                let Some(connection) = walk.open(self, &to, ip).await else { continue };
                let result = self.send_over(connection, &to, envelope, content).await;
                if is_final(&result) {
                    return result;
                }
                walk.failures.push(result);
            }
        }
        walk.failure()
    }

    /// Connects to the site as a delivery would, and leaves the connection for the next one. A refusal counts as
    /// reached.
    pub async fn reach(&self, egress: &Egress, site: &Site) -> Result<(), SmtpResult> {
        let origin = egress.next_origin();
        let mut walk = HostWalk::new(site, origin);
        for host in &site.hosts {
            let to = origin.pool_key(host, site.is_verified);
            for ip in walk.addresses_of(self, host).await {
                match walk.open(self, &to, ip).await {
                    Some(connection) => self.0.pool.put(&to, connection, false),
                    None if self.0.answering.contains_key(&(egress.id, ip)) => {}
                    None => continue,
                }
                // Even if a later address has answered, or each of the site's emails would connect to find that out.
                self.0.answering.insert((egress.id, site.address), ());
                return Ok(());
            }
        }
        Err(walk.failure())
    }

    /// Greets the best MX of `domain`, and gives its name.
    pub async fn try_mx(&self, egress: &Egress, domain: &DomainName) -> Result<String, SmtpResult> {
        let host = self.mail_hosts(domain, None).await?.swap_remove(0).host;
        let (origin, ip) = (egress.next_origin(), self.mail_addresses(&host).await?.swap_remove(0));
        self.open_mx(origin, &origin.pool_key(&host, false), ip).await?.quit().await;
        Ok(host)
    }

    async fn open_mx(&self, origin: Origin<'_>, to: &PoolKey, ip: IpAddr) -> Result<Connection, SmtpResult> {
        let (host, trust) = (&to.host, &self.0.trust);
        let (connection, hostname) = self.open_plain(origin, host, ip).await?;
        match (connection.offers.starttls, to.is_verified) {
            (false, false) => return Ok(connection),
            (false, true) => {
                tokio::spawn(connection.quit());
                return Err(SmtpResult::deferred(
                    Reason::Tls,
                    format!("{host} offers no STARTTLS, which MTA-STS demands"),
                ));
            }
            (true, _) => {}
        }
        let config = if to.is_verified { &trust.verified } else { &trust.any_certificate };
        match connection.start_tls(config, host, hostname).await {
            Ok(connection) => Ok(connection),
            Err(failure @ SmtpError::Refused(_, Reply { code: 421, .. })) => Err(SmtpResult::failed(failure, host)),
            Err(failure) if to.is_verified => Err(SmtpResult::failed(failure, host).deferred_for(Reason::Tls)),
            // RFC 7435 §3: mail in the clear is better than no mail.
            Err(failure) => {
                tracing::info!(host, "STARTTLS failed, going on without it: {failure}");
                Ok(self.open_plain(origin, host, ip).await?.0)
            }
        }
    }

    /// Also gives the name that we have greeted with.
    async fn open_plain<'a>(
        &'a self,
        origin: Origin<'a>,
        host: &str,
        ip: IpAddr,
    ) -> Result<(Connection, &'a str), SmtpResult> {
        let (address, path) = ((ip, self.0.settings.mx_port).into(), (origin.egress.id, ip));
        if self.0.silent.get(&path).is_some() {
            let error = io::Error::new(ErrorKind::TimedOut, "a connection timed out less than a minute ago");
            return Err(SmtpResult::broken(&error, &format!("{host} ({address})")));
        }
        let note_breakdown = |error: &io::Error| {
            self.0.answering.invalidate(&path);
            if error.kind() == ErrorKind::TimedOut {
                self.0.silent.insert(path, ());
            }
        };
        let connected = self.connect(origin, address).await.inspect_err(note_breakdown);
        let (stream, hostname) =
            connected.map_err(|error| SmtpResult::broken(&error, &format!("{host} ({address})")))?;
        let opened = Connection::open(stream, hostname).await;
        match &opened {
            Err(SmtpError::Broken(error)) => note_breakdown(error),
            // A refusal is an answer too: a provider that turns us away must slow all its mail, and keep its rate.
            _ => self.0.answering.insert(path, ()),
        }
        opened.map(|connection| (connection, hostname)).map_err(|failure| SmtpResult::failed(failure, host))
    }
}

/// Whether asking another host would be useless, impolite, or a risk of delivering twice.
fn is_final(result: &SmtpResult) -> bool {
    let is_limited = result.judgement.reason == Some(Reason::RateLimited);
    result.transmitted
        || result.withdrawn
        || match result.stage {
            None | Some(Stage::Connect) => false,
            Some(Stage::Mail) => !result.is_deferred() || is_limited,
            Some(Stage::Rcpt | Stage::Data) => true,
        }
}

/// The most telling failure, a server's words before our own. It is permanent only if every host refused for good.
pub(super) fn summarise(failures: Vec<SmtpResult>) -> Option<SmtpResult> {
    let may_pass = failures.iter().any(SmtpResult::is_deferred);
    let congested = failures.iter().any(|failure| failure.congested);
    let best = SmtpResult { congested, ..failures.into_iter().min_by_key(|failure| failure.smtp.is_none())? };
    Some(match best.judgement.reason {
        Some(reason) if may_pass => best.deferred_for(reason),
        _ => best,
    })
}
