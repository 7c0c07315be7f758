//! One transaction of the writer: a fact is committed together with all its consequences, or not at all.

pub mod accept;
pub mod clicks;
mod deliveries;
mod delivery_leases;
mod emit;
mod fan_outs;
mod mail;
mod outcome;
mod recipients;
mod routes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::event::{EventData, EventType};
use synapsea_core::id::{EndpointId, EventId, ProjectId, RecipientId};

use self::accept::{Acceptance, NewEmails};
use self::deliveries::HealthChange;
use self::emit::NewEvent;
use self::fan_outs::Notes;
use self::routes::RouteChange;
use super::Backend;
use super::deliveries::{DeliveryJob, DeliveryResult};
use super::fan_outs::WriteOut;
use super::mail_queue::MailJob;
use super::route_health::RouteNews;
use super::sql::sql;
use super::stats::{self, Tally};
use super::transaction::Tx;
use super::{Directory, Error, Fact, MailLane, Outcome, Owner, Result, Store};
use crate::queue::{Claim, Uncommitted};

pub(super) enum Write {
    Accept(NewEmails),
    Outcome(Box<Outcome>),
    HoldClick(RecipientId, Box<Fact>),
    ReleaseClicks,
    DeliveryResult(DeliveryResult),
    TestEvent(EndpointId, EventType, Box<EventData>),
    GiveBackDeliveries(Vec<DeliveryJob>),
    ClaimMail(Claim<MailLane>),
    ClaimDeliveries(Claim<EndpointId>),
    RouteNews(Arc<str>, RouteNews),
    CountWithin(Arc<str>, u32),
    FoldStats,
}

pub(super) enum WriteResult {
    Nothing,
    Accepted(Acceptance),
    /// The recipient of an outcome is there, and for a withdrawal was still waiting.
    Found,
    Event(EventId),
    /// The daily limit had room.
    Counted,
    MoreToFold,
}

pub(super) struct Batch<'a> {
    store: &'a Store,
    tx: Tx,
    now: Timestamp,
    /// `None` while this node has no lease.
    owner: Option<Owner>,
    /// No other node has a lease, so none looks for the rows that this one holds.
    is_alone: bool,
    notes: Notes,
    directory: &'a Directory,
    commits: i64,
    has_lost_commits: bool,
    last_event: EventId,
    events: Vec<NewEvent>,
    tally: Tally,
    projects_with_news: HashSet<ProjectId>,
    health: HashMap<EndpointId, HealthChange>,
    routes: HashMap<Arc<str>, RouteChange>,
    mail: Uncommitted<MailJob>,
    deliveries: Uncommitted<DeliveryJob>,
}

/// What a committed batch leaves for the next.
#[derive(Default)]
pub(super) struct Sequel {
    /// On PostgreSQL, how many batches this process has committed.
    pub commits: i64,
    pub write_out: Option<WriteOut>,
}

/// What the rest of the node is to learn once a batch is committed.
pub(super) struct Effects {
    pub sequel: Sequel,
    /// The database has forgotten some of this process's batches, as in a failover.
    pub has_lost_commits: bool,
    results: Vec<WriteResult>,
    last_event: EventId,
    projects_with_news: HashSet<ProjectId>,
    mail: Uncommitted<MailJob>,
    deliveries: Uncommitted<DeliveryJob>,
}

impl Effects {
    /// Tells the queues, and gives the result of each write.
    pub fn publish(self, store: &Store) -> Vec<WriteResult> {
        self.mail.publish();
        self.deliveries.publish();
        store.ask_for_review(self.projects_with_news);
        store.newest_event.send_if_modified(|newest| std::mem::replace(newest, self.last_event) != self.last_event);
        self.results
    }
}

