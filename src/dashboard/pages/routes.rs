//! The ways out: their health, their relays' events, and all that an owner can do to one.

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use strum::IntoEnumIterator;
use synapsea_core::hosted::HostedRelay;
use synapsea_core::id::ProjectId;

use super::webhooks::headers;
use crate::accounts::projects;
use crate::dashboard::edits::{Stored, checkbox, optional};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Owner, Ui, render};
use crate::error::Error;
use crate::keyring::HIDDEN;
use crate::routes::{self, Changes, trial};
use crate::routing::{DEFAULT_CONNECTIONS, EnvelopeSender, Route, Routing, Rule};
use crate::store::projects::Project;
use crate::store::route_health::RouteHealth;
use crate::store::routes::StoredRule;

/// A route's health in one word.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    /// No rule gives it mail.
    Unused,
    Healthy,
    Failing,
    /// It has taken mail and reported nothing.
    Silent,
    /// It has reached its daily limit.
    Spent,
    Paused,
}

pub struct Listed {
    pub route: Arc<Route>,
    health: RouteHealth,
    pub standing: Standing,
}

/// Anyone may know whether the routes work. Only an owner is shown more.
pub async fn with_health(ui: &Ui, routing: &Routing) -> Result<Vec<Listed>> {
    let mut health = ui.store().route_health().await?;
    let listed = routing.routes.iter().map(|route| {
        let health = health.remove(&*route.name).unwrap_or_default();
        let standing = if route.settings.is_paused {
            Standing::Paused
        } else if !routing.is_in_use(route) {
            Standing::Unused
        } else if health.failing_since.is_some() {
            Standing::Failing
        } else if route.is_silent(&health, ui.now()) {
            Standing::Silent
        } else if route.settings.daily_limit.is_some_and(|limit| health.sent_today >= limit.into()) {
            Standing::Spent
        } else {
            Standing::Healthy
        };
        Listed { route: route.clone(), health, standing }
    });
    Ok(listed.collect())
}

impl Listed {
    pub fn is_in_trouble(&self) -> bool {
        matches!(self.standing, Standing::Failing | Standing::Silent)
    }

    /// What a sentence about it begins with.
    pub fn title(&self, ui: &Ui) -> String {
        let title = if ui.has_only_a_relay() { ui.t("the-relay") } else { ui.t("the-route") };
        title.with("name", &*self.route.name).to_string()
    }

    /// Names the hint for its trouble.
    pub fn hint(&self) -> String {
        match (self.standing, self.route.hosted()) {
            (Standing::Silent, Some(_)) => "no-events".into(),
            (Standing::Silent, None) if !self.route.is_default() => "no-reports".into(),
            (standing, _) => standing.to_string(),
        }
    }

    fn url(&self) -> String {
        url_of(&self.route)
    }
}

#[derive(Template)]
#[template(path = "dashboard/routes.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    routes: Vec<Listed>,
    routing: Arc<Routing>,
    projects: Vec<Project>,
}

impl ListPage<'_> {
    fn project_name(&self, id: &ProjectId) -> String {
        self.projects.iter().find(|project| project.id == *id).map_or_else(|| id.to_string(), |it| it.name.clone())
    }
}

#[derive(Template)]
#[template(path = "dashboard/route.html")]
struct RoutePage<'a> {
    ui: &'a Ui,
    listed: Listed,
}

impl RoutePage<'_> {
    fn events_url(&self) -> Option<String> {
        self.listed.route.events_url(&self.ui.service.config, &self.ui.store().keyring)
    }

    /// A line for each.
    fn steps(&self, hosted: &HostedRelay) -> Vec<String> {
        self.ui.word("steps", hosted).to_string().lines().map(str::to_owned).collect()
    }

    fn stored(&self) -> Stored {
        stored(&self.listed.route)
    }
}

/// The form of `default` lacks what the server's settings give.
fn stored(route: &Route) -> Stored {
    let settings = &route.settings;
    let mut fields = vec![
        ("sources", settings.sources.iter().map(|(ip, hostname)| format!("{ip} {hostname}\n")).collect()),
        ("headers", settings.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect()),
        ("rate", optional(settings.rate.as_ref())),
        ("daily_limit", optional(settings.daily_limit)),
        ("max_connections", optional(settings.max_connections)),
    ];
    if !route.is_default() {
        fields.extend([
            ("url", url_of(route)),
            ("provider", optional(settings.provider)),
            ("events_secret", optional(settings.events_secret.as_ref().map(|_| HIDDEN))),
            ("envelope_sender", optional(settings.envelope_sender.as_ref())),
            ("on_accept", checkbox(settings.is_delivered_on_accept)),
        ]);
    }
    Stored(fields)
}

fn url_of(route: &Route) -> String {
    route.relay.as_ref().map(|relay| relay.server.without_password()).unwrap_or_default()
}

