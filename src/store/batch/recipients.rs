//! A recipient's row while a batch applies outcomes to it.

use std::collections::HashMap;
use std::time::Duration;

use synapsea_core::address::Address;
use synapsea_core::event::{EventType, Subject};
use synapsea_core::id::RecipientId;
use synapsea_core::progress::Progress;
use synapsea_core::verdict::Reason;

use super::Batch;
use crate::store::emails::read_progress;
use crate::store::sql::row;
use crate::store::stats::{Counted, Standing, Tally};
use crate::store::suppressions::{NewEntry, Origin, Scope};
use crate::store::{Fact, Outcome, Owner, Result, RouteUse};

/// A domain that does not exist may only have lapsed for a while.
const MISSING_DOMAIN_LASTS: Duration = Duration::from_hours(30 * 24);
/// Of the delays that a hosted relay reports for one copy, the later ones are no events.
const MAX_REPORTED_DELAYS: usize = 64;

pub(super) struct Recipient {
    pub address: String,
    pub progress: Progress,
    pub standing: Standing,
    /// As it stands in the statistics.
    counted: Standing,
    sender_domain: String,
    pub internal: bool,
    pub email: Subject,
    /// Who has leased its row in the queue, if it has one.
    pub owner: Option<Owner>,
    pub is_queued: bool,
    reported_delays: Vec<u32>,
    pub has_changed: bool,
    routing_changes: RoutingChanges,
}

/// The columns that few outcomes write. What is `None` stays as it is.
#[derive(Default, PartialEq)]
struct RoutingChanges {
    relay_id: Option<String>,
    itinerary: Option<String>,
    reported_delays: Option<String>,
}

impl Recipient {
    /// `false` if it was not there.
    pub fn leave_the_queue(&mut self) -> bool {
        self.owner = None;
        std::mem::take(&mut self.is_queued)
    }

    /// `false` for a repeat.
    pub fn admit_delay(&mut self, digest: u32) -> Result<bool> {
        if self.reported_delays.contains(&digest) || self.reported_delays.len() == MAX_REPORTED_DELAYS {
            return Ok(false);
        }
        self.reported_delays.push(digest);
        self.routing_changes.reported_delays = Some(serde_json::to_string(&self.reported_delays)?);
        Ok(true)
    }

    pub fn note_way(&mut self, outcome: &Outcome) -> Result<()> {
        if let Some(provider) = outcome.provider.as_ref().filter(|provider| **provider != self.standing.provider) {
            self.standing.provider = provider.clone();
        }
        if let Some(RouteUse { name, relay_id, .. }) = &outcome.route {
            self.standing.route = Some(name.clone());
            self.routing_changes.relay_id = relay_id.clone().or(self.routing_changes.relay_id.take());
        }
        if let Some(itinerary) = outcome.attempt.as_ref().and_then(|end| end.job.itinerary.as_ref()) {
            self.routing_changes.itinerary = Some(serde_json::to_string(itinerary)?);
        }
        Ok(())
    }

    /// `false` if the fact is no news.
    pub fn admit(&mut self, fact: &Fact) -> bool {
        let (by_machine, had_failed) = (fact.details.by_machine().is_some(), self.progress.has_failed());
        if !self.progress.admit(fact.kind, by_machine) {
            return false;
        }
        self.has_changed = true;
        if !by_machine {
            self.standing.measures.note(fact.kind);
        }
        let is_of_the_reader = matches!(
            fact.kind,
            EventType::Opened | EventType::Clicked | EventType::Complained | EventType::Unsubscribed
        );
        if !had_failed && !is_of_the_reader {
            self.standing.reason = fact.details.known_reason();
        }
        true
    }

    /// Moves it in the statistics to where its outcomes have left it.
    fn recount(&mut self, tally: &mut Tally) {
        self.standing.measures.follow(&self.progress, self.standing.reason, self.is_queued);
        if self.standing != self.counted {
            let Subject { project_id, email_id, tags, .. } = &self.email;
            let email = Counted { project: *project_id, email: *email_id, tags, sender_domain: &self.sender_domain };
            tally.count(email, &self.counted, -1);
            tally.count(email, &self.standing, 1);
            self.has_changed = true;
        }
    }

    pub fn stop_list_entry(&self, fact: &Fact) -> Option<NewEntry> {
        let (origin, scope) = match fact.kind {
            EventType::Bounced => (Origin::Bounce, Scope::All),
            // A complaint about a newsletter must not cost the customer their receipts.
            EventType::Complained if self.email.list.is_some() => (Origin::Complaint, Scope::AllLists),
            EventType::Complained => (Origin::Complaint, Scope::All),
            _ => return None,
        };
        let details = &fact.details;
        Some(NewEntry {
            email: Some(self.email.email_id),
            reason: details.reason.clone(),
            reply: details.smtp.as_ref().map(|smtp| smtp.reply.clone()).or_else(|| details.detail.clone()),
            expires_at: (details.known_reason() == Some(Reason::NoSuchDomain)).then(|| fact.at + MISSING_DOMAIN_LASTS),
            ..NewEntry::new(self.email.project_id, Address::parse(&self.address).ok()?, origin, scope)
        })
    }
}

