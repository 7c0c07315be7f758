//! Reading the counts of any period: whole days, then the quarters of an hour beside them, and then the recipients
//! themselves in the odd minutes at each end.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use synapsea_core::address::SIMULATOR_DOMAIN;
use synapsea_core::id::{self, ProjectId};
use synapsea_core::measure::Counts;

use super::fold::MOST_KEYS;
use super::{Dimension, OTHER, for_each_column};
use crate::store::periods::{DAY_MS, HOUR_MS, MINUTE_MS, QUARTER_MS, floor};
use crate::store::sql::{Row, Sql, sql};
use crate::store::{Result, Store};

/// By the time that an email was accepted. `until` is left out.
#[derive(Debug, Clone, Copy)]
pub struct Period {
    pub since: Timestamp,
    pub until: Option<Timestamp>,
}

impl Period {
    pub fn of_the_utc_day(now: Timestamp) -> Self {
        Self { since: Timestamp::from_millisecond(floor(now.as_millisecond(), DAY_MS)).unwrap_or(now), until: None }
    }

    /// The last 24 hours, less what lies before a whole quarter of an hour. So it needs no recount.
    pub fn of_the_last_day(now: Timestamp) -> Self {
        let since = floor(now.as_millisecond(), QUARTER_MS) + QUARTER_MS - DAY_MS;
        Self { since: Timestamp::from_millisecond(since).unwrap_or(now), until: None }
    }

    /// Moves the ends that lie before `limit` back to the start of their quarter of an hour.
    #[must_use]
    pub fn rounded_before(self, limit: Timestamp) -> Self {
        let round = |time: Timestamp| {
            let rounded = Timestamp::from_millisecond(floor(time.as_millisecond(), QUARTER_MS));
            rounded.ok().filter(|_| time < limit).unwrap_or(time)
        };
        Self { since: round(self.since), until: self.until.map(round) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Hour,
    Day,
}

impl Step {
    fn milliseconds(self) -> i64 {
        match self {
            Self::Hour => HOUR_MS,
            Self::Day => DAY_MS,
        }
    }
}

#[derive(Debug, Clone)]
pub enum Grouping {
    Time(Step, TimeZone),
    Project,
    /// The same, of the recipients whom the simulator took.
    SimulatedInProject,
    By(Dimension),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// The start of a step, by the zone's clocks.
    Time(DateTime),
    Project(ProjectId),
    Name(String),
    /// Those without a tag, a route or a provider.
    None,
    /// All the keys that have no group of their own.
    Other,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Group {
    pub counts: Counts,
    /// Some of its numbers are of events, kept from format 0001.
    pub is_legacy: bool,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub total: Group,
    /// In order of time, or the largest first. None is empty.
    pub groups: Vec<(Key, Group)>,
}

/// A part of a period, and the length of the rows that cover it. Without one, its recipients are counted.
type Part = (Range<i64>, Option<i64>);

fn parts(period: Range<i64>, lengths: &[i64]) -> Vec<Part> {
    let Some((&length, shorter)) = lengths.split_first() else {
        return if period.is_empty() { Vec::new() } else { vec![(period, None)] };
    };
    let whole = floor(period.start + length - 1, length)..floor(period.end, length);
    if whole.is_empty() {
        return parts(period, shorter);
    }
    let ends = [parts(period.start..whole.start, shorter), parts(whole.end..period.end, shorter)];
    [(whole, Some(length))].into_iter().chain(ends.into_iter().flatten()).collect()
}

/// SQL for the number of the step that the column `start` lies in.
fn step_sql(step: Step, zone: &TimeZone, period: Range<Timestamp>) -> String {
    let milliseconds = |offset: Offset| i64::from(offset.seconds()) * 1000;
    let mut offset = milliseconds(zone.to_offset(period.start)).to_string();
    for change in zone.following(period.start).take_while(|change| change.timestamp() < period.end) {
        let (at, next) = (change.timestamp().as_millisecond(), milliseconds(change.offset()));
        offset = format!("CASE WHEN start >= {at} THEN {next} ELSE {offset} END");
    }
    format!("CAST((start + {offset}) / {} AS TEXT)", step.milliseconds())
}

impl Grouping {
    fn key(&self, stored: String) -> Option<Key> {
        Some(match self {
            Self::Time(step, _) => {
                let start = Timestamp::from_millisecond(stored.parse::<i64>().ok()? * step.milliseconds()).ok()?;
                Key::Time(Offset::UTC.to_datetime(start))
            }
            Self::Project | Self::SimulatedInProject => Key::Project(ProjectId(stored.parse().ok()?)),
            Self::By(_) if stored.starts_with(OTHER) => return None,
            Self::By(_) if stored.is_empty() => Key::None,
            Self::By(_) => Key::Name(stored),
        })
    }
}

fn first_id(time: i64) -> i64 {
    id::first_at(Timestamp::from_millisecond(time).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX }))
}

fn read_group(row: &mut Row) -> Result<(Option<String>, Group)> {
    let (key, mut counts) = (row.optional()?, Counts::default());
    for count in &mut counts.0 {
        *count = row.optional()?.unwrap_or_default();
    }
    Ok((key, Group { counts, is_legacy: row.optional()?.unwrap_or_default() }))
}

impl Store {
    /// Of one project, or of all.
    pub async fn summary(&self, project: Option<ProjectId>, period: Period, grouping: &Grouping) -> Result<Summary> {
        // A database that takes no writes still tells what it had counted by then.
        let _ = self.fold_stats().await;
        let end = period.until.map_or(floor(Timestamp::MAX.as_millisecond(), DAY_MS), Timestamp::as_millisecond);
        let times = self.snapped(project, period.since.as_millisecond()).await?..self.snapped(project, end).await?;
        let (dimension, lengths, key, most) = match grouping {
            Grouping::Time(step, zone) => {
                let with_mail =
                    period.since.max(id::time_of(0))..self.database.clock.now() + jiff::Span::new().hours(48);
                (Dimension::Total, &[QUARTER_MS][..], step_sql(*step, zone, with_mail), usize::MAX)
            }
            Grouping::Project => {
                (Dimension::Total, &[DAY_MS, QUARTER_MS][..], "CAST(project_id AS TEXT)".into(), usize::MAX)
            }
            Grouping::SimulatedInProject => {
                (Dimension::Provider, &[DAY_MS, QUARTER_MS][..], "CAST(project_id AS TEXT)".into(), usize::MAX)
            }
            Grouping::By(dimension) => (*dimension, &[DAY_MS, QUARTER_MS][..], "key".into(), MOST_KEYS),
        };
        let parts = parts(times, lengths);
        if parts.is_empty() {
            return Ok(Summary::default());
        }

        let sums = for_each_column(|measure| format!("CAST(SUM({measure}) AS BIGINT) AS {measure}"));
        let mut query = sql!(format!("WITH grouped AS (SELECT {key} AS name, {sums}, MAX(legacy) AS legacy FROM ("));
        for (index, part) in parts.into_iter().enumerate() {
            query = self.with_part(query.then(if index == 0 { "" } else { "UNION ALL" }), project, dimension, part);
        }
        let simulated = matches!(grouping, Grouping::SimulatedInProject).then_some(SIMULATOR_DOMAIN);
        let query = query.then(") AS parts WHERE key IS NOT NULL").maybe("AND key = ?", simulated).then(&format!(
            "GROUP BY 1)
            SELECT * FROM (
                SELECT * FROM grouped ORDER BY pending + sent + delivered + bounced + rejected + expired + not_sent DESC, name LIMIT ?
            ) AS largest UNION ALL SELECT NULL, {sums}, MAX(legacy) FROM grouped"
        ));

        let (mut summary, mut shown) = (Summary::default(), Counts::default());
        for (stored, group) in self.database.all(query.bind(most), read_group).await? {
            match stored.map(|stored| grouping.key(stored)) {
                None => summary.total = group,
                Some(Some(key)) if !group.counts.is_empty() => {
                    shown += group.counts;
                    summary.groups.push((key, group));
                }
                Some(_) => {}
            }
        }
        if let Grouping::Time(..) = grouping {
            summary.groups.sort_by(|one, other| one.0.cmp(&other.0));
        }
        let other = Group { counts: summary.total.counts.without(shown), ..summary.total };
        summary.groups.extend((!other.counts.is_empty()).then_some((Key::Other, other)));
        Ok(summary)
    }

