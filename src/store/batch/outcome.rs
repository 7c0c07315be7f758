//! The one step through which every fact about an email enters, whatever its source.
//!
//! It moves the recipient's status on, stop-lists where the fact calls for it, and makes the event.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventData, EventType, Subject};
use synapsea_core::id::{ProjectId, RecipientId};
use synapsea_core::progress::Progress;
use synapsea_core::verdict::Reason;

use super::{Answer, Batch};
use crate::store::Result;
use crate::store::counts::Tally;
use crate::store::emails::read_progress;
use crate::store::mail_queue::AttemptEnd;
use crate::store::sql::row;
use crate::store::suppressions::{self, NewEntry, Origin, Scope};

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
}

struct Recipient {
    project: ProjectId,
    address: String,
    provider: Arc<str>,
    progress: Progress,
    internal: bool,
    email: Subject,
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
        answers: &mut [Answer],
    ) -> Result<()> {
        let mut recipients =
            self.load_recipients(outcomes.iter().map(|(_, outcome)| outcome.recipient).collect()).await?;
        let (mut entries, mut tally) = (Vec::new(), Tally::default());

        for &(index, outcome) in outcomes {
            let has_left = outcome.stop.is_some()
                && suppressions::insert(&self.store.database, &mut self.tx, outcome.stop.as_slice()).await? > 0;
            let Some(recipient) = recipients.get_mut(&outcome.recipient) else { continue };
            if let Some(index) = index {
                answers[index] = Answer::Found;
            }
            // An unsubscribe that had been undone is news again.
            if has_left {
                recipient.progress.seen.remove(EventType::Unsubscribed);
            }
            if let Some(provider) = &outcome.provider {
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
        let update = "UPDATE recipients SET provider = v.column3, status = v.column4, sequence = v.column5,
                seen = v.column6, opens = v.column7, clicks = v.column8, changed_at = v.column9
            FROM ({rows}) AS v WHERE email_id = v.column1 AND position = v.column2";
        let now = self.now;
        let update = self.tx.run_rows(update, &changed, |(id, Recipient { provider, progress, .. }), values| {
            row!(values; id.email, id.position, provider, progress.status, progress.sequence, progress.seen);
            row!(values; progress.opens, progress.clicks, now);
        });
        update.await?;
        suppressions::insert(&self.store.database, &mut self.tx, &entries).await?;
        tally.write(&mut self.tx).await
    }

    async fn load_recipients(&mut self, mut ids: Vec<RecipientId>) -> Result<HashMap<RecipientId, Recipient>> {
        ids.sort_unstable();
        ids.dedup();
        let query = "SELECT r.email_id, r.position, r.project_id, r.address, r.provider, r.status, r.sequence, r.seen,
                r.opens, r.clicks, e.internal, e.message_id, e.sender, e.subject, e.tags, e.metadata, e.list
            FROM ({rows}) AS v CROSS JOIN recipients r CROSS JOIN emails e
            WHERE r.email_id = v.column1 AND r.position = v.column2 AND e.id = v.column1";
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
                    has_changed: false,
                };
                Ok((id, recipient))
            },
        );
        Ok(found.await?.into_iter().collect())
    }
}
