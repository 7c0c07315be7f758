//! Who has changed what.

use axum::Json;
use serde::Serialize;
use synapsea_core::id::AuditId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Manager;
use super::input::{Params, Time};
use super::output::{List, PageParams};
use super::problem::Reply;
use crate::accounts::audit;
use crate::store;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(read_audit_log))
}

#[derive(Serialize, ToSchema)]
struct AuditEntry {
    id: String,
    at: Time,
    /// A key's or a member's id, `operator` for the command line, or `synapsea`.
    actor: String,
    /// The key's name or the member's address, as it was then.
    actor_name: Option<String>,
    #[schema(example = "key.revoked")]
    action: String,
    /// The object's id; for a route, its name.
    target: String,
    target_name: String,
    /// The names of those that were changed.
    fields: Vec<String>,
    /// Null for what belongs to the installation.
    project_id: Option<String>,
}

impl From<store::audit::AuditEntry> for AuditEntry {
    fn from(entry: store::audit::AuditEntry) -> Self {
        Self {
            id: entry.id.to_string(),
            at: Time(entry.id.created_at()),
            actor: entry.actor,
            actor_name: entry.actor_name,
            action: entry.change.name(),
            target: entry.target,
            target_name: entry.target_name,
            fields: entry.fields,
            project_id: entry.project.map(|id| id.to_string()),
        }
    }
}

/// Read the audit log
///
/// An admin key that names no project gets all of it.
#[utoipa::path(get, path = "/audit", tag = "projects", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<AuditEntry>)))]
async fn read_audit_log(
    Manager { service, grant, .. }: Manager,
    Params(page_params): Params<PageParams>,
) -> Reply<List<AuditEntry>> {
    let page = audit::list(&service.store.database, grant, page_params.paging(|id: AuditId| id.0)?).await?;
    Ok(Json(page.map(AuditEntry::from).into()))
}
