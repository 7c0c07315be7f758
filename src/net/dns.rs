//! DNS lookups that never confuse "there is none" with "we could not find out".

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{self, NetError};
use hickory_resolver::proto::op::{Query, ResponseCode};
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use hickory_resolver::{Hosts, TokioResolver, system_conf};

use super::tls;

/// The bound on one lookup, with all its retries and search domains.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DnsError {
    #[error("the name does not exist in DNS")]
    NoSuchName,
    #[error("the DNS lookup failed: {0}")]
    Unavailable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mx {
    pub preference: u16,
    /// In lower case, without the final dot; so a null MX is empty.
    pub host: String,
}

/// A name that exists without records of the wanted type gives an empty list.
#[derive(Clone)]
pub struct Dns {
    resolver: Arc<TokioResolver>,
    uncached: Arc<TokioResolver>,
    /// The resolver looks into the hosts file only for a name with the first search domain on it.
    hosts: Arc<Hosts>,
}

impl Dns {
    /// Asks `servers`, or the system's if there are none.
    pub fn new(servers: &[SocketAddr]) -> anyhow::Result<Self> {
        let (config, mut options) = if servers.is_empty() {
            system_conf::read_system_conf().context("cannot find the system's DNS servers; set SYNAPSEA_DNS_SERVERS")?
        } else {
            let mut options = ResolverOpts::default();
            options.use_hosts_file = ResolveHosts::Never;
            (ResolverConfig::from_name_servers(servers.iter().map(name_server).collect()), options)
        };
        options.try_tcp_on_error = true;
        options.cache_size = 8192;
        // Someone who has just mended a record should not wait for hours.
        options.positive_max_ttl = Some(Duration::from_secs(3600));
        options.negative_max_ttl = Some(Duration::from_secs(60));
        let resolver = build(config.clone(), options.clone())?;

        options.use_hosts_file = ResolveHosts::Never;
        options.cache_size = 0;
        options.positive_max_ttl = Some(Duration::ZERO);
        options.negative_max_ttl = Some(Duration::ZERO);
        Ok(Self {
            resolver,
            uncached: build(config, options)?,
            hosts: Arc::new(Hosts::from_system().unwrap_or_default()),
        })
    }

    /// Sees what the rest of the world sees now: no cache and no hosts file.
    pub fn uncached(&self) -> Self {
        Self { resolver: self.uncached.clone(), uncached: self.uncached.clone(), hosts: Arc::default() }
    }

