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
use crate::store::domains::Domain;
use crate::store::emails::Email;

/// The paths under `PUBLIC_URL`, each followed by a token. Sent mail holds them, so they never change.
pub const OPEN_PATH: &str = "/t/o/";
pub const CLICK_PATH: &str = "/t/c/";
pub const UNSUBSCRIBE_PATH: &str = "/t/u/";
/// Put before a sending domain, this makes the domain of its return paths and complaint addresses.
pub const BOUNCES: &str = "bounces.";

/// Names the recipient to whoever reports on this copy.
pub fn token(service: &Service, recipient: RecipientId) -> String {
    service.store.keyring.tokens.mail_token(recipient)
}

pub fn return_path(sender_domain: &str, token: &str) -> String {
    format!("b-{token}@{BOUNCES}{sender_domain}")
}

pub fn can_sign(service: &Service, domain: &Domain) -> bool {
    service.signers.of(domain, Coverage::Full, &service.store.keyring).is_some()
}

pub(super) fn placeholders_of(email: &Email) -> Placeholders {
    if email.template.is_some() { Placeholders::Rendered } else { Placeholders::Written }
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
    let (tokens, base) = (&store.keyring.tokens, service.config.public_url.as_deref());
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
        complaint_address: &format!("c-{token}@{BOUNCES}{}", email.sender_domain),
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
    let domain = store.directory().domain_named(project, &email.sender_domain);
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
