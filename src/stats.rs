//! Summaries of a project's recipients, for the API and the dashboard alike.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use synapsea_core::id::ProjectId;
use synapsea_core::measure::{Counts, Measure};
use synapsea_core::spreadsheet;

use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::service::Service;
use crate::store::stats::{Dimension, Grouping, Key, Period, Step, Summary};

/// In the order in which a summary gives them.
pub const MEASURES: [Measure; 12] = [
    Measure::Recipients,
    Measure::Attempted,
    Measure::Pending,
    Measure::Sent,
    Measure::Delivered,
    Measure::Bounced,
    Measure::Rejected,
    Measure::Expired,
    Measure::NotSent,
    Measure::Complained,
    Measure::Opened,
    Measure::Clicked,
];

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    serde::Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GroupBy {
    #[default]
    Day,
    Tag,
    Domain,
    Provider,
    Route,
    Project,
}

impl GroupBy {
    pub fn dimension(self) -> Option<Dimension> {
        match self {
            Self::Tag => Some(Dimension::Tag),
            Self::Domain => Some(Dimension::Domain),
            Self::Provider => Some(Dimension::Provider),
            Self::Route => Some(Dimension::Route),
            Self::Day | Self::Project => None,
        }
    }

    pub fn grouping(self, zone: TimeZone) -> Grouping {
        match self.dimension() {
            Some(dimension) => Grouping::By(dimension),
            None if self == Self::Project => Grouping::Project,
            None => Grouping::Time(Step::Day, zone),
        }
    }
}

pub async fn of_project(service: &Service, grant: Grant, period: Period, grouping: &Grouping) -> Result<Summary> {
    summary(service, Some(grant.may(Action::Manage)?), period, grouping).await
}

pub async fn of_all_projects(service: &Service, grant: Grant, period: Period, grouping: &Grouping) -> Result<Summary> {
    grant.may(Action::Administer)?;
    summary(service, None, period, grouping).await
}

/// The counts that a sender is judged by: of the grant's project or, if it is for none, of each.
pub async fn without_simulated(service: &Service, grant: Grant, period: Period) -> Result<HashMap<ProjectId, Counts>> {
    let project = grant.project_or_all(Action::Manage)?;
    let by_project = async |grouping| {
        let groups = summary(service, project, period, &grouping).await?.groups.into_iter();
        let counts =
            groups.filter_map(|(key, group)| if let Key::Project(id) = key { Some((id, group.counts)) } else { None });
        Result::Ok(counts.collect::<HashMap<_, _>>())
    };
    // In this order, mail that is simulated between the two is taken away, and never taken for real.
    let mut all = by_project(Grouping::Project).await?;
    for (id, simulated) in by_project(Grouping::SimulatedInProject).await? {
        all.entry(id).and_modify(|counts| *counts = counts.without(simulated));
    }
    Ok(all)
}

async fn summary(
    service: &Service,
    project: Option<ProjectId>,
    period: Period,
    grouping: &Grouping,
) -> Result<Summary> {
    if period.until.is_some_and(|until| until < period.since) {
        return Err(Error::invalid("until", "lies before `since`"));
    }
    // The odd minutes at a period's ends are counted from the emails, and older ones may be gone.
    let period = period.rounded_before(service.clock.now() - service.config.retention);
    Ok(service.store.summary(project, period, grouping).await?)
}

/// `None` for those who have no tag, route or provider.
pub fn name_of(key: &Key) -> Option<String> {
    match key {
        Key::Time(start) => Some(start.date().to_string()),
        Key::Project(id) => Some(id.to_string()),
        Key::Name(name) => Some(name.clone()),
        Key::None => None,
        Key::Other => Some("(other)".to_owned()),
    }
}

/// A row for each group. The total is left to the spreadsheet.
pub fn csv(summary: &Summary, group_by: GroupBy, separator: u8) -> Result<Vec<u8>> {
    let (first, legacy) = (group_by.to_string(), summary.total.is_legacy.then_some("legacy"));
    let headings: Vec<&str> = [first.as_str()].into_iter().chain(MEASURES.map(Into::into)).chain(legacy).collect();
    let rows = summary.groups.iter().map(|(key, group)| {
        let mut cells = vec![name_of(key).unwrap_or_default()];
        cells.extend(MEASURES.map(|measure| group.counts.get(measure).to_string()));
        cells.extend(legacy.map(|_| group.is_legacy.to_string()));
        cells
    });
    let rows = spreadsheet::write_rows(rows, separator).map_err(Error::ours)?;
    Ok([spreadsheet::header(&headings, separator).as_bytes(), &rows].concat())
}
