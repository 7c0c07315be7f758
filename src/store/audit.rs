//! The audit log. An entry is a statement in the transaction of the change that it tells of, and holds no secret.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;
use synapsea_core::id::{AuditId, KeyId, MemberId, ProjectId};

use super::NO_PROJECT;
use super::sql::{Sql, sql, words};
use super::{Database, Page, Paging, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Key(KeyId),
    Member(MemberId),
    /// Whoever runs a command with access to the database.
    Operator,
    /// The server, by a rule that it was given.
    Synapsea,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(id) => id.fmt(f),
            Self::Member(id) => id.fmt(f),
            Self::Operator => f.write_str("operator"),
            Self::Synapsea => f.write_str("synapsea"),
        }
    }
}

/// What was done. The first word is the kind of its target.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    ProjectCreated,
    ProjectUpdated,
    ProjectPaused,
    ProjectResumed,
    ProjectPurged,
    ProjectDeleted,
    KeyCreated,
    KeyRevoked,
    DomainCreated,
    DomainUpdated,
    DomainDeleted,
    WebhookCreated,
    WebhookUpdated,
    WebhookDeleted,
    TemplateCreated,
    TemplateUpdated,
    TemplatePublished,
    TemplateDeleted,
    RouteCreated,
    RouteUpdated,
    RouteDeleted,
    RoutingUpdated,
    InvitationCreated,
    InvitationRevoked,
    MemberJoined,
    MemberUpdated,
    MemberRemoved,
    SuppressionRemoved,
    SuppressionsRemoved,
}
words!(Change);

impl Change {
    /// `project.paused`
    pub fn name(self) -> String {
        self.to_string().replacen('_', ".", 1)
    }

    pub(super) fn of(self, project: ProjectId, target: impl ToString, name: &str) -> NewAuditEntry {
        let (target, target_name) = (target.to_string(), name.to_owned());
        NewAuditEntry { project, change: self, target, target_name, fields: Vec::new() }
    }
}

pub(super) struct NewAuditEntry {
    project: ProjectId,
    change: Change,
    target: String,
    target_name: String,
    fields: Vec<String>,
}

impl NewAuditEntry {
    pub fn in_fields(self, fields: Vec<String>) -> Self {
        Self { fields, ..self }
    }
}

/// The names under which two JSON objects differ.
pub(super) fn changed_fields(before: &Value, after: &Value) -> Vec<String> {
    let objects = [before, after].into_iter().filter_map(Value::as_object);
    let names: BTreeSet<&String> = objects.flat_map(|object| object.keys()).collect();
    names.into_iter().filter(|&name| before[name] != after[name]).cloned().collect()
}

pub struct AuditEntry {
    pub id: AuditId,
    pub project: Option<ProjectId>,
    /// `None` also once the project is deleted.
    pub project_name: Option<String>,
    pub actor: String,
    /// A member's address, or a key's name.
    pub actor_name: Option<String>,
    pub change: Change,
    pub target: String,
    pub target_name: String,
    pub fields: Vec<String>,
}

impl Database {
    /// The statement that writes the entry. It must run while the actor still exists.
    pub(super) fn audit(&self, by: Actor, entry: NewAuditEntry) -> Sql {
        let NewAuditEntry { project, change, target, target_name, fields } = entry;
        let insert = "INSERT INTO audit_log (id, project_id, actor, action, target, target_name, fields, actor_name)
                      VALUES (?, ?, ?, ?, ?, ?, ?,";
        let insert =
            sql!(insert, self.new_id(), project, by.to_string(), change, target, target_name, fields.join(","));
        match by {
            Actor::Key(id) => insert.then("(SELECT name FROM api_keys WHERE id = ?))").bind(id),
            Actor::Member(id) => insert.then("(SELECT email FROM members WHERE id = ?))").bind(id),
            Actor::Operator | Actor::Synapsea => insert.then("NULL)"),
        }
    }

    /// Of one project, or all of it.
    pub async fn audit_log(&self, project: Option<ProjectId>, paging: Paging) -> Result<Page<AuditEntry>> {
        let query = sql!(
            "SELECT id, project_id, (SELECT name FROM projects p WHERE p.id = a.project_id), actor, actor_name, action,
                    target, target_name, fields
             FROM audit_log a WHERE TRUE"
        );
        let entries = self.all(paging.restrict(query.maybe("AND project_id = ?", project), "id"), |row| {
            Ok(AuditEntry {
                id: row.read()?,
                project: Some(row.read()?).filter(|&project| project != NO_PROJECT),
                project_name: row.optional()?,
                actor: row.read()?,
                actor_name: row.optional()?,
                change: row.read()?,
                target: row.read()?,
                target_name: row.read()?,
                fields: row.read::<String>()?.split_terminator(',').map(str::to_owned).collect(),
            })
        });
        Ok(paging.page(entries.await?))
    }
}
