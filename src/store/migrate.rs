//! The schema's history, and the check that a database belongs with this binary.

use anyhow::{Context, bail};
use sqlx::SqlSafeStr;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};

use super::Backend;
use super::Result;
use super::database::Database;
use super::sql::sql;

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
            sqlite: include_str!(concat!("../../migrations/", $number, "_", $name, ".sql")),
            postgres: include_str!(concat!("../../migrations/postgres/", $number, "_", $name, ".sql")),
        }
    };
}

pub(super) const MIGRATIONS: &[Step] = &[
    step!("0001", "start"),
    step!("0002", "faults"),
    step!("0003", "scheduler"),
    step!("0004", "routes"),
    step!("0005", "programs"),
    step!("0006", "aftercare"),
    step!("0007", "projects"),
    step!("0008", "templates"),
    step!("0009", "domains"),
    step!("0010", "dashboard"),
];

impl Database {
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, step)| {
            let text = match self.backend {
                Backend::Sqlite => step.sqlite,
                Backend::Postgres => step.postgres,
            };
            Migration::new(version, step.name.into(), MigrationType::Simple, text.into_sql_str(), false)
        });
        match self.link.pools().writer.migrate(&Migrator::with_migrations(migrations.collect())).await {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "the database is newer than this binary (its format is {version}, ours {}); run the newer Synapsea",
                MIGRATIONS.len()
            ),
            other => other.map_err(|error| anyhow::anyhow!("{error}")).context("cannot prepare the database")?,
        }
        self.fold_list_names().await.context("cannot prepare the database")
    }

    /// `false` for one that was opened as it is, and that the next start will upgrade.
    pub async fn is_up_to_date(&self) -> Result<bool> {
        let applied = self.first(sql!("SELECT COUNT(*) FROM _sqlx_migrations"), |row| row.read()).await?;
        Ok(applied >= Some(MIGRATIONS.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyring::sha256;

    #[test]
    fn released_migrations_are_as_they_were() {
        let released = [["eb1d722e1c614fca", "0bee3bef54ad183d"]];
        for (step, digests) in MIGRATIONS.iter().zip(released) {
            let digest = |text: &str| data_encoding::HEXLOWER.encode(&sha256(text.as_bytes())[..8]);
            assert_eq!([digest(step.sqlite), digest(step.postgres)], digests, "{}", step.name);
        }
    }
}
