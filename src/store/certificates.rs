//! Ordered certificates, which all nodes share, and the accounts that they are ordered with.

use std::time::Duration;

use jiff::Timestamp;

use super::directory_changes::Section;
use super::sql::{Row, Sql, row, sql};
use super::{Database, Result, Store};
use crate::net::acme::Issued;

const REVISION: &str = "(SELECT certificates_revision FROM installation)";
const STATES: &str = "SELECT id, name, is_tracking_host, expires_at, due_at, failures, last_error FROM certificates";
/// One that has been due for so long is of a name that no node has any more.
const ABANDONED_AFTER: Duration = Duration::from_hours(30 * 24);

pub struct CertificateState {
    pub id: i64,
    pub name: String,
    pub is_tracking_host: bool,
    /// `None` until the first has been issued.
    pub expires_at: Option<Timestamp>,
    pub due_at: Timestamp,
    /// Since the last success.
    pub failures: u32,
    pub last_error: Option<String>,
}

/// What the listeners need of one.
pub struct CertificateChange {
    pub name: String,
    pub revision: i64,
    pub issued: Option<(Vec<u8>, Timestamp)>,
    pub challenge: Option<Vec<u8>>,
}

fn read_state(row: &mut Row) -> Result<CertificateState> {
    Ok(CertificateState {
        id: row.read()?,
        name: row.read()?,
        is_tracking_host: row.read()?,
        expires_at: row.optional()?,
        due_at: row.read()?,
        failures: row.read()?,
        last_error: row.optional()?,
    })
}

impl Database {
    /// All of them, or those that are due by a time.
    pub async fn certificates(&self, due_by: Option<Timestamp>) -> Result<Vec<CertificateState>> {
        let query = sql!(STATES).maybe("WHERE due_at <= ?", due_by).then("ORDER BY is_tracking_host, due_at");
        self.all(query, read_state).await
    }
}

impl Store {
    pub async fn certificate_changes(&self, after: i64) -> Result<Vec<CertificateChange>> {
        let query = "SELECT id, name, revision, sealed_pem, expires_at, challenge FROM certificates
            WHERE revision > ? ORDER BY revision";
        let changes = self.database.all(sql!(query, after), |row| {
            let (id, name, revision) = (row.read()?, row.read()?, row.read()?);
            let pem = row.optional::<Vec<u8>>()?.and_then(|sealed| self.keyring.open(id, &sealed).ok());
            Ok(CertificateChange { name, revision, issued: pem.zip(row.optional()?), challenge: row.optional()? })
        });
        changes.await
    }

    /// Adds those of the names that are new, each with whether it is a tracking host, and drops what nobody wants.
    pub async fn want_certificates(&self, names: &[(String, bool)]) -> Result<()> {
        let (mut tx, now) = (self.database.begin().await?, self.database.clock.now());
        let delete = "DELETE FROM certificates
            WHERE due_at < ? OR (is_tracking_host = 1 AND name NOT IN (SELECT name FROM tracking_hosts))";
        tx.run(sql!(delete, now - ABANDONED_AFTER)).await?;
        let insert = "INSERT INTO certificates (id, name, is_tracking_host, due_at, revision, owner, failures) {rows}
            ON CONFLICT (name) DO NOTHING";
        tx.run_rows(insert, names, |(name, is_tracking_host), values| {
            row!(values; self.database.new_id(), name, *is_tracking_host, now, 0_u8, 0_u8, 0_u8);
        })
        .await?;
        tx.commit().await
    }

    /// At a start, which may follow a change of the settings.
    pub async fn hasten_certificates(&self, issuer: &str) -> Result<()> {
        let update = "UPDATE certificates SET due_at = ? WHERE failures > 0 OR issuer <> ?";
        self.database.write(sql!(update, self.database.clock.now(), issuer)).await?;
        Ok(())
    }

    /// `false` if another node is ordering it, or has just done so.
    pub async fn lease_certificate(&self, id: i64) -> Result<bool> {
        let Some(owner) = self.owner() else { return Ok(false) };
        let update = "UPDATE certificates SET owner = ?
            WHERE id = ? AND due_at <= ? AND owner NOT IN (SELECT id FROM nodes WHERE id <> ?)";
        Ok(self.database.write(sql!(update, owner.0, id, self.database.clock.now(), owner.0)).await? > 0)
    }

    pub async fn set_challenge(&self, id: i64, digest: &[u8]) -> Result<()> {
        let update = format!("UPDATE certificates SET challenge = ?, revision = {REVISION} WHERE id = ?");
        self.revise(sql!(update, digest, id)).await
    }

    pub async fn record_certificate(&self, id: i64, issued: &Issued, issuer: &str, renew_at: Timestamp) -> Result<()> {
        let update = format!(
            "UPDATE certificates SET sealed_pem = ?, expires_at = ?, issuer = ?, due_at = ?, owner = 0, challenge = NULL,
                failures = 0, last_error = NULL, revision = {REVISION} WHERE id = ?"
        );
        let sealed = self.keyring.seal(id, issued.pem.as_bytes())?;
        self.revise(sql!(update, sealed.as_slice(), issued.expires_at, issuer, renew_at, id)).await
    }

    pub async fn record_failed_order(&self, id: i64, error: &str, retry_at: Timestamp) -> Result<()> {
        let update = format!(
            "UPDATE certificates SET due_at = ?, owner = 0, challenge = NULL, failures = failures + 1, last_error = ?,
                revision = {REVISION} WHERE id = ?"
        );
        self.revise(sql!(update, retry_at, error, id)).await
    }

    /// Makes a change that every node is to load.
    async fn revise(&self, update: Sql) -> Result<()> {
        let mut tx = self.database.begin().await?;
        tx.run(sql!("UPDATE installation SET certificates_revision = certificates_revision + 1")).await?;
        tx.run(update).await?;
        tx.commit().await
    }

    /// Once its CNAME is gone, no link leads here any more.
    pub async fn forget_tracking_host(&self, name: &str) -> Result<()> {
        let mut tx = self.database.begin().await?;
        let delete = sql!("DELETE FROM tracking_hosts WHERE name = ? RETURNING project_id", name);
        for project in tx.all(delete, |row| row.read()).await? {
            tx.directory_changed(project, Section::Domains).await?;
        }
        tx.run(sql!("DELETE FROM certificates WHERE name = ?", name)).await?;
        self.commit_directory_change(tx, None).await
    }

    pub async fn acme_credentials(&self, directory: &str) -> Result<Option<Vec<u8>>> {
        let query = sql!("SELECT id, sealed_credentials FROM acme_accounts WHERE directory = ?", directory);
        self.database.first(query, |row| Ok(self.keyring.open(row.read()?, &row.read::<Vec<u8>>()?)?)).await
    }

    pub async fn set_acme_credentials(&self, directory: &str, credentials: Option<&[u8]>) -> Result<()> {
        let mut tx = self.database.begin().await?;
        tx.run(sql!("DELETE FROM acme_accounts WHERE directory = ?", directory)).await?;
        if let Some(credentials) = credentials {
            let id = self.database.new_id();
            let insert = "INSERT INTO acme_accounts (id, directory, sealed_credentials) VALUES (?, ?, ?)";
            tx.run(sql!(insert, id, directory, self.keyring.seal(id, credentials)?.as_slice())).await?;
        }
        tx.commit().await
    }
}
