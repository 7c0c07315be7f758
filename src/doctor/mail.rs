//! What receiving servers see of us: the host's name and addresses, and each domain's records.

use std::net::IpAddr;

use futures_util::{StreamExt, stream};

use super::storage::Installation;
use super::{Diagnosis, Grade, Topic};
use crate::config::Config;
use crate::domains::{expected, spf_needs};
use crate::net::dns::{Dns, DnsError};
use crate::net::guard::is_public;
use crate::net::records::{CheckedRecord, Record, Status, check_spf_include};
use crate::routing::Routing;
use crate::service::Network;
use crate::store::domains::Domain;

const DOMAINS_AT_ONCE: usize = 16;
const MEND_DNS: &str = "check this host's resolver, or name a working one in SYNAPSEA_DNS_SERVERS, and run this again";

fn listed<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

/// Forward DNS, and reverse DNS for each address that sends directly. With hosted relays alone, nobody asks for either.
pub async fn host(config: &Config, network: &Network, routing: &Routing) -> Vec<Diagnosis> {
    if !routing.needs_inbound_port() {
        return Vec::new();
    }
    let (topic, name, dns) = (Topic("host name"), &network.hostname, network.dns.uncached());
    if !name.contains('.') {
        let fix = "set SYNAPSEA_HOSTNAME to a name that points at this host, such as mail.example.com";
        return vec![topic.failure(format!("{name} is not a full domain name"), fix)];
    }
    let publish = format!("publish an A record for {name} with this host's public address, or set SYNAPSEA_HOSTNAME");
    let addresses = match dns.addresses(name).await {
        Ok(found) if !found.is_empty() => found,
        Err(error @ DnsError::Unavailable(_)) => return vec![topic.failure(format!("{name}: {error}"), MEND_DNS)],
        _ => return vec![topic.failure(format!("{name} has no address in DNS"), publish)],
    };
    let seen = format!("{name} points at {}", listed(&addresses));
    let mut findings = vec![match network.guard.filter(addresses.clone()) {
        Ok(_) => topic.fine(seen),
        Err(_) => topic.failure(format!("{seen}, which other mail servers cannot reach"), publish),
    }];
    let direct = routing.routes.iter().filter(|route| route.relay.is_none() && routing.is_in_use(route));
    let direct: Vec<_> = direct.map(|route| &route.egress.sources).collect();
    if direct.iter().any(|sources| sources.is_empty()) {
        let own = addresses.into_iter().filter(IpAddr::is_ipv4).collect();
        for &ip in if config.public_ips.is_empty() { &own } else { &config.public_ips } {
            findings.push(reverse(&dns, name, ip).await);
        }
    }
    for source in direct.into_iter().flatten() {
        // Behind NAT, receivers see the address that the name has.
        let named =
            if is_public(source.ip) { Vec::new() } else { dns.addresses(&source.hostname).await.unwrap_or_default() };
        findings.push(reverse(&dns, &source.hostname, named.first().copied().unwrap_or(source.ip)).await);
    }
    findings
}

/// Receivers want a PTR name that leads back to the address, and like it to be the name in EHLO.
async fn reverse(dns: &Dns, hostname: &str, ip: IpAddr) -> Diagnosis {
    let topic = Topic("reverse DNS");
    let fix = format!("set the PTR record of {ip} to {hostname}; that is done in your hosting provider's panel");
    let names = match dns.ptr(ip).await {
        Ok(names) if !names.is_empty() => names,
        Err(error @ DnsError::Unavailable(_)) => return topic.failure(format!("{ip}: {error}"), MEND_DNS),
        _ => return topic.failure(format!("{ip} has no PTR record, so Gmail and others refuse its mail"), fix),
    };
    let name = names.iter().find(|name| *name == hostname).unwrap_or(&names[0]);
    let seen = format!("{ip} is named {name}");
    match (dns.addresses(name).await.map(|addresses| addresses.contains(&ip)), name == hostname) {
        (Err(error @ DnsError::Unavailable(_)), _) => topic.failure(format!("{name}: {error}"), MEND_DNS),
        (Ok(true), true) => topic.fine(seen),
        (Ok(true), false) => {
            topic.warning(format!("{seen}, but greets as {hostname}, which spam filters dislike"), fix)
        }
        (_, is_ours) => {
            let publish = format!("publish {ip} as an address of {hostname}, or correct SYNAPSEA_PUBLIC_IPS");
            topic.failure(format!("{seen}, which does not point back at it"), if is_ours { publish } else { fix })
        }
    }
}

