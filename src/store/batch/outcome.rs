//! The one step through which every fact about an email enters, whatever its source.
//!
//! It moves the recipient's status on, stop-lists where the fact calls for it, and makes the event.

use serde_json::value::RawValue;
use synapsea_core::event::{EventData, EventType, Subject};
use synapsea_core::id::RecipientId;
use synapsea_core::progress::Status;

use super::recipients::Recipient;
use super::{Batch, WriteResult};
use crate::store::route_health::RouteNews;
use crate::store::suppressions::{self, NewEntry};
use crate::store::{Fact, Outcome, Result, RouteUse};

impl Batch<'_> {
    pub(super) async fn apply_outcomes(
        &mut self,
        outcomes: &[(Option<usize>, &Outcome)],
        results: &mut [WriteResult],
    ) -> Result<()> {
        let mut recipients =
            self.load_recipients(outcomes.iter().map(|(_, outcome)| outcome.recipient).collect()).await?;
        // Nothing is added to a project that is being removed.
        recipients.retain(|_, recipient| self.directory.controls(recipient.email.project_id).is_some());
        let (mut entries, mut ends, mut finished) = (Vec::new(), Vec::new(), Vec::new());

        for &(index, outcome) in outcomes {
            if outcome.attempt.is_some() {
                self.store.handovers.forget(outcome.recipient);
            }
            if let Some(RouteUse { name, news: Some(news), .. }) = &outcome.route {
                self.note_route(name, news);
            }
            let is_new_unsubscribe =
                outcome.stop.as_ref().is_some_and(|entry| self.directory.controls(entry.project).is_some())
                    && suppressions::insert(&self.store.database, &mut self.tx, outcome.stop.as_slice()).await? > 0;
            let Some(recipient) = recipients.get_mut(&outcome.recipient) else {
                if let Some(entry) = outcome.stop.as_ref().filter(|_| is_new_unsubscribe) {
                    self.emit_without_email(outcome, entry)?;
                }
                continue;
            };
            if outcome.is_withdrawal && !self.withdraw(outcome, recipient, &mut finished) {
                continue;
            }
            if let Some(index) = index {
                results[index] = WriteResult::Found;
            }
            if let Some(end) = &outcome.attempt {
                if recipient.owner != Some(end.job.owner) && !outcome.is_a_servers_last_word() {
                    continue;
                }
                recipient.owner = None;
                recipient.is_queued &= end.again_at.is_some();
                ends.push(end);
            }
            // An unsubscribe that had been undone is news again.
            if is_new_unsubscribe {
                recipient.progress.seen.remove(EventType::Unsubscribed);
            }
            recipient.note_way(outcome)?;
            if let Some(route) = recipient.standing.route.as_ref().filter(|_| outcome.is_report) {
                self.note_route(route, &RouteNews::Reported);
            }
            if let Some(digest) = outcome.reported_delay {
                // The relay has the copy, even if its answer was lost. Trying again would make a second.
                finished.extend(recipient.leave_the_queue().then_some(outcome.recipient));
                if !recipient.admit_delay(digest)? {
                    continue;
                }
            }
            for fact in &outcome.facts {
                if recipient.admit(fact) && !recipient.internal {
                    entries.extend(recipient.stop_list_entry(fact));
                    self.emit_fact(outcome, recipient, fact)?;
                }
            }
        }

        self.write_recipients(recipients).await?;
        suppressions::insert(&self.store.database, &mut self.tx, &entries).await?;
        self.end_mail_attempts(ends, finished).await
    }

    /// `false` if it is too late.
    fn withdraw(&self, outcome: &Outcome, recipient: &mut Recipient, finished: &mut Vec<RecipientId>) -> bool {
        let is_held_here = recipient.owner.is_some() && recipient.owner == self.owner;
        if (is_held_here && !self.store.handovers.withdraw(outcome.recipient)) || !recipient.leave_the_queue() {
            return false;
        }
        finished.push(outcome.recipient);
        let was_waiting = !recipient.progress.is_settled();
        if was_waiting && outcome.facts.is_empty() {
            (recipient.progress.status, recipient.has_changed) = (Status::Canceled, true);
        }
        was_waiting
    }

    fn emit_fact(&mut self, outcome: &Outcome, recipient: &Recipient, fact: &Fact) -> Result<()> {
        let to = outcome.everyone.clone().unwrap_or_else(|| vec![recipient.address.clone()]);
        let sequence = recipient.progress.sequence;
        let mut data = EventData::new(recipient.email.clone(), to, sequence, fact.at, fact.details.clone());
        data.details.route = recipient.standing.route.as_deref().map(str::to_owned);
        let project = recipient.email.project_id;
        self.tally.count_event(project, fact.kind);
        self.projects_with_news.insert(project);
        self.emit(project, outcome.recipient, fact.kind, data)?;
        Ok(())
    }

    /// The application must hear of an unsubscribe even if the link is all that is left of its email.
    fn emit_without_email(&mut self, outcome: &Outcome, entry: &NewEntry) -> Result<()> {
        for fact in &outcome.facts {
            let email = Subject {
                project_id: entry.project,
                email_id: outcome.recipient.email,
                message_id: String::new(),
                from: String::new(),
                subject: String::new(),
                tags: Vec::new(),
                metadata: RawValue::from_string("{}".into())?,
                list: Some(entry.scope.as_str().to_owned()),
            };
            let data = EventData::new(email, vec![entry.address.to_string()], 1, fact.at, fact.details.clone());
            self.tally.count_event(entry.project, fact.kind);
            self.emit(entry.project, outcome.recipient, fact.kind, data)?;
        }
        Ok(())
    }
}
