//! Clears SQLite's files of what erasures have deleted.
//!
//! SQLite overwrites a deleted row, but not the copy that it left in a page's unused middle when it once moved the
//! row to another page; about one address in a hundred has such a copy. Its log holds old pages too. So after an
//! erasure every page is looked at, and the log is emptied. Erasures that come meanwhile share the next pass.

use std::ops::Range;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::store::sql::sql;
use crate::store::{Backend, Result, Store};

/// A pass over a large database goes on after the erasure has been answered.
const WAIT_FOR_A_PASS: Duration = Duration::from_secs(1);
const PAGES_AT_ONCE: i64 = 256;
/// A tree's page starts with one of these bytes, and any other with the first of a page number, or with zero. That
/// tells them apart for as long as the numbers stay below this, which is at 128 GB.
const INTERIOR_PAGES: [u8; 2] = [2, 5];
const LEAF_PAGES: [u8; 2] = [10, 13];
const MOST_PAGES: i64 = 2 << 24;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Scrubbing {
    is_wanted: Notify,
    /// How many erasures the latest pass has covered.
    covered: watch::Sender<i64>,
}

impl Store {
    pub(in crate::store) async fn scrub_after_an_erasure(&self) -> Result<()> {
        if self.database.backend == Backend::Sqlite {
            let mut tx = self.database.begin().await?;
            let count = sql!("UPDATE installation SET erasures = erasures + 1 RETURNING erasures");
            let erasures: i64 = tx.first(count, |row| row.read()).await?.unwrap_or_default();
            tx.commit().await?;
            self.scrubbing.is_wanted.notify_one();
            let mut covered = self.scrubbing.covered.subscribe();
            let _ = tokio::time::timeout(WAIT_FOR_A_PASS, covered.wait_for(|&covered| covered >= erasures)).await;
        }
        Ok(())
    }

    /// It also finishes a pass that a restart has cut short.
    pub async fn keep_scrubbing(&self) {
        loop {
            match self.scrub().await {
                Ok(()) => self.scrubbing.is_wanted.notified().await,
                Err(error) => {
                    tracing::warn!(%error, "erased addresses cannot be cleared from the database's files now");
                    let _ = tokio::time::timeout(PAUSE_AFTER_FAILURE, self.scrubbing.is_wanted.notified()).await;
                }
            }
        }
    }

    async fn scrub(&self) -> Result<()> {
        let owed = sql!("SELECT erasures FROM installation WHERE erasures > scrubbed_erasures");
        let Some(erasures) = self.database.first(owed, |row| row.read::<i64>()).await? else { return Ok(()) };
        let pages: i64 = self.database.first(sql!("PRAGMA page_count"), |row| row.read()).await?.unwrap_or_default();
        if pages < MOST_PAGES {
            for first in (2..=pages).step_by(PAGES_AT_ONCE as usize) {
                self.scrub_pages(first).await?;
            }
        } else {
            tracing::warn!("the database is too large to search for erased addresses; restoring a backup clears them");
        }
        let mut pause = Duration::from_millis(20);
        while !self.database.empty_the_log().await? {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(PAUSE_AFTER_FAILURE);
        }
        self.database.write(sql!("UPDATE installation SET scrubbed_erasures = ?", erasures)).await?;
        self.scrubbing.covered.send_replace(erasures);
        Ok(())
    }

    async fn scrub_pages(&self, first: i64) -> Result<()> {
        let read = "WITH RECURSIVE wanted (number) AS (SELECT ? UNION ALL SELECT number + 1 FROM wanted LIMIT ?)
            SELECT pgno, data FROM wanted CROSS JOIN sqlite_dbpage WHERE pgno = number";
        let pages = self.database.all(sql!(read, first, PAGES_AT_ONCE), |row| {
            let (number, page) = (row.read::<i64>()?, row.read::<Vec<u8>>()?);
            Ok(stale_text(&page).map(|_| number))
        });
        let stale: Vec<i64> = pages.await?.into_iter().flatten().collect();
        if stale.is_empty() {
            return Ok(());
        }
        let mut tx = self.database.begin().await?;
        for number in stale {
            let page = tx.first(sql!("SELECT data FROM sqlite_dbpage WHERE pgno = ?", number), |row| row.read());
            let mut page: Vec<u8> = page.await?.unwrap_or_default();
            if let Some(unused) = stale_text(&page) {
                page[unused].fill(0);
                tx.run(sql!("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page.as_slice(), number)).await?;
            }
        }
        tx.commit().await
    }
}

/// The space between a page's list of cells and the cells themselves, if it may hold a piece of an address. The
/// layout is that of SQLite's "Database File Format", §1.6.
fn stale_text(page: &[u8]) -> Option<Range<usize>> {
    let &[kind, _, _, cells_high, cells_low, content_high, content_low] = page.first_chunk()?;
    let header = match kind {
        _ if LEAF_PAGES.contains(&kind) => 8,
        _ if INTERIOR_PAGES.contains(&kind) => 12,
        _ => return None,
    };
    let cells = usize::from(u16::from_be_bytes([cells_high, cells_low]));
    let unused = header + 2 * cells..usize::from(u16::from_be_bytes([content_high, content_low]));
    let has_text = page.get(unused.clone())?.windows(4).any(|bytes| bytes.iter().all(|&byte| byte > b' '));
    has_text.then_some(unused)
}
