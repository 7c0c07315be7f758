//! The one step through which every fact about an email enters, whatever its source.
//!
//! It moves the recipient's status on, stop-lists where the fact calls for it, and makes the event.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventData, EventType, Subject};
use synapsea_core::id::{ProjectId, RecipientId};
use synapsea_core::progress::Progress;
use synapsea_core::verdict::Reason;

use super::{Batch, WriteResult};
use crate::store::counts::Tally;
use crate::store::emails::read_progress;
use crate::store::mail_queue::AttemptEnd;
use crate::store::sql::row;
use crate::store::suppressions::{self, NewEntry, Origin, Scope};
use crate::store::{Owner, Result};

/// A domain that does not exist may only have lapsed for a while.
const MISSING_DOMAIN_LASTS: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Clone)]
pub struct Fact {
    pub kind: EventType,
    pub at: Timestamp,
    pub details: Details,
}

impl Fact {
    pub fn new(kind: EventType, at: Timestamp, details: Details) -> Self {
        Self { kind, at, details }
    }
}

pub struct Outcome {
    pub recipient: RecipientId,
    pub facts: Vec<Fact>,
    /// The attempt that learned the facts, if one did.
    pub attempt: Option<AttemptEnd>,
    /// Who runs the recipient's mail, when that has just been learned.
    pub provider: Option<Arc<str>>,
    /// An unsubscribe's entry, which is made even if the email has been purged.
    pub stop: Option<NewEntry>,
    /// All the email's addresses, when the facts are about the whole of it.
    pub everyone: Option<Vec<String>>,
}

impl Outcome {
    pub fn new(recipient: RecipientId, facts: Vec<Fact>) -> Self {
        Self { recipient, facts, attempt: None, provider: None, stop: None, everyone: None }
    }

    /// Whether it ends the recipient's wait by a server's word, which holds whoever has the queue's row by now.
    fn is_a_servers_last_word(&self) -> bool {
        let is_final = self.attempt.as_ref().is_some_and(|end| end.again_at.is_none());
        is_final && self.facts.last().is_some_and(|fact| fact.kind != EventType::Failed)
    }
}

struct Recipient {
    project: ProjectId,
    address: String,
    provider: Arc<str>,
    progress: Progress,
    internal: bool,
    email: Subject,
    /// Who has leased its row in the queue, if it has one.
    owner: Option<Owner>,
    has_changed: bool,
}

impl Recipient {
    fn stop_list_entry(&self, fact: &Fact) -> Option<NewEntry> {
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
            ..NewEntry::new(self.project, Address::parse(&self.address).ok()?, origin, scope)
        })
    }
}

