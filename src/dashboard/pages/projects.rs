//! All projects for an owner, with the worst rates first; making one, and deleting one.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use strum::IntoEnumIterator;
use synapsea_core::measure::{Counts, Measure};

use super::figures::{self, Figures};
use super::overview::Period;
use super::settings::name;
use crate::accounts::projects::{self, Changes};
use crate::dashboard::ROOT;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Owner, Ui, render};
use crate::stats;
use crate::store::NO_PROJECT;
use crate::store::projects::Project;
use crate::store::stats as counted;

const MOST_SHOWN: usize = 100;
const MEASURES: [Measure; 5] =
    [Measure::Attempted, Measure::Bounced, Measure::Complained, Measure::Rejected, Measure::Pending];

#[derive(Template)]
#[template(path = "dashboard/projects.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    period: Period,
    rows: Vec<(Project, Figures<'a>)>,
    left_out: i64,
}

pub async fn list(Owner(ui): Owner) -> Result {
    let (everywhere, period) = (ui.grant.moved_to(NO_PROJECT)?, ui.parsed("period")?.unwrap_or(Period::Day));
    let since = period.start(&ui)?.0;
    let counts = stats::without_simulated(&ui.service, everywhere, counted::Period { since, until: None }).await?;
    let wanted = ui.field("q").to_lowercase();
    let mut rows: Vec<(Project, Counts)> = Vec::new();
    for project in projects::all(ui.database(), everywhere).await? {
        if project.name.to_lowercase().contains(&wanted) || project.id.to_string() == wanted {
            let counts = counts.get(&project.id).copied().unwrap_or_default();
            rows.push((project, counts));
        }
    }
    rows.sort_by_key(|(_, counts)| std::cmp::Reverse((figures::concern(counts), counts.get(Measure::Recipients))));
    let left_out = rows.len().saturating_sub(MOST_SHOWN) as i64;
    let rows = rows
        .into_iter()
        .take(MOST_SHOWN)
        .map(|(project, counts)| (project, Figures { ui: &ui, counts, filters: None }));
    render(&ListPage { ui: &ui, period, rows: rows.collect(), left_out })
}

pub async fn create(Owner(ui): Owner) -> Result {
    let project = projects::create(&ui.service, ui.grant, &name(&ui)?, Changes::default()).await?;
    Ok(Redirect::to(&format!("{ROOT}/{}", project.id)).into_response())
}

pub async fn delete(Owner(ui): Owner) -> Result {
    if ui.field("name") != ui.project.name {
        return Err(Problem::invalid("problem-other-name"));
    }
    projects::delete(&ui.service, ui.grant).await?;
    let target = format!("{ROOT}/{}/projects", ui.database().first_project().await?.id);
    ui.leave_notice(&ui.token, &target, ui.t("project-deleted").with("name", &ui.project.name).into()).await?;
    Ok(Redirect::to(&target).into_response())
}
