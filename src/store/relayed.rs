//! Finding the copies that a hosted relay's events are about.

use std::collections::HashSet;

use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::{ProjectId, RecipientId};

use super::sql::{Row, Sql, row, sql};
use super::{Result, Store};

const AT_ONCE: usize = 256;
const COLUMNS: &str = "r.email_id, r.position, r.project_id, r.address, r.address_key, r.route, r.relay_id, r.seen,
    (SELECT sender_domain FROM emails e WHERE e.id = r.email_id),
    (SELECT owner FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position)";

#[derive(Debug, Clone)]
pub struct RelayedCopy {
    pub id: RecipientId,
    pub project: ProjectId,
    pub address: String,
    pub address_key: String,
    pub route: Option<String>,
    pub relay_id: Option<String>,
    pub is_sent: bool,
    pub sender_domain: String,
    /// A node has its job, and may be about to store a relay's answer.
    pub is_leased: bool,
}

fn read_copy(row: &mut Row) -> Result<RelayedCopy> {
    Ok(RelayedCopy {
        id: row.recipient()?,
        project: row.read()?,
        address: row.read()?,
        address_key: row.read()?,
        route: row.optional()?,
        relay_id: row.optional()?,
        is_sent: row.read::<EventTypes>()?.contains(EventType::Sent),
        sender_domain: row.read()?,
        is_leased: row.optional::<i64>()?.is_some_and(|owner| owner != 0),
    })
}

impl Store {
    pub async fn copies(&self, ids: &[RecipientId]) -> Result<Vec<RelayedCopy>> {
        let query = format!(
            "WITH v (email_id, position) AS ({{rows}}) SELECT {COLUMNS} FROM v CROSS JOIN recipients r
            WHERE r.email_id = v.email_id AND r.position = v.position"
        );
        let mut copies = Vec::new();
        for ids in ids.chunks(AT_ONCE) {
            let query = Sql::rows(&query, ids, |id, values| row!(values; id.email, id.position));
            copies.extend(self.database.all(query, read_copy).await?);
        }
        Ok(copies)
    }

    /// Oldest first. Brevo's id is the Message-ID, which several copies can share.
    pub async fn copies_named_by_relay(&self, route: &str, relay_ids: &[&str]) -> Result<Vec<RelayedCopy>> {
        let query = format!(
            "WITH v (relay_id) AS ({{rows}}) SELECT {COLUMNS} FROM v CROSS JOIN recipients r
            WHERE r.relay_id = v.relay_id AND r.route = ? ORDER BY r.email_id"
        );
        let mut copies = Vec::new();
        for ids in relay_ids.chunks(AT_ONCE) {
            let query = Sql::rows(&query, ids, |&id, values| row!(values; id)).bind(route);
            copies.extend(self.database.all(query, read_copy).await?);
        }
        Ok(copies)
    }

    /// The address keys of all the jobs that nodes have leased. There are at most a window's worth for each node.
    pub async fn leased_addresses(&self) -> Result<HashSet<String>> {
        let query =
            "SELECT (SELECT address_key FROM recipients r WHERE r.email_id = q.email_id AND r.position = q.position)
            FROM mail_queue q WHERE q.owner > 0";
        Ok(self.database.all(sql!(query), |row| row.optional()).await?.into_iter().flatten().collect())
    }
}
