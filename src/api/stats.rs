//! How a project's mail has fared, in numbers.

use std::time::Duration;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use synapsea_core::measure::Measure;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Manager;
use super::input::{Params, Time};
use super::problem::Problem;
use crate::error::quoted;
use crate::stats::{self, GroupBy};
use crate::store::stats::{Group, Period};

const USUAL_PERIOD: Duration = Duration::from_hours(30 * 24);

pub fn paths() -> Paths {
    Paths::new().routes(routes!(get_stats))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Question {
    /// Accepted at this time or later. Without it, 30 days before the end.
    since: Option<Time>,
    /// Accepted before this time.
    until: Option<Time>,
    /// Whose days are meant.
    #[param(example = "Europe/Moscow", default = "UTC")]
    time_zone: Option<String>,
    /// `domain` is the sender's, and `tag` the email's first. `project` is for an admin key.
    #[serde(default)]
    #[param(inline)]
    group_by: GroupBy,
    #[serde(default)]
    #[param(inline)]
    format: Format,
}

#[derive(Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Serialize, ToSchema)]
struct Stats {
    total: Numbers,
    /// By day, oldest first; otherwise the 1,000 largest, and `(other)` for the rest. Empty groups are left out.
    data: Vec<StatsRow>,
}

#[derive(Serialize, ToSchema)]
struct StatsRow {
    /// Null for recipients without a tag, a route or a known provider.
    key: Option<String>,
    #[serde(flatten)]
    numbers: Numbers,
}

/// Of recipients, each by what is known of them now.
#[derive(Serialize, ToSchema)]
struct Numbers {
    /// `pending` + `attempted` + `not_sent`.
    recipients: i64,
    /// `sent` + `delivered` + `bounced` + `rejected` + `expired`: the base of every rate.
    attempted: i64,
    pending: i64,
    /// With a relay that has said no more.
    sent: i64,
    delivered: i64,
    bounced: i64,
    rejected: i64,
    expired: i64,
    /// Stop-listed, cancelled, from an unverified domain, or failed on our side.
    not_sent: i64,
    complained: i64,
    /// By a person, like `clicked`.
    opened: i64,
    clicked: i64,
    /// From 0 to 1, like the other rates. Null while nothing has been attempted.
    delivery_rate: Option<f64>,
    bounce_rate: Option<f64>,
    rejection_rate: Option<f64>,
    complaint_rate: Option<f64>,
    open_rate: Option<f64>,
    click_rate: Option<f64>,
    /// It includes mail that version 0.1 had purged, of which only the events were counted. Left out otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    legacy: bool,
}

impl From<Group> for Numbers {
    fn from(Group { counts, is_legacy }: Group) -> Self {
        Self {
            recipients: counts.get(Measure::Recipients),
            attempted: counts.get(Measure::Attempted),
            pending: counts.get(Measure::Pending),
            sent: counts.get(Measure::Sent),
            delivered: counts.get(Measure::Delivered),
            bounced: counts.get(Measure::Bounced),
            rejected: counts.get(Measure::Rejected),
            expired: counts.get(Measure::Expired),
            not_sent: counts.get(Measure::NotSent),
            complained: counts.get(Measure::Complained),
            opened: counts.get(Measure::Opened),
            clicked: counts.get(Measure::Clicked),
            delivery_rate: counts.rate(Measure::Delivered),
            bounce_rate: counts.rate(Measure::Bounced),
            rejection_rate: counts.rate(Measure::Rejected),
            complaint_rate: counts.rate(Measure::Complained),
            open_rate: counts.rate(Measure::Opened),
            click_rate: counts.rate(Measure::Clicked),
            legacy: is_legacy,
        }
    }
}

/// Count recipients by their outcome
///
/// Each counts once, at the time when their email was accepted. An admin key that names no project gets all of them.
#[utoipa::path(get, path = "/stats", tag = "emails", params(Question),
    responses((status = OK, description = "The statistics", content((Stats = "application/json"), (String = "text/csv")))))]
async fn get_stats(manager: Manager, Params(question): Params<Question>) -> Result<Response, Problem> {
    let Manager { service, grant, project } = manager;
    let zone = question.time_zone.as_deref().unwrap_or("UTC");
    let unknown =
        |_| Problem::invalid(format!("`time_zone` is {}; give an IANA name, such as Europe/Moscow", quoted(zone)));
    let grouping = question.group_by.grouping(TimeZone::get(zone).map_err(unknown)?);
    let until = question.until.map(|time| time.0);
    let usual_start = until.unwrap_or(service.clock.now()).checked_sub(USUAL_PERIOD).unwrap_or(jiff::Timestamp::MIN);
    let period = Period { since: question.since.map_or(usual_start, |time| time.0), until };
    let summary = match project {
        Some(_) if question.group_by == GroupBy::Project => {
            return Err(Problem::invalid("`group_by=project` needs an admin key that names no project"));
        }
        Some(_) => stats::of_project(&service, grant, period, &grouping).await?,
        None => stats::of_all_projects(&service, grant, period, &grouping).await?,
    };
    if question.format == Format::Csv {
        return Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], stats::csv(&summary, question.group_by, b',')?)
            .into_response());
    }
    let row = |(key, group)| StatsRow { key: stats::name_of(&key), numbers: Numbers::from(group) };
    Ok(Json(Stats { total: summary.total.into(), data: summary.groups.into_iter().map(row).collect() }).into_response())
}
