//! Delivery through a smart host. Its troubles with us keep the mail queued, and never count against a recipient.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Instant;

use percent_encoding::percent_decode_str;
use synapsea_core::reply::Stage;
use synapsea_core::verdict::{Reason, Verdict};
use url::{Host, Url};

use super::pool::PoolKey;
use super::trouble::News;
use super::{Envelope, SmtpResult, Source, Transport};
use crate::smtp::client::{Connection, encrypt};

const MAX_ADDRESSES: usize = 4;

/// How relays word a refusal of us, our sender or our account, at a stage where it could pass for the recipient's.
const ABOUT_US: &[&str] = &[
    "access denied",
    "relaying",
    "relay not permitted",
    "unable to relay",
    "not permitted to relay",
    "authenticat",
    "client host",
    "helo command",
    "sender address",
    "sender is not",
    "sender rejected",
    "sender verif",
    "sender identity",
    "from address",
    "sendasdenied",
    "send as",
    "not verified",
    "sandbox",
    "sending quota",
    "sending limit",
    "sending paused",
    "sending suspended",
    "sending disabled",
    "daily",
    "credits",
    "your account",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Encryption {
    Implicit,
    /// Verified wherever it is offered, and demanded off loopback.
    StartTls,
    /// For a local Postfix with the self-signed certificate of its package.
    Off,
}

/// `smtp://user:password@host:587` or `smtps://…`. It never shows its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Relay {
    host: String,
    port: u16,
    tls: Encryption,
    login: Option<(String, String)>,
}

/// The messages never quote the URL, which may hold a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RelayUrlError {
    #[error("expected smtp://user:password@host:587 or smtps://user:password@host:465")]
    Shape,
    #[error("the user name needs a password after a colon, and both must be UTF-8")]
    Login,
    #[error("the only option is ?tls=off, for an smtp:// relay on loopback")]
    Option,
}

impl FromStr for Relay {
    type Err = RelayUrlError;

    fn from_str(text: &str) -> Result<Self, RelayUrlError> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(RelayUrlError::Shape)?;
        // Split by hand, so that a password pasted with its `@`, `/` or `#` unescaped still works.
        let (login, server) = rest.rsplit_once('@').map_or((None, rest), |(login, server)| (Some(login), server));
        let url = Url::parse(&format!("{scheme}://{server}")).map_err(|_| RelayUrlError::Shape)?;
        let host = match Host::parse(url.host_str().unwrap_or_default()) {
            Ok(Host::Ipv6(ip)) => ip.to_string(),
            Ok(host) => host.to_string(),
            Err(_) => return Err(RelayUrlError::Shape),
        };
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let (tls, default_port) = match (url.scheme(), url.path(), url.query()) {
            ("smtps", "" | "/", None) => (Encryption::Implicit, 465),
            ("smtp", "" | "/", None) => (Encryption::StartTls, if login.is_some() { 587 } else { 25 }),
            ("smtp", "" | "/", Some("tls=off")) if is_local => (Encryption::Off, 25),
            ("smtp" | "smtps", "" | "/", Some(_)) => return Err(RelayUrlError::Option),
            _ => return Err(RelayUrlError::Shape),
        };
        let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
        let login = login.map(|login| {
            let pair = login.split_once(':').and_then(|(user, password)| decode(user).zip(decode(password)));
            pair.ok_or(RelayUrlError::Login)
        });
        Ok(Self { host, port: url.port().unwrap_or(default_port), tls, login: login.transpose()? })
    }
}

