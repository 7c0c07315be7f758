//! The one door for new mail, whether it comes by the API, by SMTP or from Synapsea itself.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use synapsea_core::address::Address;
use synapsea_core::id::{EmailId, ProjectId};

use super::{copy, labels, lanes, placement, simulator, sites};
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::keyring::sha256;
use crate::message::{Body, Invalid};
use crate::routing::Choice;
use crate::service::Service;
use crate::store::emails::{Addressing, Email, TemplateUse};
use crate::store::{Acceptance, Idempotency, MailLane, NewEmail, NewEmails, NewRecipient, Receipt};
use crate::transport::Site;

pub const MAX_RECIPIENTS: usize = 50;
/// An event may list every address, with each non-ASCII letter escaped.
const MAX_ADDRESSES_ESCAPED: usize = 24 * 1024;
const MAX_FROM: usize = 1024;
const MAX_IDEMPOTENCY_KEY: usize = 256;
const FURTHEST_SCHEDULE: Duration = Duration::from_hours(366 * 24);

/// What a caller asks to have sent.
pub struct Order {
    /// The sender as the caller gave it, name and all.
    pub from: String,
    pub sender: Address,
    pub recipients: Vec<Address>,
    pub addressing: Addressing,
    pub subject: String,
    pub body: Body,
    /// The caller's own, with its angle brackets.
    pub message_id: Option<String>,
    pub tags: Vec<String>,
    /// The text of a JSON object.
    pub metadata: Option<String>,
    pub list: Option<String>,
    pub track: Tracking,
    pub scheduled_at: Option<Timestamp>,
    pub expires_in: Option<Duration>,
    pub essential: bool,
    /// One of our own alerts, which causes no events.
    pub internal: bool,
    pub template: Option<TemplateUse>,
}

/// What is not said here follows the domain's setting.
#[derive(Debug, Clone, Copy, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tracking {
    pub opens: Option<bool>,
    pub clicks: Option<bool>,
}

/// Checks an order and makes it ready to be stored. This compresses the body, so keep a large one off async threads.
pub fn prepare(service: &Service, grant: Grant, order: Order) -> Result<NewEmail> {
    let project = grant.may(Action::Send)?;
    labels::within("from", order.from.len(), MAX_FROM)?;
    labels::check_subject(&order.subject)?;
    labels::check_tags(&order.tags)?;
    let can_link = service.config.public_url.is_some();
    if let Some(list) = &order.list {
        if order.essential {
            return Err(Error::invalid("essential", "cannot go with `list`: nobody subscribes to a login code"));
        }
        labels::check_list(list)?;
        if !can_link {
            return Err(Error::invalid(
                "list",
                "needs a link to unsubscribe by; set SYNAPSEA_PUBLIC_URL on the server",
            ));
        }
    }
    let recipients = distinct(order.recipients)?;

    let id = EmailId(service.store.database.new_id());
    let (directory, sender_domain) = (service.store.directory(), order.sender.domain().as_str());
    let domain = directory.domain_named(project, sender_domain);
    if grant.domain.is_some() && grant.domain != domain.as_ref().map(|domain| domain.id) {
        return Err(Error::NotPermitted(format!(
            "this key may send from one domain only, and {sender_domain} is not it"
        )));
    }
    if order.essential && !directory.may_send_essential(project) {
        return Err(Error::NotPermitted("this project may not send `essential` mail; leave that out".into()));
    }
    let (has_own_message_id, can_track) = (order.message_id.is_some(), can_link && !order.essential);
    let email = Email {
        id,
        project,
        message_id: order.message_id.unwrap_or_else(|| message_id(service, id, sender_domain)),
        from: order.from,
        sender_domain: sender_domain.to_owned(),
        subject: order.subject,
        addressing: order.addressing,
        tags: order.tags,
        metadata: labels::metadata(order.metadata.as_deref())?,
        list: order.list,
        track_opens: can_track
            && order.track.opens.unwrap_or(domain.as_ref().is_none_or(|domain| domain.open_tracking)),
        track_clicks: can_track
            && order.track.clicks.unwrap_or(domain.as_ref().is_none_or(|domain| domain.click_tracking)),
        internal: order.internal,
        scheduled_at: order.scheduled_at.map(|time| schedule(service, time)).transpose()?.flatten(),
        size: order.body.size(),
        expires_in: order.expires_in,
        essential: order.essential,
        resent_from: None,
        template: order.template,
    };
    if email.list.is_some() {
        order.body.check_placeholders(copy::placeholders_of(&email))?;
    }
    Ok(NewEmail { has_own_message_id, ..new_email(service, email, &order.body, recipients) })
}

