//! A recipient's own copy: the addresses and links that lead back to them. Making it again gives the same message.

use bytes::Bytes;
use synapsea_core::address::{Address, Mailbox};
use synapsea_core::hosted::{HostedRelay, Rewriting};
use synapsea_core::id::RecipientId;
use synapsea_core::token::{Click, Open, Unsubscribe};

use crate::message::dkim::Coverage;
use crate::message::{Body, Placeholders, RelayStamp, Stamp, decode_name};
use crate::routing::Route;
use crate::service::Service;
use crate::store::domains::{DEFAULT_RETURN_PATH_LABEL, Domain, TrackingDns};
use crate::store::emails::Email;

/// The paths under `PUBLIC_URL`, each followed by a token. Sent mail holds them, so they never change.
pub const OPEN_PATH: &str = "/t/o/";
pub const CLICK_PATH: &str = "/t/c/";
pub const UNSUBSCRIBE_PATH: &str = "/t/u/";
/// Names the recipient to whoever reports on this copy.
pub fn token(service: &Service, recipient: RecipientId) -> String {
    service.store.keyring.tokens.mail_token(recipient)
}

/// Mail to the simulator may come from a domain that the project does not have.
fn return_path_domain(domain: Option<&Domain>, name: &str) -> String {
    domain.map_or_else(|| format!("{DEFAULT_RETURN_PATH_LABEL}.{name}"), Domain::return_path_domain)
}

/// `domain` is the one called `name`.
pub fn return_path(domain: Option<&Domain>, name: &str, token: &str) -> String {
    format!("b-{token}@{}", return_path_domain(domain, name))
}

/// Whether its links go to its own tracking host.
pub fn has_own_links(service: &Service, domain: &Domain) -> bool {
    match domain.tracking_dns {
        TrackingDns::Pending => false,
        TrackingDns::Pointed if service.config.is_public_url_secure() => {
            domain.tracking_host().is_some_and(|host| service.certificates.has_issued(&host, service.clock.now()))
        }
        TrackingDns::Pointed | TrackingDns::Secured => service.config.public_url.is_some(),
    }
}

pub fn can_sign(service: &Service, domain: &Domain) -> bool {
    service.signers.of(domain, Coverage::Full, &service.store.keyring).is_some()
}

pub(super) fn placeholders_of(email: &Email) -> Placeholders {
    if email.template.is_some() { Placeholders::Rendered } else { Placeholders::Written }
}

/// A display name from SMTP may hold anything, so only the address is read.
pub fn address_in(mailbox: &str) -> Option<Address> {
    let bracketed = || Address::parse(mailbox.rsplit('<').next()?.trim_end_matches('>')).ok();
    Mailbox::parse(mailbox).map(|mailbox| mailbox.address).ok().or_else(bracketed)
}

/// For the unsubscribe page. It is a part of the link, so it is short.
fn sender_name(email: &Email) -> String {
    const MAX_NAME: usize = 80;
    let Ok(Mailbox { name, address }) = Mailbox::parse(&email.from) else { return email.sender_domain.clone() };
    match name.map(decode_name).filter(|name| name.len() <= MAX_NAME) {
        Some(name) => format!("{name} ({})", address.domain().to_unicode()),
        None => address.domain().to_unicode(),
    }
}

/// It is signed if the project has the sender's domain. `address` is the recipient's.
pub fn make(
    service: &Service,
    email: &Email,
    recipient: RecipientId,
    address: &str,
    route: Option<&Route>,
    body: &Body,
) -> Vec<Bytes> {
    let (store, project) = (&service.store, email.project);
    let domain = store.directory().domain_named(project, &email.sender_domain);
    let own_host = domain.as_ref().filter(|domain| has_own_links(service, domain)).and_then(|it| it.tracking_host());
    let own_base = own_host.and_then(|host| service.config.public_url_at(&host));
    let (tokens, base) = (&store.keyring.tokens, own_base.as_deref().or(service.config.public_url.as_deref()));
    let token = token(service, recipient);

    let pixel_url = base.filter(|_| email.track_opens && body.html().is_some());
    let pixel_url = pixel_url.map(|base| format!("{base}{OPEN_PATH}{}", tokens.seal_open(Open { project, recipient })));
    let link = base.filter(|_| email.track_clicks).map(|base| {
        move |url: &str, links| {
            format!(
                "{base}{CLICK_PATH}{}",
                tokens.seal_click(&Click { project, recipient, links, url: url.to_owned() })
            )
        }
    });
    let unsubscribe_url = base.zip(email.list.clone()).map(|(base, list)| {
        let unsubscribe =
            Unsubscribe { project, recipient, list, address: address.to_owned(), sender: Some(sender_name(email)) };
        format!("{base}{UNSUBSCRIBE_PATH}{}", tokens.seal_unsubscribe(&unsubscribe))
    });
    let dialect = route.and_then(Route::hosted).map(HostedRelay::dialect);
    let relayed =
        route.filter(|route| route.relay.is_some()).and_then(|route| Some((route, Address::parse(address).ok()?)));
    let stamp = Stamp {
        message_id: &email.message_id,
        // It may have been accepted while the clock was ahead.
        date: email.scheduled_at.unwrap_or(email.id.created_at().min(service.clock.now())),
        complaint_address: &format!("c-{token}@{}", return_path_domain(domain.as_deref(), &email.sender_domain)),
        complaint_id: &token,
        unsubscribe_url: unsubscribe_url.as_deref(),
        placeholders: placeholders_of(email),
        list: email.list.as_deref(),
        kind: email.tags.first().or(email.list.as_ref()).map(String::as_str),
        sender_id: &format!("{:016x}", project.0)[..12],
        pixel_url: pixel_url.as_deref(),
        link: link.as_ref().map(|link| link as _),
        relay: relayed.as_ref().map(|(route, recipient)| RelayStamp {
            dialect,
            headers: &route.settings.headers,
            token: &token,
            recipient,
        }),
    };
    // A signature that the relay would break is left out; the relay signs for the domain itself.
    let coverage = match dialect.map_or(Rewriting::Nothing, |dialect| dialect.rewriting) {
        Rewriting::Nothing => Some(Coverage::Full),
        Rewriting::Headers => Some(Coverage::Lasting),
        Rewriting::Body => None,
    };
    let signer =
        domain.zip(coverage).and_then(|(domain, coverage)| service.signers.of(&domain, coverage, &store.keyring));
    body.copy(&stamp, signer.as_deref())
}
