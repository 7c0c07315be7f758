//! Projects.

use serde_json::{Value, json};
use synapsea_core::event::{EventType, StateChange};
use synapsea_core::id::{MemberId, ProjectId};

use super::audit::{Actor, Change, changed_fields};
use super::controls::Controls;
use super::directory_changes::Section;
use super::periods::day_of;
use super::sql::{Row, Sql, sql};
use super::transaction::Tx;
use super::{Database, Error, Page, Paging, Result, Store};

pub const DEFAULT_PROJECT: &str = "default";

#[derive(Debug, Clone)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    /// Who hears of endpoints that run out of retries.
    pub alert_email: Option<String>,
    /// How many reports have ever matched no email.
    pub unmatched_reports: i64,
    pub controls: Controls,
    /// Recipients since midnight (UTC). They are counted only under a daily limit.
    pub accepted_today: i64,
}

impl Project {
    /// Under the names that the API gives them.
    fn settings(&self) -> Value {
        let Controls { daily_limit, pause_above, allowed_recipients, may_send_essential, .. } = &self.controls;
        json!({
            "name": self.name,
            "alert_email": self.alert_email,
            "daily_limit": daily_limit,
            "pause_above": pause_above,
            "allowed_recipients": allowed_recipients,
            "may_send_essential": may_send_essential,
        })
    }
}

#[derive(Debug)]
pub struct NameTaken;

fn read_project(row: &mut Row) -> Result<Project> {
    Ok(Project {
        id: row.read()?,
        name: row.read()?,
        alert_email: row.optional()?,
        unmatched_reports: row.read()?,
        controls: row.json()?,
        accepted_today: row.read()?,
    })
}

impl Database {
    fn select_projects(&self, rest: &str) -> Sql {
        let select =
            "SELECT id, name, alert_email, unmatched_reports, controls, CASE WHEN day = ? THEN accepted ELSE 0 END
                      FROM projects";
        sql!(select, day_of(self.clock.now())).then(rest)
    }

    /// `None` if the name is taken.
    pub async fn add_project(&self, by: Actor, project: Project) -> Result<Option<Project>> {
        let Project { id, name, alert_email, controls, .. } = &project;
        let insert =
            "INSERT INTO projects (id, name, alert_email, controls) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING";
        let mut tx = self.begin().await?;
        if tx.run(sql!(insert, *id, name, alert_email.as_ref(), serde_json::to_string(controls)?)).await? == 0 {
            return Ok(None);
        }
        tx.run(self.audit(by, Change::ProjectCreated.of(*id, id, name))).await?;
        tx.directory_changed(*id, Section::Controls).await?;
        tx.commit().await.map(|()| Some(project))
    }

    /// One that is not stored yet.
    pub fn new_project(&self, name: &str) -> Project {
        let (id, name, controls) = (ProjectId(self.new_id()), name.to_owned(), Controls::default());
        Project { id, name, alert_email: None, unmatched_reports: 0, controls, accepted_today: 0 }
    }

    /// The project of this name, made now if there is none.
    pub async fn ensure_project(&self, name: &str) -> Result<Project> {
        self.add_project(Actor::Operator, self.new_project(name)).await?;
        let found = self.first(self.select_projects("WHERE name = ?").bind(name), read_project).await?;
        found.ok_or_else(|| Error::unreadable("a new project"))
    }

    /// The oldest project, whatever it has been renamed to; made now if there is none.
    pub async fn first_project(&self) -> Result<Project> {
        match self.oldest_projects(1).await?.pop() {
            Some(project) => Ok(project),
            None => self.ensure_project(DEFAULT_PROJECT).await,
        }
    }

    pub async fn project(&self, id: ProjectId) -> Result<Option<Project>> {
        self.first(self.select_projects("WHERE id = ?").bind(id), read_project).await
    }

    pub(super) async fn project_within(&self, tx: &mut Tx, id: ProjectId) -> Result<Option<Project>> {
        tx.first(self.select_projects("WHERE id = ?").bind(id), read_project).await
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        self.oldest_projects(usize::MAX).await
    }

    pub async fn oldest_projects(&self, limit: usize) -> Result<Vec<Project>> {
        self.all(self.select_projects("ORDER BY id LIMIT ?").bind(limit), read_project).await
    }

    pub async fn page_of_projects(&self, paging: Paging) -> Result<Page<Project>> {
        Ok(paging.page(self.all(paging.restrict(self.select_projects("WHERE TRUE"), "id"), read_project).await?))
    }

    /// Those that the member was invited to, oldest first.
    pub async fn projects_of(&self, member: MemberId) -> Result<Vec<Project>> {
        let own = self.backend.among("SELECT project_id FROM memberships WHERE member_id = ?");
        self.all(self.select_projects(&format!("WHERE id {own} ORDER BY id")).bind(member), read_project).await
    }
}

impl Store {
    /// Changes the project as it is now, so that two changes at once both take effect. `None` if it is not there.
    pub async fn change_project<E: From<Error> + From<NameTaken>>(
        &self,
        by: Actor,
        id: ProjectId,
        change: impl FnOnce(&mut Project) -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Project>, E> {
        let mut tx = self.database.begin().await?;
        let Some(before) = self.database.project_within(&mut tx, id).await? else { return Ok(None) };
        let mut after = before.clone();
        change(&mut after)?;
        let namesake = sql!("SELECT 1 FROM projects WHERE name = ? AND id <> ?", &after.name, id);
        if tx.first(namesake, |_| Ok(())).await?.is_some() {
            return Err(NameTaken.into());
        }
        self.write_project(tx, by, &before, &after).await?;
        Ok(Some(after))
    }

    async fn write_project(&self, mut tx: Tx, by: Actor, before: &Project, after: &Project) -> Result<()> {
        let (database, Project { id, name, alert_email, controls, .. }) = (&self.database, after);
        let update = "UPDATE projects SET name = ?, alert_email = ?, controls = ? WHERE id = ?";
        tx.run(sql!(update, name, alert_email.as_ref(), serde_json::to_string(controls)?, *id)).await?;
        if after.accepted_today != before.accepted_today {
            tx.set_accepted_today(*id, database.clock.now(), after.accepted_today).await?;
        }

        let fields = changed_fields(&before.settings(), &after.settings());
        if !fields.is_empty() {
            tx.run(database.audit(by, Change::ProjectUpdated.of(*id, id, name).in_fields(fields))).await?;
        }
        let mut event = None;
        if controls.status() != before.controls.status() {
            let change = if controls.pause.is_some() { Change::ProjectPaused } else { Change::ProjectResumed };
            tx.run(database.audit(by, change.of(*id, id, name))).await?;
            let mut data = StateChange::new(*id, id, name, controls.status());
            data.reason = controls.pause.map(|reason| reason.to_string());
            event = Some(self.write_state_event(&mut tx, EventType::ProjectUpdated, data).await?);
        }
        tx.directory_changed(*id, Section::Controls).await?;
        self.commit_directory_change(tx, event).await
    }
}
