//! Deleting a project. One transaction takes away all that opens it, and its data then goes a little at a time.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{EventType, StateChange};
use synapsea_core::id::{EmailId, EventId, ProjectId};

use super::NO_PROJECT;
use super::audit::{Actor, Change};
use super::codes::PENDING;
use super::directory_changes::Section;
use super::members::Role;
use super::retention::{STEP_BYTES, STEP_ROWS};
use super::routes::StoredRouting;
use super::sql::{row, sql};
use super::transaction::Tx;
use super::{Result, Store};

const BETWEEN_LOOKS: Duration = Duration::from_secs(5);
/// Work that began before the deletion may add rows for this long, so a last pass comes after it.
const SETTLING: Duration = Duration::from_mins(1);

/// The tables that have a project's rows, apart from its emails and events, each with its key.
const TABLES: [(&str, &str); 11] = [
    ("template_versions", "id"),
    ("templates", "id"),
    ("suppressions", "id"),
    ("idempotency_keys", "project_id, name"),
    ("unmatched_reports", "id"),
    ("erased_addresses", "project_id, digest"),
    ("stats", "project_id, dimension, minutes, start, key"),
    ("event_totals", "project_id, type"),
    ("api_keys", "id"),
    ("domains", "id"),
    ("endpoints", "id"),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Deletion {
    Done,
    NoSuchProject,
    /// The dashboard has no page outside a project.
    IsTheLast,
}

impl Store {
    /// Where what concerns the whole installation goes: the first project. One that has only become the oldest may be
    /// a customer's, so it counts only if its alert address is an owner's.
    pub async fn operators_project(&self) -> Result<Option<ProjectId>> {
        let oldest = self.database.first_project().await?;
        let address = oldest.alert_email.as_deref().and_then(|address| Address::parse(address).ok());
        let query = "SELECT 1 FROM installation
            WHERE has_lost_first_project = 0 OR EXISTS (SELECT 1 FROM members WHERE email = ? AND role = ?)";
        let query = sql!(query, address.map(|address| address.key()), Role::Owner);
        self.database.first(query, |_| Ok(oldest.id)).await
    }

    pub async fn delete_project(&self, by: Actor, id: ProjectId) -> Result<Deletion> {
        let (database, mut tx) = (&self.database, self.database.begin().await?);
        let Some(project) = database.project_within(&mut tx, id).await? else { return Ok(Deletion::NoSuchProject) };
        if tx.first(sql!("SELECT 1 FROM projects WHERE id <> ? LIMIT 1", id), |_| Ok(())).await?.is_none() {
            return Ok(Deletion::IsTheLast);
        }
        tx.run(database.audit(by, Change::ProjectDeleted.of(id, id, &project.name))).await?;
        let note = "UPDATE installation SET has_lost_first_project = 1 WHERE ? = (SELECT MIN(id) FROM projects)";
        tx.run(sql!(note, id)).await?;
        tx.run(sql!("DELETE FROM projects WHERE id = ?", id)).await?;
        tx.run(sql!("INSERT INTO deleted_projects (id, deleted_at) VALUES (?, ?)", id, database.clock.now())).await?;
        for table in ["api_keys", "domains", "endpoints", "invitations", "memberships", "tracking_hosts"] {
            tx.run(sql!(format!("DELETE FROM {table} WHERE project_id = ?"), id)).await?;
        }
        let idle = "SELECT id FROM members WHERE role <> ? AND id NOT IN (SELECT member_id FROM memberships)";
        tx.run(sql!(format!("DELETE FROM sessions WHERE member_id IN ({idle})"), Role::Owner)).await?;
        tx.run(sql!(format!("DELETE FROM members WHERE id IN ({idle})"), Role::Owner)).await?;
        let drop_its_rules = |routing: &mut StoredRouting| {
            routing.rules.retain(|rule| rule.project != Some(id));
            Result::Ok(())
        };
        self.change_routing_within(&mut tx, by, drop_its_rules).await?;
        for section in [Section::Controls, Section::Keys, Section::Domains, Section::Endpoints] {
            tx.directory_changed(id, section).await?;
        }
        let data = StateChange::new(id, id, &project.name, "deleted");
        let event = self.write_state_event(&mut tx, EventType::ProjectUpdated, data).await?;
        self.commit_directory_change(tx, Some(event)).await.map(|()| Deletion::Done)
    }

    pub async fn keep_removing_projects(&self) {
        loop {
            let began = Instant::now();
            if let Err(error) = self.remove_deleted_projects().await {
                tracing::warn!(%error, "a deleted project's data cannot be removed now");
            }
            // A pass may find nothing but events that still wait for an endpoint.
            self.database.clock.sleep((began.elapsed() * 20).clamp(BETWEEN_LOOKS, SETTLING * 10)).await;
        }
    }

    async fn remove_deleted_projects(&self) -> Result<()> {
        let query = sql!("SELECT id, deleted_at FROM deleted_projects ORDER BY deleted_at");
        for (project, deleted_at) in self.database.all(query, |row| Ok((row.read()?, row.read::<Timestamp>()?))).await?
        {
            let has_settled = deleted_at + SETTLING <= self.database.clock.now();
            while self.remove_some_emails(project).await? {}
            let has_no_events = self.remove_events_of(project).await?;
            self.fold_stats().await?;
            for (table, key) in TABLES {
                while self.remove_some_rows(project, table, key).await? {}
            }
            if has_settled && has_no_events {
                self.scrub_after_an_erasure().await?;
                self.database.write(sql!("DELETE FROM deleted_projects WHERE id = ?", project)).await?;
                tracing::info!(%project, "a deleted project's data is gone");
            }
        }
        Ok(())
    }

    /// `false` if there were none.
    async fn remove_some_emails(&self, project: ProjectId) -> Result<bool> {
        let query =
            sql!("SELECT id, size FROM emails WHERE project_id = ? ORDER BY id LIMIT ?", project, STEP_ROWS / 4);
        let (mut emails, mut bytes) = (Vec::<EmailId>::new(), 0);
        for (id, size) in self.database.all(query, |row| Ok((row.read::<EmailId>()?, row.read::<usize>()?))).await? {
            emails.extend((bytes < STEP_BYTES / 4).then_some(id));
            bytes += size;
        }
        if emails.is_empty() {
            return Ok(false);
        }
        let (mut tx, began) = (self.database.begin().await?, Instant::now());
        for table in ["mail_queue", "held_clicks", "recipients", "email_tags", "bodies", "emails"] {
            let column = if table == "emails" { "id" } else { "email_id" };
            let delete = format!("DELETE FROM {table} WHERE {column} IN ({{rows}})");
            tx.run_rows(&delete, &emails, |&id, values| row!(values; id)).await?;
        }
        commit_and_rest(tx, began).await.map(|()| true)
    }

    /// An event that still waits for an endpoint of all projects stays. `true` if none has.
    async fn remove_events_of(&self, project: ProjectId) -> Result<bool> {
        let endpoints = self.database.backend.among("SELECT id FROM endpoints WHERE project_id = ?");
        let table = self.database.backend.through("events e", "events_by_project");
        let find = format!(
            "SELECT id, (
                 SELECT 1 FROM deliveries WHERE endpoint_id {endpoints} AND event_id = e.id AND status + 0 = {PENDING} LIMIT 1
             ) FROM {table} WHERE project_id = ? AND id > ? ORDER BY id LIMIT ?"
        );
        self.database.write_out_fan_outs().await?;
        let (mut after, mut is_complete) = (EventId(0), true);
        loop {
            let find = sql!(&find, NO_PROJECT, project, after, STEP_ROWS);
            let found = self.database.all(find, |row| Ok((row.read::<EventId>()?, row.optional::<bool>()?))).await?;
            let Some(&(last, _)) = found.last() else { return Ok(is_complete) };
            let done: Vec<EventId> = found.iter().filter(|(_, waits)| waits.is_none()).map(|&(id, _)| id).collect();
            (after, is_complete) = (last, is_complete && done.len() == found.len());
            if !done.is_empty() {
                is_complete &= self.remove_events(&done).await?;
            }
        }
    }

    /// The deliveries to the project's own endpoints go with those. `false` if the events have to stay for now.
    async fn remove_events(&self, events: &[EventId]) -> Result<bool> {
        let (mut tx, began) = (self.database.begin().await?, Instant::now());
        tx.write_out_fan_outs().await?;
        // A delivery may have been reopened since it was looked at.
        for endpoint in self.directory().endpoints_of(NO_PROJECT).iter() {
            let delete = "WITH v (endpoint_id, event_id) AS ({rows})
                          DELETE FROM deliveries WHERE (endpoint_id, event_id) IN (SELECT endpoint_id, event_id FROM v)
                          RETURNING status";
            let statuses =
                tx.all_rows(delete, events, |&event, values| row!(values; endpoint.id, event), |row| row.read::<u8>());
            if statuses.await?.contains(&PENDING) {
                return Ok(false);
            }
        }
        tx.run_rows("DELETE FROM events WHERE id IN ({rows})", events, |&id, values| row!(values; id)).await?;
        commit_and_rest(tx, began).await.map(|()| true)
    }

    /// `false` if there were none.
    async fn remove_some_rows(&self, project: ProjectId, table: &str, key: &str) -> Result<bool> {
        let some = format!("SELECT {key} FROM {table} WHERE project_id = ? LIMIT {STEP_ROWS}");
        if self.database.first(sql!(&some, project), |_| Ok(())).await?.is_none() {
            return Ok(false);
        }
        let (mut tx, began) = (self.database.begin().await?, Instant::now());
        tx.run(sql!(format!("DELETE FROM {table} WHERE ({key}) IN ({some})"), project)).await?;
        commit_and_rest(tx, began).await.map(|()| true)
    }
}

/// Leaves the writer four fifths of the time.
async fn commit_and_rest(tx: Tx, began: Instant) -> Result<()> {
    tx.commit().await?;
    tokio::time::sleep(began.elapsed() * 4).await;
    Ok(())
}
