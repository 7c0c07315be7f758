//! Reports that matched no email. Strangers can send them, so only the start of the latest ones is kept.

use std::collections::HashSet;

use synapsea_core::id::{ProjectId, ReportId};

use super::sql::sql;
use super::{Page, Paging, Result, Store};

const KEPT_PER_PROJECT: usize = 200;
pub const KEPT_BYTES: usize = 64 * 1024;

#[derive(Debug, Clone)]
pub struct UnmatchedReport {
    pub id: ReportId,
    /// The address of ours that it was sent to.
    pub recipient: String,
    pub subject: String,
    pub verdict: String,
    pub content: Vec<u8>,
}

pub struct NewReport<'a> {
    pub subject: &'a str,
    pub verdict: &'a str,
    pub content: &'a [u8],
    /// Address keys. It is not kept for a project that has erased one of them.
    pub named: HashSet<String>,
}

impl Store {
    pub async fn keep_unmatched_report(&self, project: ProjectId, recipient: &str, new: &NewReport<'_>) -> Result<()> {
        let mut tx = self.database.begin().await?;
        if self.has_erased_any(&mut tx, project, &new.named).await? {
            return Ok(());
        }
        let insert = "INSERT INTO unmatched_reports (id, project_id, recipient, subject, verdict, content) VALUES (?, ?, ?, ?, ?, ?)";
        let subject = &new.subject[..new.subject.floor_char_boundary(500)];
        tx.run(sql!(insert, self.database.new_id(), project, recipient, subject, new.verdict, new.content)).await?;
        let trim = "DELETE FROM unmatched_reports WHERE project_id = ? AND id <=
            (SELECT id FROM unmatched_reports WHERE project_id = ? ORDER BY id DESC LIMIT 1 OFFSET ?)";
        tx.run(sql!(trim, project, project, KEPT_PER_PROJECT)).await?;
        tx.run(sql!("UPDATE projects SET unmatched_reports = unmatched_reports + 1 WHERE id = ?", project)).await?;
        tx.commit().await
    }

    pub async fn unmatched_reports(&self, project: ProjectId, paging: Paging) -> Result<Page<UnmatchedReport>> {
        let query = sql!(
            "SELECT id, recipient, subject, verdict, content FROM unmatched_reports WHERE project_id = ?",
            project
        );
        let reports = self.database.all(paging.restrict(query, "id"), |row| {
            Ok(UnmatchedReport {
                id: row.read()?,
                recipient: row.read()?,
                subject: row.read()?,
                verdict: row.read()?,
                content: row.read()?,
            })
        });
        Ok(paging.page(reports.await?))
    }

    pub async fn unmatched_report(&self, project: ProjectId, id: ReportId) -> Result<Option<UnmatchedReport>> {
        let from_it = Paging { after: Some(id.0.saturating_add(1)), ..Paging::newest(1) };
        Ok(self.unmatched_reports(project, from_it).await?.items.pop().filter(|report| report.id == id))
    }
}
