//! Every setting. Each is a flag and a variable; `docs/configuration.md` is the manual.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use strum::IntoEnumIterator;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::hosted::HostedRelay;
use synapsea_core::schedule::{Rate, Schedule, parse_duration};

use crate::keyring::SecretKey;
use crate::store::{Folder, Location, Mode};
use crate::transport::Relay;

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

/// Where an installation keeps its data. Every command that opens the database takes these.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct Storage {
    /// Development mode: all mail goes to the built-in simulator, and the data is kept apart
    #[arg(long, env = "SYNAPSEA_DEV", value_parser = clap::builder::BoolishValueParser::new())]
    pub dev: bool,
    /// The SQLite database and the generated secret key [default: ./synapsea-data; with --dev ./synapsea-dev-data]
    #[arg(long, env = "SYNAPSEA_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// postgres://… in place of SQLite, for several nodes
    #[arg(long, env = "SYNAPSEA_DATABASE_URL", value_name = "URL", hide_env_values = true, value_parser = postgres_url)]
    pub database_url: Option<String>,
    /// 64 hex digits that encrypt stored secrets and sign tokens; generated for SQLite, required with PostgreSQL
    #[arg(long, env = "SYNAPSEA_SECRET_KEY", value_name = "HEX", hide_env_values = true)]
    pub secret_key: Option<SecretKey>,
    /// A PEM file of further roots to trust, for PostgreSQL and every other server
    #[arg(long, env = "SYNAPSEA_EXTRA_CA", value_name = "FILE")]
    pub extra_ca: Option<PathBuf>,
}

impl Storage {
    pub fn mode(&self) -> Mode {
        if self.dev { Mode::Dev } else { Mode::Live }
    }

    pub fn folder(&self) -> Folder {
        let default = if self.dev { "synapsea-dev-data" } else { "synapsea-data" };
        Folder(self.data_dir.clone().unwrap_or_else(|| default.into()))
    }

    pub fn location(&self) -> Location {
        match &self.database_url {
            Some(url) => Location::Postgres { url: url.clone(), extra_ca: self.extra_ca.clone() },
            None => Location::Folder(self.folder()),
        }
    }
}

#[derive(Clone, clap::Parser)]
pub struct Config {
    #[command(flatten)]
    pub storage: Storage,
    /// Serve the API and the dashboard, and let no mail and no webhook out; for a copy of real data
    #[arg(long, env = "SYNAPSEA_HOLD", value_parser = clap::builder::BoolishValueParser::new())]
    pub hold: bool,
    /// With --dev: the API key, so that CI can know it beforehand
    #[arg(long, env = "SYNAPSEA_DEV_KEY", value_name = "KEY", requires = "dev", value_parser = token)]
    pub dev_key: Option<String>,
    /// How long finished emails, events and attempts are kept
    #[arg(long, env = "SYNAPSEA_RETENTION", value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
    pub retention: Duration,
    /// How long the bodies of finished emails are kept, if that is shorter
    #[arg(long, env = "SYNAPSEA_BODY_RETENTION", value_name = "TIME", value_parser = parse_duration)]
    pub body_retention: Option<Duration>,

    /// The API, the dashboard and tracking
    #[arg(long, env = "SYNAPSEA_HTTP_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    #[arg(help_heading = "Listeners")]
    pub http_listen: SocketAddr,
    /// The same over HTTPS
    #[arg(long, env = "SYNAPSEA_HTTPS_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub https_listen: Option<SocketAddr>,
    /// Only tracking, unsubscribing and relays' events, so that the rest can stay private
    #[arg(long, env = "SYNAPSEA_TRACKING_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub tracking_listen: Option<SocketAddr>,
    /// SMTP for bounces and complaints
    #[arg(long, env = "SYNAPSEA_INBOUND_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:2525")]
    #[arg(help_heading = "Listeners")]
    pub inbound_listen: SocketAddr,
    /// SMTP for applications, with STARTTLS if there is a certificate
    #[arg(long, env = "SYNAPSEA_SUBMISSION_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:2587")]
    #[arg(help_heading = "Listeners")]
    pub submission_listen: SocketAddr,
    /// SMTP for applications, with TLS from the first byte
    #[arg(long, env = "SYNAPSEA_SUBMISSION_TLS_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub submission_tls_listen: Option<SocketAddr>,
    /// Ranges whose applications may log in over SMTP without TLS, such as a container network
    #[arg(long, env = "SYNAPSEA_SUBMISSION_TRUSTED_NETWORKS", value_name = "CIDR", value_delimiter = ',')]
    #[arg(value_parser = network, help_heading = "Listeners")]
    pub submission_trusted_networks: Vec<IpNet>,
    /// Get and renew certificates from an ACME authority, under this contact address; it accepts the authority's terms
    #[arg(long, env = "SYNAPSEA_ACME_EMAIL", value_name = "ADDRESS", requires = "https_listen", value_parser = address)]
    #[arg(help_heading = "Listeners")]
    pub acme_email: Option<String>,

