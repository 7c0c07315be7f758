//! All SQL. Hot writes are values sent to one writer, which commits whatever has gathered; see [`writer`].

pub mod audit;
mod backend;
pub mod backup;
mod batch;
pub mod certificates;
mod codes;
pub mod controls;
mod database;
pub mod deliveries;
mod directory;
mod directory_changes;
pub mod domain_checks;
pub mod domains;
mod driver;
mod due_times;
pub mod emails;
pub mod endpoints;
pub mod erasure;
mod error;
pub mod event_format;
pub mod events;
mod fan_outs;
mod folder;
pub mod gauges;
mod identity;
pub mod itinerary;
pub mod keys;
mod link;
mod mail_lane;
pub mod mail_queue;
mod member_removal;
pub mod members;
mod migrate;
mod node;
mod outcome;
mod page;
mod pattern;
mod periods;
mod policies;
mod postgres_url;
mod project_removal;
pub mod projects;
pub mod relayed;
pub mod reports;
pub mod resends;
mod reserve;
pub mod restore;
pub mod retention;
pub mod route_health;
pub mod routes;
pub mod search;
pub mod sent_forms;
mod sql;
mod state_events;
pub mod stats;
pub mod suppressions;
mod survey;
pub mod templates;
mod transaction;
mod values;
mod visits;
pub mod withdrawals;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use synapsea_core::id::{EventId, ProjectId};
use tokio::sync::{mpsc, watch};

pub use self::backend::Backend;
pub use self::batch::accept::{Acceptance, Idempotency, NewEmail, NewEmails, NewRecipient, Receipt};
pub use self::codes::NO_PROJECT;
pub use self::database::{Database, Location};
use self::deliveries::DeliveryJob;
pub use self::directory::Directory;
pub use self::error::{Error, Result};
pub use self::folder::{DATABASE_FILE, Folder};
pub use self::identity::{Mode, SEALED_COLUMNS};
pub use self::mail_lane::MailLane;
use self::mail_queue::MailJob;
pub use self::node::Owner;
pub use self::outcome::{Fact, Outcome, RouteUse};
pub use self::page::{Page, Paging};
pub use self::project_removal::Deletion;
use self::reserve::Reserve;
pub use self::writer::Writer;
use self::writer::WriterState;
use crate::keyring::Keyring;
use crate::queue::Queue;

/// The database as a serving node has it: with the secret key, a lease, the queues' windows and the writer.
pub struct Store {
    pub database: Database,
    pub keyring: Keyring,
    pub mail: Arc<Queue<MailJob>>,
    pub deliveries: Arc<Queue<DeliveryJob>>,
    pub handovers: withdrawals::Handovers,
    directory: Directory,
    key_uses: keys::Uses,
    /// The projects whose rates or controls may have changed since they were last looked at.
    to_review: Mutex<HashSet<ProjectId>>,
    lease: watch::Sender<node::Lease>,
    /// This node's place among those that live, from 0, and their number.
    rank: Mutex<(usize, usize)>,
    /// Where this node runs. One that starts in the same place need not wait for the lease to run out.
    place: String,
    /// This process, through all the leases that it has.
    writer: i64,
    writer_state: Mutex<WriterState>,
    /// The newest event that this node has committed.
    newest_event: watch::Sender<EventId>,
    requests: mpsc::Sender<writer::Request>,
    scrubbing: erasure::scrub::Scrubbing,
}

impl Store {
    /// Joins the installation and takes back the work that was left in this place.
    pub async fn open(
        database: Database,
        keyring: Keyring,
        place: String,
        mail: Arc<Queue<MailJob>>,
        deliveries: Arc<Queue<DeliveryJob>>,
    ) -> anyhow::Result<(Arc<Self>, Writer)> {
        database.stamp().await?;
        let reserve = database.folder.as_deref().map(Reserve::open).transpose();
        let reserve = reserve.context("cannot write to the data directory")?;
        let (requests, inbox) = mpsc::channel(writer::INBOX);
        let store = Arc::new(Self {
            database,
            keyring,
            mail,
            deliveries,
            handovers: Default::default(),
            directory: Directory::default(),
            key_uses: Default::default(),
            to_review: Mutex::default(),
            lease: watch::Sender::default(),
            rank: Mutex::new((0, 1)),
            place,
            writer: fastrand::i64(1..),
            writer_state: Mutex::new(WriterState::Idle),
            newest_event: watch::Sender::new(EventId(0)),
            requests,
            scrubbing: Default::default(),
        });
        store.join().await?;
        Ok((store.clone(), Writer::new(store, inbox, reserve)))
    }
}
