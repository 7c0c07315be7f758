//! A recipient's own copy: the addresses and links that lead back to them. Making it again gives the same message.

use bytes::Bytes;
use synapsea_core::id::RecipientId;
use synapsea_core::token::{Click, Open, Unsubscribe};

use crate::message::{Body, Stamp};
use crate::service::Service;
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

pub fn return_path(email: &Email, token: &str) -> String {
    format!("b-{token}@{BOUNCES}{}", email.sender_domain)
}

/// It is signed if the project has the sender's domain. `address` is the recipient's.
pub fn make(service: &Service, email: &Email, recipient: RecipientId, address: &str, body: &Body) -> Vec<Bytes> {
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
        let unsubscribe = Unsubscribe { project, recipient, list, address: address.to_owned() };
        format!("{base}{UNSUBSCRIBE_PATH}{}", tokens.seal_unsubscribe(&unsubscribe))
    });
    let stamp = Stamp {
        message_id: &email.message_id,
        // It may have been accepted while the clock was ahead.
        date: email.scheduled_at.unwrap_or(email.id.created_at().min(service.clock.now())),
        complaint_address: &format!("c-{token}@{BOUNCES}{}", email.sender_domain),
        complaint_id: &token,
        unsubscribe_url: unsubscribe_url.as_deref(),
        list: email.list.as_deref(),
        kind: email.tags.first().or(email.list.as_ref()).map(String::as_str),
        sender_id: &format!("{:016x}", project.0)[..12],
        pixel_url: pixel_url.as_deref(),
        link: link.as_ref().map(|link| link as _),
    };
    let domain = store.directory().domain_named(project, &email.sender_domain);
    let signer = domain.and_then(|domain| service.signers.of(&domain, &store.keyring));
    body.copy(&stamp, signer.as_deref())
}
