//! Erasing one address from a project's history. It loses no mail and no webhook, and lifts no stop-list entry.

use synapsea_core::address::{Address, Mailbox};
use synapsea_core::event::Event;
use synapsea_core::id::{EmailId, EventId, ProjectId, RecipientId, ReportId};

use super::database::Tx;
use super::emails::Addressing;
use super::retention::remove_remains;
use super::sql::{row, sql};
use super::{Result, Store};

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
            let found = tx.all(sql!(find, project, &key, after, STEP), |row| {
                Ok(RecipientId { email: row.read()?, position: row.read()? })
            });
            let found = found.await?;
            for &recipient in &found {
                if is_pending(&mut tx, project, recipient.email).await? {
                    erasure.pending += 1;
                } else {
                    erase_events(&mut tx, project, recipient, &key).await?;
                    erase_recipient(&mut tx, recipient, &key).await?;
                    erasure.erased += 1;
                }
            }
            tx.commit().await?;
            let Some(last) = found.last().filter(|_| found.len() == STEP) else { break };
            after = last.email;
        }
        self.erase_evidence(project, address).await.map(|()| erasure)
    }

    async fn erase_evidence(&self, project: ProjectId, address: &Address) -> Result<()> {
        let spellings = [address.key(), address.as_str().to_lowercase()];
        let reports = sql!("SELECT id, content FROM unmatched_reports WHERE project_id = ?", project);
        let naming = self.database.all(reports, |row| {
            let (id, text) = (row.read::<ReportId>()?, String::from_utf8_lossy(&row.read::<Vec<u8>>()?).to_lowercase());
            Ok(spellings.iter().any(|spelling| text.contains(spelling)).then_some(id))
        });
        let naming = Vec::from_iter(naming.await?.into_iter().flatten());
        let mut tx = self.database.begin().await?;
        tx.run_rows("DELETE FROM unmatched_reports WHERE id IN ({rows})", &naming, |&id, values| row!(values; id))
            .await?;
        let update = "UPDATE suppressions SET email_id = NULL, reply = NULL WHERE project_id = ? AND address_key = ?";
        tx.run(sql!(update, project, address.key())).await?;
        tx.commit().await
    }
}

/// Whether `text`, with or without a display name, is the address of this key.
fn names(text: &str, key: &str) -> bool {
    Mailbox::parse(text).is_ok_and(|mailbox| mailbox.address.key() == key)
}

async fn is_pending(tx: &mut Tx, project: ProjectId, email: EmailId) -> Result<bool> {
    let endpoints = tx.backend.among("SELECT id FROM endpoints WHERE project_id = ?");
    let query = format!(
        "SELECT 1 FROM mail_queue WHERE email_id = ?
        UNION ALL SELECT 1 FROM events e CROSS JOIN deliveries d
        WHERE e.email_id = ? AND d.endpoint_id {endpoints} AND d.event_id = e.id AND d.status + 0 = 0 LIMIT 1"
    );
    Ok(tx.first(sql!(query, email, email, project), |_| Ok(())).await?.is_some())
}

/// An event of the whole email names every recipient, and stays for the others.
async fn erase_events(tx: &mut Tx, project: ProjectId, recipient: RecipientId, key: &str) -> Result<()> {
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
    let endpoints = tx.backend.among("SELECT endpoint_id FROM endpoint_health");
    for event in gone {
        tx.run(sql!(format!("DELETE FROM deliveries WHERE endpoint_id {endpoints} AND event_id = ?"), event)).await?;
        tx.run(sql!("DELETE FROM events WHERE id = ?", event)).await?;
    }
    Ok(())
}

/// The email goes with its last recipient. Until then it loses its body, whose headers name them all.
async fn erase_recipient(tx: &mut Tx, RecipientId { email, position }: RecipientId, key: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM recipients WHERE email_id = ? AND position = ?", email, position)).await?;
    let shared = "SELECT addressing FROM emails WHERE id = ? AND EXISTS (SELECT 1 FROM recipients WHERE email_id = ?)";
    let Some(mut addressing) = tx.first(sql!(shared, email, email), |row| row.json::<Addressing>()).await? else {
        tx.run(sql!("DELETE FROM emails WHERE id = ?", email)).await?;
        return remove_remains(tx, (email.0 - 1, email.0)).await;
    };
    let Addressing { to, cc, bcc, reply_to } = &mut addressing;
    [to, cc, bcc, reply_to].into_iter().for_each(|list| list.retain(|text| !names(text, key)));
    tx.run(sql!("UPDATE emails SET addressing = ? WHERE id = ?", serde_json::to_string(&addressing)?, email)).await?;
    tx.run(sql!("DELETE FROM bodies WHERE email_id = ?", email)).await.map(drop)
}