impl<'a> Batch<'a> {
    /// Does all but the commit.
    pub async fn write(store: &'a Store, writes: &[&Write], before: Sequel) -> Result<(Tx, Effects)> {
        let mut batch = Self::begin(store, before).await?;
        let mut results: Vec<WriteResult> = writes.iter().map(|_| WriteResult::Nothing).collect();
        let (mut new_emails, mut outcomes, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
        let (mut clicks, mut releases_clicks) = (Vec::new(), false);
        let (mut mail_claims, mut delivery_claims) = (Vec::new(), Vec::new());
        for (index, write) in writes.iter().enumerate() {
            match write {
                Write::Accept(emails) => new_emails.push((index, emails)),
                Write::Outcome(outcome) => outcomes.push((Some(index), &**outcome)),
                Write::HoldClick(recipient, fact) => clicks.push((*recipient, &**fact)),
                Write::ReleaseClicks => releases_clicks = true,
                Write::DeliveryResult(result) => attempts.push(result),
                Write::GiveBackDeliveries(jobs) => batch.give_back_deliveries(jobs).await?,
                Write::TestEvent(endpoint, kind, data) => {
                    results[index] = WriteResult::Event(batch.emit_test(*endpoint, *kind, data)?);
                }
                Write::ClaimMail(claim) => mail_claims.push(claim),
                Write::ClaimDeliveries(claim) => delivery_claims.push(claim),
                Write::RouteNews(route, news) => batch.note_route(route, news),
                Write::FoldStats => {
                    if stats::fold_some(&mut batch.tx).await? {
                        results[index] = WriteResult::MoreToFold;
                    }
                }
                Write::CountWithin(route, limit) => {
                    if batch.count_within(route, *limit).await? {
                        results[index] = WriteResult::Counted;
                    }
                }
            }
        }

        let refusals = batch.accept(&new_emails, &mut results).await?;
        batch.hold_clicks(&clicks).await?;
        let released = if releases_clicks { batch.release_clicks().await? } else { Vec::new() };
        outcomes.extend(refusals.iter().chain(&released).map(|outcome| (None, outcome)));
        batch.apply_outcomes(&outcomes, &mut results).await?;
        let has_attempts = !attempts.is_empty();
        batch.record_delivery_results(attempts).await?;
        let noted = batch.write_events().await?;
        // A send on an idle server does not wait for this.
        if has_attempts || noted > 0 {
            batch.write_out_some_fan_outs(noted).await?;
        }
        std::mem::take(&mut batch.tally).log(&mut batch.tx, store.database.new_id()).await?;
        batch.write_health().await?;
        batch.write_route_health().await?;
        // Claims come last, so that what they learn of a lane's backlog includes this batch.
        batch.claim_mail(&mail_claims).await?;
        for claim in delivery_claims {
            batch.claim_deliveries(claim).await?;
        }
        batch.tx.catch_up().await?;
        let Batch { tx, commits, has_lost_commits, notes, last_event, projects_with_news, mail, deliveries, .. } =
            batch;
        let sequel = Sequel { commits, write_out: notes.write_out };
        Ok((tx, Effects { sequel, has_lost_commits, results, last_event, projects_with_news, mail, deliveries }))
    }

    async fn begin(store: &'a Store, before: Sequel) -> Result<Self> {
        let (mut tx, now) = (store.database.begin_on_this_thread().await?, store.database.clock.now());
        let count = match store.database.backend {
            Backend::Sqlite => sql!("WITH mine AS (SELECT 0 AS commits)"),
            Backend::Postgres => sql!(
                "WITH mine AS (
                    INSERT INTO writers AS w (id, commits, seen_at) VALUES (?, 1, ?)
                    ON CONFLICT (id) DO UPDATE SET commits = w.commits + 1, seen_at = excluded.seen_at RETURNING commits
                )",
                store.writer,
                now
            ),
        };
        let query = count
            .then(
                "SELECT commits, last_event_id, last_directory_version, (SELECT id FROM nodes WHERE id = ?),
                    (SELECT COUNT(*) FROM nodes), (SELECT MIN(id) FROM fan_outs),
                    (SELECT MIN(id) FROM fan_outs WHERE has_unleased = 1), (SELECT id FROM fan_outs WHERE id = ?)
                FROM mine, installation",
            )
            .bind(store.owner().map(|owner| owner.0))
            .bind(before.write_out.as_ref().map(|write_out| write_out.last_note));
        let state = tx.first(query, |row| {
            let node = (row.read()?, row.read()?, row.read()?, row.optional()?, row.read::<usize>()?);
            Ok((node, Notes::new(row.optional()?, row.optional()?), row.optional::<EventId>()?.is_some()))
        });
        let ((commits, last_event, version, owner, nodes), mut notes, has_its_notes) =
            state.await?.ok_or_else(|| Error::unreadable("the installation"))?;
        let has_lost_commits = store.database.backend == Backend::Postgres && commits <= before.commits;
        notes.write_out = before.write_out.filter(|_| has_its_notes && !has_lost_commits);
        Ok(Self {
            store,
            tx,
            now,
            owner: owner.map(Owner),
            is_alone: nodes == 1,
            notes,
            directory: store.directory_at(version).await?,
            commits,
            has_lost_commits,
            last_event,
            events: Vec::new(),
            tally: Tally::default(),
            projects_with_news: HashSet::new(),
            health: HashMap::new(),
            routes: HashMap::new(),
            mail: Uncommitted::new(&store.mail),
            deliveries: Uncommitted::new(&store.deliveries),
        })
    }

    fn may_have_other_nodes(&self) -> bool {
        self.store.database.backend == Backend::Postgres
    }
}