impl Batch<'_> {
    pub(super) async fn write_recipients(&mut self, mut recipients: HashMap<RecipientId, Recipient>) -> Result<()> {
        for recipient in recipients.values_mut() {
            recipient.recount(&mut self.tally);
        }
        let changed: Vec<_> = recipients.iter().filter(|(_, recipient)| recipient.has_changed).collect();
        let update =
            "WITH v (email_id, position, provider, route, status, sequence, seen, opens, clicks, changed_at, measures, reason)
                AS ({rows})
            UPDATE recipients AS r SET provider = v.provider, route = v.route, status = v.status, sequence = v.sequence,
                seen = v.seen, opens = v.opens, clicks = v.clicks, changed_at = v.changed_at, measures = v.measures,
                reason = v.reason
            FROM v WHERE r.email_id = v.email_id AND r.position = v.position";
        let now = self.now;
        let update =
            self.tx.write_rows("recipients", update, &changed, |(id, Recipient { standing, progress, .. }), values| {
                let Standing { measures, reason, provider, route } = standing;
                row!(values; id.email, id.position, provider, route.as_ref(), progress.status, progress.sequence);
                row!(values; progress.seen, progress.opens, progress.clicks, now, *measures, *reason);
            });
        update.await?;

        let changes = recipients.iter().map(|(id, recipient)| (id, &recipient.routing_changes));
        let changes: Vec<_> = changes.filter(|(_, changes)| **changes != RoutingChanges::default()).collect();
        let update = "WITH v (email_id, position, relay_id, itinerary, reported_delays) AS ({rows})
            UPDATE recipients AS r SET relay_id = COALESCE(v.relay_id, r.relay_id),
                itinerary = COALESCE(v.itinerary, r.itinerary),
                reported_delays = COALESCE(v.reported_delays, r.reported_delays)
            FROM v WHERE r.email_id = v.email_id AND r.position = v.position";
        let update = self.tx.write_rows("recipients", update, &changes, |(id, changes), values| {
            let RoutingChanges { relay_id, itinerary, reported_delays } = changes;
            row!(values; id.email, id.position, relay_id.as_ref(), itinerary.as_ref(), reported_delays.as_ref());
        });
        update.await?;
        Ok(())
    }

    pub(super) async fn load_recipients(
        &mut self,
        mut ids: Vec<RecipientId>,
    ) -> Result<HashMap<RecipientId, Recipient>> {
        ids.sort_unstable();
        ids.dedup();
        let query = "WITH v (email_id, position) AS ({rows})
            SELECT r.email_id, r.position, r.measures, r.reason, r.provider, r.route,
                (SELECT owner FROM mail_queue q WHERE q.email_id = v.email_id AND q.position = v.position),
                r.address, r.status, r.sequence, r.seen, r.opens, r.clicks, e.sender_domain,
                e.internal, r.project_id, e.message_id, e.sender, e.subject, e.tags, e.metadata, e.list, r.reported_delays
            FROM v CROSS JOIN recipients r CROSS JOIN emails e
            WHERE r.email_id = v.email_id AND r.position = v.position AND e.id = v.email_id";
        let found = self.tx.all_rows(
            query,
            &ids,
            |id, values| row!(values; id.email, id.position),
            |row| {
                let id = row.recipient()?;
                let standing = Standing {
                    measures: row.read()?,
                    reason: row.optional()?,
                    provider: row.read()?,
                    route: row.optional()?,
                };
                let owner = row.optional()?.map(Owner);
                let recipient = Recipient {
                    address: row.read()?,
                    progress: read_progress(row)?,
                    counted: standing.clone(),
                    standing,
                    sender_domain: row.read()?,
                    internal: row.read()?,
                    email: Subject {
                        project_id: row.read()?,
                        email_id: id.email,
                        message_id: row.read()?,
                        from: row.read()?,
                        subject: row.read()?,
                        tags: row.json()?,
                        metadata: row.json()?,
                        list: row.optional()?,
                    },
                    owner,
                    is_queued: owner.is_some(),
                    reported_delays: row.json_or_default()?,
                    has_changed: false,
                    routing_changes: RoutingChanges::default(),
                };
                Ok((id, recipient))
            },
        );
        Ok(found.await?.into_iter().collect())
    }
}
