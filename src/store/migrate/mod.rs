//! The schema's history, and the upgrade of a database to this binary's format.
//!
//! An upgrade is one transaction, so a kill at any point leaves the database as it was.

mod list_names;

use std::fs::File;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::time::timeout;

use self::list_names::fold_list_names;
use super::node::{self, LEASE};
use super::sql::{Sql, sql};
use super::transaction::Tx;
use super::{Backend, Database, Result};
use crate::keyring::sha256;

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);
/// Every release reads this table, and refuses a database with a version that it does not know.
const HISTORY: &str = "CREATE TABLE IF NOT EXISTS _sqlx_migrations (
    version BIGINT PRIMARY KEY, description TEXT NOT NULL, installed_on TIMESTAMPTZ NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL, checksum BYTEA NOT NULL, execution_time BIGINT NOT NULL)";
pub(super) const FORMAT: &str = "SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations";
/// An upgrade works on whole tables.
const POSTGRES_SETTINGS: &str = "SET LOCAL statement_timeout = 0; SET LOCAL enable_seqscan = on;
    SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on; SET LOCAL enable_bitmapscan = on";

/// One change of the schema, written for each database. A released one is never edited.
pub(super) struct Step {
    name: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! step {
    ($number:literal, $name:literal) => {
        Step {
            name: $name,
            sqlite: include_str!(concat!("../../../migrations/", $number, "_", $name, ".sql")),
            postgres: include_str!(concat!("../../../migrations/postgres/", $number, "_", $name, ".sql")),
        }
    };
}

pub(super) const MIGRATIONS: &[Step] = &[step!("0001", "start"), step!("0002", "second_release")];

impl Database {
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        if self.backend == Backend::Postgres {
            return self.bring_up_to_date().await;
        }
        // What an upgrade sorts, and the pages that it keeps to undo a statement, need not fit in memory.
        let pools = self.link.pools();
        pools.writer.run(Sql::script("PRAGMA temp_store = FILE")).await?;
        if self.first(sql!(FORMAT), |row| row.read::<usize>()).await.is_ok_and(|format| format == Some(1)) {
            self.clear_freed_pages().await?;
        }
        self.bring_up_to_date().await?;
        pools.writer.run(Sql::script("PRAGMA temp_store = MEMORY")).await?;
        Ok(())
    }

    /// Format 0001 left deleted rows in SQLite's file, where no erasure would find them. This comes before the upgrade's
    /// commit, so that it is done again after a kill.
    async fn clear_freed_pages(&self) -> anyhow::Result<()> {
        let (_no_older_server, pools) = (self.lock_out_a_server(1)?, self.link.pools());
        let mut next_report = Instant::now();
        let compacted =
            reporting("compacting its file", &mut next_report, pools.writer.run(Sql::script("VACUUM"))).await;
        compacted.context(
            "cannot compact it; that takes its size in free space, both beside it and in /var/tmp or SQLITE_TMPDIR",
        )?;
        self.empty_the_log().await?;
        Ok(())
    }

    async fn bring_up_to_date(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            let mut tx = self.begin().await?;
            tx.command(HISTORY).await?;
            let format = tx.first(sql!(FORMAT), |row| row.read()).await?.unwrap_or_default();
            ensure!(
                format <= MIGRATIONS.len(),
                "the database is newer than this binary (its format is {format}, ours {}); run the newer Synapsea",
                MIGRATIONS.len()
            );
            if format == MIGRATIONS.len() {
                return Ok(tx.commit().await?);
            }
            let is_served = format > 0 && self.backend == Backend::Postgres;
            let older = if is_served { node::lately_seen(&mut tx).await? } else { Vec::new() };
            if older.is_empty() {
                let _no_older_server = self.lock_out_a_server(format)?;
                return Ok(upgrade(tx, format).await?);
            }
            drop(tx);
            // A node that was killed looks alive until its lease has run out.
            let nodes = older.join(", ");
            ensure!(
                began.elapsed() < LEASE + 2 * BETWEEN_REPORTS,
                "an older Synapsea is serving it at {nodes}; stop that first"
            );
            tracing::info!(nodes, "the upgrade of the database waits for the older nodes to stop");
            tokio::time::sleep(BETWEEN_REPORTS).await;
        }
    }

    fn lock_out_a_server(&self, format: usize) -> anyhow::Result<Option<File>> {
        let folder = self.folder.as_ref().filter(|_| format > 0);
        folder.map(|folder| folder.lock_for_serving().context("stop the older Synapsea first")).transpose()
    }

    /// `false` for one that was opened as it is, and that the next start will upgrade.
    pub async fn is_up_to_date(&self) -> Result<bool> {
        Ok(self.first(sql!(FORMAT), |row| row.read()).await? >= Some(MIGRATIONS.len()))
    }
}

async fn upgrade(mut tx: Tx, format: usize) -> Result<()> {
    let (began, has_data) = (Instant::now(), format > 0);
    if has_data {
        tracing::info!("upgrading the database from format {format}; if this is interrupted, it stays as it was");
    }
    if tx.backend == Backend::Postgres {
        tx.command(POSTGRES_SETTINGS).await?;
    }
    let mut next_report = began + BETWEEN_REPORTS;
    for (version, step) in (1_usize..).zip(MIGRATIONS).skip(format) {
        let text = match tx.backend {
            Backend::Sqlite => step.sqlite,
            Backend::Postgres => step.postgres,
        };
        let statements: Vec<&str> = text.split_terminator(";\n").collect();
        let steps = statements.len() + 1;
        for (number, statement) in (1..).zip(statements) {
            reporting(&format!("step {number} of {steps}"), &mut next_report, tx.run(Sql::script(statement))).await?;
        }
        if version == 2 {
            reporting(&format!("step {steps} of {steps}"), &mut next_report, fold_list_names(&mut tx)).await?;
        }
        let record = "INSERT INTO _sqlx_migrations (version, description, checksum, success, execution_time)
            VALUES (?, ?, ?, TRUE, 0)";
        tx.run(sql!(record, version, step.name, sha256(text.as_bytes()).as_slice())).await?;
    }
    tx.commit().await?;
    if has_data {
        tracing::info!("the database has been upgraded to format {} in {:.1?}", MIGRATIONS.len(), began.elapsed());
    }
    Ok(())
}

async fn reporting<T>(doing: &str, next_report: &mut Instant, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Ok(result) = timeout(next_report.saturating_duration_since(Instant::now()), &mut work).await {
            return result;
        }
        tracing::info!("upgrading the database: {doing}");
        *next_report = Instant::now() + BETWEEN_REPORTS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_migrations_are_as_they_were() {
        let released = [["eb1d722e1c614fca", "0bee3bef54ad183d"], ["7ee019debd0be035", "ffe5d63fa9260714"]];
        for (step, digests) in MIGRATIONS.iter().zip(released) {
            let digest = |text: &str| data_encoding::HEXLOWER.encode(&sha256(text.as_bytes())[..8]);
            assert_eq!([digest(step.sqlite), digest(step.postgres)], digests, "{}", step.name);
        }
    }
}
