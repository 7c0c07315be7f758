//! API keys. Only a key's hash is kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use synapsea_core::id::{DomainId, KeyId, ProjectId};
use tokio::sync::Notify;

use super::audit::{Actor, Change};
use super::directory_changes::Section;
use super::sql::{Row, Sql, row, sql, words};
use super::transaction::Tx;
use super::{Database, Result, Store};
use crate::keyring::sha256;

pub const MAX_KEYS: usize = 1000;
/// A use that follows the last noted one sooner than this costs only a comparison.
const USE_PRECISION_MS: i64 = 60_000;
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Permission {
    Full,
    SendOnly,
    /// The whole installation's. It belongs to [`NO_PROJECT`](super::NO_PROJECT).
    Admin,
}
words!(Permission);

#[derive(Debug, Clone)]
pub struct ApiKey {
    pub id: KeyId,
    pub project: ProjectId,
    pub name: Arc<str>,
    pub permission: Permission,
    pub prefix: Arc<str>,
    /// The only one that it may send from.
    pub domain: Option<DomainId>,
    /// A member's address, or `operator`. A key that a key has made has that one's maker.
    pub created_by: Option<Arc<str>>,
    /// In milliseconds, and 0 for never.
    last_used_at: Arc<AtomicI64>,
}

impl ApiKey {
    pub fn last_used_at(&self) -> Option<Timestamp> {
        let time = Some(self.last_used_at.load(Ordering::Relaxed)).filter(|&time| time != 0)?;
        Timestamp::from_millisecond(time).ok()
    }
}

pub struct NewKey<'a> {
    pub project: ProjectId,
    pub name: &'a str,
    pub permission: Permission,
    pub domain: Option<DomainId>,
    pub token: &'a str,
}

pub enum KeyAddition {
    /// Or it was there already.
    Added(KeyId),
    TooMany,
    /// The key or the member who asked has been removed meanwhile.
    MakerGone,
}

/// The uses that are still to be written.
#[derive(Default)]
pub(super) struct Uses {
    waiting: Mutex<Vec<(KeyId, Timestamp)>>,
    noted: Notify,
}

const KEYS: &str =
    "SELECT id, project_id, name, permission, prefix, domain_id, created_by, last_used_at, hash FROM api_keys";

fn read_key(row: &mut Row) -> Result<ApiKey> {
    Ok(ApiKey {
        id: row.read()?,
        project: row.read()?,
        name: row.read()?,
        permission: row.read()?,
        prefix: row.read()?,
        domain: row.optional()?,
        created_by: row.optional()?,
        last_used_at: Arc::new(AtomicI64::new(row.optional()?.unwrap_or_default())),
    })
}

impl Database {
    pub async fn add_key(&self, by: Actor, key: NewKey<'_>) -> Result<KeyAddition> {
        let NewKey { project, name, permission, domain, token } = key;
        let (hash, prefix) = (sha256(token.as_bytes()), token.chars().take(10).collect::<String>());
        let mut tx = self.begin().await?;
        if let Some(known) = tx.first(sql!(KEYS, hash.as_slice()).then("WHERE hash = ?"), read_key).await? {
            return Ok(KeyAddition::Added(known.id));
        }
        let count = tx.first(sql!("SELECT COUNT(*) FROM api_keys WHERE project_id = ?", project), |row| row.read());
        if count.await? >= Some(MAX_KEYS) {
            return Ok(KeyAddition::TooMany);
        }
        let maker = match by {
            Actor::Key(id) => sql!("SELECT created_by FROM api_keys WHERE id = ?", id),
            Actor::Member(id) => sql!("SELECT email FROM members WHERE id = ?", id),
            Actor::Operator | Actor::Synapsea => sql!("SELECT 'operator'"),
        };
        let Some(maker) = tx.first(maker, |row| row.optional::<String>()).await? else {
            return Ok(KeyAddition::MakerGone);
        };
        let id = KeyId(self.new_id());
        let insert = "INSERT INTO api_keys (id, project_id, name, permission, hash, prefix, domain_id, created_by)
                      VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        tx.run(sql!(insert, id, project, name, permission, hash.as_slice(), prefix, domain, maker)).await?;
        tx.run(self.audit(by, Change::KeyCreated.of(project, id, name))).await?;
        tx.directory_changed(project, Section::Keys).await?;
        tx.commit().await.map(|()| KeyAddition::Added(id))
    }

