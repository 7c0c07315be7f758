//! Delivery to the recipient's own servers: each address of each MX in turn, until one speaks about the message.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use synapsea_core::address::DomainName;
use synapsea_core::reply::Stage;
use synapsea_core::verdict::Reason;

use super::mta_sts::Mode;
use super::pool::Destination;
use super::{Handover, Outcome, Parcel, Transport, Trip};
use crate::smtp::client::{Connection, Failure, Reply};

/// Few enough that one host with many dead addresses leaves time for the next.
const MAX_ADDRESSES_PER_HOST: usize = 8;
const MAX_CONNECTIONS: usize = 20;
/// No further address is tried after this.
const MAX_SEARCH: Duration = Duration::from_secs(10 * 60);
/// Shorter than the first retry, so that every message's next attempt is a real one.
const SILENCE_MEMORY: Duration = Duration::from_secs(50);

impl Transport {
    pub(super) async fn deliver_to_mx(&self, parcel: Parcel<'_>, trip: &mut Trip<'_, impl FnOnce()>) -> Handover {
        let domain = parcel.recipient.domain();
        let hosts = match self.mail_hosts(domain, Some(parcel.control_name)).await {
            Ok(hosts) => hosts,
            Err(handover) => return handover,
        };
        let policy = parcel.policy.filter(|policy| policy.mode == Mode::Enforce);
        let (started, mut connections, mut setbacks) = (Instant::now(), 0, Vec::new());
        // RFC 8461 §5.1: a host outside the policy counts as unreachable.
        for host in hosts.into_iter().filter(|host| policy.is_none_or(|policy| policy.allows(host))) {
            let to = Destination { host, is_verified: policy.is_some() };
            if let Some((handover, _)) = self.send_over_idle(&to, trip).await {
                return handover;
            }
            let addresses = self.mail_addresses(&to.host).await.unwrap_or_else(|setback| {
                setbacks.push(setback);
                Vec::new()
            });
            for ip in addresses.into_iter().take(MAX_ADDRESSES_PER_HOST) {
                if connections == MAX_CONNECTIONS || started.elapsed() > MAX_SEARCH {
                    break;
                }
                connections += 1;
                // Boxed, so that the usual delivery over an idle connection does not carry a handshake's state.
                let outcome = match Box::pin(self.open_mx(&to, ip)).await {
                    Ok(connection) => self.send_over(connection, &to, trip).await,
                    Err(setback) => (setback, Some(Stage::Connect)),
                };
                if is_final(&outcome) {
                    return outcome.0;
                }
                setbacks.push(outcome.0);
            }
        }
        summarise(setbacks).unwrap_or_else(|| {
            Handover::deferred(Reason::Tls, format!("the MTA-STS policy of {domain} allows none of its MX hosts"))
        })
    }

    pub(super) async fn open_any_mx(&self, domain: &DomainName) -> Result<(String, Connection), Handover> {
        let host = self.mail_hosts(domain, None).await?.swap_remove(0);
        let ip = self.mail_addresses(&host).await?.swap_remove(0);
        let to = Destination { host, is_verified: false };
        self.open_mx(&to, ip).await.map(|connection| (to.host, connection))
    }

    async fn open_mx(&self, to: &Destination, ip: IpAddr) -> Result<Connection, Handover> {
        let (host, trust) = (&to.host, &self.0.trust);
        let connection = self.open_plain(host, ip).await?;
        match (connection.offers.starttls, to.is_verified) {
            (false, false) => return Ok(connection),
            (false, true) => {
                tokio::spawn(connection.quit());
                return Err(Handover::deferred(
                    Reason::Tls,
                    format!("{host} offers no STARTTLS, which MTA-STS demands"),
                ));
            }
            (true, _) => {}
        }
        let config = if to.is_verified { &trust.verified } else { &trust.any_certificate };
        match connection.start_tls(config, host, &self.0.settings.hostname).await {
            Ok(connection) => Ok(connection),
            Err(failure @ Failure::Refused(_, Reply { code: 421, .. })) => Err(Handover::failed(failure, host)),
            Err(failure) if to.is_verified => Err(Handover::failed(failure, host).deferred_for(Reason::Tls)),
            // RFC 7435 §3: mail in the clear is better than no mail.
            Err(failure) => {
                tracing::info!(host, "STARTTLS failed, going on without it: {failure}");
                self.open_plain(host, ip).await
            }
        }
    }

    async fn open_plain(&self, host: &str, ip: IpAddr) -> Result<Connection, Handover> {
        let address = (ip, self.0.settings.mx_port).into();
        if self.0.silent.get(&ip).is_some() {
            let detail = format!("{host} ({address}): a connection timed out less than a minute ago");
            return Err(Handover { congested: true, ..Handover::deferred(Reason::Connection, detail) });
        }
        let stream = self.connect(address).await.map_err(|error| {
            if error.kind() == ErrorKind::TimedOut {
                self.0.silent.insert(ip, (), SILENCE_MEMORY);
            }
            Handover::broken(&error, &format!("{host} ({address})"))
        })?;
        Connection::open(stream, &self.0.settings.hostname).await.map_err(|failure| Handover::failed(failure, host))
    }
}

/// Whether asking another host would be useless, impolite, or a risk of delivering twice.
fn is_final((handover, stage): &Outcome) -> bool {
    let is_limited = handover.judgement.reason == Some(Reason::RateLimited);
    handover.transmitted
        || handover.withdrawn
        || match stage {
            None | Some(Stage::Connect) => false,
            Some(Stage::Mail) => !handover.is_deferred() || is_limited,
            Some(Stage::Rcpt | Stage::Data) => true,
        }
}

/// The most telling setback, a server's words before our own. It is permanent only if every host refused for good.
fn summarise(setbacks: Vec<Handover>) -> Option<Handover> {
    let may_pass = setbacks.iter().any(Handover::is_deferred);
    let congested = setbacks.iter().any(|setback| setback.congested);
    let best = Handover { congested, ..setbacks.into_iter().min_by_key(|setback| setback.smtp.is_none())? };
    Some(match best.judgement.reason {
        Some(reason) if may_pass => best.deferred_for(reason),
        _ => best,
    })
}
