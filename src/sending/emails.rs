//! What can be done with emails once they are accepted.

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::id::EmailId;
use synapsea_core::progress::Status;

use super::accept::schedule;
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::service::Service;
use crate::store::emails::EmailWithRecipients;
use crate::store::erasure::Erasure;

pub async fn find(service: &Service, grant: Grant, id: EmailId) -> Result<EmailWithRecipients> {
    let project = grant.may(Action::Manage)?;
    service.store.email(id).await?.filter(|found| found.email.project == project).ok_or(Error::NotFound("email"))
}

/// `false` if it is no longer waiting for its time.
pub async fn reschedule(service: &Service, grant: Grant, id: EmailId, time: Timestamp) -> Result<bool> {
    find(service, grant, id).await?;
    let time = schedule(service, time)?.unwrap_or(service.clock.now());
    Ok(service.store.reschedule(id, Some(time)).await?)
}

/// `false` if it is too late.
pub async fn cancel(service: &Service, grant: Grant, id: EmailId) -> Result<bool> {
    let recipients = find(service, grant, id).await?.recipients;
    let is_canceled = recipients.iter().any(|recipient| recipient.progress.status == Status::Canceled);
    Ok(is_canceled || service.store.reschedule(id, None).await?)
}

pub async fn erase(service: &Service, grant: Grant, address: &Address) -> Result<Erasure> {
    Ok(service.store.erase(grant.may(Action::Manage)?, address).await?)
}
