//! Sending an email again, as a new one with the same content: at once, or for many in the background.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use synapsea_core::address::{Address, Mailbox};
use synapsea_core::id::{EmailId, RecipientId};
use synapsea_core::progress::Status;

use super::accept::{accept, message_id, new_email};
use super::emails;
use crate::error::{Error, Result, quoted};
use crate::fair::{Class, Flow};
use crate::grant::{Action, Grant};
use crate::message::Body;
use crate::service::Service;
use crate::store::emails::{Addressing, Email, Recipient};
use crate::store::resends::{Resend, ResendFilter};
use crate::store::{Idempotency, NewEmail, Receipt};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// What the background work stores at once. Fresh mail waits for no more than that.
const STEP_RECIPIENTS: usize = 100;
const STEP_BYTES: usize = 4 << 20;

/// To all its recipients, or to those of them in `to`.
pub async fn one(
    service: &Arc<Service>,
    grant: Grant,
    id: EmailId,
    to: Option<&[Address]>,
    idempotency: Option<Idempotency>,
) -> Result<Receipt> {
    let found = emails::find_outcomes(service, grant, id).await?;
    let (email, mut recipients) = (found.email, found.recipients);
    if let Some(to) = to {
        let key_of = |recipient: &Recipient| Address::parse(&recipient.address).ok().map(|address| address.key());
        let is_a_stranger = |address: &&Address| !recipients.iter().any(|one| key_of(one) == Some(address.key()));
        if let Some(stranger) = to.iter().find(is_a_stranger) {
            let problem = format!("has {}, to whom this email was not sent", quoted(stranger.as_str()));
            return Err(Error::invalid("to", problem));
        }
        recipients.retain(|recipient| to.iter().any(|address| Some(address.key()) == key_of(recipient)));
        if recipients.is_empty() {
            return Err(Error::invalid("to", "is empty; leave it out to send to all the recipients"));
        }
    }
    let project = email.project;
    let new = copy_of(service, email, recipients, Class::Urgent).await?;
    accept(service, project, vec![new], idempotency).await?.pop().ok_or(Error::KeyReused)
}

/// Counts the recipients who will be sent to again.
pub async fn many(service: &Service, grant: Grant, filter: &ResendFilter, dry_run: bool) -> Result<u64> {
    let project = grant.may(Action::Manage)?;
    if !matches!(filter.status, Status::Rejected | Status::Failed) {
        return Err(Error::invalid("status", "must be rejected or failed"));
    }
    if dry_run {
        return Ok(service.store.count_resendable(project, filter).await?);
    }
    if let Some(limit) =
        service.store.refresh_directory().await?.controls(project).and_then(|controls| controls.daily_limit)
    {
        let recipients = service.store.count_resendable(project, filter).await?;
        if recipients > 0 && !service.store.count_in_advance(project, recipients, limit).await? {
            return Err(Error::over_daily_limit(limit, service.clock.now()));
        }
    }
    Ok(service.store.mark_for_resending(project, filter).await?)
}

pub async fn keep_resending(service: Arc<Service>) {
    loop {
        if !resend_some(&service).await.unwrap_or(false) {
            service.clock.sleep(BETWEEN_LOOKS).await;
        }
    }
}

/// `false` if nobody is waiting.
async fn resend_some(service: &Arc<Service>) -> Result<bool> {
    let (mut copies, mut bytes) = (Vec::new(), 0);
    let waiting = service.store.waiting_resends(None, STEP_RECIPIENTS).await?;
    for of_one_email in waiting.chunk_by(|one, other| one.email == other.email) {
        let Some(copy) = bulk_copy(service, of_one_email).await? else {
            service.store.drop_resends(of_one_email).await?;
            continue;
        };
        bytes += copy.body.len();
        copies.push(copy);
        if bytes >= STEP_BYTES {
            break;
        }
    }
    try_join_all(copies.into_iter().map(|copy| accept(service, copy.email.project, vec![copy], None))).await?;
    Ok(!waiting.is_empty())
}

/// It has only the time that its original had left. `None` if there is nothing to send.
async fn bulk_copy(service: &Arc<Service>, waiting: &[RecipientId]) -> Result<Option<NewEmail>> {
    let Some(found) = service.store.email(waiting[0].email).await? else { return Ok(None) };
    let (mut email, mut recipients) = (found.email, found.recipients);
    if service.store.directory().controls(email.project).is_none() {
        return Ok(None);
    }
    recipients.retain(|recipient| waiting.contains(&recipient.id));
    if let Some(expiry) = email.expires_at() {
        let Ok(left) = expiry.duration_since(service.clock.now()).try_into() else { return Ok(None) };
        email.expires_in = Some(left);
    }
    match copy_of(service, email, recipients, Class::Bulk).await {
        Err(Error::Purged) => Ok(None),
        copy => copy.map(Some),
    }
}

async fn copy_of(
    service: &Arc<Service>,
    original: Email,
    recipients: Vec<Recipient>,
    class: Class,
) -> Result<NewEmail> {
    let addresses: Vec<Address> = recipients.iter().filter_map(|one| Address::parse(&one.address).ok()).collect();
    let resend = Resend { recipients: recipients.iter().map(|one| one.id).collect(), is_bulk: class == Class::Bulk };
    let stored = service.store.body(original.id).await?.ok_or(Error::Purged)?;
    let (flow, shared) = (Flow { project: original.project, class }, service.clone());
    let make = move || {
        let mut body = Body::from_stored(&stored).map_err(|error| {
            tracing::error!(email = %original.id, %error, "an email cannot be sent again");
            Error::Purged
        })?;
        body.forget_date();
        let id = EmailId(shared.store.database.new_id());
        let email = Email {
            id,
            message_id: message_id(&shared, id, &original.sender_domain),
            addressing: narrowed(original.addressing, &addresses),
            scheduled_at: None,
            // A copy of an alert is mail like any other, which pauses and limits hold for.
            internal: false,
            essential: original.essential && shared.store.directory().may_send_essential(original.project),
            resent_from: Some(original.id),
            ..original
        };
        Ok(NewEmail { resend: Some(resend), ..new_email(&shared, email, &body, addresses) })
    };
    service.compute(flow, make).await?
}

/// The message's own headers go on naming everyone, as they did for these recipients the first time.
fn narrowed(mut addressing: Addressing, kept: &[Address]) -> Addressing {
    let is_kept = |text: &String| {
        Mailbox::parse(text).map_or(true, |mailbox| kept.iter().any(|address| address.key() == mailbox.address.key()))
    };
    for list in [&mut addressing.to, &mut addressing.cc, &mut addressing.bcc] {
        list.retain(is_kept);
    }
    addressing
}
