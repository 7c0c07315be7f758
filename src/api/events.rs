//! The event feed: the same bodies as the webhooks, read with a cursor.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::event::EventType;
use synapsea_core::id::EmailId;
use tokio::time::{Instant, timeout_at};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Params, field};
use super::output::limit;
use super::problem::{Problem, Reply};
use crate::store::events::{Cursor, Feed, FeedQuery};

const LONGEST_WAIT: u64 = 60;
/// Other projects' events wake a reader too. This bounds how often it then looks.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub fn paths() -> Paths {
    Paths::new().routes(routes!(read_events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Reading {
    /// An event id, a `cursor`, or `now`. By default, the feed starts at the oldest event that is kept.
    after: Option<String>,
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<usize>,
    /// Seconds to wait for an event if there is none yet.
    #[param(maximum = 60)]
    wait: Option<u64>,
    /// Event types, separated by commas.
    #[serde(rename = "type")]
    types: Option<String>,
    #[param(value_type = Option<String>)]
    email_id: Option<EmailId>,
}

#[derive(Serialize, ToSchema)]
struct Events {
    object: &'static str,
    has_more: bool,
    #[schema(value_type = Vec<Object>)]
    data: Vec<Box<RawValue>>,
    /// The next `after`.
    cursor: String,
}

/// Read events
#[utoipa::path(get, path = "/events", tag = "events", params(Reading),
    responses((status = OK, description = "Oldest first", body = Events)))]
async fn read_events(Caller { service, project, .. }: Caller, Params(reading): Params<Reading>) -> Reply<Events> {
    let wait = Some(reading.wait.unwrap_or(0)).filter(|&wait| wait <= LONGEST_WAIT);
    let wait = wait.ok_or_else(|| Problem::invalid(format!("`wait` may be at most {LONGEST_WAIT} seconds")))?;
    let deadline = Instant::now() + Duration::from_secs(wait);
    let head = service.store.feed_head().await?;
    let cursor = match reading.after.as_deref() {
        None => Cursor::START,
        Some("now") => Cursor::after(head),
        Some(text) => field("after", text)?,
    };
    if cursor.after > head {
        return Err(Problem::invalid(
            "`after` is newer than any event here; was the database restored? Use `now`, or leave it out",
        ));
    }
    let types =
        reading.types.map(|names| names.split(',').map(|name| field::<EventType>("type", name.trim())).collect());
    let mut query =
        FeedQuery { cursor, limit: limit(reading.limit)?, types: types.transpose()?, email: reading.email_id };
    loop {
        let Feed::Page { events, has_more, cursor } = service.store.feed(project, query).await? else {
            let message =
                "`after` is older than the retention, so some events after it are gone; leave it out to read the rest";
            return Err(Problem::new(StatusCode::GONE, "cursor_expired", message));
        };
        let more = async {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            service.store.feed_moves_past(cursor.after).await;
        };
        let may_wait = events.is_empty() && Instant::now() < deadline;
        if !may_wait || !matches!(service.stopping.run_until_cancelled(timeout_at(deadline, more)).await, Some(Ok(())))
        {
            return Ok(Json(Events { object: "list", has_more, data: events, cursor: cursor.to_string() }));
        }
        query.cursor = cursor;
    }
}
