//! A node's lease on the queue rows that it holds.
//!
//! One row in `nodes` is the lease on all of them. When that row goes, the work is freed in the same transaction. A
//! lease fences retries, not facts: what a server has told the old owner is still recorded, so that it is not sent
//! again. No node is special: each one clears away the dead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Backend;
use super::codes::PENDING;
use super::sql::sql;
use super::survey::Survey;
use super::transaction::Tx;
use super::{Database, Error, Result, Store};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How often SQLite's log is folded in, and a node that is out of touch tries again.
const TICK: Duration = Duration::from_millis(250);
/// A node that is silent for this long loses its work.
pub(super) const LEASE: Duration = Duration::from_secs(15);
/// One whose connection is still open has only been paused, and may well come back with the answers that it has had.
const LEASE_WHILE_CONNECTED: Duration = Duration::from_secs(30);
/// Whether a node's process has lost the connection that holds its lock.
const IS_DISCONNECTED: &str = "pg_try_advisory_xact_lock(writer)";
/// A node that cannot renew its lease starts nothing new after this long.
const DOUBT: Duration = Duration::from_secs(10);
/// A heartbeat may wait for a frozen node's transaction to be ended, but not for this long.
const STUCK: Duration = Duration::from_secs(9);
/// The database's clock, so that the nodes' clocks need not agree.
const POSTGRES_NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// One life of one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner(pub(super) i64);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Lease {
    held: Option<(Owner, Instant)>,
    /// This node's latest life, even if that has ended.
    latest: Option<Owner>,
}

impl Store {
    pub(super) fn owner(&self) -> Option<Owner> {
        self.lease.borrow().held.map(|(owner, _)| owner)
    }

    /// Whether this node may take work: it has a lease, and has renewed it lately.
    pub fn is_in_touch(&self) -> bool {
        let is_alone = self.database.backend == Backend::Sqlite;
        let is_renewed = self.lease.borrow().held.is_some_and(|(_, renewed)| is_alone || renewed.elapsed() < DOUBT);
        is_renewed && self.database.link.uptime().is_some()
    }

    /// Whether a job leased by `owner` is beyond doubt still ours.
    pub fn holds(&self, owner: Owner) -> bool {
        self.owner() == Some(owner) && self.is_in_touch()
    }

    /// Whether a job leased by `owner` is to be done. This waits while that is in doubt, and while its result could
    /// not be recorded.
    pub async fn may_start(&self, owner: Owner) -> bool {
        while self.owner() == Some(owner) {
            if self.is_in_touch() && self.takes_results() {
                return true;
            }
            tokio::time::sleep(HEARTBEAT / 20).await;
        }
        false
    }

    /// Waits while no job may start, whoever has leased it.
    pub async fn until_work_may_start(&self) {
        while !(self.is_in_touch() && self.takes_results()) {
            tokio::time::sleep(HEARTBEAT / 20).await;
        }
    }

    /// This node's place among those that live, from 0, and their number. Nodes divide a route's limits by it.
    pub fn rank_among_nodes(&self) -> (usize, usize) {
        *self.rank.lock()
    }

    async fn count_nodes(&self) -> Result<Vec<i64>> {
        let nodes: Vec<i64> = self.database.all(sql!("SELECT id FROM nodes ORDER BY id"), |row| row.read()).await?;
        if let Some(rank) = nodes.iter().position(|&node| self.owner() == Some(Owner(node)))
            && std::mem::replace(&mut *self.rank.lock(), (rank, nodes.len())) != (rank, nodes.len())
        {
            self.mail.all_limits_changed();
        }
        Ok(nodes)
    }

    /// Gives up everything that is leased, when we no longer know what that is.
    pub(super) fn abandon_lease(&self) {
        self.lease.send_modify(|lease| lease.held = None);
    }

    pub(super) async fn join(&self) -> Result<()> {
        let began = Instant::now();
        let mut tx = self.database.begin().await?;
        let latest = self.lease.borrow().latest;
        // Two containers may share a place, so a predecessor there counts as gone only if its connection is.
        let predecessor = format!("DELETE FROM nodes WHERE CASE WHEN place = ? THEN {IS_DISCONNECTED} END");
        let (ended, now) = match (self.database.backend, latest) {
            (Backend::Sqlite, _) => (sql!("DELETE FROM nodes"), "0"),
            (Backend::Postgres, None) => (sql!(predecessor, &self.place), POSTGRES_NOW),
            (Backend::Postgres, Some(owner)) => (sql!("DELETE FROM nodes WHERE id = ?", owner.0), POSTGRES_NOW),
        };
        tx.run(ended).await?;
        free_orphans(&mut tx).await?;
        // The number is part of every id that the node makes; 0 belongs to the command line.
        let taken: Vec<u8> = tx.all(sql!("SELECT number FROM nodes"), |row| row.read()).await?;
        let free: Vec<u8> = (1..=u8::MAX).filter(|number| !taken.contains(number)).collect();
        let number = fastrand::choice(free).ok_or_else(|| Error::unavailable("255 nodes are running already"))?;
        self.database.ids.lock().assign(number, fastrand::u8(..));
        let owner = Owner(self.database.new_id());
        let insert = format!("INSERT INTO nodes (id, number, place, writer, seen_at) VALUES (?, ?, ?, ?, {now})");
        tx.run(sql!(insert, owner.0, number, &self.place, self.writer)).await?;
        tx.commit().await?;
        self.mail.forget_held();
        self.deliveries.forget_held();
        self.lease.send_replace(Lease { held: Some((owner, began)), latest: Some(owner) });
        self.count_nodes().await?;
        self.refresh_directory().await?;
        self.survey_everything().await
    }

