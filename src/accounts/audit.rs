//! Reading the audit log.

use crate::error::Result;
use crate::grant::{Action, Grant};
use crate::store::audit::AuditEntry;
use crate::store::{Database, Page, Paging};

/// The project's entries, or with a grant for no project all of them. Newest first.
pub async fn list(database: &Database, grant: Grant, paging: Paging) -> Result<Page<AuditEntry>> {
    let project = grant.project_or_all(Action::Manage)?;
    Ok(database.audit_log(project, paging).await?)
}
