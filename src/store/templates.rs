//! Templates: a draft each, and the versions that have been published.

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use synapsea_core::id::{self, ProjectId, TemplateId, VersionId};

use super::audit::{Actor, Change, changed_fields};
use super::directory_changes::Section;
use super::sql::{Row, Sql, sql};
use super::transaction::Tx;
use super::{Database, Result, Store};
use crate::message::template::Content;

pub const MAX_TEMPLATES: usize = 1000;
const VERSIONS_KEPT: usize = 100;

/// A template without its content.
#[derive(Debug, Clone)]
pub struct Summary {
    pub id: TemplateId,
    pub project: ProjectId,
    pub name: String,
    pub alias: Option<String>,
    /// New with every change.
    pub revision: i64,
    /// The one that is sent.
    pub version: Option<VersionId>,
    pub has_unpublished_changes: bool,
}

impl Summary {
    pub fn updated_at(&self) -> Timestamp {
        id::time_of(self.revision)
    }

    pub fn status(&self) -> &'static str {
        if self.version.is_some() { "published" } else { "draft" }
    }
}

#[derive(Debug, Clone)]
pub struct Template {
    pub summary: Summary,
    /// What the editor previews the draft with.
    pub samples: Map<String, Value>,
    pub draft: Content,
}

impl Template {
    fn settings(&self) -> Result<Value> {
        let mut settings = serde_json::to_value(&self.draft)?;
        (settings["name"], settings["alias"]) = (json!(self.summary.name), json!(self.summary.alias));
        Ok(settings)
    }
}

/// Why a change was not made.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The template is no longer the one that was read.
    Overtaken,
    AliasTaken,
    TooMany,
    /// The published template of this name includes it.
    IncludedBy(String),
}

pub type Written = Result<std::result::Result<(), Obstacle>>;

const COLUMNS: &str = "SELECT id, project_id, name, alias, revision, version_id, has_unpublished_changes";

fn read_summary(row: &mut Row) -> Result<Summary> {
    Ok(Summary {
        id: row.read()?,
        project: row.read()?,
        name: row.read()?,
        alias: row.optional()?,
        revision: row.read()?,
        version: row.optional()?,
        has_unpublished_changes: row.read()?,
    })
}

/// `name` is an id or an alias.
fn named(select: &str, project: ProjectId, name: &str) -> Sql {
    let query = sql!(select, project).then("FROM templates WHERE project_id = ?");
    match name.parse::<TemplateId>() {
        Ok(id) => query.then("AND id = ?").bind(id),
        Err(_) => query.then("AND alias = ?").bind(name),
    }
}

impl Database {
    pub async fn templates(&self, project: ProjectId) -> Result<Vec<Summary>> {
        self.all(sql!(COLUMNS, project).then("FROM templates WHERE project_id = ?"), read_summary).await
    }

    pub async fn template_summary(&self, project: ProjectId, name: &str) -> Result<Option<Summary>> {
        self.first(named(COLUMNS, project, name), read_summary).await
    }

    pub async fn template(&self, project: ProjectId, name: &str) -> Result<Option<Template>> {
        let read =
            |row: &mut Row| Ok(Template { summary: read_summary(row)?, samples: row.json()?, draft: row.json()? });
        self.first(named(&format!("{COLUMNS}, samples, draft"), project, name), read).await
    }

    /// Newest first.
    pub async fn template_versions(&self, template: &Summary) -> Result<Vec<VersionId>> {
        let query = "SELECT id FROM template_versions WHERE project_id = ? AND template_id = ? ORDER BY id DESC";
        self.all(sql!(query, template.project, template.id), |row| row.read()).await
    }

    pub async fn template_version(&self, template: &Summary, version: VersionId) -> Result<Option<Content>> {
        let query =
            sql!("SELECT content FROM template_versions WHERE id = ? AND template_id = ?", version, template.id);
        self.first(query, |row| row.json()).await
    }
}

impl Store {
    pub async fn add_template(&self, by: Actor, template: &Template) -> Written {
        let Summary { id, project, name, alias, revision, .. } = &template.summary;
        let mut tx = self.database.begin().await?;
        let count = tx.first(sql!("SELECT COUNT(*) FROM templates WHERE project_id = ?", *project), |row| row.read());
        if count.await? >= Some(MAX_TEMPLATES) {
            return Ok(Err(Obstacle::TooMany));
        }
        let insert = "INSERT INTO templates (id, project_id, name, alias, revision, has_unpublished_changes, partials, samples, draft)
                      VALUES (?, ?, ?, ?, ?, 1, '', ?, ?) ON CONFLICT (project_id, alias) DO NOTHING";
        let (samples, draft) = (serde_json::to_string(&template.samples)?, serde_json::to_string(&template.draft)?);
        if tx.run(sql!(insert, *id, *project, name, alias.as_ref(), *revision, samples, draft)).await? == 0 {
            return Ok(Err(Obstacle::AliasTaken));
        }
        tx.run(self.database.audit(by, Change::TemplateCreated.of(*project, id, name))).await?;
        tx.commit().await.map(Ok)
    }

