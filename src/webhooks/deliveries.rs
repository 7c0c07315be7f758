//! Finding deliveries, and having them made again.

use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::address::Mailbox;
use synapsea_core::event::EventType;
use synapsea_core::id::{DeliveryId, EmailId, EndpointId};

use super::{endpoints, sample};
use crate::error::{Error, Result};
use crate::grant::Grant;
use crate::service::Service;
use crate::store::deliveries::{Delivery, DeliverySearch};
use crate::store::endpoints::Endpoint;

pub async fn find(service: &Service, grant: Grant, id: DeliveryId) -> Result<(Arc<Endpoint>, Delivery)> {
    let endpoint = endpoints::find(service, grant, id.endpoint).await?;
    Ok((endpoint, service.store.delivery(id).await?.ok_or(Error::NotFound("delivery"))?))
}

/// `false` if it is being sent, or waits for its first attempt.
pub async fn retry(service: &Service, grant: Grant, id: DeliveryId) -> Result<bool> {
    find(service, grant, id).await?;
    Ok(service.store.retry_delivery(id).await?)
}

/// By the id of an event, a delivery or an email, or by a recipient's address. `None` for a blank text.
pub fn search(text: &str) -> Result<Option<DeliverySearch>> {
    let text = text.trim();
    let event = text.parse().ok().or_else(|| text.parse().ok().map(|id: DeliveryId| id.event));
    match (event, text.parse(), Mailbox::parse(text)) {
        _ if text.is_empty() => Ok(None),
        (Some(event), ..) => Ok(Some(DeliverySearch::Event(event))),
        (_, Ok(email), _) => Ok(Some(DeliverySearch::Email(email))),
        (.., Ok(mailbox)) => Ok(Some(DeliverySearch::Recipient(mailbox.address.key()))),
        _ => Err(Error::invalid("search", "must be a whole address, or the id of an event or an email")),
    }
}

/// Reopens and counts those that failed at `since` or later. It runs to its end even if the caller hangs up.
pub async fn recover(service: &Service, grant: Grant, endpoint: EndpointId, since: Timestamp) -> Result<usize> {
    endpoints::find(service, grant, endpoint).await?;
    let store = service.store.clone();
    Ok(tokio::spawn(async move { store.recover_deliveries(endpoint, since).await }).await??)
}

/// Sends a made-up event, whether or not the endpoint has asked for its type.
pub async fn send_test(service: &Service, grant: Grant, endpoint: EndpointId, kind: EventType) -> Result<DeliveryId> {
    let (project, store) = (endpoints::find(service, grant, endpoint).await?.project, &service.store);
    let event = if kind.is_about_an_email() {
        let data = sample::data(kind, project, EmailId(store.database.new_id()), service.clock.now());
        store.send_test_event(endpoint, kind, data).await?
    } else {
        store.send_test_state_event(endpoint, kind, sample::state_change(kind, project)).await?
    };
    Ok(DeliveryId { event, endpoint })
}