    /// That authority
    #[arg(long, env = "SYNAPSEA_ACME_DIRECTORY", value_name = "URL", default_value = LETS_ENCRYPT)]
    #[arg(value_parser = base_url, help_heading = "Listeners")]
    pub acme_directory: String,

    /// The certificate chain as PEM; it is read again when renewed
    #[arg(long, env = "SYNAPSEA_TLS_CERT", value_name = "FILE", requires = "tls_key", help_heading = "Listeners")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key as PEM
    #[arg(long, env = "SYNAPSEA_TLS_KEY", value_name = "FILE", requires = "tls_cert", help_heading = "Listeners")]
    pub tls_key: Option<PathBuf>,
    /// Reverse proxies whose X-Forwarded-For is believed
    #[arg(long, env = "SYNAPSEA_TRUSTED_PROXIES", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    #[arg(help_heading = "Listeners")]
    pub trusted_proxies: Vec<IpNet>,
    /// The most requests for each API key, such as 100/s
    #[arg(long, env = "SYNAPSEA_API_RATE_LIMIT", value_name = "RATE", help_heading = "Listeners")]
    pub api_rate_limit: Option<Rate>,

    /// The base of tracking and unsubscribe links and of a relay's events URL; without it nothing is tracked
    #[arg(long, env = "SYNAPSEA_PUBLIC_URL", value_name = "URL", value_parser = base_url, help_heading = "Tracking")]
    pub public_url: Option<String>,
    /// Leave the IP address and the user agent out of opens and clicks
    #[arg(long, env = "SYNAPSEA_HIDE_VISITORS", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(help_heading = "Tracking")]
    pub hide_visitors: bool,

    /// The name in EHLO, and the MX of every return path [default: the machine's]
    #[arg(long, env = "SYNAPSEA_HOSTNAME", value_name = "NAME", value_parser = host_name, help_heading = "Mail")]
    pub hostname: Option<String>,
    /// The addresses that mail is seen to come from, for SPF [default: those of the host name]
    #[arg(long, env = "SYNAPSEA_PUBLIC_IPS", value_name = "IP", value_delimiter = ',', value_parser = trimmed::<IpAddr>)]
    #[arg(help_heading = "Mail")]
    pub public_ips: Vec<IpAddr>,
    /// A name whose SPF record you keep; domains are told to include it, and need no change when the server moves
    #[arg(long, env = "SYNAPSEA_SPF_INCLUDE", value_name = "NAME", value_parser = dns_name, help_heading = "Mail")]
    pub spf_include: Option<String>,

