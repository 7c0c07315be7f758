//! Erasing one address from a project's history. It loses no mail and no webhook, and lifts no stop-list entry.

pub(super) mod scrub;
mod traces;

use synapsea_core::address::{Address, Mailbox};
use synapsea_core::event::{Event, EventType};
use synapsea_core::id::{EmailId, EndpointId, EventId, ProjectId, RecipientId};

use super::NO_PROJECT;
use super::emails::Addressing;
use super::resends::WAITING;
use super::retention::remove_remains;
use super::sql::{row, sql};
use super::transaction::Tx;
use super::{Result, Store};
use crate::store::codes::PENDING;

/// How many emails one transaction takes on.
const STEP: usize = 20;

/// Counts of emails.
#[derive(Debug, Clone, Copy, Default)]
pub struct Erasure {
    pub erased: usize,
    /// Left whole, because they are still to be sent or have a webhook waiting.
    pub pending: usize,
}

impl Store {
    pub async fn erase(&self, project: ProjectId, address: &Address) -> Result<Erasure> {
        let (key, mut erasure, mut after) = (address.key(), Erasure::default(), EmailId(0));
        let find = "SELECT email_id, position FROM recipients
            WHERE project_id = ? AND address_key = ? AND email_id > ? ORDER BY email_id LIMIT ?";
        loop {
            let mut tx = self.database.begin().await?;
            let found = tx.all(sql!(find, project, &key, after, STEP), |row| row.recipient());
            let found = found.await?;
            erase_recipients(&mut tx, project, &found, &key, &mut erasure).await?;
            tx.commit().await?;
            let Some(last) = found.last().filter(|_| found.len() == STEP) else { break };
            after = last.email;
        }
        for recipients in self.unsubscribed_after_the_purge(project, &key).await?.chunks(STEP) {
            let mut tx = self.database.begin().await?;
            erase_recipients(&mut tx, project, recipients, &key, &mut erasure).await?;
            tx.commit().await?;
        }
        self.erase_evidence(project, address).await?;
        self.erase_from_idempotency_keys(project, address).await?;
        self.erase_own_domain(project, address).await?;
        self.scrub_after_an_erasure().await?;
        Ok(erasure)
    }

    /// These are the only events that have no recipient to be found by.
    async fn unsubscribed_after_the_purge(&self, project: ProjectId, key: &str) -> Result<Vec<RecipientId>> {
        let query = format!(
            "SELECT email_id, position, body FROM {} WHERE project_id = ? AND type = ?
            AND NOT EXISTS (SELECT 1 FROM recipients r WHERE r.email_id = e.email_id AND r.position = e.position)",
            self.database.backend.through("events e", "events_by_type")
        );
        let found = self.database.all(sql!(query, project, EventType::Unsubscribed), |row| {
            let recipient = row.recipient()?;
            Ok(row.json::<Event>()?.data.to.iter().any(|to| names(to, key)).then_some(recipient))
        });
        Ok(found.await?.into_iter().flatten().collect())
    }

    pub async fn is_partly_erased(&self, email: EmailId) -> Result<bool> {
        let query = sql!("SELECT is_partly_erased FROM emails WHERE id = ?", email);
        Ok(self.database.first(query, |row| row.read()).await?.unwrap_or(false))
    }
}

async fn erase_recipients(
    tx: &mut Tx,
    project: ProjectId,
    recipients: &[RecipientId],
    key: &str,
    erasure: &mut Erasure,
) -> Result<()> {
    tx.write_out_fan_outs().await?;
    // A removed endpoint keeps its deliveries for a while, and no longer tells its project.
    let endpoints = "SELECT endpoint_id FROM endpoint_health LEFT JOIN endpoints e ON e.id = endpoint_id
        WHERE e.id IS NULL OR e.project_id + 0 IN (?, ?)";
    let endpoints: Vec<EndpointId> = tx.all(sql!(endpoints, project, NO_PROJECT), |row| row.read()).await?;
    for &recipient in recipients {
        if is_pending(tx, project, recipient.email).await? {
            erasure.pending += 1;
        } else {
            erase_events(tx, project, &endpoints, recipient, key).await?;
            erase_recipient(tx, recipient, key).await?;
            erasure.erased += 1;
        }
    }
    Ok(())
}

