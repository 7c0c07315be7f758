//! Reading emails, their recipients and their bodies.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::progress::{Progress, Status};

use super::itinerary::Itinerary;
use super::sql::{Row, Sql, row, sql};
use super::{Page, Paging, Result, Store};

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
    /// The one that has the copy, or last tried it.
    pub route: Option<String>,
    pub itinerary: Itinerary,
}

#[derive(Debug, Clone)]
pub struct EmailWithRecipients {
    pub email: Email,
    pub recipients: Vec<Recipient>,
}

impl EmailWithRecipients {
    /// The status of the recipient with the latest news. One who was skipped does not speak for the others.
    pub fn last_event(&self) -> Status {
        let latest =
            self.recipients.iter().max_by_key(|one| (one.progress.status != Status::Suppressed, one.changed_at));
        latest.map_or(Status::Queued, |recipient| recipient.progress.status)
    }
}

#[derive(Debug, Clone, Default)]
pub struct EmailFilter {
    /// A recipient's [`Address::key`](synapsea_core::address::Address::key).
    pub address_key: Option<String>,
    pub tag: Option<String>,
    /// Of any recipient.
    pub status: Option<Status>,
}

pub(super) const EMAIL_COLUMNS: &str = "e.id, e.project_id, e.message_id, e.sender, e.sender_domain, e.subject,
    e.addressing, e.tags, e.metadata, e.list, e.track_opens, e.track_clicks, e.internal, e.scheduled_at, e.size";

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

    pub async fn emails(
        &self,
        project: ProjectId,
        filter: &EmailFilter,
        paging: Paging,
    ) -> Result<Page<EmailWithRecipients>> {
        let has_tag = "AND EXISTS (SELECT 1 FROM email_tags t WHERE t.email_id = r.email_id AND t.tag = ?)";
        let by_recipient = sql!("SELECT DISTINCT r.email_id FROM recipients r WHERE r.project_id = ?", project);
        let has_status = "AND EXISTS (SELECT 1 FROM recipients r WHERE r.email_id = t.email_id AND r.status || '' = ?)";
        let by_tag =
            |tag| sql!("SELECT t.email_id FROM email_tags t WHERE t.project_id = ? AND t.tag = ?", project, tag);
        // The narrowest filter chooses the index. `|| ''` keeps the status from choosing its own.
        let (query, id) = match filter {
            EmailFilter { address_key: Some(key), tag, status } => {
                let query =
                    by_recipient.then("AND r.address_key = ?").bind(key).maybe("AND r.status || '' = ?", *status);
                (query.maybe(has_tag, tag.as_ref()), "r.email_id")
            }
            EmailFilter { tag: Some(tag), status, .. }
                if status.is_none() || self.database.finds_few(by_tag(tag)).await? =>
            {
                (by_tag(tag).maybe(has_status, *status), "t.email_id")
            }
            EmailFilter { status: Some(status), tag, .. } => {
                (by_recipient.then("AND r.status = ?").bind(*status).maybe(has_tag, tag.as_ref()), "r.email_id")
            }
            _ => (sql!("SELECT id FROM emails WHERE project_id = ?", project), "id"),
        };
        let ids = paging.page(self.database.all(paging.restrict(query, id), |row| row.read()).await?);
        Ok(Page { items: self.emails_by_id(&ids.items).await?, has_more: ids.has_more })
    }

    /// Newest first.
    async fn emails_by_id(&self, ids: &[EmailId]) -> Result<Vec<EmailWithRecipients>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let among = |template: &str| Sql::rows(template, ids, |&id, values| row!(values; id));
        let query = among(&format!("SELECT {EMAIL_COLUMNS} FROM emails e WHERE e.id IN ({{rows}}) ORDER BY e.id DESC"));
        let emails = self.database.all(query, read_email).await?;
        let query = among(
            "SELECT email_id, position, address, provider, status, sequence, seen, opens, clicks, changed_at,
                route, itinerary
            FROM recipients WHERE email_id IN ({rows}) ORDER BY email_id, position",
        );
        let recipients = self.database.all(query, |row| {
            Ok(Recipient {
                id: RecipientId { email: row.read()?, position: row.read()? },
                address: row.read()?,
                provider: row.read()?,
                progress: read_progress(row)?,
                changed_at: row.read()?,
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