    /// The local address to send from
    #[arg(long, env = "SYNAPSEA_SOURCE_IP", value_name = "IP", help_heading = "Mail")]
    pub source_ip: Option<IpAddr>,
    /// The port of receiving servers
    #[arg(long, env = "SYNAPSEA_MX_PORT", value_name = "PORT", default_value_t = 25, help_heading = "Mail")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub mx_port: u16,
    /// RFC 8461 leaves no choice of port, so there is no flag for it.
    #[arg(skip = 443_u16)]
    pub mta_sts_port: u16,
    /// This program, which reads workbooks in a process of its own.
    #[arg(skip = std::env::current_exe().unwrap_or_default())]
    pub program: PathBuf,
    /// Send through smtp://user:password@host:587 or smtps://…
    #[arg(long, env = "SYNAPSEA_RELAY_URL", value_name = "URL", hide_env_values = true, help_heading = "Mail")]
    pub relay_url: Option<Relay>,
    /// The hosted relay, if the URL's host does not tell: ses, mailgun, sendgrid, postmark, brevo, mailjet, resend,
    /// postbox or unisender
    #[arg(long, env = "SYNAPSEA_RELAY_PROVIDER", value_name = "NAME", value_parser = hosted_relay, help_heading = "Mail")]
    pub relay_provider: Option<HostedRelay>,
    /// Its signing key, public key or topic ARN, which its events must then be signed with
    #[arg(
        long,
        env = "SYNAPSEA_RELAY_EVENTS_SECRET",
        value_name = "TEXT",
        hide_env_values = true,
        help_heading = "Mail"
    )]
    pub relay_events_secret: Option<String>,
    /// What the relay gets in MAIL FROM: return_path, from, or one address [default: what it is known to take]
    #[arg(long, env = "SYNAPSEA_RELAY_ENVELOPE_SENDER", value_name = "SENDER", help_heading = "Mail")]
    pub relay_envelope_sender: Option<String>,
    /// When mail through the relay counts as delivered
    #[arg(
        long,
        env = "SYNAPSEA_RELAY_DELIVERED",
        value_name = "WHEN",
        default_value = "on-report",
        help_heading = "Mail"
    )]
    pub relay_delivered: RelayDelivered,
    /// The waits between attempts; the last one repeats
    #[arg(long, env = "SYNAPSEA_MAIL_RETRIES", value_name = "TIMES", default_value = "1m,5m,15m,30m,1h,2h,4h")]
    #[arg(help_heading = "Mail")]
    pub mail_retries: Schedule,
    /// How long temporary failures are retried
    #[arg(long, env = "SYNAPSEA_MAIL_LIFETIME", value_name = "TIME", default_value = "4d", value_parser = parse_duration)]
    #[arg(help_heading = "Mail")]
    pub mail_lifetime: Duration,
    /// Rates by receiving provider, such as mail.ru=60/h,google.com=10/m; * stands for each of the others
    #[arg(
        long,
        env = "SYNAPSEA_PROVIDER_LIMITS",
        value_name = "NAME=RATE",
        value_delimiter = ',',
        help_heading = "Mail"
    )]
    pub provider_limits: Vec<ProviderLimit>,

    /// The waits between attempts
    #[arg(long, env = "SYNAPSEA_WEBHOOK_RETRIES", value_name = "TIMES", default_value = "15s,30s,1m,2m,4m,8m,16m,32m")]
    #[arg(help_heading = "Webhooks")]
    pub webhook_retries: Schedule,
    /// How long an endpoint may take to answer
    #[arg(long, env = "SYNAPSEA_WEBHOOK_TIMEOUT", value_name = "TIME", default_value = "15s", value_parser = parse_duration)]
    #[arg(help_heading = "Webhooks")]
    pub webhook_timeout: Duration,

    /// The resolvers for every lookup [default: the system's]
    #[arg(long, env = "SYNAPSEA_DNS_SERVERS", value_name = "IP:PORT", value_delimiter = ',', value_parser = dns_server)]
    #[arg(help_heading = "Network")]
    pub dns_servers: Vec<SocketAddr>,
    /// Non-public ranges that endpoints, MX hosts and MTA-STS hosts may be in
    #[arg(long, env = "SYNAPSEA_ALLOW_NETWORKS", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    #[arg(help_heading = "Network")]
    pub allow_networks: Vec<IpNet>,

    /// How log lines are written
    #[arg(long, env = "SYNAPSEA_LOG_FORMAT", value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    pub log_format: LogFormat,
    /// error, warn, info or debug; debug has a line for every attempt
    #[arg(long, env = "SYNAPSEA_LOG_LEVEL", value_name = "LEVEL", default_value = "info", help_heading = "Logs")]
    pub log_level: tracing::Level,
}

impl Config {
    pub fn has_certificates(&self) -> bool {
        self.tls_cert.is_some() || self.acme_email.is_some()
    }