impl fmt::Display for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        let scheme = if self.tls == Encryption::Implicit { "smtps" } else { "smtp" };
        if host.contains(':') { write!(f, "{scheme}://[{host}]:{port}") } else { write!(f, "{scheme}://{host}:{port}") }
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Transport {
    pub fn relay(&self) -> Option<&Relay> {
        self.0.settings.relay.as_ref()
    }

    /// Why the relay last failed us, until it takes a message again.
    pub fn relay_trouble(&self) -> Option<String> {
        self.0.relay_trouble.lock().current.clone()
    }

    pub(super) async fn deliver_to_relay(
        &self,
        relay: &Relay,
        envelope: Envelope<'_>,
        source: &impl Source,
    ) -> SmtpResult {
        let to = PoolKey { host: relay.host.clone(), is_verified: true };
        let result = match self.send_over_idle(&to, envelope, source).await {
            Some(result) => result,
            None => match Box::pin(self.open_relay(relay)).await {
                Ok(connection) => self.send_over(connection, &to, envelope, source).await,
                Err(failure) => failure.at(Stage::Connect),
            },
        };
        let trouble = is_own_trouble(&result, &envelope.recipient.on_the_wire()).then(|| result.explanation());
        if trouble.is_some() || result.judgement.verdict == Verdict::Delivered {
            match self.0.relay_trouble.lock().note(trouble.clone(), Instant::now()) {
                Some(News::Began) => {
                    tracing::warn!(%relay, trouble, "the relay does not take our mail, which stays queued");
                }
                Some(News::Ended) => tracing::info!(%relay, "the relay takes our mail again"),
                None => {}
            }
        }
        match trouble {
            // Every message would fail the same way, and providers lock an account that keeps failing its login.
            Some(_) if result.stage == Some(Stage::Connect) => {
                SmtpResult { congested: true, ..result.deferred_for(Reason::Relay) }
            }
            Some(_) => result.deferred_for(Reason::Relay),
            None => result,
        }
    }

    /// The operator chose the relay, so the address guard does not apply.
    pub(super) async fn open_relay(&self, relay: &Relay) -> Result<Connection, SmtpResult> {
        let host = &relay.host;
        let unresolved = |why: &dyn fmt::Display| SmtpResult::deferred(Reason::Dns, format!("{host}: {why}"));
        let addresses = self.0.dns.url_host(host).await.map_err(|error| unresolved(&error))?;
        let mut first_failure = None;
        for ip in addresses.into_iter().take(MAX_ADDRESSES) {
            match self.greet_relay(relay, ip).await {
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
    async fn greet_relay(&self, relay: &Relay, ip: IpAddr) -> Result<Connection, SmtpResult> {
        let (host, hostname, config) = (&relay.host, &self.0.settings.hostname, &self.0.trust.verified);
        let greeted = async {
            let stream = self.connect((ip, relay.port).into()).await?;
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

/// Whether a failure is between us and the relay, rather than about this recipient or this message.
fn is_own_trouble(result: &SmtpResult, recipient: &str) -> bool {
    if result.judgement.verdict == Verdict::Delivered || result.withdrawn {
        return false;
    }
    let reason = result.judgement.reason;
    let (Some(smtp), Some(Stage::Rcpt | Stage::Data)) = (&result.smtp, result.stage) else {
        return !matches!(reason, Some(Reason::MessageTooLarge | Reason::Smtputf8Unsupported));
    };
    // The words of an address, such as daily@ or sandbox.example.com, say nothing about the cause.
    let words = smtp.reply.split_whitespace().filter(|word| !word.contains('@')).collect::<Vec<_>>();
    let words = words.join(" ").to_lowercase();
    let enhanced_code = smtp.enhanced_code.as_deref().unwrap_or_default();

    // "Account disabled" is about our account, unless the code or the recipient's address says that it is their mailbox.
    let has_a_mailbox_code = matches!(enhanced_code.split('.').nth(1), Some("1" | "2"));
    let names_a_mailbox = has_a_mailbox_code || smtp.reply.to_lowercase().contains(&recipient.to_lowercase());
    let may_be_our_account = if result.judgement.verdict == Verdict::Bounced {
        result.stage == Some(Stage::Data) || reason == Some(Reason::MailboxClosed)
    } else {
        words.contains("account") && reason != Some(Reason::MailboxFull)
    };
    let is_our_account = may_be_our_account && !names_a_mailbox;

    let is_our_session = matches!(smtp.code, Some(421 | 454 | 530 | 534 | 535 | 538));
    let is_our_sender = matches!(enhanced_code, "5.1.7" | "5.1.8" | "5.4.1" | "5.4.5" | "5.7.8");
    let is_our_standing =
        matches!(reason, Some(Reason::RateLimited | Reason::Authentication | Reason::Blocklist | Reason::Tls));
    let is_our_quota = words.contains("quota") && !words.contains("mailbox") && enhanced_code != "5.2.2";
    let says_so = ABOUT_US.iter().any(|phrase| words.contains(phrase));
    is_our_account || is_our_session || is_our_sender || is_our_standing || is_our_quota || says_so
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::smtp::client::Reply;

    #[test]
    fn a_password_is_read_escaped_or_bare_and_never_shown() {
        for url in ["smtp://me%40a.test:p%40ss%3Aw%2Frd@Relay.test", "smtp://me@a.test:p@ss:w/rd@relay.test:587/"] {
            let relay: Relay = url.parse().unwrap();
            assert_eq!(relay.login, Some(("me@a.test".into(), "p@ss:w/rd".into())));
            assert_eq!(format!("{relay} {relay:?}"), "smtp://relay.test:587 smtp://relay.test:587");
        }
        assert_eq!("smtps://[::1]".parse::<Relay>().unwrap().to_string(), "smtps://[::1]:465");
        for (url, error) in [
            ("relay.test:25", RelayUrlError::Shape),
            ("http://relay.test", RelayUrlError::Shape),
            ("smtp://", RelayUrlError::Shape),
            ("smtp://me@relay.test", RelayUrlError::Login),
            ("smtp://relay.test?tls=off", RelayUrlError::Option),
        ] {
            assert_eq!(url.parse::<Relay>(), Err(error), "{url}");
        }
    }

    #[test]
    fn the_relays_troubles_are_told_from_the_recipients() {
        for (stage, text, is_own) in [
            (Stage::Mail, "550 5.1.0 No such user", true),
            (Stage::Rcpt, "554 5.7.1 <a@a.test>: Relay access denied", true),
            (Stage::Rcpt, "550 5.1.0 <b@b.test>: Sender address rejected: User unknown in local recipient table", true),
            (Stage::Data, "550 5.4.5 Quota exceeded", true),
            (Stage::Data, "550 Monthly quota exceeded", true),
            (Stage::Data, "554 Message rejected: Email address is not verified", true),
            (Stage::Data, "554 Message rejected: Sending suspended for this account", true),
            (Stage::Data, "550 5.7.60 Client does not have permissions to send as this sender", true),
            (Stage::Data, "550 5.7.1 Account disabled", true),
            (Stage::Data, "550 Account locked", true),
            (Stage::Rcpt, "550 5.7.1 This account has been deactivated", true),
            (Stage::Rcpt, "550 5.2.1 This account has been deactivated", false),
            (Stage::Data, "550 5.7.1 Account disabled, contact support@relay.test", true),
            (Stage::Rcpt, "550 5.7.1 Account <orders@shop.test> has been disabled", true),
            (Stage::Rcpt, "550 5.7.1 Account <daily@a.test> has been disabled", false),
            (Stage::Rcpt, "550 No such user", false),
            (Stage::Mail, "552 5.3.4 Message size exceeds fixed limit", false),
            (
                Stage::Rcpt,
                "550 5.1.1 <daily@a.test>: Recipient address rejected: User unknown in relay recipient table",
                false,
            ),
            (Stage::Rcpt, "552 5.2.2 Over quota", false),
            (Stage::Data, "554 5.7.1 Message contains a virus", false),
        ] {
            let reply = Reply { code: text[..3].parse().unwrap(), text: text.into() };
            assert_eq!(
                is_own_trouble(&SmtpResult::answered(stage, &reply, "relay.test").at(stage), "Daily@a.test"),
                is_own,
                "{text}"
            );
        }
    }
}