    /// Each record with its strings joined.
    pub async fn txt(&self, name: &str) -> Result<Vec<String>, DnsError> {
        self.lookup(absolute(name)?, RecordType::TXT, |data| match data {
            RData::TXT(txt) => Some(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
            _ => None,
        })
        .await
    }

    /// The most preferred first, ties in the order of their names.
    pub async fn mx(&self, name: &str) -> Result<Vec<Mx>, DnsError> {
        let read = |data: &RData| match data {
            RData::MX(mx) => Some(Mx { preference: mx.preference, host: plain(&mx.exchange) }),
            _ => None,
        };
        let mut records = self.lookup(absolute(name)?, RecordType::MX, read).await?;
        records.sort_by(|a, b| (a.preference, &a.host).cmp(&(b.preference, &b.host)));
        Ok(records)
    }

    /// The name that this one is an alias of, and maybe those that follow from there.
    pub async fn cname(&self, name: &str) -> Result<Vec<String>, DnsError> {
        self.lookup(absolute(name)?, RecordType::CNAME, |data| match data {
            RData::CNAME(target) => Some(plain(target)),
            _ => None,
        })
        .await
    }

    pub async fn ptr(&self, ip: IpAddr) -> Result<Vec<String>, DnsError> {
        self.lookup(ip.into(), RecordType::PTR, |data| match data {
            RData::PTR(name) => Some(plain(name)),
            _ => None,
        })
        .await
    }

    /// The addresses of a full name, IPv4 first.
    pub async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, DnsError> {
        self.both_families(absolute(name)?).await
    }

    pub async fn ipv4_or_else_ipv6(&self, name: &str) -> Result<Vec<IpAddr>, DnsError> {
        match self.lookup(absolute(name)?, RecordType::A, RData::ip_addr).await {
            Ok(found) if found.is_empty() => self.lookup(absolute(name)?, RecordType::AAAA, RData::ip_addr).await,
            answer => answer,
        }
    }

    /// The addresses of a URL's host: a literal, a name in the hosts file, a full name, or a short one that the system's
    /// search list completes.
    pub async fn url_host(&self, host: &str) -> Result<Vec<IpAddr>, DnsError> {
        if let Ok(ip) = host.trim_matches(['[', ']']).parse() {
            return Ok(vec![ip]);
        }
        let name = Name::from_ascii(host).map_err(|_| DnsError::NoSuchName)?;
        let mut in_the_file = Vec::new();
        for kind in [RecordType::A, RecordType::AAAA] {
            if let Some(found) = self.hosts.lookup_static_host(&Query::query(name.clone(), kind)) {
                in_the_file.extend(found.answers().iter().filter_map(|record| record.data.ip_addr()));
            }
        }
        if in_the_file.is_empty() { self.both_families(name).await } else { Ok(in_the_file) }
    }

    pub(super) fn authenticator(&self) -> mail_auth::MessageAuthenticator {
        mail_auth::MessageAuthenticator(TokioResolver::clone(&self.resolver))
    }

    async fn both_families(&self, name: Name) -> Result<Vec<IpAddr>, DnsError> {
        let v4 = self.lookup(name.clone(), RecordType::A, RData::ip_addr);
        let v6 = self.lookup(name, RecordType::AAAA, RData::ip_addr);
        // Some name servers mishandle AAAA queries (RFC 4074), so either family's addresses are an answer.
        match tokio::join!(v4, v6) {
            (Ok(v4), Ok(v6)) => Ok([v4, v6].concat()),
            (Ok(found), Err(_)) | (Err(_), Ok(found)) if !found.is_empty() => Ok(found),
            (Err(error @ DnsError::Unavailable(_)), _) | (_, Err(error @ DnsError::Unavailable(_))) => Err(error),
            (Err(_), Err(_)) => Err(DnsError::NoSuchName),
            _ => Ok(Vec::new()),
        }
    }

    async fn lookup<T>(&self, name: Name, kind: RecordType, read: fn(&RData) -> Option<T>) -> Result<Vec<T>, DnsError> {
        // Boxed, because the resolver's large future would otherwise be part of every caller's.
        let lookup = Box::pin(tokio::time::timeout(LOOKUP_TIMEOUT, self.resolver.lookup(name, kind)));
        match lookup.await.unwrap_or(Err(NetError::Timeout)) {
            Ok(lookup) => Ok(lookup.answers().iter().filter_map(|record| read(&record.data)).collect()),
            Err(NetError::Dns(net::DnsError::NoRecordsFound(none))) => match none.response_code {
                ResponseCode::NoError => Ok(Vec::new()),
                ResponseCode::NXDomain => Err(DnsError::NoSuchName),
                code => Err(DnsError::Unavailable(code.to_string())),
            },
            Err(NetError::Dns(error)) => Err(DnsError::Unavailable(error.to_string())),
            Err(error) => Err(DnsError::Unavailable(error.to_string())),
        }
    }
}

fn name_server(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    for connection in &mut server.connections {
        connection.port = address.port();
    }
    server
}

fn build(config: ResolverConfig, options: ResolverOpts) -> anyhow::Result<Arc<TokioResolver>> {
    let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()).with_options(options);
    // DNS over TLS is never used, but without a configuration the resolver would load every system root for it.
    let unused = tls::client_builder()?.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
    Ok(Arc::new(builder.with_tls_config(unused).build().context("cannot start the DNS resolver")?))
}

/// RFC 5321 §2.3.5: names in mail are complete, so the search list must never be tried on them.
fn absolute(name: &str) -> Result<Name, DnsError> {
    let mut name = Name::from_ascii(name).map_err(|_| DnsError::NoSuchName)?;
    name.set_fqdn(true);
    Ok(name)
}

fn plain(name: &Name) -> String {
    name.to_ascii().trim_end_matches('.').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_short_name_is_found_in_the_hosts_file_without_a_query() {
        let mut hosts = Hosts::default();
        hosts.read_hosts_conf(&b"192.0.2.7 app app.shop.test\n2001:db8::7 app\n"[..]).unwrap();
        let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let dns = Dns { hosts: Arc::new(hosts), ..Dns::new(&[silent.local_addr().unwrap()]).unwrap() };
        let addresses = dns.url_host("App").await.unwrap();
        assert_eq!(addresses, ["192.0.2.7", "2001:db8::7"].map(|ip| ip.parse::<IpAddr>().unwrap()));
    }
}