    /// That of the public URL, unless it is an IP address.
    pub fn public_host(&self) -> Option<String> {
        self.public_url.as_ref()?.parse::<url::Url>().ok()?.domain().map(str::to_owned)
    }

    pub fn is_public_url_secure(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
    }

    /// The public URL with another host in it.
    pub fn public_url_at(&self, host: &str) -> Option<String> {
        let mut url: url::Url = self.public_url.as_ref()?.parse().ok()?;
        url.set_host(Some(host)).ok()?;
        Some(url.as_str().trim_end_matches('/').to_owned())
    }

    /// What the CNAME of a tracking host points at.
    pub fn tracking_target(&self, hostname: &str) -> String {
        self.public_host().unwrap_or_else(|| hostname.to_owned())
    }

    /// Besides loopback. In development mode a key opens nothing of value, so any address may.
    pub fn networks_for_plain_logins(&self) -> Vec<IpNet> {
        if self.storage.dev {
            vec![Ipv4Net::default().into(), Ipv6Net::default().into()]
        } else {
            self.submission_trusted_networks.clone()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum RelayDelivered {
    OnReport,
    OnAccept,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone)]
pub struct ProviderLimit {
    /// The registrable domain of the provider's MX hosts; `None` for each provider that is not named.
    pub provider: Option<DomainName>,
    pub rate: Rate,
}

impl FromStr for ProviderLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, rate) = text.split_once('=').ok_or("write a provider and a rate, such as mail.ru=60/h")?;
        let provider = Some(name.trim()).filter(|&name| name != "*").map(DomainName::parse).transpose();
        let provider = provider.map_err(|problem| format!("{name:?} {problem}"))?;
        Ok(Self { provider, rate: rate.parse::<Rate>().map_err(|problem| problem.to_string())? })
    }
}

fn trimmed<T: FromStr>(text: &str) -> Result<T, T::Err> {
    text.trim().parse()
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    trimmed(text)
        .or_else(|_| trimmed::<IpAddr>(text).map(IpNet::from))
        .or(Err("write ranges such as 10.0.0.0/8,fd00::/8"))
}

pub(crate) fn dns_server(text: &str) -> Result<SocketAddr, &'static str> {
    trimmed(text)
        .or_else(|_| trimmed::<IpAddr>(text).map(|ip| (ip, 53).into()))
        .or(Err("write addresses such as 127.0.0.1:53"))
}

pub(crate) fn hosted_relay(text: &str) -> Result<HostedRelay, String> {
    let names = || HostedRelay::iter().map(|relay| relay.to_string()).collect::<Vec<_>>().join(", ");
    trimmed(text).map_err(|_| format!("write one of {}", names()))
}

fn host_name(text: &str) -> Result<String, String> {
    DomainName::parse(text.trim_end_matches('.'))
        .map(|name| name.to_string())
        .map_err(|problem| format!("it {problem}"))
}

/// It may have labels such as `_spf`, which a host's name may not.
fn dns_name(text: &str) -> Result<String, String> {
    let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
    if name.is_ascii() { host_name(&name.replace('_', "a")).map(|_| name) } else { host_name(&name) }
}

fn address(text: &str) -> Result<String, String> {
    Address::parse(text.trim()).map(|address| address.on_the_wire()).map_err(|problem| format!("it {problem}"))
}

fn token(text: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let is_fit = (1..=200).contains(&text.len()) && text.bytes().all(is_plain);
    is_fit.then(|| text.to_owned()).ok_or("write up to 200 Latin letters, digits, dots, hyphens and underscores")
}

fn postgres_url(text: &str) -> Result<String, &'static str> {
    let is_postgres = text.starts_with("postgres://") || text.starts_with("postgresql://");
    is_postgres
        .then(|| text.to_owned())
        .ok_or("write postgres://user:password@host/database, or leave it out for SQLite")
}

/// In ASCII, and without a final slash.
pub(crate) fn base_url(text: &str) -> Result<String, &'static str> {
    let is_plain = |url: &url::Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    (text.parse::<url::Url>().ok())
        .filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url) && url.as_str().len() <= 200)
        .map(|url| url.as_str().trim_end_matches('/').to_owned())
        .ok_or("write a short URL with no query, such as https://mail.example.com")
}
