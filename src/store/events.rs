//! The event feed. Ids are given out in commit order, so a reader who has seen one has missed nothing before it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;
use synapsea_core::event::{Event, EventTypes};
use synapsea_core::id::{self, EmailId, EventId, InvalidId, ProjectId};

use super::sql::sql;
use super::{Backend, Database, Result, Store};
use crate::clock::MOST_SKEW;

/// How often a waiting reader looks for events that other nodes have written.
const OTHER_NODES_POLL: Duration = Duration::from_millis(200);

/// A reader's place in the feed.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    pub after: EventId,
    /// Events up to here were gone before the reader began, so it misses nothing by them. This is past `after` only
    /// while it reads those that waiting webhooks have kept beyond their time.
    forgone: EventId,
}

impl Cursor {
    pub const START: Self = Self { after: EventId(0), forgone: EventId(i64::MAX) };

    pub fn after(event: EventId) -> Self {
        Self { after: event, forgone: event }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { after, forgone } = self;
        if forgone > after { write!(f, "{after}.{forgone}") } else { write!(f, "{after}") }
    }
}

impl FromStr for Cursor {
    type Err = InvalidId;

    fn from_str(text: &str) -> std::result::Result<Self, InvalidId> {
        let (after, forgone) = text.split_once('.').unwrap_or((text, text));
        Ok(Self { after: after.parse()?, forgone: forgone.parse()? })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct FeedQuery {
    pub cursor: Cursor,
    pub limit: usize,
    pub types: Option<EventTypes>,
    pub email: Option<EmailId>,
}

pub enum Feed {
    Page {
        events: Vec<Box<RawValue>>,
        has_more: bool,
        cursor: Cursor,
    },
    /// Retention has removed events that came after the cursor.
    CursorTooOld,
}

/// The id and the time of the event after `last`.
///
/// An id's time never goes back, so it keeps deliveries in order whichever node's clock is behind. But once a clock
/// has been set back, it lies in the future, and is no longer the event's time.
pub(super) fn next_event(last: EventId, now: Timestamp) -> (EventId, Timestamp) {
    let id = EventId(id::next_after(last.0, now));
    (id, time_of_event(id, now))
}

pub(super) fn time_of_event(id: EventId, now: Timestamp) -> Timestamp {
    Some(id.created_at()).filter(|&time| time < now + MOST_SKEW).unwrap_or(now)
}

impl Database {
    /// An id above which no event was made before `time`.
    pub(super) async fn last_event_before(&self, time: Timestamp) -> Result<i64> {
        let ahead = "SELECT id FROM events WHERE created_at < ? ORDER BY created_at DESC, id DESC LIMIT 1";
        let ahead = self.first(sql!(ahead, time), |row| row.read()).await?;
        Ok((id::first_at(time) - 1).max(ahead.unwrap_or_default()))
    }
}

impl Store {
    /// The newest event of any project: the cursor that means "now".
    pub async fn feed_head(&self) -> Result<EventId> {
        let head = self.database.first(sql!("SELECT last_event_id FROM installation"), |row| row.read());
        Ok(head.await?.unwrap_or(EventId(0)))
    }

    pub async fn feed(&self, project: ProjectId, query: FeedQuery) -> Result<Feed> {
        let head = self.feed_head().await?;
        let index = if query.types.is_some() { "events_by_type" } else { "events_by_project" };
        let table = self.database.backend.through("events", index);
        let select = |project| {
            let select = match query.email {
                // `+ 0` leaves the choice of index to the email.
                Some(email) => {
                    sql!("SELECT id, body FROM events WHERE email_id = ? AND project_id + 0 = ?", email, project)
                }
                None => sql!(format!("SELECT id, body FROM {table} WHERE project_id = ?"), project),
            };
            select.then("AND id > ? AND id <= ?").bind(query.cursor.after).bind(head)
        };
        // One query for each type: each walks its index in order, however rare the type is.
        let kinds = query.types.map_or(vec![None], |types| types.iter().map(Some).collect());
        let mut events: Vec<(EventId, Box<RawValue>)> = Vec::new();
        for kind in kinds {
            let select = match kind {
                Some(kind) => select(project).then("AND type = ?").bind(kind),
                // A reader who names no types may know only the events of emails.
                None => select(project).then("AND email_id + 0 <> 0"),
            };
            let select = select.then("ORDER BY id LIMIT ?").bind(query.limit + 1);
            events.extend(self.database.all(select, |row| Ok((row.read()?, row.json()?))).await?);
        }
        // Read last, so that a purge during the queries is noticed.
        let purged =
            self.database.first(sql!("SELECT purged_through FROM projects WHERE id = ?", project), |row| row.read());
        let purged: EventId = purged.await?.unwrap_or(EventId(0));
        if query.cursor.forgone < purged {
            return Ok(Feed::CursorTooOld);
        }
        events.sort_unstable_by_key(|&(id, _)| id);
        let has_more = events.len() > query.limit;
        events.truncate(query.limit);
        let cursor = match events.last() {
            Some(&(last, _)) if has_more => Cursor { after: last, forgone: last.max(purged) },
            Some(&(last, _)) => Cursor::after(last.max(purged)),
            None => Cursor::after(head.max(query.cursor.after)),
        };
        Ok(Feed::Page { events: events.into_iter().map(|(_, body)| body).collect(), has_more, cursor })
    }

    /// Returns when there may be an event after `cursor`.
    pub async fn feed_moves_past(&self, cursor: EventId) {
        let mut newest = self.newest_event.subscribe();
        let moved = async { drop(newest.wait_for(|&newest| newest > cursor).await) };
        match self.database.backend {
            Backend::Sqlite => moved.await,
            Backend::Postgres => {
                let _ = tokio::time::timeout(OTHER_NODES_POLL, moved).await;
            }
        }
    }

    /// An email's events, oldest first.
    pub async fn events_of_email(&self, email: EmailId) -> Result<Vec<Event>> {
        self.database.all(sql!("SELECT body FROM events WHERE email_id = ? ORDER BY id", email), |row| row.json()).await
    }
}
