//! Reading emails, their recipients and their bodies.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::id::{EmailId, ProjectId, RecipientId, TemplateId, VersionId};
use synapsea_core::progress::{Progress, Status};
use synapsea_core::verdict::Reason;

use super::itinerary::Itinerary;
use super::sql::{Row, Sql, row, sql};
use super::{Result, Store};

#[derive(Debug, Clone)]
pub struct Email {
    pub id: EmailId,
    pub project: ProjectId,
    pub message_id: String,
    /// As the caller gave it.
    pub from: String,
    pub sender_domain: String,
    pub subject: String,
    pub addressing: Addressing,
    pub tags: Vec<String>,
    pub metadata: Box<RawValue>,
    pub list: Option<String>,
    pub track_opens: bool,
    pub track_clicks: bool,
    /// One of our own alerts. It causes no events, so a broken endpoint cannot feed on the news of it.
    pub internal: bool,
    pub scheduled_at: Option<Timestamp>,
    /// Of the message, in bytes.
    pub size: usize,
    pub expires_in: Option<Duration>,
    /// A login code or the like, which a complaint does not stop.
    pub essential: bool,
    pub resent_from: Option<EmailId>,
    pub template: Option<TemplateUse>,
}

/// The version that an email was made from.
#[derive(Debug, Clone, Copy)]
pub struct TemplateUse {
    pub template: TemplateId,
    pub version: VersionId,
}

impl Email {
    /// When its life begins.
    pub fn due_at(&self) -> Timestamp {
        self.scheduled_at.unwrap_or(self.id.created_at())
    }

    /// From then on it must not be sent.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_in.map(|life| self.due_at() + life)
    }
}

/// The addresses as the caller gave them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Addressing {
    pub to: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Recipient {
    pub id: RecipientId,
    pub address: String,
    pub provider: String,
    pub progress: Progress,
    pub changed_at: Timestamp,
    /// Of the failure, or of the deferral that it waits after.
    pub reason: Option<Reason>,
    /// The one that has the copy, or last tried it.
    pub route: Option<String>,
    pub itinerary: Itinerary,
}

#[derive(Debug, Clone)]
pub struct EmailWithRecipients {
    pub email: Email,
    pub recipients: Vec<Recipient>,
}

impl Recipient {
    /// With nobody else to send to, the email of a stop-listed recipient fails. People call that stop-listed too.
    pub fn shown_status(&self) -> Status {
        let is_stopped = matches!(self.reason, Some(Reason::Suppressed | Reason::AllRecipientsSuppressed));
        if is_stopped { Status::Suppressed } else { self.progress.status }
    }
}

impl EmailWithRecipients {
    /// Each status and how many have it, in the order of the recipients.
    pub fn statuses(&self) -> Vec<(Status, usize)> {
        let mut statuses: Vec<(Status, usize)> = Vec::new();
        for status in self.recipients.iter().map(Recipient::shown_status) {
            match statuses.iter_mut().find(|(other, _)| *other == status) {
                Some((_, count)) => *count += 1,
                None => statuses.push((status, 1)),
            }
        }
        statuses
    }

    /// The status of the recipient with the latest news. One who was skipped does not speak for the others.
    pub fn last_event(&self) -> Status {
        let latest =
            self.recipients.iter().max_by_key(|one| (one.progress.status != Status::Suppressed, one.changed_at));
        latest.map_or(Status::Queued, |recipient| recipient.progress.status)
    }
}

pub(super) const EMAIL_COLUMNS: &str = "e.id, e.project_id, e.message_id, e.sender, e.sender_domain, e.subject,
    e.addressing, e.tags, e.metadata, e.list, e.track_opens, e.track_clicks, e.internal, e.scheduled_at, e.size,
    e.expires_in, e.essential, e.resent_from, e.template_id, e.template_version_id";

pub(super) fn read_email(row: &mut Row) -> Result<Email> {
    Ok(Email {
        id: row.read()?,
        project: row.read()?,
        message_id: row.read()?,
        from: row.read()?,
        sender_domain: row.read()?,
        subject: row.read()?,
        addressing: row.json()?,
        tags: row.json()?,
        metadata: row.json()?,
        list: row.optional()?,
        track_opens: row.read()?,
        track_clicks: row.read()?,
        internal: row.read()?,
        scheduled_at: row.optional()?,
        size: row.read()?,
        expires_in: row.optional()?,
        essential: row.read()?,
        resent_from: row.optional()?,
        template: row.optional()?.zip(row.optional()?).map(|(template, version)| TemplateUse { template, version }),
    })
}

/// Reads `status, sequence, seen, opens, clicks`.
pub(super) fn read_progress(row: &mut Row) -> Result<Progress> {
    Ok(Progress {
        status: row.read()?,
        sequence: row.read()?,
        seen: row.read()?,
        opens: row.read()?,
        clicks: row.read()?,
    })
}

impl Store {
    /// Whatever its project: the caller checks that, or holds a token for the email.
    pub async fn email(&self, id: EmailId) -> Result<Option<EmailWithRecipients>> {
        Ok(self.emails_by_id(&[id]).await?.pop())
    }

    /// The body as [`Body::to_stored`](crate::message::Body::to_stored) made it, unless retention has removed it.
    pub async fn body(&self, id: EmailId) -> Result<Option<Vec<u8>>> {
        self.database.first(sql!("SELECT content FROM bodies WHERE email_id = ?", id), |row| row.read()).await
    }

    /// The emails that were made by sending this one again, oldest first.
    pub async fn resent_as(&self, id: EmailId) -> Result<Vec<EmailId>> {
        let query = sql!("SELECT id FROM emails WHERE resent_from = ? ORDER BY id + 0 LIMIT 100", id);
        self.database.all(query, |row| row.read()).await
    }

    /// Those of a few that the project still has.
    pub async fn kept_emails(&self, project: ProjectId, ids: &[EmailId]) -> Result<Vec<EmailId>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let query =
            "WITH v (id) AS ({rows}) SELECT e.id FROM v CROSS JOIN emails e WHERE e.id = v.id AND e.project_id + 0 = ?";
        self.database.all(Sql::rows(query, ids, |&id, values| row!(values; id)).bind(project), |row| row.read()).await
    }

    /// Newest first.
    pub(super) async fn emails_by_id(&self, ids: &[EmailId]) -> Result<Vec<EmailWithRecipients>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let among = |template: &str| Sql::rows(template, ids, |&id, values| row!(values; id));
        let query = among(&format!("SELECT {EMAIL_COLUMNS} FROM emails e WHERE e.id IN ({{rows}}) ORDER BY e.id DESC"));
        let emails = self.database.all(query, read_email).await?;
        let query = among(
            "SELECT email_id, position, address, provider, status, sequence, seen, opens, clicks, changed_at,
                reason, route, itinerary
            FROM recipients WHERE email_id IN ({rows}) ORDER BY email_id, position",
        );
        let recipients = self.database.all(query, |row| {
            Ok(Recipient {
                id: row.recipient()?,
                address: row.read()?,
                provider: row.read()?,
                progress: read_progress(row)?,
                changed_at: row.read()?,
                reason: row.optional()?,
                route: row.optional()?,
                itinerary: row.json_or_default()?,
            })
        });
        let recipients = recipients.await?;
        let with_recipients = |email: Email| {
            let recipients = recipients.iter().filter(|recipient| recipient.id.email == email.id).cloned().collect();
            EmailWithRecipients { email, recipients }
        };
        Ok(emails.into_iter().map(with_recipients).collect())
    }
}