pub(super) fn is_for_all_mail(rule: &StoredRule) -> bool {
    Rule::new(rule).is_ok_and(|rule| rule.matches_everything())
}

fn page_of(name: &str) -> String {
    format!("/routes/{name}")
}

/// Fields of a route have the names of other things' fields, and other remedies.
pub(super) fn problem(error: Error) -> Problem {
    match error {
        Error::Invalid(invalid) => {
            let key = match invalid.field.as_str() {
                "name" => "problem-route-name",
                "url" => "problem-relay-url",
                "rate" => "problem-rate",
                "headers" => "problem-relay-headers",
                _ => "problem-invalid",
            };
            Problem::of_invalid(key, invalid)
        }
        Error::Conflict(words) => Problem::invalid("problem-route-taken").because(words),
        other => other.into(),
    }
}

pub async fn list(Owner(ui): Owner) -> Result {
    let routing = routes::routing(&ui.service, ui.grant).await?;
    let projects = projects::all(ui.database(), ui.grant).await?;
    render(&ListPage { ui: &ui, routes: with_health(&ui, &routing).await?, routing, projects })
}

pub async fn show(Owner(ui): Owner) -> Result {
    let all = with_health(&ui, &*routes::routing(&ui.service, ui.grant).await?).await?;
    let listed = all.into_iter().find(|listed| *listed.route.name == *ui.field("route")).ok_or(Problem::NOT_FOUND)?;
    render(&RoutePage { ui: &ui, listed })
}

pub async fn create(Owner(ui): Owner) -> Result {
    let changes = Changes { url: Some(ui.parsed("url")?), ..Changes::default() };
    let route = routes::create(&ui.service, ui.grant, ui.field("name"), changes).await.map_err(problem)?;
    ui.done(&page_of(&route.name), ui.t("route-added")).await
}

pub async fn change(Owner(mut ui): Owner) -> Result {
    let route = routes::find(&ui.service, ui.grant, ui.field("route")).await?;
    ui.merge(stored(&route))?;
    let mut changes = Changes {
        sources: Some(sources(ui.field("sources"))?),
        headers: Some(headers(ui.field("headers"))?),
        rate: Some(ui.parsed("rate")?),
        daily_limit: Some(ui.parsed("daily_limit")?),
        max_connections: Some(ui.parsed("max_connections")?),
        ..Changes::default()
    };
    if !route.is_default() {
        changes.url = Some(ui.parsed("url")?);
        changes.provider = Some(ui.parsed("provider")?);
        changes.events_secret = Some(ui.parsed("events_secret")?);
        changes.envelope_sender = Some(ui.parsed("envelope_sender")?);
        changes.is_delivered_on_accept = Some(!ui.field("on_accept").is_empty());
    }
    routes::change(&ui.service, ui.grant, &route.name, changes).await.map_err(problem)?;
    ui.done(&page_of(&route.name), ui.t("saved")).await
}

/// Reads `address name` lines.
fn sources(lines: &str) -> Result<Vec<(IpAddr, String)>> {
    let source = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [ip, hostname] => Some((ip.parse().ok()?, hostname.to_owned())),
        _ => None,
    };
    let lines = lines.lines().filter(|line| !line.trim().is_empty());
    lines
        .map(|line| source(line).ok_or_else(|| Problem::invalid("problem-sources").in_field("sources").quoting(line)))
        .collect()
}

pub async fn pause(Owner(ui): Owner) -> Result {
    let is_paused = ui.parsed("paused")?.unwrap_or(true);
    let changes = Changes { is_paused: Some(is_paused), ..Changes::default() };
    let route = routes::change(&ui.service, ui.grant, ui.field("route"), changes).await?;
    ui.done(&page_of(&route.name), ui.t(if is_paused { "route-paused" } else { "route-resumed" })).await
}

pub async fn test(Owner(ui): Owner) -> Result {
    let (name, to_domain) = (ui.field("route"), ui.parsed("to_domain")?);
    let (verdict, seen) = match trial::test(&ui.service, ui.grant, name, None, to_domain.as_ref()).await? {
        Ok(passed) => (ui.t("route-test-passed"), passed.words),
        Err(failure) => (ui.t("route-test-failed"), failure.words),
    };
    ui.done(&page_of(name), Notice { lines: vec![seen], ..verdict.into() }).await
}

pub async fn rotate(Owner(ui): Owner) -> Result {
    let route = routes::rotate(&ui.service, ui.grant, ui.field("route"), ui.field("leaked").is_empty()).await?;
    ui.done(&page_of(&route.name), ui.t("events-url-rotated")).await
}

pub async fn remove(Owner(ui): Owner) -> Result {
    routes::remove(&ui.service, ui.grant, ui.field("route")).await.map_err(|error| match error {
        Error::Conflict(_) => Problem::invalid("problem-route-in-use").because(error),
        other => other.into(),
    })?;
    ui.done("/routes", ui.t("route-removed")).await
}
