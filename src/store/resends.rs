//! Recipients who are to be sent to again. A mark on the recipient is the whole job, so it survives a restart, and
//! nobody is taken twice.

use std::ops::Range;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::{self, ProjectId, RecipientId};
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

use super::sql::{Sql, row, sql};
use super::suppressions::IS_STOPPED;
use super::transaction::Tx;
use super::{Paging, Result, Store};

pub(super) const WAITING: u8 = 1;
const DONE: u8 = 2;
/// How many recipients one transaction marks.
const STEP: usize = 1000;

#[derive(Debug, Clone)]
pub struct ResendFilter {
    pub status: Status,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub to_domain: Option<DomainName>,
    pub provider: Option<String>,
    pub reason: Option<Reason>,
}

impl ResendFilter {
    fn ids(&self) -> Range<i64> {
        Paging { since: Some(self.since), until: self.until, ..Paging::newest(0) }.ids()
    }
}

/// The recipients that a new email is sent to again.
pub struct Resend {
    pub recipients: Vec<RecipientId>,
    /// They were marked, and another node may be at the same job.
    pub is_bulk: bool,
}

impl Resend {
    /// `false` if it has been done already.
    pub(super) async fn settle(&self, tx: &mut Tx) -> Result<bool> {
        if self.is_bulk {
            let query = format!(
                "WITH v (email_id, position) AS ({{rows}}) SELECT 1 FROM v CROSS JOIN recipients r
                WHERE r.email_id = v.email_id AND r.position = v.position AND r.resend + 0 = {WAITING}"
            );
            let waiting =
                tx.all_rows(&query, &self.recipients, |id, values| row!(values; id.email, id.position), |_| Ok(()));
            if waiting.await?.len() < self.recipients.len() {
                return Ok(false);
            }
        }
        mark(tx, &self.recipients, DONE).await.map(|_| true)
    }
}

/// A mark only moves forward.
async fn mark(tx: &mut Tx, recipients: &[RecipientId], mark: u8) -> Result<u64> {
    let update = "WITH v (email_id, position, mark) AS ({rows})
        UPDATE recipients AS r SET resend = v.mark FROM v
        WHERE r.email_id = v.email_id AND r.position = v.position AND r.resend + 0 < v.mark";
    tx.run_rows(update, recipients, |id, values| row!(values; id.email, id.position, mark)).await
}

impl Store {
    /// Ends a query for those whom sending again can reach.
    fn resendable(&self, select: &str, project: ProjectId, filter: &ResendFilter, ids: &Range<i64>) -> Sql {
        let (now, table) =
            (self.database.clock.now(), self.database.backend.through("recipients r", "recipients_by_status"));
        let query = format!(
            "{select} FROM {table} CROSS JOIN emails e
            WHERE r.project_id = ? AND r.status = ? AND r.email_id >= ? AND r.email_id < ? AND r.resend + 0 = 0
                AND e.id = r.email_id + 0 AND e.internal = 0
                AND (e.expires_in IS NULL OR COALESCE(e.scheduled_at, {}) + e.expires_in > ?)
                AND (SELECT 1 FROM bodies WHERE email_id = e.id) IS NOT NULL AND ({IS_STOPPED}) IS NULL",
            id::time_sql("e.id")
        );
        let at_domain = filter.to_domain.as_ref().map(|domain| format!("%@{}", domain.as_str().replace('_', "!_")));
        sql!(
            query,
            project,
            filter.status,
            ids.start,
            ids.end,
            now,
            now,
            self.directory().may_send_essential(project),
            now
        )
        .maybe("AND r.address_key LIKE ? ESCAPE '!'", at_domain)
        .maybe("AND r.provider = ?", filter.provider.as_deref().map(str::to_lowercase))
        .maybe("AND r.reason = ?", filter.reason)
    }

    pub async fn count_resendable(&self, project: ProjectId, filter: &ResendFilter) -> Result<u64> {
        let count = self
            .database
            .first(self.resendable("SELECT COUNT(*)", project, filter, &filter.ids()), |row| row.read::<usize>());
        Ok(count.await?.unwrap_or_default() as u64)
    }

    /// Counts those that it has marked. What is accepted meanwhile is left out, or its own copies might be taken.
    pub async fn mark_for_resending(&self, project: ProjectId, filter: &ResendFilter) -> Result<u64> {
        let (mut ids, mut marked) = (filter.ids(), 0);
        ids.end = ids.end.min(self.database.new_id());
        loop {
            let query = self.resendable("SELECT r.email_id, r.position", project, filter, &ids);
            let found = self.database.all(query.then("ORDER BY r.email_id LIMIT ?").bind(STEP), |row| row.recipient());
            let found = found.await?;
            let Some(last) = found.last() else { return Ok(marked) };
            let mut tx = self.database.begin().await?;
            marked += mark(&mut tx, &found, WAITING).await?;
            tx.commit().await?;
            ids.start = last.email.0;
        }
    }

    /// Of one project or of all, oldest first.
    pub async fn waiting_resends(&self, project: Option<ProjectId>, limit: usize) -> Result<Vec<RecipientId>> {
        let table = self.database.backend.through("recipients", "recipients_to_resend");
        let query = sql!(format!("SELECT email_id, position FROM {table} WHERE resend = {WAITING}"));
        let query = query.maybe("AND project_id + 0 = ?", project).then("ORDER BY email_id LIMIT ?").bind(limit);
        self.database.all(query, |row| row.recipient()).await
    }

    pub(super) async fn drop_resends_of(&self, project: ProjectId) -> Result<()> {
        loop {
            let waiting = self.waiting_resends(Some(project), STEP).await?;
            if waiting.is_empty() {
                return Ok(());
            }
            self.drop_resends(&waiting).await?;
        }
    }

    /// Gives up on sending to these again.
    pub async fn drop_resends(&self, recipients: &[RecipientId]) -> Result<()> {
        let mut tx = self.database.begin().await?;
        mark(&mut tx, recipients, DONE).await?;
        tx.commit().await
    }
}
