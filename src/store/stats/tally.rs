//! One batch's changes to the counts.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use synapsea_core::event::EventType;
use synapsea_core::id::{EmailId, ProjectId};
use synapsea_core::measure::{Counts, Measure, Measures};
use synapsea_core::verdict::Reason;

use super::{Dimension, REFUSED};
use crate::store::Result;
use crate::store::periods::{QUARTER_MS, floor};
use crate::store::sql::sql;
use crate::store::transaction::Tx;

/// What never changes about the way that an email's recipients are counted.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    pub project: ProjectId,
    pub email: EmailId,
    pub tags: &'a [String],
    pub sender_domain: &'a str,
}

/// What does change, for one of them.
#[derive(Clone, PartialEq)]
pub struct Standing {
    pub measures: Measures,
    /// Of the failure, or of the deferral that the recipient waits after.
    pub reason: Option<Reason>,
    pub provider: Arc<str>,
    pub route: Option<Arc<str>>,
}

/// A row of `stats`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Cell(pub ProjectId, pub Dimension, pub i64, pub String);

/// A row of `stats_log`. Its cells are of quarters.
#[derive(Serialize, Deserialize)]
pub(super) struct Changes {
    pub cells: Vec<(Cell, Counts)>,
    pub events: Vec<((ProjectId, EventType), i64)>,
}

#[derive(Default)]
pub struct Tally {
    pub(super) cells: HashMap<Cell, Counts>,
    pub(super) events: HashMap<(ProjectId, EventType), i64>,
}

impl Tally {
    /// `recipients` is 1, or -1 for a standing that has been left.
    pub fn count(&mut self, email: Counted<'_>, standing: &Standing, recipients: i64) {
        let Standing { measures, reason, provider, route } = standing;
        let quarter = floor(email.email.created_at().as_millisecond(), QUARTER_MS);
        let mut count = |dimension, key: &str| {
            let cell = Cell(email.project, dimension, quarter, key.to_owned());
            self.cells.entry(cell).or_default().add(*measures, recipients);
        };
        let is_untried = route.is_none() && measures.contains(Measure::Pending);
        count(Dimension::Total, "");
        count(Dimension::Tag, email.tags.first().map_or("", String::as_str));
        count(Dimension::Domain, email.sender_domain);
        count(Dimension::Provider, if is_untried { "" } else { provider });
        count(Dimension::Route, route.as_deref().unwrap_or_default());
        if let Some(reason) = reason.filter(|_| measures.0 & REFUSED != 0) {
            count(Dimension::Refusal, &format!("{reason} {provider}"));
        }
    }

    pub fn count_event(&mut self, project: ProjectId, kind: EventType) {
        *self.events.entry((project, kind)).or_default() += 1;
    }

    pub(super) fn merge(&mut self, changes: Changes) {
        for (cell, counts) in changes.cells {
            *self.cells.entry(cell).or_default() += counts;
        }
        for (key, count) in changes.events {
            *self.events.entry(key).or_default() += count;
        }
    }

    pub async fn log(self, tx: &mut Tx, id: i64) -> Result<()> {
        let cells: Vec<_> = self.cells.into_iter().filter(|(_, counts)| !counts.is_empty()).collect();
        if !cells.is_empty() || !self.events.is_empty() {
            let changes = serde_json::to_string(&Changes { cells, events: Vec::from_iter(self.events) })?;
            tx.write("stats_log", sql!("INSERT INTO stats_log (id, changes) VALUES (?, ?)", id, changes)).await?;
        }
        Ok(())
    }
}