    /// Newest first.
    pub async fn keys(&self, project: ProjectId) -> Result<Vec<ApiKey>> {
        self.all(sql!(KEYS, project).then("WHERE project_id = ? ORDER BY id DESC"), read_key).await
    }

    /// In one project, or anywhere.
    pub async fn keys_made_by(&self, maker: &str, project: Option<ProjectId>) -> Result<Vec<ApiKey>> {
        self.all(made_by(maker, project), read_key).await
    }

    pub(super) async fn revoke_keys_made_by(
        &self,
        tx: &mut Tx,
        by: Actor,
        maker: &str,
        project: Option<ProjectId>,
        except: &[KeyId],
    ) -> Result<()> {
        for key in tx.all(made_by(maker, project), read_key).await? {
            if !except.contains(&key.id) {
                self.revoke_within(tx, by, &key).await?;
            }
        }
        Ok(())
    }

    async fn revoke_within(&self, tx: &mut Tx, by: Actor, key: &ApiKey) -> Result<()> {
        tx.run(self.audit(by, Change::KeyRevoked.of(key.project, key.id, &key.name))).await?;
        tx.run(sql!("DELETE FROM api_keys WHERE id = ?", key.id)).await?;
        tx.directory_changed(key.project, Section::Keys).await
    }

    /// Of one project, or of all.
    pub(super) async fn keys_with_hashes(&self, project: Option<ProjectId>) -> Result<Vec<(Vec<u8>, ApiKey)>> {
        let keys = self.all(sql!(KEYS).maybe("WHERE project_id = ?", project), |row| {
            let key = read_key(row)?;
            Ok((row.read()?, key))
        });
        keys.await
    }
}

fn made_by(maker: &str, project: Option<ProjectId>) -> Sql {
    sql!(KEYS, maker).then("WHERE created_by = ?").maybe("AND project_id = ?", project).then("ORDER BY id")
}

impl Store {
    pub async fn revoke_key(&self, by: Actor, key: &ApiKey) -> Result<()> {
        let mut tx = self.database.begin().await?;
        self.database.revoke_within(&mut tx, by, key).await?;
        self.commit_directory_change(tx, None).await
    }

    pub(super) fn note_use(&self, key: &ApiKey) {
        let now = self.database.clock.now();
        if (now.as_millisecond() - key.last_used_at.load(Ordering::Relaxed)).abs() >= USE_PRECISION_MS {
            key.last_used_at.store(now.as_millisecond(), Ordering::Relaxed);
            self.key_uses.waiting.lock().push((key.id, now));
            self.key_uses.noted.notify_one();
        }
    }

    /// A use that cannot be written is dropped; the key's next one is noted a minute later.
    pub async fn keep_writing_key_uses(&self) {
        loop {
            self.key_uses.noted.notified().await;
            let uses = std::mem::take(&mut *self.key_uses.waiting.lock());
            if let Err(error) = self.write_key_uses(&uses).await {
                tracing::debug!(%error, "the last uses of keys cannot be written now");
            }
            tokio::time::sleep(BETWEEN_WRITES).await;
        }
    }

    async fn write_key_uses(&self, uses: &[(KeyId, Timestamp)]) -> Result<()> {
        let update = "WITH v (key_id, used_at) AS ({rows}) UPDATE api_keys SET last_used_at = v.used_at FROM v WHERE id = v.key_id";
        let mut tx = self.database.begin().await?;
        tx.run_rows(update, uses, |&(key, time), values| row!(values; key, time)).await?;
        tx.commit().await
    }
}
