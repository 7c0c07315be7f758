//! Projects and their API keys. Only a key's hash is kept.

use std::sync::Arc;

use synapsea_core::id::{KeyId, ProjectId};

use super::directory_changes::Section;
use super::sql::{Row, sql, words};
use super::{Database, Error, Result, Store};
use crate::keyring::sha256;

pub const DEFAULT_PROJECT: &str = "default";
/// Where what belongs to no project is kept: admin keys, routes and test events.
pub const NO_PROJECT: ProjectId = ProjectId(0);

#[derive(Debug, Clone)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    /// Who hears of endpoints that run out of retries.
    pub alert_email: Option<String>,
    /// How many reports have ever matched no email.
    pub unmatched_reports: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Permission {
    Full,
    SendOnly,
    /// The whole installation's. It belongs to [`NO_PROJECT`].
    Admin,
}

words!(Permission);

#[derive(Debug, Clone)]
pub struct ApiKey {
    pub id: KeyId,
    pub project: ProjectId,
    pub name: Arc<str>,
    pub permission: Permission,
    pub prefix: Arc<str>,
}

const PROJECTS: &str = "SELECT id, name, alert_email, unmatched_reports FROM projects";
const KEYS: &str = "SELECT id, project_id, name, permission, prefix, hash FROM api_keys";

fn project(row: &mut Row) -> Result<Project> {
    Ok(Project { id: row.read()?, name: row.read()?, alert_email: row.optional()?, unmatched_reports: row.read()? })
}

fn key(row: &mut Row) -> Result<ApiKey> {
    Ok(ApiKey {
        id: row.read()?,
        project: row.read()?,
        name: row.read()?,
        permission: row.read()?,
        prefix: row.read()?,
    })
}

impl Database {
    /// The project of this name, made now if there is none.
    pub async fn ensure_project(&self, name: &str) -> Result<Project> {
        let insert = "INSERT INTO projects (id, name) VALUES (?, ?) ON CONFLICT (name) DO NOTHING";
        self.write(sql!(insert, self.new_id(), name)).await?;
        let found = self.first(sql!(PROJECTS, name).then("WHERE name = ?"), project).await?;
        found.ok_or_else(|| Error::unreadable("a new project"))
    }

    /// The oldest project, whatever it has been renamed to; made now if there is none.
    pub async fn first_project(&self) -> Result<Project> {
        match self.projects().await?.into_iter().next() {
            Some(project) => Ok(project),
            None => self.ensure_project(DEFAULT_PROJECT).await,
        }
    }

    pub async fn project(&self, id: ProjectId) -> Result<Option<Project>> {
        self.first(sql!(PROJECTS, id).then("WHERE id = ?"), project).await
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        self.all(sql!(PROJECTS).then("ORDER BY id"), project).await
    }

    /// `false` if another project has that name.
    pub async fn rename_project(&self, id: ProjectId, name: &str) -> Result<bool> {
        let update = "UPDATE projects SET name = ? WHERE id = ?
            AND NOT EXISTS (SELECT 1 FROM projects WHERE name = ? AND id <> ?)";
        Ok(self.write(sql!(update, name, id, name, id)).await? > 0)
    }

    pub async fn set_alert_email(&self, id: ProjectId, address: Option<&str>) -> Result<()> {
        self.write(sql!("UPDATE projects SET alert_email = ? WHERE id = ?", address, id)).await?;
        Ok(())
    }

    /// Makes `key` open the project. Adding the same key again changes nothing.
    pub async fn add_key(&self, project: ProjectId, name: &str, permission: Permission, key: &str) -> Result<()> {
        let insert = "INSERT INTO api_keys (id, project_id, name, permission, hash, prefix) VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (hash) DO NOTHING";
        let (hash, prefix) = (sha256(key.as_bytes()), key.chars().take(10).collect::<String>());
        let mut tx = self.begin().await?;
        tx.run(sql!(insert, self.new_id(), project, name, permission, hash.as_slice(), prefix)).await?;
        tx.directory_changed(project, Section::Keys).await?;
        tx.commit().await
    }

    pub async fn keys(&self, project: ProjectId) -> Result<Vec<ApiKey>> {
        self.all(sql!(KEYS, project).then("WHERE project_id = ? ORDER BY id DESC"), key).await
    }

    /// Of one project, or of all.
    pub(super) async fn keys_with_hashes(&self, project: Option<ProjectId>) -> Result<Vec<(Vec<u8>, ApiKey)>> {
        let keys = self.all(sql!(KEYS).maybe("WHERE project_id = ?", project), |row| {
            let key = key(row)?;
            Ok((row.read()?, key))
        });
        keys.await
    }
}

impl Store {
    pub async fn revoke_key(&self, project: ProjectId, id: KeyId) -> Result<bool> {
        let delete = sql!("DELETE FROM api_keys WHERE project_id = ? AND id = ?", project, id);
        self.change_directory(project, Section::Keys, [delete]).await
    }
}
