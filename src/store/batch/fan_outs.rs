//! A batch's part in the fan-outs: it adds a note, and writes a little of the older ones out.

use std::collections::HashMap;
use std::time::Duration;

use synapsea_core::id::{EndpointId, EventId};

use super::Batch;
use crate::store::fan_outs::{NewDelivery, WriteOut};
use crate::store::{Owner, Result};

/// By then most leased deliveries have rows, and a stalled endpoint has enough of the others to fill its pages.
const NOTES_LAST: Duration = Duration::from_millis(250);
/// A batch writes out this many more deliveries than it notes, so that the notes do not pile up.
const LEAD: usize = 32;

/// What a batch knows of the notes.
pub(super) struct Notes {
    oldest: Option<EventId>,
    /// No delivery of an earlier event waits for a claim without having a row.
    pub oldest_with_unleased: Option<EventId>,
    pub write_out: Option<WriteOut>,
    /// Read for the first claim that needs them.
    unleased: Option<HashMap<EndpointId, Vec<NewDelivery>>>,
}

impl Notes {
    pub fn new(oldest: Option<EventId>, oldest_with_unleased: Option<EventId>) -> Self {
        Self { oldest, oldest_with_unleased, write_out: None, unleased: None }
    }
}

impl Batch<'_> {
    pub(super) async fn note_fan_outs(&mut self, owner: Owner, deliveries: &[NewDelivery]) -> Result<()> {
        if let Some(unleased) = deliveries.iter().find(|delivery| delivery.owner.is_none()) {
            self.notes.oldest_with_unleased.get_or_insert(unleased.id.event);
        }
        self.tx.note_fan_outs(owner, deliveries).await
    }

    /// Gives a row to each delivery that waits for the endpoint. `false` if none was noted.
    pub(super) async fn write_out_unleased(&mut self, endpoint: EndpointId) -> Result<bool> {
        let unleased = match &mut self.notes.unleased {
            Some(unleased) => unleased,
            none => none.insert(self.tx.unleased_in_notes().await?),
        };
        let Some(deliveries) = unleased.remove(&endpoint) else { return Ok(false) };
        self.tx.insert_deliveries(deliveries).await.map(|()| true)
    }

    /// `noted` is the number of deliveries in this batch's own note.
    pub(super) async fn write_out_some_fan_outs(&mut self, noted: usize) -> Result<()> {
        let is_old = |note: EventId| self.now.duration_since(note.created_at()).unsigned_abs() > NOTES_LAST;
        if self.notes.write_out.is_none() && self.notes.oldest.is_some_and(is_old) {
            self.notes.write_out = self.tx.begin_write_out().await?;
        }
        if let Some(write_out) = self.notes.write_out.take() {
            self.notes.write_out = self.tx.go_on_writing_out(write_out, noted + LEAD).await?;
        }
        Ok(())
    }
}
