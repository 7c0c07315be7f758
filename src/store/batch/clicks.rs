//! Clicks that may turn out to be part of a burst. They wait in the database, where every node's meet, and become
//! events once the burst's window has passed.

use jiff::Timestamp;
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::RecipientId;
use synapsea_core::machine::{BURST_WINDOW, Machine, bursts};

use super::Batch;
use crate::clock::MOST_SKEW;
use crate::store::Result;
use crate::store::sql::{Row, row, sql};
use crate::store::{Fact, Outcome};

/// How many clicks' recipients one batch takes on.
const STEP: usize = 500;

struct HeldClick {
    recipient: RecipientId,
    id: i64,
    clicked_at: Timestamp,
    due_at: Timestamp,
    details: Details,
}

fn read_click(row: &mut Row) -> Result<HeldClick> {
    Ok(HeldClick {
        recipient: row.recipient()?,
        id: row.read()?,
        clicked_at: row.read()?,
        due_at: row.read()?,
        details: row.json()?,
    })
}

/// A click that is due later than this was held before the clock was set back.
pub(in crate::store) fn latest_release(now: Timestamp) -> Timestamp {
    now + BURST_WINDOW + MOST_SKEW
}

impl Batch<'_> {
    pub(super) async fn hold_clicks(&mut self, clicks: &[(RecipientId, &Fact)]) -> Result<()> {
        let held = clicks.iter().map(|&(recipient, fact)| HeldClick {
            recipient,
            id: self.store.database.new_id(),
            clicked_at: fact.at,
            due_at: self.now + BURST_WINDOW,
            details: fact.details.clone(),
        });
        self.insert_clicks(held.collect()).await
    }

    /// Takes out the clicks that are due.
    pub(super) async fn release_clicks(&mut self) -> Result<Vec<Outcome>> {
        let (now, latest) = (self.now, latest_release(self.now));
        let take = format!(
            "DELETE FROM held_clicks WHERE (email_id, position) IN (
                SELECT email_id, position FROM held_clicks WHERE due_at <= ?
                UNION ALL SELECT email_id, position FROM held_clicks WHERE due_at > ? LIMIT {STEP}
            ) RETURNING email_id, position, id, clicked_at, due_at, details"
        );
        let mut clicks = self.tx.all(sql!(take, now, latest), read_click).await?;
        clicks.sort_by_key(|click| (click.recipient, click.clicked_at, click.id));
        for own in clicks.chunk_by_mut(|one, other| one.recipient == other.recipient) {
            mark_bursts(own);
        }
        let (waiting, due): (Vec<_>, Vec<_>) =
            clicks.into_iter().partition(|click| now < click.due_at && click.due_at <= latest);
        self.insert_clicks(waiting).await?;
        let outcome = |click: HeldClick| {
            Outcome::new(click.recipient, vec![Fact::new(EventType::Clicked, click.clicked_at, click.details)])
        };
        Ok(due.into_iter().map(outcome).collect())
    }

    async fn insert_clicks(&mut self, clicks: Vec<HeldClick>) -> Result<()> {
        let mut rows = Vec::new();
        for click in &clicks {
            rows.push((click, serde_json::to_string(&click.details)?));
        }
        let insert = "INSERT INTO held_clicks (email_id, position, id, clicked_at, due_at, details) {rows}";
        self.tx.run_rows(insert, &rows, |(click, details), values| {
            row!(values; click.recipient.email, click.recipient.position, click.id, click.clicked_at, click.due_at, details);
        }).await?;
        Ok(())
    }
}

fn mark_bursts(clicks: &mut [HeldClick]) {
    let links = clicks.iter().map(|click| (click.clicked_at, click.details.url.as_deref().unwrap_or_default()));
    let marks = bursts(&links.collect::<Vec<_>>());
    for (click, is_in_a_burst) in clicks.iter_mut().zip(marks) {
        if is_in_a_burst {
            click.details.machine = Some(Some(Machine::Burst.to_string()));
        }
    }
}