    pub async fn change_template(&self, by: Actor, before: &Template, after: &Template) -> Written {
        let Summary { id, project, name, alias, revision, .. } = &after.summary;
        let (samples, draft) = (serde_json::to_string(&after.samples)?, serde_json::to_string(&after.draft)?);
        let fields = changed_fields(&before.settings()?, &after.settings()?);
        let mut tx = self.database.begin().await?;
        if *alias != before.summary.alias {
            if let Some(user) = including(&mut tx, &before.summary).await? {
                return Ok(Err(Obstacle::IncludedBy(user)));
            }
            let namesake = sql!("SELECT 1 FROM templates WHERE project_id = ? AND alias = ?", *project, alias.as_ref());
            if tx.first(namesake, |_| Ok(())).await?.is_some() {
                return Ok(Err(Obstacle::AliasTaken));
            }
            tx.directory_changed(*project, Section::Templates).await?;
        }
        let update = "UPDATE templates SET name = ?, alias = ?, revision = ?, samples = ?, draft = ?,
                          has_unpublished_changes = 1 - (SELECT COUNT(*) FROM template_versions v WHERE v.id = version_id AND content = ?)
                      WHERE id = ? AND revision = ?";
        let update =
            sql!(update, name, alias.as_ref(), *revision, samples, &draft, &draft, *id, before.summary.revision);
        if tx.run(update).await? == 0 {
            return Ok(Err(Obstacle::Overtaken));
        }
        if !fields.is_empty() {
            tx.run(self.database.audit(by, Change::TemplateUpdated.of(*project, id, name).in_fields(fields))).await?;
        }
        self.commit_directory_change(tx, None).await.map(Ok)
    }

    /// Makes the draft the version that is sent. `partials` are the aliases that it includes.
    pub async fn publish_template(&self, by: Actor, template: &Summary, partials: &[&str]) -> Written {
        let (Summary { id, project, name, revision, .. }, version) = (template, VersionId(self.database.new_id()));
        let mut tx = self.database.begin().await?;
        let update = "UPDATE templates SET version_id = ?, revision = ?, has_unpublished_changes = 0, partials = ?
                      WHERE id = ? AND revision = ?";
        if tx.run(sql!(update, version, version.0, format!(" {} ", partials.join(" ")), *id, *revision)).await? == 0 {
            return Ok(Err(Obstacle::Overtaken));
        }
        let insert = "INSERT INTO template_versions (id, project_id, template_id, content)
                      SELECT ?, project_id, id, draft FROM templates WHERE id = ?";
        tx.run(sql!(insert, version, *id)).await?;
        let own = "FROM template_versions WHERE project_id = ? AND template_id = ?";
        let trim = format!(
            "DELETE {own} AND id <> ? AND id <= (SELECT id {own} ORDER BY id DESC LIMIT 1 OFFSET {VERSIONS_KEPT})"
        );
        tx.run(sql!(trim, *project, *id, version, *project, *id)).await?;
        tx.run(self.database.audit(by, Change::TemplatePublished.of(*project, id, name))).await?;
        tx.directory_changed(*project, Section::Templates).await?;
        self.commit_directory_change(tx, None).await.map(Ok)
    }

    pub async fn remove_template(&self, by: Actor, template: &Summary) -> Written {
        let (Summary { id, project, name, .. }, mut tx) = (template, self.database.begin().await?);
        if let Some(user) = including(&mut tx, template).await? {
            return Ok(Err(Obstacle::IncludedBy(user)));
        }
        tx.run(sql!("DELETE FROM templates WHERE id = ?", *id)).await?;
        tx.run(sql!("DELETE FROM template_versions WHERE project_id = ? AND template_id = ?", *project, *id)).await?;
        tx.run(self.database.audit(by, Change::TemplateDeleted.of(*project, id, name))).await?;
        tx.directory_changed(*project, Section::Templates).await?;
        self.commit_directory_change(tx, None).await.map(Ok)
    }
}

/// The name of another template whose published version includes this one.
async fn including(tx: &mut Tx, template: &Summary) -> Result<Option<String>> {
    let Some(alias) = &template.alias else { return Ok(None) };
    let query =
        "SELECT name FROM templates WHERE project_id = ? AND id <> ? AND replace(partials, ?, '') <> partials LIMIT 1";
    tx.first(sql!(query, template.project, template.id, format!(" {alias} ")), |row| row.read()).await
}
