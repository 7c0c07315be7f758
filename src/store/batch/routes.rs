//! The routes' counts and health. A batch writes each kind of news once for a route.

use std::sync::Arc;

use super::Batch;
use crate::store::Result;
use crate::store::periods::day_of;
use crate::store::route_health::RouteNews;
use crate::store::sql::sql;

/// Sets the day, and adds to its count.
const COUNT: &str = "UPDATE route_health SET day = ?, carried = CASE WHEN day = ? THEN carried ELSE 0 END + ?";

#[derive(Default)]
pub(super) struct RouteChange {
    carried: i64,
    /// Those of them that are still to be counted.
    uncounted: i64,
    not_carried: i64,
    was_well: bool,
    /// Since it was last well.
    trouble: Option<String>,
    has_posted: bool,
    has_reported: bool,
}

impl Batch<'_> {
    pub(super) fn note_route(&mut self, route: &Arc<str>, news: &RouteNews) {
        let change = self.routes.entry(route.clone()).or_default();
        match news {
            RouteNews::Carried { was_counted } => {
                change.carried += 1;
                change.uncounted += i64::from(!was_counted);
                change.trouble = None;
            }
            RouteNews::NotCarried => change.not_carried += 1,
            RouteNews::Trouble(trouble) => change.trouble = Some(trouble.clone()),
            RouteNews::Well => (change.was_well, change.trouble) = (true, None),
            RouteNews::Posted => change.has_posted = true,
            RouteNews::Reported => change.has_reported = true,
        }
    }

    /// Counts one more copy for today, unless that would pass the limit.
    pub(super) async fn count_within(&mut self, route: &Arc<str>, limit: u32) -> Result<bool> {
        let today = day_of(self.now);
        let update = sql!(COUNT, today, today, 1_i64, route, today, limit);
        Ok(self.tx.run(update.then("WHERE route = ? AND (day <> ? OR carried < ?)")).await? > 0)
    }

    pub(super) async fn write_route_health(&mut self) -> Result<()> {
        let (now, today) = (self.now, day_of(self.now));
        for (route, change) in std::mem::take(&mut self.routes) {
            let mut updates = Vec::new();
            if change.carried > 0 {
                let rest = ", failing_since = NULL, unreported = unreported + ?,
                    unreported_since = COALESCE(unreported_since, ?)";
                updates.push(sql!(COUNT, today, today, change.uncounted, change.carried, now).then(rest));
            }
            if change.not_carried > 0 {
                let update = "UPDATE route_health SET carried = CASE WHEN carried > ? THEN carried - ? ELSE 0 END";
                updates.push(sql!(update, change.not_carried, change.not_carried));
            }
            if change.was_well {
                updates.push(sql!("UPDATE route_health SET failing_since = NULL"));
            }
            if let Some(trouble) = change.trouble {
                let update = "UPDATE route_health SET failing_since = COALESCE(failing_since, ?), last_error = ?";
                updates.push(sql!(update, now, trouble));
            }
            if change.has_reported {
                updates.push(sql!(
                    "UPDATE route_health SET last_event_at = ?, unreported = 0, unreported_since = NULL",
                    now
                ));
            } else if change.has_posted {
                updates.push(sql!("UPDATE route_health SET last_event_at = ?", now));
            }
            for update in updates {
                self.tx.write("route_health", update.then("WHERE route = ?").bind(&route)).await?;
            }
        }
        Ok(())
    }
}
