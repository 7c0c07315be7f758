//! Delivery through a smart host.

use std::fmt;
use std::net::IpAddr;

use synapsea_core::reply::Stage;
use synapsea_core::verdict::Reason;

use super::egress::Origin;
use super::relay_url::{Encryption, Relay};
use super::{Blame, Content, Egress, Envelope, SmtpResult, Transport, blame};
use crate::smtp::client::{Connection, Offers, SmtpError, encrypt};

const MAX_ADDRESSES: usize = 4;

impl Transport {
    pub(super) async fn deliver_to_relay(
        &self,
        relay: &Relay,
        origin: Origin<'_>,
        envelope: Envelope<'_>,
        content: &impl Content,
    ) -> SmtpResult {
        let to = origin.pool_key(&relay.host, true);
        let result = match self.send_over_idle(&to, envelope, content).await {
            Some(result) => result,
            None => match Box::pin(self.open_relay(relay, origin)).await {
                Ok(connection) => self.send_over(connection, &to, envelope, content).await,
                Err(failure) => failure.at(Stage::Connect),
            },
        };
        blamed(result, &envelope.recipient.on_the_wire())
    }

    /// Logs in and names a sender, but sends nothing. Mail.ru judges the sender only once it has a recipient.
    pub async fn try_relay(&self, relay: &Relay, egress: &Egress, sender: &str) -> Result<Offers, SmtpResult> {
        let opened = self.open_relay(relay, egress.next_origin()).await;
        let mut connection = opened.map_err(|failure| blamed(failure.at(Stage::Connect), sender))?;
        let (tried, offers) = (connection.try_envelope(sender, sender).await, connection.offers);
        connection.quit().await;
        let refusal = match tried {
            Ok(()) => return Ok(offers),
            Err(SmtpError::Refused(stage, reply)) => SmtpResult::answered(stage, &reply, &relay.host).at(stage),
            Err(failure) => SmtpResult::failed(failure, &relay.host),
        };
        match blamed(refusal, sender) {
            SmtpResult { blame: Blame::Recipient, .. } => Ok(offers),
            failure => Err(failure),
        }
    }

    /// The operator chose the relay, so the address guard does not apply.
    async fn open_relay(&self, relay: &Relay, origin: Origin<'_>) -> Result<Connection, SmtpResult> {
        let host = &relay.host;
        let unresolved = |why: &dyn fmt::Display| SmtpResult::deferred(Reason::Dns, format!("{host}: {why}"));
        let addresses = self.0.dns.url_host(host).await.map_err(|error| unresolved(&error))?;
        let mut first_failure = None;
        for ip in addresses.into_iter().take(MAX_ADDRESSES) {
            match self.greet_relay(relay, origin, ip).await {
                // A failed login is not repeated at the other addresses: providers lock accounts for that.
                Ok(mut connection) => {
                    if let Some((user, password)) = &relay.login {
                        connection.log_in(user, password).await.map_err(|failure| SmtpResult::failed(failure, host))?;
                    }
                    return Ok(connection);
                }
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        Err(first_failure.unwrap_or_else(|| unresolved(&"the name has no address")))
    }

    /// A connection that is fit to carry a password.
    async fn greet_relay(&self, relay: &Relay, origin: Origin<'_>, ip: IpAddr) -> Result<Connection, SmtpResult> {
        let (host, config) = (&relay.host, &self.0.trust.verified);
        let greeted = async {
            let (stream, hostname) = self.connect(origin, (ip, relay.port).into()).await?;
            if relay.tls == Encryption::Implicit {
                return Connection::open(encrypt(stream, config, host).await?, hostname).await;
            }
            let connection = Connection::open(stream, hostname).await?;
            match relay.tls {
                Encryption::StartTls if connection.offers.starttls => {
                    connection.start_tls(config, host, hostname).await
                }
                _ if ip.is_loopback() => Ok(connection),
                _ => Err(std::io::Error::other("STARTTLS is not offered, and a relay off loopback needs it").into()),
            }
        };
        greeted.await.map_err(|failure| SmtpResult::failed(failure, host))
    }
}

/// What is not about the recipient keeps the mail queued, even with a 5xx code.
fn blamed(result: SmtpResult, recipient: &str) -> SmtpResult {
    match blame::of(&result, recipient) {
        Blame::Recipient => result,
        blame => {
            // Every message would fail the same way, and providers lock an account that keeps failing its login.
            let congested = result.congested || result.stage == Some(Stage::Connect);
            SmtpResult { blame, congested, ..result.deferred_for(Reason::Relay) }
        }
    }
}
