//! Writing events, each with a delivery for every endpoint that wants it.

use std::collections::HashMap;
use std::time::Instant;

use bytes::Bytes;
use jiff::Timestamp;
use synapsea_core::event::{Event, EventData, EventType};
use synapsea_core::id::{DeliveryId, EndpointId, EventId, ProjectId, RecipientId};

use super::Batch;
use crate::fair::Flow;
use crate::store::NO_PROJECT;
use crate::store::Result;
use crate::store::codes::{PENDING, URGENT};
use crate::store::deliveries::DeliveryJob;
use crate::store::events::{next_event, time_of_event};
use crate::store::fan_outs::NewDelivery;
use crate::store::sql::{row, sql};

/// With more in a batch, an endpoint's rows share their pages well enough to be written at once.
const FEW_EVENTS: usize = 32;

pub(super) struct NewEvent {
    id: EventId,
    created_at: Timestamp,
    project: ProjectId,
    recipient: RecipientId,
    kind: EventType,
    body: String,
    endpoints: Vec<(EndpointId, Flow)>,
}

impl Batch<'_> {
    pub(super) fn emit(
        &mut self,
        project: ProjectId,
        recipient: RecipientId,
        kind: EventType,
        data: EventData,
    ) -> Result<EventId> {
        let (id, created_at) = next_event(self.last_event, self.now);
        let body = Event { id, kind, created_at, data }.to_json()?;
        let (own, of_all_projects) = (self.directory.endpoints_of(project), self.directory.endpoints_of(NO_PROJECT));
        let subscribed = own.iter().chain(of_all_projects.iter()).filter(|endpoint| endpoint.wants(kind));
        let endpoints = subscribed.map(|endpoint| (endpoint.id, Flow::urgent(endpoint.project))).collect();
        self.events.push(NewEvent { id, created_at, project, recipient, kind, body, endpoints });
        self.last_event = id;
        Ok(id)
    }

    pub(super) fn emit_test(&mut self, endpoint: EndpointId, kind: EventType, data: &EventData) -> Result<EventId> {
        let id = self.emit(NO_PROJECT, RecipientId { email: data.email_id, position: 0 }, kind, data.clone())?;
        let endpoint = self.directory.endpoint(endpoint).map(|endpoint| (endpoint.id, Flow::urgent(endpoint.project)));
        if let Some(event) = self.events.last_mut() {
            event.endpoints = Vec::from_iter(endpoint);
        }
        Ok(id)
    }

    /// Counts the deliveries that it has only noted.
    pub(super) async fn write_events(&mut self) -> Result<usize> {
        let events = std::mem::take(&mut self.events);
        if events.is_empty() {
            return Ok(0);
        }
        self.tx.write("installation", sql!("UPDATE installation SET last_event_id = ?", self.last_event)).await?;
        let insert = "INSERT INTO events (id, project_id, type, email_id, position, body, created_at) {rows}";
        let insert = self.tx.write_rows("events", insert, &events, |event, values| {
            let NewEvent { id, created_at, project, recipient, kind, body, .. } = event;
            row!(values; *id, *project, *kind, recipient.email, recipient.position, body);
            row!(values; (*created_at != id.created_at()).then_some(*created_at));
        });
        insert.await?;
        if self.may_have_other_nodes() {
            self.yield_to_other_nodes(events.iter().flat_map(|event| &event.endpoints).copied().collect()).await?;
        }

        let (lone_owner, are_few) = (self.owner.filter(|_| self.is_alone), events.len() <= FEW_EVENTS);
        let (mut rows, mut fan_outs, leased_at) = (Vec::new(), Vec::new(), Instant::now());
        for event in events {
            let (body, due) = (Bytes::from(event.body), event.created_at);
            for (endpoint, flow) in event.endpoints {
                let id = DeliveryId { event: event.id, endpoint };
                let job = |owner| DeliveryJob {
                    id,
                    owner,
                    leased_at,
                    flow,
                    attempts: 0,
                    failures: 0,
                    resume_at: None,
                    recipient: event.recipient,
                    created_at: event.created_at,
                    body: body.clone(),
                };
                let owner = self.owner.filter(|&owner| self.deliveries.lease(&endpoint, flow, due, || job(owner)));
                if owner.is_none() {
                    self.deliveries.note_due(&endpoint, flow, due);
                }
                self.health.entry(endpoint).or_default().backlog += 1;
                let delivery = NewDelivery { id, owner, due };
                if lone_owner.is_some() && (owner.is_some() || (are_few && self.store.deliveries.is_stalled(&endpoint)))
                {
                    fan_outs.push(delivery);
                } else {
                    rows.push(delivery);
                }
            }
        }
        if let Some(owner) = lone_owner {
            self.note_fan_outs(owner, &fan_outs).await?;
        }
        self.tx.insert_deliveries(rows).await?;
        Ok(fan_outs.len())
    }

    /// Only one node at a time works for an endpoint, which keeps its events in order and its limits whole. So new
    /// rows are left unleased where another node holds some, or has left some that are due.
    async fn yield_to_other_nodes(&mut self, flows: HashMap<EndpointId, Flow>) -> Result<()> {
        let endpoints: Vec<EndpointId> = flows.keys().copied().collect();
        let query = format!("WITH v (endpoint_id, owner) AS ({{rows}})
            SELECT v.endpoint_id,
                (SELECT 1 FROM nodes n CROSS JOIN deliveries d
                    WHERE n.id <> v.owner AND d.status = {PENDING} AND d.owner = n.id AND d.endpoint_id = v.endpoint_id LIMIT 1),
                (SELECT MIN(d.due_at) FROM deliveries d
                    WHERE d.status = {PENDING} AND d.owner = 0 AND d.endpoint_id = v.endpoint_id AND d.class = {URGENT})
            FROM v");
        let owner = self.owner.map_or(0, |owner| owner.0);
        let lanes = self.tx.all_rows(
            &query,
            &endpoints,
            |&endpoint, values| row!(values; endpoint, owner),
            |row| Ok((row.read()?, row.optional::<bool>()?.is_some(), row.optional::<Timestamp>()?)),
        );
        for (endpoint, is_taken, due) in lanes.await? {
            if is_taken || due.is_some_and(|due| due <= time_of_event(self.last_event, self.now)) {
                self.deliveries.close(endpoint, flows[&endpoint]);
            }
        }
        Ok(())
    }
}
