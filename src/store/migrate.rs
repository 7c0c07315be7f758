//! The schema's history, and the checks that a database belongs with this binary, this key and this mode.

use anyhow::{Context, bail};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::Backend;
use super::Result;
use super::database::Database;
use super::sql::{sql, words};

/// A released migration is never edited, and neither is the way it is respelled for PostgreSQL.
pub(super) const MIGRATIONS: &[(&str, &str)] = &[
    ("start", include_str!("../../migrations/0001_start.sql")),
    ("faults", include_str!("../../migrations/0002_faults.sql")),
    ("scheduler", include_str!("../../migrations/0003_scheduler.sql")),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Live,
    /// All mail goes to the simulator.
    Dev,
}

words!(Mode);

fn spelled_for(backend: Backend, sqlite: &str) -> String {
    match backend {
        Backend::Sqlite => sqlite.to_owned(),
        Backend::Postgres => (sqlite.replace(" INTEGER", " BIGINT").replace(" BLOB", " BYTEA"))
            .replace(" TEXT", " TEXT COLLATE \"C\"")
            .replace(" WITHOUT ROWID", ""),
    }
}

impl Database {
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, text))| {
            let text = AssertSqlSafe(spelled_for(self.backend, text)).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, text, false)
        });
        match Migrator::with_migrations(migrations.collect()).run(&self.link.pools().writer).await {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "the database is newer than this binary (its format is {version}, ours {}); run the newer Synapsea",
                MIGRATIONS.len()
            ),
            other => other.map_err(|error| anyhow::anyhow!("{error}")).context("cannot prepare the database"),
        }
    }

    /// The mode and the key fingerprint that the database was first served with.
    pub async fn identity(&self) -> Result<Option<(Mode, Vec<u8>)>> {
        let query = sql!("SELECT mode, key_fingerprint FROM installation WHERE mode IS NOT NULL");
        self.first(query, |row| Ok((row.read()?, row.read()?))).await
    }

    /// Remembers the mode and the key if the database is new, and refuses others if it is not.
    pub async fn bind_to(&self, mode: Mode, fingerprint: &[u8]) -> anyhow::Result<()> {
        if self.identity().await?.is_none() {
            let first = "UPDATE installation SET mode = ?, key_fingerprint = ? WHERE mode IS NULL";
            self.write(sql!(first, mode, fingerprint)).await?;
        }
        match self.identity().await? {
            Some((Mode::Dev, _)) if mode == Mode::Live => {
                bail!("this database was made by `serve --dev`; add --dev, or choose another --data-dir for real mail")
            }
            Some((Mode::Live, _)) if mode == Mode::Dev => {
                bail!("this database holds real mail, which --dev would not send; choose another --data-dir")
            }
            Some((_, known)) if known != fingerprint => {
                bail!("SYNAPSEA_SECRET_KEY (or secret.key) is not the key that this database was made with")
            }
            _ => Ok(()),
        }
    }
}
