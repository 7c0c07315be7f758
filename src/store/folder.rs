//! The data directory, and the states of it in which opening the database would do harm.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

pub const DATABASE_FILE: &str = "synapsea.db";
pub(super) const LOG_FILE: &str = "synapsea.db-wal";
/// While a server runs, and after its crash: the number that it wrote into the database file's header.
const STAMP_FILE: &str = "synapsea.db-stamp";
const MOVED_FILE: &str = "moved-to-postgres";
/// While a restore exchanges the files.
pub(super) const RESTORING_FILE: &str = "restoring";
/// What makes sense only beside this very database.
pub(super) const COMPANIONS: [&str; 4] = [LOG_FILE, "synapsea.db-shm", STAMP_FILE, MOVED_FILE];

/// Places in the header of an SQLite file.
const FORMAT_AT: usize = 18;
const FORMAT_WITH_A_LOG: u8 = 2;
const USER_VERSION_AT: usize = 60;

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn has_database(&self) -> anyhow::Result<bool> {
        self.0.join(DATABASE_FILE).try_exists().with_context(|| format!("cannot read {self}"))
    }

    pub fn expect_database(&self) -> anyhow::Result<()> {
        ensure!(self.has_database()?, "there is no database in {self}; name the data directory in --data-dir");
        Ok(())
    }

    pub(super) fn make(&self) -> anyhow::Result<()> {
        let problem = || format!("cannot write to the data directory {self}");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0).with_context(problem)?;
        rustix::fs::access(&self.0, rustix::fs::Access::WRITE_OK).with_context(problem)
    }

    /// The folder may be an old one that everybody can read. SQLite gives its log the mode of this file.
    pub(super) fn make_database_file(&self) -> anyhow::Result<()> {
        if !self.has_database()? {
            File::options().write(true).create_new(true).mode(0o600).open(self.0.join(DATABASE_FILE))?;
        }
        Ok(())
    }

    pub(super) fn database_file(&self) -> anyhow::Result<String> {
        let file = self.0.canonicalize()?.join(DATABASE_FILE);
        file.into_os_string().into_string().ok().context("the folder's name is not UTF-8")
    }

    /// Held while the database is checked, migrated or stamped, since two commands may come at once.
    pub fn lock_for_opening(&self) -> anyhow::Result<File> {
        let folder = File::open(&self.0).with_context(|| format!("cannot read {self}"))?;
        folder.lock()?;
        Ok(folder)
    }

    /// On SQLite a node takes all leased work back at its start, so there must be no other.
    pub fn lock_for_serving(&self) -> anyhow::Result<File> {
        let file = File::create(self.0.join("serve.lock")).with_context(|| format!("cannot write to {self}"))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(fs::TryLockError::WouldBlock) => bail!("another `synapsea serve` is using {self}"),
            Err(error) => Err(error.into()),
        }
    }

    /// SQLite applies whatever log it finds, so one that was left by another database ruins this one.
    pub(super) fn refuse_a_foreign_log(&self) -> anyhow::Result<()> {
        let mut header = [0; 100];
        match File::open(self.0.join(DATABASE_FILE)).and_then(|file| file.read_exact_at(&mut header, 0)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => return Ok(()),
            read => read.with_context(|| format!("cannot read the database in {self}"))?,
        }
        let stamp = fs::read(self.0.join(STAMP_FILE)).unwrap_or_default();
        let has_another_stamp = stamp.len() == 4 && !header[USER_VERSION_AT..].starts_with(&stamp);
        let log = self.0.join(LOG_FILE);
        if log.metadata().is_ok_and(|log| log.len() > 0) {
            ensure!(
                header[FORMAT_AT] == FORMAT_WITH_A_LOG && !has_another_stamp,
                "{DATABASE_FILE} has been replaced, but the old database's log is still there and would ruin it. \
                 To finish restoring a backup, delete {} and start again",
                log.display()
            );
        } else if has_another_stamp {
            self.remove_stamp();
        }
        Ok(())
    }

    pub(super) fn write_stamp(&self, stamp: i32) -> std::io::Result<()> {
        fs::write(self.0.join(STAMP_FILE), stamp.to_be_bytes())
    }

    pub fn remove_stamp(&self) {
        let _ = fs::remove_file(self.0.join(STAMP_FILE));
    }

    pub(super) fn mark_as_moved(&self) -> std::io::Result<()> {
        let words = "This database was moved to PostgreSQL. Served from here too, it would send its queue twice.\n";
        fs::write(self.0.join(MOVED_FILE), words)?;
        File::open(&self.0)?.sync_all()
    }

    pub(super) fn refuse_if_marked(&self) -> anyhow::Result<()> {
        let is_half_restored = self.0.join(RESTORING_FILE).try_exists()?;
        ensure!(!is_half_restored, "a restore into {self} was interrupted; run `synapsea restore` again");
        let mark = self.0.join(MOVED_FILE);
        ensure!(
            !mark.try_exists()?,
            "the database in {self} was moved to PostgreSQL, so set SYNAPSEA_DATABASE_URL. To undo the move, stop \
             every node on PostgreSQL and delete {}; if any has served, restore a backup of PostgreSQL instead, or \
             the mail that it sent goes out again",
            mark.display()
        );
        Ok(())
    }
}

impl std::fmt::Display for Folder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