    /// Frees this node's work at once, for the others or for the next start.
    pub async fn leave(&self) -> Result<()> {
        self.abandon_lease();
        let latest = self.lease.borrow().latest;
        let mut tx = self.database.begin().await?;
        tx.run(sql!("DELETE FROM nodes WHERE id = ?", latest.map(|owner| owner.0))).await?;
        free_orphans(&mut tx).await?;
        tx.commit().await
    }

    /// Renews the lease, and takes over from dead nodes.
    async fn heartbeat(&self) -> Result<()> {
        let Some(owner) = self.owner() else { return self.join().await };
        let began = Instant::now();
        let mut tx = self.database.begin().await?;
        if tx.run(sql!(format!("UPDATE nodes SET seen_at = {POSTGRES_NOW} WHERE id = ?"), owner.0)).await? == 0 {
            tracing::warn!("this node was silent for too long, and its work was taken over; joining again");
            drop(tx);
            self.abandon_lease();
            return self.join().await;
        }
        let (lease, longer) = (LEASE.as_millis(), LEASE_WHILE_CONNECTED.as_millis());
        let expire = format!(
            "DELETE FROM nodes WHERE CASE WHEN seen_at < {POSTGRES_NOW} - {longer} THEN TRUE
                WHEN seen_at < {POSTGRES_NOW} - {lease} THEN {IS_DISCONNECTED} END RETURNING place"
        );
        // After an outage of the database everyone looks silent, and gets a few heartbeats to show otherwise.
        let is_fair = self.database.link.uptime().is_some_and(|uptime| uptime > 3 * HEARTBEAT);
        let dead: Vec<String> = if is_fair { tx.all(sql!(expire), |row| row.read()).await? } else { Vec::new() };
        if !dead.is_empty() {
            tracing::warn!(nodes = ?dead, "taking over the work of silent nodes");
            free_orphans(&mut tx).await?;
        }
        tx.commit().await?;
        self.lease.send_modify(|lease| lease.held = lease.held.map(|(owner, _)| (owner, began)));
        Ok(())
    }

    /// Looks after the connections, the lease, the directory and SQLite's log until `stop`.
    pub async fn keep_up(self: Arc<Self>, stop: CancellationToken) {
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            () = self.database.link.watch(self.writer), if self.database.backend == Backend::Postgres => {}
            () = self.keep_up_with_other_nodes(), if self.database.backend == Backend::Postgres => {}
            () = self.keep_up_alone(), if self.database.backend == Backend::Sqlite => {}
        }
    }

    /// Only the command line changes the database besides this process.
    async fn keep_up_alone(&self) {
        let (mut survey, mut next_round) = (Survey::default(), Instant::now() + HEARTBEAT);
        loop {
            tokio::time::sleep(TICK).await;
            let mut outcome = self.database.checkpoint().await;
            if outcome.is_ok() && next_round <= Instant::now() {
                next_round = Instant::now() + HEARTBEAT;
                outcome = self.look_around(&mut survey).await;
            }
            pause_after_failure(outcome).await;
        }
    }

    async fn keep_up_with_other_nodes(&self) {
        let (mut survey, mut nodes, mut next_round) = (Survey::default(), Vec::new(), Instant::now());
        loop {
            tokio::time::sleep(TICK).await;
            let is_due = next_round <= Instant::now() || !self.is_in_touch();
            if !is_due || self.database.link.uptime().is_none() {
                continue;
            }
            next_round = Instant::now() + HEARTBEAT - TICK / 2;
            let round = async {
                // One connection can go dead while the server answers on others.
                match tokio::time::timeout(STUCK, self.heartbeat()).await {
                    Ok(outcome) => outcome?,
                    Err(_) => self.database.link.give_up("the lease could not be renewed in time"),
                }
                self.look_around(&mut survey).await?;
                // A node that has gone may have left work in any number of lanes.
                let present = self.count_nodes().await?;
                if nodes.iter().any(|node| !present.contains(node)) {
                    self.survey_everything().await?;
                }
                nodes = present;
                Ok(())
            };
            pause_after_failure(round.await).await;
        }
    }

    async fn look_around(&self, survey: &mut Survey) -> Result<()> {
        self.refresh_directory().await?;
        self.survey_a_part(survey).await
    }
}

impl Database {
    /// Where the nodes run that still have a connection to PostgreSQL.
    pub async fn connected_nodes(&self) -> Result<Vec<String>> {
        let query = sql!(format!("SELECT place FROM nodes WHERE NOT {IS_DISCONNECTED}"));
        self.begin().await?.all(query, |row| row.read()).await
    }
}

/// Where the nodes run whose lease has not run out, on PostgreSQL in any format.
pub(super) async fn lately_seen(tx: &mut Tx) -> Result<Vec<String>> {
    tx.all(sql!(format!("SELECT place FROM nodes WHERE seen_at > {POSTGRES_NOW} - ?"), LEASE), |row| row.read()).await
}

async fn pause_after_failure(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "the database is not available");
        tokio::time::sleep(HEARTBEAT / 2).await;
    }
}

async fn free_orphans(tx: &mut Tx) -> Result<()> {
    tx.write_out_fan_outs().await?;
    let orphaned = "owner > 0 AND owner NOT IN (SELECT id FROM nodes)";
    tx.run(sql!(format!("UPDATE mail_queue SET owner = 0 WHERE {orphaned}"))).await?;
    tx.run(sql!(format!("UPDATE deliveries SET owner = 0 WHERE status = {PENDING} AND {orphaned}"))).await?;
    Ok(())
}
