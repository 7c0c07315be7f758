//! Storing new emails. The idempotency key, the daily limit, the domain and the stop-list are checked in the same transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::measure::Measures;
use synapsea_core::progress::{Progress, Status};
use synapsea_core::verdict::Reason;

use super::{Batch, WriteResult};
use crate::keyring::sha256;
use crate::store::emails::Email;
use crate::store::resends::Resend;
use crate::store::sql::{row, sql};
use crate::store::stats::{Counted, Standing};
use crate::store::suppressions::Stop;
use crate::store::{Fact, MailLane, Outcome, Result, Store};

const IDEMPOTENCY_LASTS: Duration = Duration::from_hours(24);

/// One request's emails.
pub struct NewEmails {
    pub project: ProjectId,
    pub emails: Vec<NewEmail>,
    pub idempotency: Option<Idempotency>,
}

pub struct Idempotency {
    pub key: String,
    /// Tells a repeat from another request under the same key.
    pub fingerprint: Vec<u8>,
}

pub struct NewEmail {
    pub email: Email,
    pub body: Vec<u8>,
    pub recipients: Vec<NewRecipient>,
    pub needs_verified_domain: bool,
    pub has_own_message_id: bool,
    pub resend: Option<Resend>,
}

pub struct NewRecipient {
    pub address: Address,
    /// Who runs the address's mail or, until that is known, its domain.
    pub provider: Arc<str>,
    pub lane: MailLane,
}

pub enum Acceptance {
    /// One for each email; for a repeated request, the first answer.
    Receipts(Vec<Receipt>),
    KeyWasUsedForAnotherRequest,
    OverDailyLimit(u32),
    ProjectDeleted,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub id: EmailId,
    pub status: Status,
    pub reason: Option<Reason>,
    pub suppressed: Vec<String>,
}

pub(super) struct RecipientRow<'a> {
    pub id: RecipientId,
    pub new: &'a NewEmail,
    pub recipient: &'a NewRecipient,
    pub progress: Progress,
    standing: Standing,
    pub is_queued: bool,
}

type UsedKeys = HashMap<(ProjectId, String), (Vec<u8>, Vec<Receipt>)>;
type StopList = HashMap<(ProjectId, String), Vec<Stop>>;

/// What an idempotency key is stored as once it has been found to name an erased address.
pub(in crate::store) fn hidden_name(key: &str) -> String {
    format!("erased {}", data_encoding::HEXLOWER.encode(&sha256(key.as_bytes())))
}

