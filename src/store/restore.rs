//! Putting a backup in the place of the data directory's database.
//!
//! The files are exchanged inside the directory, which may be a mount point. Nothing is touched before a copy of the
//! backup has opened, and nothing is deleted.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use synapsea_core::id::EventId;

use super::codes::PENDING;
use super::folder::{COMPANIONS, LOG_FILE, RESTORING_FILE};
use super::sql::sql;
use super::{DATABASE_FILE, Database, Folder, Location, Mode, Result};
use crate::clock::Clock;
use crate::keyring::{KEY_FILE, SecretKey, random_text};

/// What a database has left to do.
pub struct Waiting {
    pub recipients: i64,
    /// Those of them whose time has not come.
    pub not_yet_due: i64,
    pub webhooks: i64,
    pub newest_event_at: Option<Timestamp>,
}

pub struct Restored {
    pub waiting: Waiting,
    /// Where the files that were there before are now.
    pub aside: Option<PathBuf>,
    /// The secret key has been replaced since the backup was made.
    pub has_an_older_key: bool,
}

/// `given_key` is the one in the settings.
pub async fn restore(
    backup: &Folder,
    folder: &Folder,
    mode: Mode,
    given_key: Option<SecretKey>,
) -> anyhow::Result<Restored> {
    ensure!(backup.has_database()?, "{backup} holds no {DATABASE_FILE}; name a folder that `synapsea backup` has made");
    folder.make()?;
    ensure!(backup.canonicalize()? != folder.canonicalize()?, "{backup} is the data directory itself");
    let _no_server = folder.lock_for_serving().context("stop the server first")?;
    let _not_served = backup.join("serve.lock").exists().then(|| backup.lock_for_serving()).transpose()?;

    let draft = tempfile::Builder::new().prefix("unfinished-").tempdir_in(&folder.0)?;
    for name in [DATABASE_FILE, LOG_FILE].into_iter().filter(|name| backup.join(name).exists()) {
        fs::copy(backup.join(name), draft.path().join(name)).with_context(|| format!("cannot copy {name}"))?;
    }
    let own_key = SecretKey::read(backup)?;
    let key = given_key.or(own_key.clone()).map_or_else(|| SecretKey::read(folder), |key| Ok(Some(key)))?;
    let waiting = examine(Folder(draft.path().into()), mode, key).await.context("the backup cannot be used")?;

    let _only_opener = folder.lock_for_opening()?;
    let present_key = SecretKey::read(folder).unwrap_or_default();
    let has_an_older_key = own_key.is_some() && present_key.is_some() && own_key != present_key;
    let aside = set_aside(folder, present_key)?;
    if let Some(key) = own_key {
        key.replace_saved(folder)?;
    }
    File::open(draft.path().join(DATABASE_FILE))?.sync_all()?;
    fs::rename(draft.path().join(DATABASE_FILE), folder.join(DATABASE_FILE))?;
    File::open(&folder.0)?.sync_all()?;
    fs::remove_file(folder.join(RESTORING_FILE))?;
    Ok(Restored { waiting, aside, has_an_older_key })
}

/// It also upgrades the copy, and leaves it in one file.
async fn examine(copy: Folder, mode: Mode, key: Option<SecretKey>) -> anyhow::Result<Waiting> {
    let location = Location::Folder(copy);
    let as_it_is = Database::open_existing(&location, Clock::default()).await?.context("it is not Synapsea's")?;
    let verdict: Option<String> = as_it_is.first(sql!("PRAGMA quick_check(1)"), |row| row.read()).await?;
    as_it_is.close().await;
    ensure!(verdict.as_deref() == Some("ok"), "it is damaged: {}", verdict.unwrap_or_default());

    let database = Database::open(&location, Clock::default()).await?;
    if database.identity().await?.is_some() {
        database.unlock(mode, &key.context("it has no secret.key; give its key in SYNAPSEA_SECRET_KEY")?).await?;
    }
    let waiting = waiting(&database).await?.context("it is damaged")?;
    ensure!(database.empty_the_log().await?, "something else has opened the copy");
    database.close().await;
    Ok(waiting)
}

async fn waiting(database: &Database) -> Result<Option<Waiting>> {
    database.write_out_for_a_reader().await;
    let query = format!(
        "SELECT (SELECT COUNT(*) FROM mail_queue), (SELECT COUNT(*) FROM mail_queue WHERE due_at > ?),
                (SELECT COUNT(*) FROM deliveries WHERE status = {PENDING}), NULLIF(last_event_id, 0) FROM installation"
    );
    let found = database.first(sql!(query, database.clock.now()), |row| {
        Ok(Waiting {
            recipients: row.read()?,
            not_yet_due: row.read()?,
            webhooks: row.read()?,
            newest_event_at: row.optional::<EventId>()?.map(|id| id.created_at()),
        })
    });
    found.await
}

/// The folder that it fills is a data directory too. The mark of an unfinished restore names it, so that a second run
/// goes on with it, and never parts a database from its log.
fn set_aside(folder: &Folder, key: Option<SecretKey>) -> anyhow::Result<Option<PathBuf>> {
    let mark = folder.join(RESTORING_FILE);
    let begun = fs::read_to_string(&mark).ok().filter(|name| !name.is_empty());
    let name = begun.unwrap_or_else(|| format!("replaced-{}-{}", Timestamp::now().strftime("%F"), &random_text()[..6]));
    fs::write(&mark, &name)?;
    File::open(&mark)?.sync_all()?;
    let aside = Folder(folder.join(name));
    if let Some(key) = key.filter(|_| !aside.join(KEY_FILE).exists()) {
        aside.make()?;
        key.save(&aside)?;
    }
    for name in [DATABASE_FILE].into_iter().chain(COMPANIONS) {
        if folder.join(name).exists() && !aside.join(name).exists() {
            aside.make()?;
            fs::rename(folder.join(name), aside.join(name))?;
        }
    }
    Ok(aside.exists().then_some(aside.0))
}