pub(super) fn message_id(service: &Service, id: EmailId, sender_domain: &str) -> String {
    format!("<{}@{sender_domain}>", service.store.keyring.tokens.message_token(id))
}

pub(super) fn new_email(service: &Service, email: Email, body: &Body, recipients: Vec<Address>) -> NewEmail {
    NewEmail {
        body: body.to_stored(),
        needs_verified_domain: !recipients.iter().all(|address| simulator::takes(service, email.project, address)),
        recipients: recipients.into_iter().map(|address| new_recipient(service, &email, address)).collect(),
        email,
        has_own_message_id: false,
        resend: None,
    }
}

/// Stores and queues prepared emails, all or none. The answer comes after the commit.
pub async fn accept(
    service: &Service,
    project: ProjectId,
    emails: Vec<NewEmail>,
    idempotency: Option<Idempotency>,
) -> Result<Vec<Receipt>> {
    let first = emails.first().map(|new| new.email.id);
    match service.store.accept(NewEmails { project, emails, idempotency }).await? {
        Acceptance::Receipts(receipts) => {
            let is_new = receipts.first().map(|receipt| receipt.id) == first;
            service.metrics.accepted_emails.inc_by(if is_new { receipts.len() as u64 } else { 0 });
            Ok(receipts)
        }
        Acceptance::KeyWasUsedForAnotherRequest => Err(Error::KeyReused),
        Acceptance::OverDailyLimit(limit) => Err(Error::over_daily_limit(limit, service.clock.now())),
        Acceptance::ProjectDeleted => Err(Error::Forbidden),
    }
}

/// `request` is what must be the same in a repeat.
pub fn idempotency(key: &str, request: &[u8]) -> Result<Idempotency> {
    if !(1..=MAX_IDEMPOTENCY_KEY).contains(&key.chars().count()) {
        return Err(Error::invalid("Idempotency-Key", format!("must have from 1 to {MAX_IDEMPOTENCY_KEY} characters")));
    }
    Ok(Idempotency { key: key.to_owned(), fingerprint: sha256(request) })
}

/// `None` for a time that has come already.
pub fn schedule(service: &Service, time: Timestamp) -> Result<Option<Timestamp>> {
    let now = service.clock.now();
    if time > now + FURTHEST_SCHEDULE {
        return Err(Error::invalid("scheduled_at", "must be within a year from now"));
    }
    Ok(Some(time).filter(|&time| time > now))
}

/// Someone who is named twice gets one copy.
fn distinct(mut recipients: Vec<Address>) -> std::result::Result<Vec<Address>, Invalid> {
    let mut seen = HashSet::new();
    recipients.retain(|address| seen.insert(address.key()));
    let escaped = |address: &Address| address.as_str().len() * if address.as_str().is_ascii() { 1 } else { 3 };
    match recipients.len() {
        0 => Err(Invalid::new("to", "must name at least one address")),
        count if count > MAX_RECIPIENTS => Err(Invalid::new(
            "to",
            format!("with `cc` and `bcc` names {count} addresses; the limit is {MAX_RECIPIENTS}"),
        )),
        _ if recipients.iter().map(escaped).sum::<usize>() > MAX_ADDRESSES_ESCAPED => {
            Err(Invalid::new("to", "has addresses that are too long together; send to fewer at once"))
        }
        _ => Ok(recipients),
    }
}

fn new_recipient(service: &Service, email: &Email, address: Address) -> NewRecipient {
    let site = sites::recent(service, address.domain());
    let provider = site.as_ref().map_or_else(|| address.domain().as_str().into(), |site| site.provider.clone());
    let lane = if lanes::is_held_by_a_pause(service, email) {
        Some(MailLane::Paused { project: email.project })
    } else {
        simulator::lane(service, email.project, &address)
            .or_else(|| known_lane(service, email, &address, site.as_deref()))
    };
    NewRecipient { address, lane: lane.unwrap_or(MailLane::Lookup), provider }
}

/// Accepting never waits for DNS. A way that is not known, or may have changed by the email's time, is found then.
fn known_lane(service: &Service, email: &Email, address: &Address, site: Option<&Site>) -> Option<MailLane> {
    let routing = service.routing();
    let rule = placement::known_rule(service, &routing, email, address.domain()).ok()?;
    match routing.choose(rule.routes.iter().map(|name| &**name), service.clock.now()) {
        _ if email.scheduled_at.is_some() => None,
        Choice::Ready(route) if route.relay.is_some() => Some(MailLane::Relay { route: route.name.clone() }),
        Choice::Ready(route) => Some(lanes::of_site(service, route, site?)),
        Choice::Resting(_) => Some(lanes::stalled(&routing, &rule.routes)),
        Choice::None => Some(lanes::held(&routing, &rule.routes)),
    }
}