impl Batch<'_> {
    pub(super) async fn apply_outcomes(
        &mut self,
        outcomes: &[(Option<usize>, &Outcome)],
        results: &mut [WriteResult],
    ) -> Result<()> {
        let mut recipients =
            self.load_recipients(outcomes.iter().map(|(_, outcome)| outcome.recipient).collect()).await?;
        let (mut entries, mut tally, mut ends) = (Vec::new(), Tally::default(), Vec::new());

        for &(index, outcome) in outcomes {
            let is_new_unsubscribe = outcome.stop.is_some()
                && suppressions::insert(&self.store.database, &mut self.tx, outcome.stop.as_slice()).await? > 0;
            let Some(recipient) = recipients.get_mut(&outcome.recipient) else {
                if let Some(entry) = outcome.stop.as_ref().filter(|_| is_new_unsubscribe) {
                    self.emit_without_email(outcome, entry)?;
                }
                continue;
            };
            if let Some(index) = index {
                results[index] = WriteResult::Found;
            }
            if let Some(end) = &outcome.attempt {
                if recipient.owner != Some(end.job.owner) && !outcome.is_a_servers_last_word() {
                    continue;
                }
                recipient.owner = None;
                ends.push(end);
            }
            // An unsubscribe that had been undone is news again.
            if is_new_unsubscribe {
                recipient.progress.seen.remove(EventType::Unsubscribed);
            }
            if let Some(provider) = outcome.provider.as_ref().filter(|provider| **provider != recipient.provider) {
                (recipient.provider, recipient.has_changed) = (provider.clone(), true);
            }
            for fact in &outcome.facts {
                if !recipient.progress.admit(fact.kind, fact.details.by_machine().is_some()) {
                    continue;
                }
                recipient.has_changed = true;
                if recipient.internal {
                    continue;
                }
                entries.extend(recipient.stop_list_entry(fact));
                tally.add(recipient.project, &recipient.provider, fact);
                let to = outcome.everyone.clone().unwrap_or_else(|| vec![recipient.address.clone()]);
                let sequence = recipient.progress.sequence;
                let data = EventData::new(recipient.email.clone(), to, sequence, fact.at, fact.details.clone());
                self.emit(recipient.project, outcome.recipient, fact.kind, data)?;
            }
        }

        let changed: Vec<_> = recipients.iter().filter(|(_, recipient)| recipient.has_changed).collect();
        let update =
            "WITH v (email_id, position, provider, status, sequence, seen, opens, clicks, changed_at) AS ({rows})
            UPDATE recipients AS r SET provider = v.provider, status = v.status, sequence = v.sequence,
                seen = v.seen, opens = v.opens, clicks = v.clicks, changed_at = v.changed_at
            FROM v WHERE r.email_id = v.email_id AND r.position = v.position";
        let now = self.now;
        self.tx
            .run_rows(update, &changed, |(id, Recipient { provider, progress, .. }), values| {
                row!(values; id.email, id.position, provider, progress.status, progress.sequence, progress.seen);
                row!(values; progress.opens, progress.clicks, now);
            })
            .await?;
        suppressions::insert(&self.store.database, &mut self.tx, &entries).await?;
        tally.write(&mut self.tx).await?;
        self.end_mail_attempts(ends).await
    }

    /// The application must hear of an unsubscribe even if the link is all that is left of its email.
    fn emit_without_email(&mut self, outcome: &Outcome, entry: &NewEntry) -> Result<()> {
        for fact in &outcome.facts {
            let email = Subject {
                email_id: outcome.recipient.email,
                message_id: String::new(),
                from: String::new(),
                subject: String::new(),
                tags: Vec::new(),
                metadata: RawValue::from_string("{}".into())?,
                list: Some(entry.scope.as_str().to_owned()),
            };
            let data = EventData::new(email, vec![entry.address.to_string()], 1, fact.at, fact.details.clone());
            self.emit(entry.project, outcome.recipient, fact.kind, data)?;
        }
        Ok(())
    }

    async fn load_recipients(&mut self, mut ids: Vec<RecipientId>) -> Result<HashMap<RecipientId, Recipient>> {
        ids.sort_unstable();
        ids.dedup();
        let query = "WITH v (email_id, position) AS ({rows})
            SELECT r.email_id, r.position, r.project_id, r.address, r.provider, r.status, r.sequence, r.seen,
                r.opens, r.clicks, e.internal, e.message_id, e.sender, e.subject, e.tags, e.metadata, e.list,
                (SELECT owner FROM mail_queue q WHERE q.email_id = v.email_id AND q.position = v.position)
            FROM v CROSS JOIN recipients r CROSS JOIN emails e
            WHERE r.email_id = v.email_id AND r.position = v.position AND e.id = v.email_id";
        let found = self.tx.all_rows(
            query,
            &ids,
            |id, values| row!(values; id.email, id.position),
            |row| {
                let id = RecipientId { email: row.read()?, position: row.read()? };
                let recipient = Recipient {
                    project: row.read()?,
                    address: row.read()?,
                    provider: row.read()?,
                    progress: read_progress(row)?,
                    internal: row.read()?,
                    email: Subject {
                        email_id: id.email,
                        message_id: row.read()?,
                        from: row.read()?,
                        subject: row.read()?,
                        tags: row.json()?,
                        metadata: row.json()?,
                        list: row.optional()?,
                    },
                    owner: row.optional()?.map(Owner),
                    has_changed: false,
                };
                Ok((id, recipient))
            },
        );
        Ok(found.await?.into_iter().collect())
    }
}
