//! `project.updated` and `domain.updated`, written in the transaction that changes the status.

use jiff::Timestamp;
use synapsea_core::event::{Event, EventType, EventTypes, StateChange};
use synapsea_core::id::{DeliveryId, EndpointId, EventId, ProjectId};

use super::NO_PROJECT;
use super::events::next_event;
use super::fan_outs::NewDelivery;
use super::sql::sql;
use super::transaction::Tx;
use super::{Error, Result, Store};
use crate::fair::Class;

/// What the node is to learn once the transaction is committed.
pub(super) struct StateEvent {
    id: EventId,
    created_at: Timestamp,
    endpoints: Vec<EndpointId>,
}

impl Store {
    pub(super) async fn write_state_event(
        &self,
        tx: &mut Tx,
        kind: EventType,
        data: StateChange,
    ) -> Result<StateEvent> {
        let query = "SELECT id FROM endpoints WHERE project_id IN (?, ?) AND (types & ?) <> 0";
        let query = sql!(query, data.project_id, NO_PROJECT, EventTypes::from_iter([kind]));
        let endpoints = tx.all(query, |row| row.read()).await?;
        self.write_state_event_for(tx, data.project_id, kind, data, endpoints).await
    }

    /// Sends a made-up one to one endpoint.
    pub async fn send_test_state_event(
        &self,
        endpoint: EndpointId,
        kind: EventType,
        data: StateChange,
    ) -> Result<EventId> {
        let mut tx = self.database.begin().await?;
        let event = self.write_state_event_for(&mut tx, NO_PROJECT, kind, data, vec![endpoint]).await?;
        tx.commit().await?;
        self.publish_state_event(&event);
        Ok(event.id)
    }

    async fn write_state_event_for(
        &self,
        tx: &mut Tx,
        project: ProjectId,
        kind: EventType,
        data: StateChange,
        endpoints: Vec<EndpointId>,
    ) -> Result<StateEvent> {
        let last = tx.first(sql!("SELECT last_event_id FROM installation"), |row| row.read()).await?;
        let (id, created_at) =
            next_event(last.ok_or_else(|| Error::unreadable("the installation"))?, self.database.clock.now());
        let body = Event { id, kind, created_at, data }.to_json()?;
        tx.run(sql!("UPDATE installation SET last_event_id = ?", id)).await?;
        // They all have the email 0, so an endpoint gets them in their order.
        let insert = "INSERT INTO events (id, project_id, type, email_id, position, body, created_at) VALUES (?, ?, ?, 0, 0, ?, ?)";
        tx.run(sql!(insert, id, project, kind, body, (created_at != id.created_at()).then_some(created_at))).await?;
        let delivery = |&endpoint| NewDelivery { id: DeliveryId { event: id, endpoint }, owner: None, due: created_at };
        tx.insert_deliveries(endpoints.iter().map(delivery).collect()).await?;
        for &endpoint in &endpoints {
            tx.run(sql!("UPDATE endpoint_health SET backlog = backlog + 1 WHERE endpoint_id = ?", endpoint)).await?;
        }
        Ok(StateEvent { id, created_at, endpoints })
    }

    pub(super) fn publish_state_event(&self, event: &StateEvent) {
        for &endpoint in &event.endpoints {
            self.note_deliveries_due(endpoint, Class::Urgent, event.created_at);
        }
        self.newest_event.send_modify(|newest| *newest = event.id.max(*newest));
    }
}
