//! Endpoints: their health, their history of requests, and all that can be done to one.

use std::collections::BTreeMap;
use std::sync::Arc;

use askama::Template;
use strum::IntoEnumIterator;
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::EndpointId;

use super::deliveries::{RETRYING, Shown};
use super::snippets::RECEIVERS;
use crate::dashboard::edits::{Stored, checkbox, optional};
use crate::dashboard::language::Phrase;
use crate::dashboard::listing::Pager;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Ui, render};
use crate::keyring::HIDDEN;
use crate::store::NO_PROJECT;
use crate::store::Page;
use crate::store::deliveries::{DeliveryFilter, DeliveryStatus};
use crate::store::endpoints::{Endpoint, Health};
use crate::store::mail_queue::MOST_COUNTED;
use crate::webhooks::deliveries;
use crate::webhooks::endpoints::{self, Changes};

/// An endpoint's health in one word.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Condition {
    Unused,
    Healthy,
    Failing,
    /// Deliveries have run out of retries.
    Down,
    /// It works, and has events that ran out of retries earlier.
    Behind,
    Paused,
}

pub struct Listed {
    pub endpoint: Arc<Endpoint>,
    pub health: Health,
    failed: i64,
}

impl Listed {
    async fn of(ui: &Ui, endpoint: Arc<Endpoint>) -> Result<Self> {
        let failed = ui.store().count_failed_deliveries(endpoint.id).await?;
        Ok(Self { health: ui.store().endpoint_health(endpoint.id).await?, failed, endpoint })
    }

    pub fn condition(&self) -> Condition {
        match self.health {
            _ if self.endpoint.paused => Condition::Paused,
            Health { failing_since: Some(_), exhausted_at: Some(_), .. } => Condition::Down,
            Health { failing_since: Some(_), .. } => Condition::Failing,
            _ if self.failed > 0 => Condition::Behind,
            Health { last_success_at: Some(_), .. } => Condition::Healthy,
            _ => Condition::Unused,
        }
    }

    fn is_for_all_projects(&self) -> bool {
        self.endpoint.project == NO_PROJECT
    }

    fn type_count(&self) -> i64 {
        self.endpoint.types.iter().count() as i64
    }

    pub fn is_in_trouble(&self) -> bool {
        matches!(self.condition(), Condition::Failing | Condition::Down | Condition::Behind)
    }

    fn failures(&self, ui: &Ui) -> Phrase {
        ui.t(if self.failed < MOST_COUNTED { "failed-events" } else { "failed-events-at-least" }).count(self.failed)
    }
}

pub async fn with_health(ui: &Ui) -> Result<Vec<Listed>> {
    let mut listed = Vec::new();
    for endpoint in endpoints::list(&ui.service, ui.grant).await? {
        listed.push(Listed::of(ui, endpoint).await?);
    }
    Ok(listed)
}

#[derive(Template)]
#[template(path = "dashboard/webhooks.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    endpoints: Vec<Listed>,
}

#[derive(Template)]
#[template(path = "dashboard/endpoint.html")]
struct EndpointPage<'a> {
    ui: &'a Ui,
    listed: Listed,
    deliveries: Vec<Shown>,
    pager: Pager,
}

impl EndpointPage<'_> {
    fn stored(&self) -> Stored {
        stored(&self.listed.endpoint)
    }
}

fn stored(endpoint: &Endpoint) -> Stored {
    let mut fields = vec![
        ("url", endpoint.url.to_string()),
        ("format", <&str>::from(endpoint.format).to_owned()),
        ("headers", endpoint.secrets.headers.keys().map(|name| format!("{name}: {HIDDEN}\n")).collect()),
        ("max_concurrency", optional(endpoint.max_concurrency)),
        ("rate_limit", optional(endpoint.rate_limit)),
    ];
    fields.extend(EventType::iter().map(|kind| (kind.name(), checkbox(endpoint.types.contains(kind)))));
    Stored(fields)
}

fn page_of(id: EndpointId) -> String {
    format!("/webhooks/{id}")
}

fn chosen_types(ui: &Ui) -> Vec<EventType> {
    EventType::iter().filter(|kind| !ui.field(kind.name()).is_empty()).collect()
}

pub async fn list(ui: Ui) -> Result {
    render(&ListPage { ui: &ui, endpoints: with_health(&ui).await? })
}

