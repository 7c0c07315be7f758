//! What can be done with emails once they are accepted.

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::Event;
use synapsea_core::id::EmailId;

use super::accept::schedule;
use super::copy;
use crate::error::{Error, Result};
use crate::fair::Flow;
use crate::grant::{Action, Grant};
use crate::message::Body;
use crate::service::Service;
use crate::store::emails::{Email, EmailWithRecipients, Recipient};
use crate::store::erasure::Erasure;

pub async fn find(service: &Service, grant: Grant, id: EmailId) -> Result<EmailWithRecipients> {
    grant.may(Action::Manage)?;
    find_outcomes(service, grant, id).await
}

/// For someone who may not see what it says.
pub async fn find_outcomes(service: &Service, grant: Grant, id: EmailId) -> Result<EmailWithRecipients> {
    let project = grant.may(Action::Assist)?;
    service.store.email(id).await?.filter(|found| found.email.project == project).ok_or(Error::NotFound("email"))
}

/// Oldest first. A clicked link may be a password reset, so it is a part of what the email says.
pub async fn events(service: &Service, grant: Grant, email: &Email) -> Result<Vec<Event>> {
    let mut events = service.store.events_of_email(email.id).await?;
    if !grant.allows(Action::Manage) {
        for event in &mut events {
            event.data.details.url = None;
        }
    }
    Ok(events)
}

/// `false` if it is no longer waiting for its time.
pub async fn reschedule(service: &Service, grant: Grant, id: EmailId, time: Timestamp) -> Result<bool> {
    find(service, grant, id).await?;
    let time = schedule(service, time)?.unwrap_or(service.clock.now());
    Ok(service.store.reschedule(id, time).await?)
}

/// Takes the recipients who are still waiting out of the queue. `false` if there are none.
pub async fn cancel(service: &Service, grant: Grant, id: EmailId) -> Result<bool> {
    find(service, grant, id).await?;
    Ok(service.store.cancel(id).await? > 0)
}

/// Does `work` on an email's body off the async threads, since it may have 25 MB.
pub async fn with_body<T: Send + 'static>(
    service: &Service,
    email: &Email,
    work: impl FnOnce(Body) -> T + Send + 'static,
) -> Result<T> {
    let stored = service.store.body(email.id).await?.ok_or(Error::Purged)?;
    let done = service.compute(Flow::urgent(email.project), move || Body::from_stored(&stored).map(work));
    done.await?.map_err(Error::ours)
}

/// The name and the content of an attachment, by its place in the message.
pub async fn attachment(service: &Service, email: &Email, number: usize) -> Result<(String, Vec<u8>)> {
    let read = move |body: Body| {
        let file = body.attachments().nth(number)?;
        Some((file.filename.clone().unwrap_or_else(|| "attachment".into()), file.content().into_owned()))
    };
    with_body(service, email, read).await?.ok_or(Error::NotFound("attachment"))
}

/// The recipient's copy, made again as its route would get it now.
pub fn source(service: &Service, email: &Email, recipient: &Recipient, body: &Body) -> Vec<u8> {
    let routing = service.routing();
    let route = recipient.route.as_ref().and_then(|name| routing.route(name)).map(|route| &**route);
    copy::make(service, email, recipient.id, &recipient.address, route, body).concat()
}

pub async fn erase(service: &Service, grant: Grant, address: &Address) -> Result<Erasure> {
    Ok(service.store.erase(grant.may(Action::Manage)?, address).await?)
}
