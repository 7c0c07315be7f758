//! How each route fares, as all nodes have seen it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::periods::day_of;
use super::sql::sql;
use super::{Result, Store};

/// A relay's first reports take a moment, so fewer copies without one prove nothing.
const UNREPORTED_FOR_A_NEW_ROUTE: i64 = 10;
const LONGEST_SILENCE: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, Default)]
pub struct RouteHealth {
    /// Until it next carries a copy, or passes a trial.
    pub failing_since: Option<Timestamp>,
    pub last_error: Option<String>,
    pub last_event_at: Option<Timestamp>,
    pub sent_today: i64,
    /// The copies that it has carried since it last reported on one.
    pub unreported: i64,
    pub unreported_since: Option<Timestamp>,
}

impl RouteHealth {
    /// Whether it has taken mail and said nothing of it for longer than reports take.
    pub fn is_silent(&self, now: Timestamp) -> bool {
        let has_never_reported = self.last_event_at.is_none() && self.unreported >= UNREPORTED_FOR_A_NEW_ROUTE;
        has_never_reported || self.unreported_since.is_some_and(|since| since + LONGEST_SILENCE < now)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RouteNews {
    /// Under a daily limit the copy has been counted beforehand.
    Carried {
        was_counted: bool,
    },
    /// A copy that was counted has not been carried after all.
    NotCarried,
    Trouble(String),
    /// It has passed a trial.
    Well,
    /// Its relay has posted events, perhaps about other mail.
    Posted,
    /// A report has come on a copy that it carried.
    Reported,
}

impl Store {
    /// By the route's name.
    pub async fn route_health(&self) -> Result<HashMap<String, RouteHealth>> {
        let query = "SELECT route, failing_since, last_error, last_event_at, CASE WHEN day = ? THEN carried ELSE 0 END,
            unreported, unreported_since FROM route_health";
        let all = self.database.all(sql!(query, day_of(self.database.clock.now())), |row| {
            let name = row.read()?;
            let health = RouteHealth {
                failing_since: row.optional()?,
                last_error: row.optional()?,
                last_event_at: row.optional()?,
                sent_today: row.read()?,
                unreported: row.read()?,
                unreported_since: row.optional()?,
            };
            Ok((name, health))
        });
        Ok(all.await?.into_iter().collect())
    }
}
