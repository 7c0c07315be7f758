//! A project at a glance, from the rolled-up counts alone.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use jiff::{Timestamp, ToSpan};
use strum::IntoEnumIterator;
use synapsea_core::address::SIMULATOR_DOMAIN;
use synapsea_core::measure::Measure;
use synapsea_core::progress::Status;

use super::chart::{Chart, Series};
use super::checklist::{self, Step};
use super::figures::Figures;
use super::providers::{self, Provider};
use super::routes::{self, Standing};
use super::webhooks::{self, Listed};
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::error::Error;
use crate::store::domains::Domain;
use crate::store::mail_queue::MOST_COUNTED;
use crate::store::stats::{self as counted, Dimension, Grouping, Key};
use crate::{domains, stats};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    Month,
}

impl Period {
    /// Its start, and the time that a column stands for. It starts with a quarter of an hour, which is counted at once.
    pub fn start(self, ui: &Ui) -> Result<(Timestamp, counted::Step)> {
        let days_ago =
            |days: i64| ui.today().checked_sub(days.days())?.to_zoned(ui.zone.clone()).map(|day| day.timestamp());
        let start = match self {
            Self::Day => Timestamp::from_second((ui.now().as_second() - 24 * 3600) / 900 * 900),
            Self::Week => days_ago(6),
            Self::Month => days_ago(29),
        };
        Ok((start.map_err(Error::ours)?, if self == Self::Day { counted::Step::Hour } else { counted::Step::Day }))
    }
}

#[derive(Template)]
#[template(path = "dashboard/overview.html")]
struct OverviewPage<'a> {
    ui: &'a Ui,
    period: Period,
    steps: Vec<Step>,
    all: Figures<'a>,
    /// Simulated bounces and complaints cost no reputation.
    real: Figures<'a>,
    is_legacy: bool,
    charts: [Chart; 4],
    providers: Vec<Provider<'a>>,
    waiting: Vec<(Status, i64)>,
    urgent_wait: Duration,
    endpoints: Vec<Listed>,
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
}

pub async fn show(AnyRole(ui): AnyRole) -> Result {
    if !ui.may_manage() {
        return Ok(Redirect::to(&format!("{}/emails", ui.base)).into_response());
    }
    let (store, project) = (ui.store(), ui.project.id);
    let period = ui.parsed("period")?.unwrap_or(Period::Week);
    let (since, step) = period.start(&ui)?;
    let summary = async |grouping| {
        stats::of_project(&ui.service, ui.grant, counted::Period { since, until: None }, &grouping).await
    };
    let by_time = summary(Grouping::Time(step, ui.zone.clone())).await?;
    let (by_provider, refusals) =
        (summary(Grouping::By(Dimension::Provider)).await?, summary(Grouping::By(Dimension::Refusal)).await?);

    let all = Figures { ui: &ui, counts: by_time.total.counts, filters: Some(vec![("since", ui.local(since))]) };
    let simulated =
        by_provider.groups.iter().find(|(key, _)| matches!(key, Key::Name(name) if name == SIMULATOR_DOMAIN));
    let real =
        all.part(all.counts.without(simulated.map(|(_, group)| group.counts).unwrap_or_default()), Some(Vec::new()));
    let mut waiting = Vec::new();
    for status in [Status::Queued, Status::DeliveryDelayed, Status::Scheduled] {
        waiting.push((status, store.count_waiting(project, status).await?));
    }
    let endpoints = webhooks::with_health(&ui).await?;
    render(&OverviewPage {
        ui: &ui,
        period,
        steps: checklist::steps(&ui, &endpoints).await?,
        providers: providers::table(&all, &by_provider, &refusals),
        all,
        real,
        is_legacy: by_time.total.is_legacy,
        charts: charts(&Series::new(&by_time, step, &ui.zone, since, ui.now())),
        waiting,
        urgent_wait: store.longest_urgent_wait(project).await?,
        endpoints,
        routes: routes_to_warn_of(&ui).await?,
        domains_without_key: domains::without_key(&ui.service, project).await?,
    })
}

/// Of those that the project's mail can take. A pause or a limit matters only if it leaves no way out.
async fn routes_to_warn_of(ui: &Ui) -> Result<Vec<routes::Listed>> {
    let (routing, domains) = (ui.service.routing(), ui.store().directory().domains_of(ui.project.id));
    let taken = domains.iter().flat_map(|domain| routing.routes_from(domain.project, &domain.name));
    let taken: HashSet<i64> = taken.map(|route| route.id).collect();
    let mut routes = routes::with_health(ui, &routing).await?;
    routes.retain(|listed| taken.contains(&listed.route.id));
    let is_shut = |listed: &routes::Listed| matches!(listed.standing, Standing::Paused | Standing::Spent);
    if !routes.iter().all(is_shut) {
        routes.retain(routes::Listed::is_in_trouble);
    }
    Ok(routes)
}

fn charts(series: &Series) -> [Chart; 4] {
    [
        series.outcomes(),
        series.chart("chart-problems", &[Measure::Bounced, Measure::Rejected, Measure::Expired, Measure::Complained]),
        series.chart("chart-opens", &[Measure::Opened]),
        series.chart("chart-clicks", &[Measure::Clicked]),
    ]
}
