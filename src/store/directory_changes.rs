//! Changing a project, a key, a domain, an endpoint or a route so that every node reads it again.

use synapsea_core::id::ProjectId;

use super::sql::{Sql, sql, words};
use super::state_events::StateEvent;
use super::transaction::Tx;
use super::{Result, Store};

/// What of a project a change is to.
#[derive(Debug, Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Section {
    Controls,
    Keys,
    Domains,
    Endpoints,
    /// Only that they have changed: they are read when they are needed.
    Templates,
    /// The installation's, and no project's.
    Routing,
}

words!(Section);

impl Tx {
    /// Tells every node to read this part of the directory again.
    pub async fn directory_changed(&mut self, project: ProjectId, section: Section) -> Result<()> {
        self.run(sql!("UPDATE installation SET last_directory_version = last_directory_version + 1")).await?;
        let note = "INSERT INTO directory_changes (project_id, section, version)
            VALUES (?, ?, (SELECT last_directory_version FROM installation))
            ON CONFLICT (project_id, section) DO UPDATE SET version = excluded.version";
        self.run(sql!(note, project, section)).await?;
        Ok(())
    }
}

impl Store {
    /// Makes a change with these statements, and says whether the first one found a row.
    pub(super) async fn change_directory(
        &self,
        project: ProjectId,
        section: Section,
        statements: impl IntoIterator<Item = Sql, IntoIter: Send>,
    ) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        for (index, statement) in statements.into_iter().enumerate() {
            if tx.run(statement).await? == 0 && index == 0 {
                return Ok(false);
            }
        }
        tx.directory_changed(project, section).await?;
        self.commit_directory_change(tx, None).await.map(|()| true)
    }

    /// Afterwards this node knows of the change.
    pub(super) async fn commit_directory_change(&self, tx: Tx, event: Option<StateEvent>) -> Result<()> {
        tx.commit().await?;
        self.refresh_directory().await?;
        if let Some(event) = event {
            self.publish_state_event(&event);
        }
        Ok(())
    }
}
