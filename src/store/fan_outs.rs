//! Deliveries that have no rows yet.
//!
//! Most deliveries end within milliseconds, and a row that is written as pending and at once rewritten costs twice, with
//! two indexes. Those of an endpoint that is stalled must wait, and rows for many such endpoints lie on as many pages.
//! So a node that is alone notes both kinds in one row of `fan_outs` for each batch. A delivery gets its own row with its
//! first result, or soon after from a [`WriteOut`]. Whoever needs all the pending rows calls `write_out_fan_outs` first.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use synapsea_core::id::{DeliveryId, EndpointId, EventId};

use super::codes::{PENDING, URGENT};
use super::sql::{Sql, row, sql};
use super::transaction::Tx;
use super::{Database, Owner, Result};

/// A first attempt that is due.
pub(super) struct NewDelivery {
    pub id: DeliveryId,
    pub owner: Option<Owner>,
    pub due: Timestamp,
}

/// As stored: an event, when its deliveries were due, the endpoints of those that are leased, and those of the rest.
#[derive(Serialize, Deserialize)]
struct FanOut(i64, i64, Vec<i64>, Vec<i64>);

/// The notes up to one, on their way into rows, endpoint by endpoint. It takes many batches, so that it holds none up.
/// The notes stay until its end, so it may be dropped at any point.
pub(super) struct WriteOut {
    /// If this note has gone, another transaction has written them all out, and may have removed rows since.
    pub last_note: EventId,
    rest: std::vec::IntoIter<NewDelivery>,
}

impl Tx {
    /// A delivery that has a row already keeps it.
    pub async fn insert_deliveries(&mut self, mut deliveries: Vec<NewDelivery>) -> Result<()> {
        // In the table's order, neighbouring rows go to the same pages.
        deliveries.sort_by_key(|delivery| delivery.id.endpoint);
        let insert = format!(
            "WITH v (endpoint_id, event_id, owner, due_at) AS ({{rows}})
            INSERT {} INTO deliveries (endpoint_id, event_id, owner, due_at, status, class, attempts, failures, history)
            SELECT endpoint_id, event_id, owner, due_at, {PENDING}, {URGENT}, 0, 0, '' FROM v WHERE TRUE
            ON CONFLICT DO NOTHING",
            self.backend.or_fail()
        );
        self.write_rows("deliveries", &insert, &deliveries, |NewDelivery { id, owner, due }, values| {
            row!(values; id.endpoint, id.event, owner.map_or(0, |owner| owner.0), *due);
        })
        .await
    }

    /// The deliveries are in the order of their events, and leased by `owner` if by anyone.
    pub async fn note_fan_outs(&mut self, owner: Owner, deliveries: &[NewDelivery]) -> Result<()> {
        let Some(first) = deliveries.first() else { return Ok(()) };
        let fan_outs = deliveries.chunk_by(|one, next| one.id.event == next.id.event).map(|of_one_event| {
            let endpoints = |owner| {
                let own = of_one_event.iter().filter(|delivery| delivery.owner == owner);
                own.map(|delivery| delivery.id.endpoint.0).collect()
            };
            let NewDelivery { id, due, .. } = of_one_event[0];
            FanOut(id.event.0, due.as_millisecond(), endpoints(Some(owner)), endpoints(None))
        });
        let fan_outs = serde_json::to_string(&Vec::from_iter(fan_outs))?;
        let has_unleased = deliveries.iter().any(|delivery| delivery.owner.is_none());
        let insert = "INSERT INTO fan_outs (id, owner, has_unleased, events) VALUES (?, ?, ?, ?)";
        self.write("fan_outs", sql!(insert, first.id.event, owner.0, has_unleased, fan_outs)).await
    }

    /// Gives every delivery its row.
    pub async fn write_out_fan_outs(&mut self) -> Result<()> {
        let (deliveries, _) = self.read_notes(sql!("DELETE FROM fan_outs RETURNING id, owner, events")).await?;
        self.insert_deliveries(deliveries).await
    }

    /// The noted deliveries that wait for a claim. Some may have rows by now.
    pub async fn unleased_in_notes(&mut self) -> Result<HashMap<EndpointId, Vec<NewDelivery>>> {
        let notes = sql!("SELECT id, owner, events FROM fan_outs WHERE has_unleased = 1");
        let (deliveries, _) = self.read_notes(notes).await?;
        let mut by_endpoint: HashMap<_, Vec<_>> = HashMap::new();
        for delivery in deliveries.into_iter().filter(|delivery| delivery.owner.is_none()) {
            by_endpoint.entry(delivery.id.endpoint).or_default().push(delivery);
        }
        Ok(by_endpoint)
    }

    /// `None` if there are no notes.
    pub async fn begin_write_out(&mut self) -> Result<Option<WriteOut>> {
        let notes = sql!("SELECT id, owner, events FROM fan_outs ORDER BY id");
        let (mut deliveries, last_note) = self.read_notes(notes).await?;
        deliveries.sort_by_key(|delivery| delivery.id.endpoint);
        Ok(last_note.map(|last_note| WriteOut { last_note, rest: deliveries.into_iter() }))
    }

    /// Gives what is left of it.
    pub async fn go_on_writing_out(&mut self, mut write_out: WriteOut, rows: usize) -> Result<Option<WriteOut>> {
        self.insert_deliveries(write_out.rest.by_ref().take(rows).collect()).await?;
        if write_out.rest.len() > 0 {
            return Ok(Some(write_out));
        }
        self.write("fan_outs", sql!("DELETE FROM fan_outs WHERE id <= ?", write_out.last_note)).await?;
        Ok(None)
    }

    /// Gives their deliveries, and the id of the newest.
    async fn read_notes(&mut self, query: Sql) -> Result<(Vec<NewDelivery>, Option<EventId>)> {
        let mut deliveries = Vec::new();
        let notes = self.all(query, |row| {
            let (note, owner) = (row.read::<EventId>()?, Owner(row.read()?));
            for FanOut(event, due, leased, unleased) in row.json::<Vec<FanOut>>()? {
                let (event, due) = (EventId(event), Timestamp::from_millisecond(due).unwrap_or_default());
                for (endpoints, owner) in [(leased, Some(owner)), (unleased, None)] {
                    let ids = endpoints.into_iter().map(|id| DeliveryId { event, endpoint: EndpointId(id) });
                    deliveries.extend(ids.map(|id| NewDelivery { id, owner, due }));
                }
            }
            Ok(note)
        });
        let last = notes.await?.into_iter().max();
        Ok((deliveries, last))
    }
}

impl Database {
    pub(super) async fn write_out_fan_outs(&self) -> Result<()> {
        if self.first(sql!("SELECT id FROM fan_outs LIMIT 1"), |_| Ok(())).await?.is_none() {
            return Ok(());
        }
        let mut tx = self.begin().await?;
        tx.write_out_fan_outs().await?;
        tx.commit().await
    }

    /// A reader goes on without the newest rows if nothing can be written, as on a full disk.
    pub(super) async fn write_out_for_a_reader(&self) {
        if let Err(error) = self.write_out_fan_outs().await {
            tracing::debug!(%error, "the newest deliveries cannot be listed now");
        }
    }
}
