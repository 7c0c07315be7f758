//! Finding deliveries, and having them made again.

use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::event::EventType;
use synapsea_core::id::{DeliveryId, EmailId, EndpointId};

use super::{endpoints, sample};
use crate::error::{Error, Result};
use crate::grant::Grant;
use crate::service::Service;
use crate::store::deliveries::Delivery;
use crate::store::endpoints::Endpoint;

pub async fn find(service: &Service, grant: Grant, id: DeliveryId) -> Result<(Arc<Endpoint>, Delivery)> {
    let endpoint = endpoints::find(service, grant, id.endpoint).await?;
    Ok((endpoint, service.store.delivery(id).await?.ok_or(Error::NotFound("delivery"))?))
}

/// Gives the endpoint, which may be paused.
pub async fn retry(service: &Service, grant: Grant, id: DeliveryId) -> Result<Arc<Endpoint>> {
    let (endpoint, _) = find(service, grant, id).await?;
    service.store.retry_delivery(id).await?;
    Ok(endpoint)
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