impl Batch<'_> {
    /// Stores the emails, and gives the outcomes of those recipients who will not be sent to.
    pub(super) async fn accept(
        &mut self,
        requests: &[(usize, &NewEmails)],
        results: &mut [WriteResult],
    ) -> Result<Vec<Outcome>> {
        let mut used_keys = self.used_keys(requests).await?;
        let stop_list = self.stop_list_of(requests).await?;
        let mut accepted_today = HashMap::new();
        let (mut emails, mut recipients, mut refusals, mut new_keys) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());

        for &(index, request) in requests {
            let idempotency = request.idempotency.as_ref().map(|given| ((request.project, given.key.clone()), given));
            if let Some((key, given)) = &idempotency
                && let Some((fingerprint, receipts)) = used_keys.get(key)
            {
                results[index] = WriteResult::Accepted(if *fingerprint == given.fingerprint {
                    Acceptance::Receipts(receipts.clone())
                } else {
                    Acceptance::KeyWasUsedForAnotherRequest
                });
                continue;
            }
            if let Some(refusal) = self.count_towards_the_limit(request, &mut accepted_today).await? {
                results[index] = WriteResult::Accepted(refusal);
                continue;
            }
            if let [NewEmail { resend: Some(resend), .. }] = &request.emails[..]
                && !resend.settle(&mut self.tx).await?
            {
                results[index] = WriteResult::Accepted(Acceptance::Receipts(Vec::new()));
                continue;
            }
            emails.extend(&request.emails);
            let admit = |new| self.admit(new, &stop_list, &mut recipients, &mut refusals);
            let receipts: Vec<Receipt> = request.emails.iter().map(admit).collect();
            if let Some((key, given)) = idempotency {
                new_keys.push((request.project, given, serde_json::to_string(&receipts)?));
                used_keys.insert(key, (given.fingerprint.clone(), receipts.clone()));
            }
            results[index] = WriteResult::Accepted(Acceptance::Receipts(receipts));
        }

        for (project, count) in accepted_today {
            self.tx.set_accepted_today(project, self.now, count).await?;
        }
        self.insert_emails(&emails).await?;
        self.insert_recipients(&recipients).await?;
        let upsert = "INSERT INTO idempotency_keys (project_id, name, fingerprint, receipts, expires_at) {rows}
            ON CONFLICT (project_id, name) DO UPDATE
            SET fingerprint = excluded.fingerprint, receipts = excluded.receipts, expires_at = excluded.expires_at";
        let expiry = self.now + IDEMPOTENCY_LASTS;
        let insert = self.tx.write_rows("idempotency_keys", upsert, &new_keys, |(project, given, receipts), values| {
            row!(values; *project, &given.key, given.fingerprint.as_slice(), receipts, expiry);
        });
        insert.await.map(|()| refusals)
    }

    /// Gives the refusal, if the project has no room for the whole request.
    async fn count_towards_the_limit(
        &mut self,
        request: &NewEmails,
        accepted_today: &mut HashMap<ProjectId, i64>,
    ) -> Result<Option<Acceptance>> {
        let Some(controls) = self.directory.controls(request.project) else {
            return Ok(Some(Acceptance::ProjectDeleted));
        };
        let Some(limit) = controls.daily_limit else { return Ok(None) };
        // A bulk resend was counted when it was asked for.
        let counts = |new: &&NewEmail| !new.email.internal && !new.resend.as_ref().is_some_and(|resend| resend.is_bulk);
        let recipients: usize = request.emails.iter().filter(counts).map(|new| new.recipients.len()).sum();
        let before = match accepted_today.get(&request.project) {
            Some(&count) => count,
            None => self.tx.accepted_today(request.project, self.now).await?,
        };
        let after = before + recipients as i64;
        if recipients > 0 && after > i64::from(limit) {
            return Ok(Some(Acceptance::OverDailyLimit(limit)));
        }
        accepted_today.insert(request.project, after);
        Ok(None)
    }

    /// Decides who of an email's recipients is sent to.
    fn admit<'e>(
        &self,
        new: &'e NewEmail,
        stop_list: &StopList,
        rows: &mut Vec<RecipientRow<'e>>,
        refusals: &mut Vec<Outcome>,
    ) -> Receipt {
        let email = &new.email;
        let stop_reason = |recipient: &NewRecipient| {
            stop_list.get(&(email.project, recipient.address.key()))?.iter().find_map(|stop| stop.reason_against(email))
        };
        let stopped: Vec<Option<Reason>> = new.recipients.iter().map(stop_reason).collect();
        let domain = self.directory.domain_named(email.project, &email.sender_domain);
        let failure = if new.needs_verified_domain && !domain.is_some_and(|domain| domain.verified) {
            Some(Reason::DomainNotVerified)
        } else {
            stopped.iter().all(Option::is_some).then_some(Reason::AllRecipientsSuppressed)
        };
        let waiting = if email.scheduled_at.is_some() { Status::Scheduled } else { Status::Queued };
        let mut receipt = Receipt {
            id: email.id,
            status: failure.map_or(waiting, |_| Status::Failed),
            reason: failure,
            suppressed: vec![],
        };

        for (position, (recipient, stopped)) in (0..).zip(new.recipients.iter().zip(stopped)) {
            let id = RecipientId { email: email.id, position };
            let mut progress = Progress::new(waiting);
            let measures = if email.internal { Measures::default() } else { Measures::PENDING };
            let mut standing = Standing { measures, reason: None, provider: recipient.provider.clone(), route: None };
            let refusal = |kind, reason| Outcome::new(id, vec![Fact::new(kind, self.now, Details::because(reason))]);
            match (failure, stopped) {
                (Some(reason), _) if position == 0 => {
                    let everyone = new.recipients.iter().map(|recipient| recipient.address.to_string()).collect();
                    refusals.push(Outcome { everyone: Some(everyone), ..refusal(EventType::Failed, reason) });
                }
                // The first recipient's event speaks for these.
                (Some(_), _) => {
                    let _ = progress.admit(EventType::Failed, false);
                    standing.reason = failure;
                    standing.measures.follow(&progress, failure, false);
                }
                (None, Some(reason)) => refusals.push(refusal(EventType::Suppressed, reason)),
                (None, None) => {}
            }
            receipt.suppressed.extend(stopped.map(|_| recipient.address.to_string()));
            rows.push(RecipientRow {
                id,
                new,
                recipient,
                progress,
                standing,
                is_queued: failure.or(stopped).is_none(),
            });
        }
        receipt
    }

    async fn used_keys(&mut self, requests: &[(usize, &NewEmails)]) -> Result<UsedKeys> {
        let mut keys = Vec::new();
        for (_, request) in requests {
            let Some(Idempotency { key, .. }) = &request.idempotency else { continue };
            keys.push((request.project, key.clone(), key));
            if key.contains('@') {
                keys.push((request.project, hidden_name(key), key));
            }
        }
        let query = "WITH v (project_id, stored_name, given_name, now) AS ({rows})
            SELECT k.project_id, v.given_name, k.fingerprint, k.receipts FROM v CROSS JOIN idempotency_keys k
            WHERE k.project_id = v.project_id AND k.name = v.stored_name AND k.expires_at + 0 > v.now";
        let now = self.now;
        let used = self.tx.all_rows(
            query,
            &keys,
            |(project, stored, given), values| row!(values; *project, stored, *given, now),
            |row| Ok(((row.read()?, row.read()?), (row.read()?, row.json()?))),
        );
        Ok(used.await?.into_iter().collect())
    }

    async fn stop_list_of(&mut self, requests: &[(usize, &NewEmails)]) -> Result<StopList> {
        let mut addresses = Vec::new();
        for new in requests.iter().flat_map(|(_, request)| &request.emails) {
            addresses.extend(new.recipients.iter().map(|recipient| (new.email.project, recipient.address.key())));
        }
        let query = "WITH v (project_id, address_key, now) AS ({rows})
            SELECT s.project_id, s.address_key, s.scope, s.origin, s.stops_essential_until FROM v CROSS JOIN suppressions s
            WHERE s.project_id = v.project_id AND s.address_key = v.address_key AND COALESCE(s.expires_at > v.now, TRUE)";
        let now = self.now;
        let entries = self.tx.all_rows(
            query,
            &addresses,
            |(project, key), values| row!(values; *project, key, now),
            |row| {
                let (address, scope, origin) = ((row.read()?, row.read()?), row.read()?, row.read()?);
                Ok((
                    address,
                    Stop { scope, origin, is_more_than_a_complaint: row.read::<i64>()? > now.as_millisecond() },
                ))
            },
        );
        let mut stop_list = StopList::new();
        for (address, entry) in entries.await? {
            stop_list.entry(address).or_default().push(entry);
        }
        Ok(stop_list)
    }

    async fn insert_emails(&mut self, emails: &[&NewEmail]) -> Result<()> {
        let mut rows = Vec::with_capacity(emails.len());
        let mut tags = Vec::new();
        for new @ NewEmail { email, .. } in emails.iter().copied() {
            rows.push((new, serde_json::to_string(&email.addressing)?, serde_json::to_string(&email.tags)?));
            tags.extend(email.tags.iter().map(|tag| (email, tag)));
        }
        let insert = "INSERT INTO emails (id, project_id, message_id, sender, sender_domain, subject, addressing, tags,
            metadata, list, track_opens, track_clicks, internal, scheduled_at, size, expires_in, essential, resent_from,
            has_own_message_id, list_key, template_id, template_version_id) {rows}";
        self.tx.write_rows("emails", insert, &rows, |(NewEmail { email, has_own_message_id, .. }, addressing, tags), values| {
            row!(values; email.id, email.project, &email.message_id, &email.from, &email.sender_domain, &email.subject);
            row!(values; addressing, tags, email.metadata.get(), email.list.as_ref(), email.track_opens);
            row!(values; email.track_clicks, email.internal, email.scheduled_at, email.size);
            row!(values; email.expires_in, email.essential, email.resent_from, *has_own_message_id);
            let list_key = email.list.as_deref().map(str::to_lowercase).filter(|key| Some(key) != email.list.as_ref());
            row!(values; list_key, email.template.map(|used| used.template), email.template.map(|used| used.version));
        }).await?;
        let insert = "INSERT INTO bodies (email_id, content) {rows}";
        self.tx
            .write_rows("bodies", insert, emails, |new, values| row!(values; new.email.id, new.body.as_slice()))
            .await?;
        let insert = "INSERT INTO email_tags (project_id, tag, email_id) {rows} ON CONFLICT DO NOTHING";
        self.tx
            .write_rows("email_tags", insert, &tags, |(email, tag), values| row!(values; email.project, *tag, email.id))
            .await?;
        Ok(())
    }

    async fn insert_recipients(&mut self, rows: &[RecipientRow<'_>]) -> Result<()> {
        let insert = "INSERT INTO recipients (email_id, position, project_id, address, address_key, provider, status,
            sequence, seen, opens, clicks, changed_at, measures, reason) {rows}";
        for RecipientRow { new: NewEmail { email, .. }, standing, .. } in rows {
            let Email { id, project, tags, sender_domain, .. } = email;
            self.tally.count(Counted { project: *project, email: *id, tags, sender_domain }, standing, 1);
        }
        self.tx.write_rows("recipients", insert, rows, |RecipientRow { id, new, recipient, progress, standing, .. }, values| {
            row!(values; id.email, id.position, new.email.project, recipient.address.as_str(), recipient.address.key());
            row!(values; &recipient.provider, progress.status, progress.sequence, progress.seen, 0_u32, 0_u32, Timestamp::UNIX_EPOCH);
            row!(values; standing.measures, standing.reason);
        }).await?;
        self.enqueue_mail(rows).await
    }
}

impl Store {
    /// The first answer, if this is a repeat of a request that was accepted.
    pub async fn earlier_receipts(&self, project: ProjectId, request: &Idempotency) -> Result<Option<Vec<Receipt>>> {
        let query = "SELECT receipts FROM idempotency_keys
                     WHERE project_id = ? AND name IN (?, ?) AND fingerprint = ? AND expires_at + 0 > ?";
        let (key, now) = (&request.key, self.database.clock.now());
        let query = sql!(query, project, key, hidden_name(key), request.fingerprint.as_slice(), now);
        self.database.first(query, |row| row.json()).await
    }
}
