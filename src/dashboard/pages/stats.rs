//! The Statistics page: any days, in any grouping.

use askama::Template;
use jiff::ToSpan;
use jiff::civil::Date;
use strum::IntoEnumIterator;
use synapsea_core::address::DomainName;
use synapsea_core::id;
use synapsea_core::measure::Measure;

use super::chart::{Chart, Series};
use super::figures::{Figures, GROUP_FILTERS};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
use crate::net::download::download;
use crate::stats::{self, GroupBy, MEASURES};
use crate::store::stats::{Grouping, Key, Period, Step, Summary};

const USUAL_DAYS: i64 = 30;

#[derive(Template)]
#[template(path = "dashboard/stats.html")]
struct StatsPage<'a> {
    ui: &'a Ui,
    question: Question,
    all: Figures<'a>,
    is_legacy: bool,
    chart: Chart,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    name: String,
    figures: Figures<'a>,
    is_legacy: bool,
}

struct Question {
    /// Both days are included.
    first: Date,
    last: Date,
    period: Period,
    group_by: GroupBy,
}

impl Question {
    fn new(ui: &Ui) -> Result<Self> {
        let last = ui.parsed("until")?.unwrap_or(ui.today());
        let first = ui.parsed("since")?.unwrap_or(last.saturating_sub((USUAL_DAYS - 1).days()));
        let start_of = |day: Date| {
            let start = day.to_zoned(ui.zone.clone()).map_err(|_| Problem::invalid("problem-invalid").because(day))?;
            Result::<_>::Ok(start.timestamp())
        };
        if first > last {
            return Err(Problem::invalid("problem-period"));
        }
        let period = Period { since: start_of(first)?, until: Some(start_of(last.saturating_add(1.day()))?) };
        Ok(Self { first, last, period, group_by: ui.parsed("group_by")?.unwrap_or_default() })
    }

    async fn summary(&self, ui: &Ui) -> Result<Summary> {
        Ok(stats::of_project(&ui.service, ui.grant, self.period, &self.group_by.grouping(ui.zone.clone())).await?)
    }

    /// A group's name, and the filters that list it.
    fn describe(&self, ui: &Ui, key: Key) -> (String, Option<Vec<(&'static str, String)>>) {
        match key {
            Key::Time(start) => {
                let day = start.date().to_string();
                (day.clone(), Some(vec![("since", day.clone()), ("until", day)]))
            }
            Key::Name(key) => {
                let domain = DomainName::parse(&key).ok().filter(|_| self.group_by != GroupBy::Tag);
                let filter = GROUP_FILTERS.iter().find(|(_, dimension)| Some(*dimension) == self.group_by.dimension());
                (domain.map_or(key.clone(), |domain| domain.to_unicode()), filter.map(|(name, _)| vec![(*name, key)]))
            }
            Key::Project(_) => (ui.project.name.clone(), Some(Vec::new())),
            Key::None => (ui.t("group-none").to_string(), None),
            Key::Other => (ui.t("group-other").to_string(), None),
        }
    }
}

impl StatsPage<'_> {
    fn groupings(&self) -> impl Iterator<Item = GroupBy> {
        GroupBy::iter().filter(|&by| by != GroupBy::Project && (by != GroupBy::Route || self.ui.has_several_routes()))
    }

    /// Those that few projects have are shown only where there are any.
    fn measures(&self) -> Vec<Measure> {
        let is_rare =
            |measure| matches!(measure, Measure::Pending | Measure::Sent | Measure::Expired | Measure::NotSent);
        MEASURES.into_iter().filter(|&measure| !is_rare(measure) || self.all.counts.get(measure) > 0).collect()
    }
}

pub async fn show(ui: Ui) -> Result {
    let question = Question::new(&ui)?;
    let Question { first, last, period, .. } = question;
    let by_day = stats::of_project(&ui.service, ui.grant, period, &Grouping::Time(Step::Day, ui.zone.clone())).await?;
    let end = period.until.map_or(ui.now(), |until| until - 1.second()).min(ui.now());
    let chart = Series::new(&by_day, Step::Day, &ui.zone, period.since.max(id::time_of(0)), end).outcomes();

    let mut summary = if question.group_by == GroupBy::Day { by_day } else { question.summary(&ui).await? };
    if question.group_by == GroupBy::Day {
        summary.groups.reverse();
    }
    let filters = Some(vec![("since", first.to_string()), ("until", last.to_string())]);
    let all = Figures { ui: &ui, counts: summary.total.counts, filters };
    let mut rows = Vec::new();
    for (key, group) in summary.groups {
        let (name, filters) = question.describe(&ui, key);
        rows.push(Row { name, figures: all.part(group.counts, filters), is_legacy: group.is_legacy });
    }
    render(&StatsPage { ui: &ui, question, all, is_legacy: summary.total.is_legacy, chart, rows })
}

pub async fn export(ui: Ui) -> Result {
    let question = Question::new(&ui)?;
    let csv = stats::csv(&question.summary(&ui).await?, question.group_by, ui.separator() as u8)?;
    Ok(download(&format!("statistics-{}-{}.csv", question.first, question.last), csv))
}
