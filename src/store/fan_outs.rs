//! Deliveries that have no rows yet.
//!
//! Most deliveries end within milliseconds, and a row that is written as pending and at once rewritten costs twice, with
//! two indexes. So a node that is alone notes all the fresh deliveries that a batch has leased in one row of `fan_outs`,
//! and each gets its own row with its first result. Whoever needs the pending rows calls `write_out_fan_outs` first.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use synapsea_core::id::{DeliveryId, EndpointId, EventId};

use super::codes::{PENDING, URGENT};
use super::sql::{row, sql};
use super::transaction::Tx;
use super::{Database, Owner, Result};

/// A first attempt that is due.
pub(super) struct NewDelivery {
    pub id: DeliveryId,
    pub owner: Option<Owner>,
    pub due: Timestamp,
}

/// As stored: an event, when its deliveries were due, and their endpoints.
#[derive(Serialize, Deserialize)]
struct FanOut(i64, i64, Vec<i64>);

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

    /// The deliveries are leased by `owner`, and in the order of their events.
    pub async fn note_fan_outs(&mut self, owner: Owner, deliveries: &[NewDelivery]) -> Result<()> {
        let Some(first) = deliveries.first() else { return Ok(()) };
        let fan_outs = deliveries.chunk_by(|one, next| one.id.event == next.id.event).map(|of_one_event| {
            let endpoints = of_one_event.iter().map(|delivery| delivery.id.endpoint.0).collect();
            FanOut(of_one_event[0].id.event.0, of_one_event[0].due.as_millisecond(), endpoints)
        });
        let fan_outs = serde_json::to_string(&Vec::from_iter(fan_outs))?;
        let insert =
            sql!("INSERT INTO fan_outs (id, owner, events) VALUES (?, ?, ?)", first.id.event, owner.0, fan_outs);
        self.write("fan_outs", insert).await
    }

    /// Gives every delivery its row.
    pub async fn write_out_fan_outs(&mut self) -> Result<()> {
        let take = sql!("DELETE FROM fan_outs RETURNING owner, events");
        let mut deliveries = Vec::new();
        for (owner, fan_outs) in self.all(take, |row| Ok((Owner(row.read()?), row.json::<Vec<FanOut>>()?))).await? {
            for FanOut(event, due, endpoints) in fan_outs {
                let (event, due) = (EventId(event), Timestamp::from_millisecond(due).unwrap_or_default());
                let ids = endpoints.into_iter().map(|endpoint| DeliveryId { event, endpoint: EndpointId(endpoint) });
                deliveries.extend(ids.map(|id| NewDelivery { id, owner: Some(owner), due }));
            }
        }
        self.insert_deliveries(deliveries).await
    }
}

impl Database {
    /// For a reader, who goes on without the newest rows if nothing can be written, as on a full disk.
    pub(super) async fn write_out_fan_outs(&self) {
        let write_out = async {
            if self.first(sql!("SELECT id FROM fan_outs LIMIT 1"), |_| Ok(())).await?.is_some() {
                let mut tx = self.begin().await?;
                tx.write_out_fan_outs().await?;
                tx.commit().await?;
            }
            Result::Ok(())
        };
        if let Err(error) = write_out.await {
            tracing::debug!(%error, "the newest deliveries cannot be listed now");
        }
    }
}
