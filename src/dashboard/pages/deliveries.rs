//! One delivery: the request exactly as it was sent, each attempt's answer, and the way to send it again.

use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use synapsea_core::event::{Event, StateChange};
use synapsea_core::id::{DeliveryId, ProjectId};
use synapsea_core::signature::Secret;

use super::code::{quote, readable};
use crate::dashboard::language::Phrase;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::net::request_fault::RequestFault;
use crate::store::deliveries::{Attempt, Delivery, DeliveryStatus};
use crate::store::endpoints::Endpoint;
use crate::webhooks::{deliveries, request};

pub const RETRYING: &str = "retrying";

/// A delivery with what its body says.
pub struct Shown {
    delivery: Delivery,
    /// The recipients, or the name of what has changed.
    pub about: String,
    pub is_test: bool,
    /// An endpoint may have the events of all projects.
    project: Option<ProjectId>,
}

impl From<Delivery> for Shown {
    fn from(delivery: Delivery) -> Self {
        let (about, is_test, project) = if delivery.kind.is_about_an_email() {
            let data = serde_json::from_str::<Event>(&delivery.body).ok().map(|event| event.data);
            data.map(|data| (data.to.join(", "), data.details.test, data.project_id)).unwrap_or_default()
        } else {
            let data = serde_json::from_str::<Event<StateChange>>(&delivery.body).ok().map(|event| event.data);
            data.map(|data| (data.name, data.test, Some(data.project_id))).unwrap_or_default()
        };
        Self { delivery, about, is_test, project }
    }
}

impl Delivery {
    /// Its status, which tells a delivery that has been tried before from one that only waits its turn.
    pub(super) fn standing(&self) -> String {
        let is_retrying = self.status == DeliveryStatus::Pending && !self.history.is_empty();
        if is_retrying { RETRYING.to_owned() } else { self.status.to_string() }
    }
}

impl Ui {
    /// Format 0001 has only the words.
    pub fn request_error(&self, fault: &Option<RequestFault>, words: &str) -> String {
        fault.as_ref().map_or_else(|| words.to_owned(), |fault| self.language.explain("request", fault))
    }

    /// What to say of a webhook that has been queued: why it cannot leave, or else `usual`.
    pub fn unless_held_back(&self, endpoint: &Endpoint, usual: Phrase) -> Phrase {
        match (self.service.config.hold, endpoint.paused) {
            (true, _) => self.t("waits-on-hold"),
            (_, true) => self.t("retry-waits"),
            _ => usual,
        }
    }
}

/// An attempt's error, unless its status code says it all.
fn error_beyond_status(attempt: &Attempt) -> Option<&str> {
    attempt.error.as_deref().filter(|_| attempt.status_code.is_none_or(|code| code < 400))
}

impl Deref for Shown {
    type Target = Delivery;

    fn deref(&self) -> &Delivery {
        &self.delivery
    }
}

#[derive(Template)]
#[template(path = "dashboard/delivery.html")]
struct DeliveryPage<'a> {
    ui: &'a Ui,
    endpoint: Arc<Endpoint>,
    delivery: Shown,
}

impl DeliveryPage<'_> {
    fn headers(&self, attempt: &Attempt) -> Vec<(String, String)> {
        request::shown_headers(self.delivery.id.event, attempt)
    }

    /// Signed as of now: a receiver refuses the timestamp of an attempt that is more than a few minutes old. During a
    /// rotation it tries each secret in turn, as a delivery does.
    fn curl(&self) -> String {
        let (Delivery { id, body, .. }, secrets) = (&*self.delivery, self.endpoint.secrets.live(self.ui.now()));
        let command = |secret: &&Secret| {
            let attempt = request::sign(id.event, body.as_bytes(), self.ui.now().as_second(), secret, &secrets);
            let mut lines =
                vec![format!("curl -i --fail-with-body --globoff {}", quote(&self.endpoint.url.to_string()))];
            for (name, value) in self.headers(&attempt) {
                lines.push(format!("-H {}", quote(&format!("{name}: {value}"))));
            }
            // Their values are never shown, so the shell asks for them.
            for name in self.endpoint.secrets.headers.keys() {
                let variable = name.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
                lines.push(format!("-H {}\"${{HEADER_{variable}:?}}\"", quote(&format!("{name}: "))));
            }
            lines.push(format!("--data-raw {}", quote(body)));
            lines.join(" \\\n  ")
        };
        secrets.iter().map(command).collect::<Vec<_>>().join(" ||\n")
    }
}

pub async fn show(ui: Ui) -> Result {
    let (endpoint, delivery) = deliveries::find(&ui.service, ui.grant, ui.id("delivery")?).await?;
    let body = request::shown_body(&endpoint, &delivery);
    let mut delivery = Shown::from(delivery);
    delivery.delivery.body = body;
    render(&DeliveryPage { ui: &ui, endpoint, delivery })
}

pub async fn retry(ui: Ui) -> Result {
    let id: DeliveryId = ui.id("delivery")?;
    let (endpoint, _) = deliveries::find(&ui.service, ui.grant, id).await?;
    let is_hastened = deliveries::retry(&ui.service, ui.grant, id).await?;
    let news = ui.t(if is_hastened { "retry-queued" } else { "retry-needless" });
    ui.done(&format!("/deliveries/{id}"), ui.unless_held_back(&endpoint, news)).await
}
