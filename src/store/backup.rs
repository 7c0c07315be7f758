//! Copies of a whole database: backups, and the move to PostgreSQL.
//!
//! A copy shows one moment, and appears whole or not at all. Tables and columns are read from the schema, so a new
//! table needs nothing here.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use tempfile::TempDir;

use super::driver::{Connection, sqlite};
use super::folder::LOG_FILE;
use super::link::connect_to_any;
use super::migrate::{FORMAT, MIGRATIONS};
use super::sql::{Sql, sql};
use super::transaction::Tx;
use super::values::{Rows, Value};
use super::{Backend, DATABASE_FILE, Database, Folder, Location, Result};
use crate::clock::Clock;
use crate::keyring::KEY_FILE;

pub struct Table {
    pub name: String,
    pub rows: usize,
    /// Each name with its SQLite type.
    columns: Vec<(String, String)>,
}

/// A finished copy that does not yet have its name. Dropping it removes it.
pub struct Backup {
    draft: TempDir,
    folder: PathBuf,
}

impl Backup {
    pub fn put_in_place(self) -> anyhow::Result<()> {
        let draft = self.draft.path().join(DATABASE_FILE);
        std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o600))?;
        File::open(&draft)?.sync_all()?;
        std::fs::rename(draft, self.folder.join(DATABASE_FILE))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}

/// The source is only read, never migrated: an older server may be running on it.
pub async fn back_up(source: &Location, folder: &Path, progress: &ProgressBar) -> anyhow::Result<Backup> {
    if let Location::Folder(data) = source {
        data.expect_database()?;
        let _only_opener = data.lock_for_opening()?;
        data.refuse_a_foreign_log()?;
    }
    let mut connection = connect(source).await?;
    // A log left from another database would be applied to this one.
    for name in [DATABASE_FILE, LOG_FILE, KEY_FILE] {
        ensure!(!folder.join(name).exists(), "{} already holds {name}; choose a new folder", folder.display());
    }
    Folder(folder.into()).make()?;
    let draft = tempfile::Builder::new().prefix("unfinished-").tempdir_in(folder)?;
    if let Location::Folder(_) = source {
        let file = draft.path().canonicalize()?.join(DATABASE_FILE);
        let vacuum = sql!("VACUUM INTO ?", file.to_str().context("the folder's name is not UTF-8")?);
        connection.run(vacuum).await.context("cannot copy")?;
    } else {
        let version = number(&mut connection, sql!(FORMAT));
        let version = version.await.context("this is not a Synapsea database")?;
        ensure!(version == MIGRATIONS.len(), "another version of Synapsea serves this database; back it up with that");
        let target = Database::open(&Location::Folder(Folder(draft.path().into())), Clock::default()).await?;
        let mut tables = tables(&target).await?;
        copy(&mut connection, &target, &mut tables, progress).await?.commit().await?;
        // This moves the log into the one file that is kept, and unlike closing it tells of a full disk.
        ensure!(target.empty_the_log().await?, "something else has opened the copy");
        target.close().await;
    }
    if let Connection::Postgres(connection) = connection {
        connection.close().await;
    }
    Ok(Backup { draft, folder: folder.into() })
}

pub async fn move_to_postgres(folder: &Folder, to: &Location, progress: &ProgressBar) -> anyhow::Result<Vec<Table>> {
    let from = Location::Folder(folder.clone());
    let source = Database::open(&from, Clock::default()).await?;
    let _no_server = folder.lock_for_serving().context("stop the server first, or its new mail would stay behind")?;
    let mut tables = tables(&source).await?;
    source.close().await;
    let target = Database::open(to, Clock::default()).await?;
    let is_new = target.identity().await?.is_none() && target.projects().await?.is_empty();
    ensure!(is_new, "the PostgreSQL database already holds an installation; make an empty one");
    let mut source = connect(&from).await?;
    let tx = copy(&mut source, &target, &mut tables, progress).await?;
    // Before the commit, so that there is no moment at which both could be served.
    folder.mark_as_moved().with_context(|| format!("cannot write to {folder}"))?;
    tx.commit().await?;
    target.close().await;
    Ok(tables)
}