pub async fn show(ui: Ui) -> Result {
    let listed = Listed::of(&ui, endpoints::find(&ui.service, ui.grant, ui.id("endpoint")?).await?).await?;
    let (paging, is_attempted) = (ui.paging()?, ui.field("status") == RETRYING);
    let status = if is_attempted { Some(DeliveryStatus::Pending) } else { ui.parsed("status")? };
    let page = match deliveries::search(ui.field("q")) {
        Ok(search) => {
            let filter = DeliveryFilter { search, is_attempted, status, kind: ui.parsed("type")? };
            ui.store().deliveries_to(&listed.endpoint, filter, paging).await?
        }
        Err(_) => Page { items: Vec::new(), has_more: false },
    };
    let pager = ui.pager(paging, &page, |delivery| delivery.id.event.0);
    render(&EndpointPage { ui: &ui, listed, deliveries: page.map(Shown::from).items, pager })
}

pub async fn create(ui: Ui) -> Result {
    let changes = Changes { types: Some(chosen_types(&ui)), format: ui.parsed("format")?, ..Changes::default() };
    let grant = if ui.field("all_projects").is_empty() { ui.grant } else { ui.grant.moved_to(NO_PROJECT)? };
    let endpoint = endpoints::create(&ui.service, grant, ui.field("url").to_owned(), changes).await?;
    ui.done(&page_of(endpoint.id), Notice::revealing("endpoint-added", endpoint.secrets.current.reveal())).await
}

pub async fn change(mut ui: Ui) -> Result {
    let now = endpoints::find(&ui.service, ui.grant, ui.id("endpoint")?).await?;
    ui.merge(stored(&now))?;
    let changes = Changes {
        url: Some(ui.field("url").to_owned()),
        types: Some(chosen_types(&ui)),
        headers: Some(headers(ui.field("headers"))?),
        max_concurrency: Some(ui.parsed("max_concurrency")?),
        rate_limit: Some(ui.parsed("rate_limit")?),
        format: ui.parsed("format")?,
        paused: None,
    };
    let endpoint = endpoints::change(&ui.service, ui.grant, now.id, changes).await?;
    ui.done(&page_of(endpoint.id), ui.t("saved")).await
}

/// Reads `Name: value` lines.
pub(super) fn headers(lines: &str) -> Result<BTreeMap<String, String>> {
    let header =
        |line: &str| line.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let headers = lines.lines().filter(|line| !line.trim().is_empty()).map(header);
    headers.collect::<Option<_>>().ok_or(Problem::invalid("problem-headers"))
}

pub async fn pause(ui: Ui) -> Result {
    let (id, paused) = (ui.id("endpoint")?, ui.parsed("paused")?.unwrap_or(true));
    endpoints::change(&ui.service, ui.grant, id, Changes { paused: Some(paused), ..Changes::default() }).await?;
    ui.done(&page_of(id), ui.t(if paused { "endpoint-paused" } else { "endpoint-resumed" })).await
}

pub async fn rotate(ui: Ui) -> Result {
    let endpoint = endpoints::rotate(&ui.service, ui.grant, ui.id("endpoint")?, ui.field("leaked").is_empty()).await?;
    ui.done(&page_of(endpoint.id), Notice::revealing("secret-rotated", endpoint.secrets.current.reveal())).await
}

pub async fn send_test(ui: Ui) -> Result {
    let endpoint = endpoints::find(&ui.service, ui.grant, ui.id("endpoint")?).await?;
    let kind = ui.parsed("type")?.unwrap_or(EventType::Delivered);
    let delivery = deliveries::send_test(&ui.service, ui.grant, endpoint.id, kind).await?;
    ui.done(&format!("/deliveries/{delivery}"), ui.unless_held_back(&endpoint, ui.t("test-queued"))).await
}

pub async fn recover(ui: Ui) -> Result {
    let (id, since) = (ui.id("endpoint")?, ui.time("since")?.unwrap_or_default());
    let queued = deliveries::recover(&ui.service, ui.grant, id, since).await?;
    ui.done(&page_of(id), ui.t("recovered").count(queued as i64)).await
}

pub async fn remove(ui: Ui) -> Result {
    endpoints::remove(&ui.service, ui.grant, ui.id("endpoint")?).await?;
    ui.done("/webhooks", ui.t("endpoint-removed")).await
}