/// Whether `text`, with or without a display name, is the address of this key.
fn names(text: &str, key: &str) -> bool {
    Mailbox::parse(text).is_ok_and(|mailbox| mailbox.address.key() == key)
}

async fn is_pending(tx: &mut Tx, project: ProjectId, email: EmailId) -> Result<bool> {
    let endpoints = tx.backend.among("SELECT id FROM endpoints WHERE project_id IN (?, ?)");
    let query = format!(
        "SELECT 1 FROM mail_queue WHERE email_id = ?
        UNION ALL SELECT 1 FROM recipients WHERE email_id = ? AND resend = {WAITING}
        UNION ALL SELECT 1 FROM events e CROSS JOIN deliveries d
        WHERE e.email_id = ? AND d.endpoint_id {endpoints} AND d.event_id = e.id AND d.status + 0 = {PENDING} LIMIT 1"
    );
    Ok(tx.first(sql!(query, email, email, email, project, NO_PROJECT), |_| Ok(())).await?.is_some())
}

/// An event of the whole email names every recipient, and stays for the others.
async fn erase_events(
    tx: &mut Tx,
    project: ProjectId,
    endpoints: &[EndpointId],
    recipient: RecipientId,
    key: &str,
) -> Result<()> {
    let query = "SELECT body FROM events WHERE email_id = ? AND project_id + 0 = ? AND position IN (0, ?)";
    let events: Vec<Event> =
        tx.all(sql!(query, recipient.email, project, recipient.position), |row| row.json()).await?;
    let mut gone: Vec<EventId> = Vec::new();
    for mut event in events {
        if event.data.to.extract_if(.., |to| names(to, key)).count() == 0 {
            continue;
        }
        if event.data.to.is_empty() {
            gone.push(event.id);
        } else {
            tx.run(sql!("UPDATE events SET body = ? WHERE id = ?", event.to_json()?, event.id)).await?;
        }
    }
    let delete = "WITH v (endpoint_id, event_id) AS ({rows})
        DELETE FROM deliveries WHERE (endpoint_id, event_id) IN (SELECT endpoint_id, event_id FROM v)";
    for event in gone {
        tx.run_rows(delete, endpoints, |&endpoint, values| row!(values; endpoint, event)).await?;
        tx.run(sql!("DELETE FROM events WHERE id = ?", event)).await?;
    }
    Ok(())
}

/// The email goes with its last recipient. Until then it loses its body, whose headers name them all.
async fn erase_recipient(tx: &mut Tx, RecipientId { email, position }: RecipientId, key: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM recipients WHERE email_id = ? AND position = ?", email, position)).await?;
    tx.run(sql!("DELETE FROM held_clicks WHERE email_id = ? AND position = ?", email, position)).await?;
    let shared = "SELECT addressing FROM emails WHERE id = ? AND EXISTS (SELECT 1 FROM recipients WHERE email_id = ?)";
    let Some(mut addressing) = tx.first(sql!(shared, email, email), |row| row.json::<Addressing>()).await? else {
        tx.run(sql!("DELETE FROM emails WHERE id = ?", email)).await?;
        return remove_remains(tx, (email.0 - 1, email.0)).await;
    };
    let Addressing { to, cc, bcc, reply_to } = &mut addressing;
    for list in [to, cc, bcc, reply_to] {
        list.retain(|text| !names(text, key));
    }
    let update = "UPDATE emails SET addressing = ?, is_partly_erased = 1 WHERE id = ?";
    tx.run(sql!(update, serde_json::to_string(&addressing)?, email)).await?;
    tx.run(sql!("DELETE FROM bodies WHERE email_id = ?", email)).await?;
    Ok(())
}
