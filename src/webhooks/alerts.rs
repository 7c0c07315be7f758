//! Telling a project that an endpoint's deliveries are running out of retries, and later that it works again.
//!
//! An outage gets one email of each kind. The email is stored first, under an idempotency key that names the outage,
//! and noted afterwards; so neither a crash nor a second node can lose or repeat it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::error::Result;
use crate::sending::alerts::{Alert, send};
use crate::service::Service;
use crate::store::endpoints::{Endpoint, Health};

const ROUND: Duration = Duration::from_secs(5);
/// The alert of an endpoint that fails again sooner than this is held back, not dropped.
const BETWEEN_ALERTS: Duration = Duration::from_hours(1);
/// A delivery fails a moment before that is committed and the outage begins.
const RECOVERY_MARGIN: Duration = Duration::from_mins(1);

pub async fn keep_watching(service: Arc<Service>) {
    loop {
        service.clock.sleep(ROUND).await;
        // Whatever fails here is still to be done in the next round.
        for id in service.store.exhausted_endpoints().await.unwrap_or_default() {
            if let Some(endpoint) = service.store.directory().endpoint(id)
                && let Err(error) = review(&service, &endpoint).await
            {
                tracing::warn!(webhook = %id, %error, "an alert has to wait");
            }
        }
    }
}

async fn review(service: &Service, endpoint: &Endpoint) -> Result<()> {
    let now = service.clock.now();
    let health = service.store.endpoint_health(endpoint.id).await?;
    let Some(outage) = health.exhausted_at else { return Ok(()) };
    if health.alerted_at.is_none_or(|last| last < outage && last + BETWEEN_ALERTS <= now) {
        let email = send(service, endpoint.project, failing(endpoint, &health, outage)).await?;
        if service.store.note_alerted(endpoint.id, outage).await? {
            let error = health.last_error;
            tracing::warn!(webhook = %endpoint.id, error, email, "deliveries are running out of retries");
        }
    } else if health.alerted_at >= Some(outage) && health.failing_since.is_none() {
        let email = send(service, endpoint.project, recovered(endpoint, outage)).await?;
        if service.store.note_recovered(endpoint.id, outage, now).await? {
            tracing::info!(webhook = %endpoint.id, email, "a webhook works again");
        }
    }
    Ok(())
}

fn failing(endpoint: &Endpoint, health: &Health, outage: Timestamp) -> Alert {
    let text = format!(
        "Events for this webhook have used up all their retries, so your application has not seen them.\n\n\
         Webhook:       {}\n\
         Failing since: {:.0}\n\
         Last error:    {}\n\
         Still waiting: {}\n\n\
         Nothing is lost, and the webhook stays on. Once the receiver works, have the failed events sent again:\n\n{}",
        name(endpoint),
        health.failing_since.unwrap_or(outage).min(outage),
        health.last_error.as_deref().unwrap_or_default(),
        health.backlog,
        remedy(endpoint, outage),
    );
    alert(endpoint, outage, "is failing", text)
}

fn recovered(endpoint: &Endpoint, outage: Timestamp) -> Alert {
    let text = format!(
        "The webhook {} takes events again.\n\n\
         Those that ran out of retries are not sent again by themselves. Unless you have done so, ask for them:\n\n{}",
        name(endpoint),
        remedy(endpoint, outage),
    );
    alert(endpoint, outage, "works again", text)
}

fn alert(endpoint: &Endpoint, outage: Timestamp, news: &str, text: String) -> Alert {
    let host = endpoint.url.host().unwrap_or_default();
    Alert {
        key: format!("synapsea alert: {} {news} after {outage}", endpoint.id),
        subject: format!("Your webhook at {} {news}", &host[..host.floor_char_boundary(255)]),
        text,
    }
}

/// Without the path and the query, which often hold a token.
fn name(Endpoint { id, url, .. }: &Endpoint) -> String {
    format!("{id} at {}", url.authority().map_or("", |authority| authority.as_str()))
}

fn remedy(endpoint: &Endpoint, outage: Timestamp) -> String {
    format!(
        "curl \"$SYNAPSEA_URL/v1/webhooks/{}/recover\" -H \"Authorization: Bearer $SYNAPSEA_API_KEY\" \\\n  \
         -d '{{\"since\": \"{:.0}\"}}'\n",
        endpoint.id,
        outage - RECOVERY_MARGIN,
    )
}
