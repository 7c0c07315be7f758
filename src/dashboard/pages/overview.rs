//! A project at a glance, from the rolled-up counts alone.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use strum::IntoEnumIterator;
use synapsea_core::event::EventType::{Bounced, Clicked, Complained, Delivered, Failed, Opened, Rejected, Sent};
use synapsea_core::progress::Status;

use super::chart::Measure::{All, Machines, People};
use super::chart::{Chart, Layout};
use super::checklist::{self, Step};
use super::providers::{self, Provider, Totals};
use super::routes;
use super::webhooks::{self, Listed};
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::domains;
use crate::store::counts::Count;
use crate::store::domains::Domain;
use crate::store::overview::{MOST_COUNTED, Waiting};
use synapsea_core::address::SIMULATOR_DOMAIN;

const HOUR: Duration = Duration::from_hours(1);
const PROVIDERS_SHOWN: usize = 12;

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    Month,
}

impl Period {
    fn label_style(self) -> &'static str {
        if self == Self::Day { "hour" } else { "day" }
    }

    /// The number of columns, and the time that each stands for.
    fn steps(self) -> (u32, Duration) {
        match self {
            Self::Day => (24, HOUR),
            Self::Week => (7, 24 * HOUR),
            Self::Month => (30, 24 * HOUR),
        }
    }
}

#[derive(Template)]
#[template(path = "dashboard/overview.html")]
struct OverviewPage<'a> {
    ui: &'a Ui,
    period: Period,
    steps: Vec<Step>,
    totals: Totals,
    charts: [Chart; 4],
    providers: Vec<Provider>,
    waiting: Vec<Waiting>,
    urgent_wait: Duration,
    endpoints: Vec<Listed>,
    /// Those that the project's mail can take.
    routes: Vec<routes::Listed>,
    domains_without_key: Vec<Arc<Domain>>,
}

impl OverviewPage<'_> {
    fn steps_done(&self) -> usize {
        self.steps.iter().filter(|step| step.is_done).count()
    }

    fn webhooks_waiting(&self) -> i64 {
        self.endpoints.iter().map(|listed| listed.health.backlog).sum()
    }

    fn urgent_wait(&self) -> impl Display {
        let (unit, count) = match self.urgent_wait.as_secs() {
            seconds @ ..120 => ("seconds", seconds),
            seconds @ ..7200 => ("minutes", seconds / 60),
            seconds => ("hours", seconds / 3600),
        };
        self.ui.t(unit).count(count as i64)
    }

    /// Simulated bounces and complaints cost no reputation.
    fn real_totals(&self) -> Totals {
        let simulator = self.providers.iter().find(|one| one.name == SIMULATOR_DOMAIN);
        simulator.map_or(self.totals, |simulator| self.totals.without(simulator.totals))
    }
}

pub async fn show(ui: Ui) -> Result {
    let (store, project) = (ui.store(), ui.project.id);
    let period = ui.parsed("period")?.unwrap_or(Period::Week);
    let (columns, step) = period.steps();
    let since = start_of_step(&ui, step) - step * (columns - 1);
    let counts = store.counts_by_step(project, since, step).await?;
    // A day is labelled by its noon, which stays on that date when the clocks change.
    let label = |column| since + step * column + if step > HOUR { step / 2 } else { Duration::ZERO };
    let times: Vec<Timestamp> = (0..columns).map(label).collect();

    let events = counts.iter().map(|count| count.count).sum();
    let providers = providers::table(store.largest_providers(project, since, events, PROVIDERS_SHOWN).await?);
    let mut waiting = Vec::new();
    for status in [Status::Queued, Status::DeliveryDelayed, Status::Scheduled] {
        waiting.push(store.waiting(project, status).await?);
    }
    let urgent_wait = store.longest_urgent_wait(project).await?;
    let endpoints = webhooks::with_health(&ui).await?;
    let (steps, charts) = (checklist::steps(&ui, &endpoints).await?, charts(&times, &counts));
    let (totals, domains_without_key) = (Totals::of(&counts), domains::without_key(&ui.service, project).await?);
    render(&OverviewPage {
        ui: &ui,
        period,
        steps,
        totals,
        charts,
        providers,
        waiting,
        urgent_wait,
        endpoints,
        routes: own_routes(&ui).await?,
        domains_without_key,
    })
}

async fn own_routes(ui: &Ui) -> Result<Vec<routes::Listed>> {
    let (routing, domains) = (ui.service.routing(), ui.store().directory().domains_of(ui.project.id));
    let taken = domains.iter().flat_map(|domain| routing.routes_from(domain.project, &domain.name));
    let taken: HashSet<i64> = taken.map(|route| route.id).collect();
    let mut routes = routes::with_health(ui, &routing).await?;
    routes.retain(|listed| taken.contains(&listed.route.id));
    Ok(routes)
}

/// The start of this hour or of the visitor's day. Counts are kept by the hour, so a zone's odd minutes are dropped.
fn start_of_step(ui: &Ui, step: Duration) -> Timestamp {
    let ahead = i64::from(ui.offset.seconds() / 3600 * 3600);
    let elapsed = (ui.now().as_second() + ahead).rem_euclid(step.as_secs() as i64);
    Timestamp::from_second(ui.now().as_second() - elapsed).unwrap_or_default()
}

fn charts(times: &[Timestamp], counts: &[Count<usize>]) -> [Chart; 4] {
    let refusals = [All(Bounced), All(Rejected), All(Failed), All(Complained)];
    [
        Chart::new("chart-delivery", Layout::Layered, &[All(Sent), All(Delivered)], times, counts),
        Chart::new("chart-problems", Layout::Stacked, &refusals, times, counts),
        Chart::new("chart-opens", Layout::Stacked, &[People(Opened), Machines(Opened)], times, counts),
        Chart::new("chart-clicks", Layout::Stacked, &[People(Clicked), Machines(Clicked)], times, counts),
    ]
}