    /// An end of the time's quarter, if no email lies between them. So a period that ends now needs no recount.
    async fn snapped(&self, project: Option<ProjectId>, time: i64) -> Result<i64> {
        let start = floor(time, QUARTER_MS);
        for (end, between) in [(start, start..time), (start + QUARTER_MS, time..start + QUARTER_MS)] {
            let query =
                sql!("SELECT 1 FROM emails WHERE id >= ? AND id < ?", first_id(between.start), first_id(between.end));
            let query = query.maybe("AND project_id = ?", project).then("ORDER BY id LIMIT 1");
            if between.is_empty() || self.database.first(query, |_| Ok(())).await?.is_none() {
                return Ok(end);
            }
        }
        Ok(time)
    }

    /// Adds a query that gives rows like those of `stats`.
    fn with_part(&self, query: Sql, project: Option<ProjectId>, dimension: Dimension, (times, length): Part) -> Sql {
        let backend = self.database.backend;
        let Some(length) = length else {
            let (key, bits) = (
                dimension.key_sql(backend),
                for_each_column(|measure| format!("(r.measures >> {}) & 1 AS {measure}", measure as u8)),
            );
            let start = id::time_sql("r.email_id");
            let select = format!(
                "SELECT r.project_id, {start} AS start, {key} AS key, {bits}, 0 AS legacy FROM emails e CROSS JOIN recipients r WHERE e.id >= ? AND e.id < ? AND r.email_id = e.id + 0"
            );
            let query = query.then(&select).bind(first_id(times.start)).bind(first_id(times.end));
            return query.maybe("AND e.project_id = ?", project);
        };
        let select = format!(
            "SELECT project_id, start, key, {}, legacy FROM stats
            WHERE dimension = ? AND minutes = ? AND start >= ? AND start < ? AND project_id",
            for_each_column(|measure| measure.to_string())
        );
        let query =
            query.then(&select).bind(dimension as i64).bind(length / MINUTE_MS).bind(times.start).bind(times.end);
        match project {
            Some(project) => query.then("= ?").bind(project),
            None => query.then(&backend.among("SELECT id FROM projects")),
        }
    }
}