/// One side of every copy is SQLite, and both sides have the same migrations.
async fn tables(sqlite: &Database) -> Result<Vec<Table>> {
    let names = "SELECT name FROM sqlite_schema
        WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> '_sqlx_migrations' ORDER BY rowid";
    let mut tables = Vec::new();
    for name in sqlite.all(sql!(names), |row| row.read::<String>()).await? {
        let columns = sql!("SELECT name, type FROM pragma_table_info(?) ORDER BY cid", &name);
        tables.push(Table { name, rows: 0, columns: sqlite.all(columns, |row| Ok((row.read()?, row.read()?))).await? });
    }
    Ok(tables)
}

async fn connect(source: &Location) -> anyhow::Result<Connection> {
    Ok(match source {
        Location::Folder(folder) => Connection::Sqlite(sqlite::Connection::alone(&folder.database_file()?).await?),
        Location::Postgres { .. } => Connection::Postgres(connect_to_any(&source.addresses()?).await?),
    })
}

async fn number(connection: &mut Connection, query: Sql) -> Result<usize> {
    Ok(connection.run(query).await?.map(|row| row.read())?.pop().unwrap_or_default())
}

/// Gives the target's transaction, ready to be committed.
async fn copy(
    source: &mut Connection,
    target: &Database,
    tables: &mut [Table],
    progress: &ProgressBar,
) -> anyhow::Result<Tx> {
    const PATIENT: &str = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0";
    let mut tx = target.begin().await?;
    if target.backend == Backend::Sqlite {
        source.run(Sql::script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")).await?;
        source.run(Sql::script(PATIENT)).await?;
    } else {
        source.run(Sql::script("BEGIN")).await?;
        tx.command(PATIENT).await?;
    }
    let count = |table: &Table| sql!(format!("SELECT COUNT(*) FROM {}", table.name));
    for table in tables.iter_mut() {
        table.rows = number(source, count(table)).await?;
    }
    progress.set_length(tables.iter().map(|table| table.rows as u64).sum());
    // The migrations make a few rows of their own.
    for table in tables.iter() {
        tx.run(sql!(format!("DELETE FROM {}", table.name))).await?;
    }
    for table in tables.iter() {
        let Table { name, rows, .. } = table;
        progress.set_message(name.clone());
        copy_rows(source, &mut tx, table, progress).await.with_context(|| format!("cannot copy {name}"))?;
        let arrived: usize = tx.first(count(table), |row| row.read()).await?.unwrap_or_default();
        ensure!(arrived == *rows, "{name} has {rows} rows, but {arrived} arrived; nothing was kept");
    }
    Ok(tx)
}

async fn copy_rows(
    source: &mut Connection,
    tx: &mut Tx,
    Table { name, columns, .. }: &Table,
    progress: &ProgressBar,
) -> Result<()> {
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
    let insert = format!("INSERT INTO {name} ({names}) {{rows}}");
    let write = async |rows: Rows| {
        let inserted = tx.run_rows(&insert, &rows.rows, |row, values| {
            for (index, (_, kind)) in row.clone().zip(columns) {
                // A NULL is read without a type.
                match (rows.values.get(index), kind.as_str()) {
                    (value, "TEXT") if value.is_null() => values.push(Value::Text(None)),
                    (value, "BLOB") if value.is_null() => values.push(Value::Blob(None)),
                    (value, _) if value.is_null() => values.push(Value::Integer(None)),
                    (value, _) => values.push(value),
                }
            }
        });
        progress.inc(inserted.await?);
        Ok(())
    };
    source.read_in_steps(sql!(format!("SELECT {names} FROM {name}")), write).await
}