pub async fn spf_include(config: &Config, network: &Network, routing: &Routing) -> Option<Diagnosis> {
    let checked = check_spf_include(&spf_needs(config, &network.hostname, routing.all_senders()), &network.dns).await?;
    let topic = Topic("SPF include");
    let fine = topic.fine(format!("{} allows every way out", checked.record.name));
    Some(fault(topic, checked).unwrap_or(fine))
}

pub async fn domains(
    config: &Config,
    network: &Network,
    routing: &Routing,
    installation: &Installation,
) -> Vec<Diagnosis> {
    // Having no database to read is a finding of its own.
    let Some(domains) = &installation.domains else { return Vec::new() };
    if domains.is_empty() {
        let fix = "add the domain that you send from, in the dashboard or with POST /v1/domains";
        return vec![Topic("domains").warning("there are none, so only simulator.test takes mail", fix)];
    }
    let checks = stream::iter(domains).map(|one| domain(config, network, routing, installation, one));
    checks.buffered(DOMAINS_AT_ONCE).concat().await
}

async fn domain(
    config: &Config,
    network: &Network,
    routing: &Routing,
    installation: &Installation,
    domain: &Domain,
) -> Vec<Diagnosis> {
    let project_of = |domain: &Domain| {
        let project = installation.projects.iter().find(|project| project.id == domain.project);
        format!("the project {:?}", project.map_or("", |project| &project.name))
    };
    let topic = match installation.projects.len() {
        ..=1 => format!("domain {}", domain.name),
        _ => format!("domain {} of {}", domain.name, project_of(domain)),
    };
    let topic = Topic(&topic);
    if let Some(rival) = domain.rival(installation.domains.iter().flatten()) {
        let standing = if rival.verified { "has verified" } else { "has added" };
        return vec![topic.warning(
            format!("it is not verified, so it sends nothing, and {} {standing} {}", project_of(rival), rival.name),
            "unless this project is meant to send in that domain's name, remove the domain from it",
        )];
    }
    let checked = expected(config, &network.hostname, routing, domain).check(&network.dns).await;
    let mut findings: Vec<_> = checked.into_iter().filter_map(|checked| fault(topic, checked)).collect();
    if findings.iter().all(|finding| finding.grade != Grade::Failure) {
        let verify = format!("press Check now in the dashboard, or call POST /v1/domains/{}/verify", domain.id);
        let verdict = if domain.verified {
            topic.fine("it is verified, and its required records are in place")
        } else {
            topic.failure("its records are in place, but it has not been verified since", verify)
        };
        findings.insert(0, verdict);
    }
    findings
}

fn fault(topic: Topic<'_>, CheckedRecord { record, status, problem, .. }: CheckedRecord) -> Option<Diagnosis> {
    let Record { purpose, kind, name, value, priority, required } = record;
    let priority = priority.map(|priority| format!(" with priority {priority}")).unwrap_or_default();
    let fix = match status {
        Status::Verified => return None,
        Status::Unknown => MEND_DNS.to_owned(),
        Status::Missing | Status::Wrong => format!("publish at {name} the {kind} record{priority}: {value}"),
    };
    let seen = format!("{purpose}: {}", problem.map(|fault| fault.to_string()).unwrap_or_default());
    Some(if required { topic.failure(seen, fix) } else { topic.warning(seen, fix) })
}
