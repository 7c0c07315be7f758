//! One email, and what became of it for each recipient.

use std::sync::Arc;

use askama::Template;
use jiff::Timestamp;
use synapsea_core::event::{Event, EventType};
use synapsea_core::id::{EmailId, EventId};
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

use super::code::readable;
use super::content::{self, Content, View};
use crate::dashboard::language::Language;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::dashboard::visitor::Visitor;
use crate::sending::emails;
use crate::store::deliveries::Delivery;
use crate::store::emails::{Email, Recipient};
use crate::store::endpoints::Endpoint;
use crate::store::routes::DEFAULT_ROUTE;
use crate::webhooks::endpoints;

/// A timeline keeps this many of its events from each end; what lies between is repeated opens, clicks and delays.
const TIMELINE_ENDS: usize = 20;

#[derive(Template)]
#[template(path = "dashboard/email.html")]
struct EmailPage<'a> {
    ui: &'a Ui,
    email: &'a Email,
    statuses: Vec<(Status, usize)>,
    can_cancel: bool,
    resent_as: Vec<EmailId>,
    is_original_kept: bool,
    /// If the version that made the email can be opened.
    template_name: Option<String>,
    timelines: Vec<Timeline<'a>>,
    /// The webhooks that it caused.
    deliveries: Vec<Delivery>,
    /// Those that the visitor may see.
    endpoints: Vec<Arc<Endpoint>>,
    /// `None` once retention has removed the body.
    content: Option<Content>,
}

struct Timeline<'a> {
    recipient: &'a Recipient,
    events: Vec<&'a Event>,
    /// The event that the routes which were passed over have led to.
    detours_before: Option<EventId>,
    left_out: i64,
    next_attempt: Option<Timestamp>,
}

impl EmailPage<'_> {
    /// What a reader did with the mail has nothing to do with its route.
    fn route_of<'a>(&self, event: &'a Event) -> Option<&'a str> {
        let is_the_readers = matches!(event.kind, EventType::Opened | EventType::Clicked | EventType::Unsubscribed);
        let is_worth_a_word =
            |route: &&str| !is_the_readers && (*route != DEFAULT_ROUTE || self.ui.has_several_routes());
        event.data.details.route.as_deref().filter(is_worth_a_word)
    }

    fn is_about_the_stop_list(&self, event: &Event) -> bool {
        let reason = event.data.details.known_reason();
        matches!(event.kind, EventType::Bounced | EventType::Complained | EventType::Suppressed)
            || matches!(reason, Some(Reason::Suppressed | Reason::AllRecipientsSuppressed))
    }

    /// Each with its endpoint's host.
    fn webhooks_of(&self, event: &Event) -> Vec<(&Delivery, String)> {
        let host = |delivery: &Delivery| {
            let endpoint = self.endpoints.iter().find(|endpoint| endpoint.id == delivery.id.endpoint)?;
            Some(endpoint.url.authority()?.to_string())
        };
        let caused = self.deliveries.iter().filter(|delivery| delivery.id.event == event.id);
        caused.filter_map(|delivery| Some((delivery, host(delivery)?))).collect()
    }
}

impl Visitor {
    pub fn advice(&self, reason: &Reason) -> &'static str {
        match self.language {
            Language::English => reason.advice().en,
            Language::Russian => reason.advice().ru,
        }
    }
}

async fn template_name(ui: &Ui, email: &Email) -> Result<Option<String>> {
    let Some(used) = email.template.filter(|_| ui.may_manage()) else { return Ok(None) };
    let Some(template) = ui.database().template_summary(email.project, &used.template.to_string()).await? else {
        return Ok(None);
    };
    let is_kept = ui.database().template_versions(&template).await?.contains(&used.version);
    Ok(is_kept.then_some(template.name))
}

pub async fn show(AnyRole(ui): AnyRole) -> Result {
    let found = emails::find_outcomes(&ui.service, ui.grant, ui.id("email")?).await?;
    let (store, email) = (ui.store(), &found.email);
    let (events, due) =
        (emails::events(&ui.service, ui.grant, email).await?, store.next_mail_attempts(email.id).await?);
    let timeline = |position: usize| {
        let recipient = &found.recipients[position];
        let Recipient { id, address, .. } = recipient;
        let mut events: Vec<&Event> = events.iter().filter(|event| event.data.to.contains(address)).collect();
        let middle = TIMELINE_ENDS.min(events.len())..events.len().saturating_sub(TIMELINE_ENDS);
        let left_out = if middle.is_empty() { 0 } else { events.drain(middle).count() as i64 };
        let next_attempt = due.iter().find(|&&(position, _)| position == id.position).map(|&(_, due)| due);
        // The detours are the latest attempt's, and that ends with the copy's handover, if there has been one.
        let of_its_route = || events.iter().filter(|event| event.data.details.route == recipient.route);
        let handover = of_its_route().find(|event| event.kind == EventType::Sent);
        let detours_before = handover.or_else(|| of_its_route().next_back()).map(|event| event.id);
        Timeline { recipient, events, detours_before, left_out, next_attempt }
    };
    // The script refreshes only the timelines, so it need not wait for a large body.
    let content = if ui.is_script || !ui.may_manage() { None } else { content::read(&ui, &found).await? };
    let deliveries = store.deliveries_of_email(ui.project.id, email.id).await?;
    let endpoints = if ui.may_manage() { endpoints::list(&ui.service, ui.grant).await? } else { Vec::new() };
    let timelines = (0..found.recipients.len()).map(timeline).collect();
    let (statuses, can_cancel, resent_as) =
        (found.statuses(), ui.may_manage() && !due.is_empty(), store.resent_as(email.id).await?);
    render(&EmailPage {
        ui: &ui,
        email,
        statuses,
        can_cancel,
        resent_as,
        is_original_kept: !store.kept_emails(ui.project.id, email.resent_from.as_slice()).await?.is_empty(),
        template_name: template_name(&ui, email).await?,
        timelines,
        deliveries,
        endpoints,
        content,
    })
}

pub async fn cancel(ui: Ui) -> Result {
    let id: EmailId = ui.id("email")?;
    let was_waiting = emails::cancel(&ui.service, ui.grant, id).await?;
    ui.done(&format!("/emails/{id}"), ui.t(if was_waiting { "email-canceled" } else { "email-already-left" })).await
}
