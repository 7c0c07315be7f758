//! Making, finding, changing and deleting projects.

use std::sync::Arc;

use synapsea_core::address::Address;
use synapsea_core::measure::Measure;

use super::Name;
use super::controls::ControlChanges;
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::service::Service;
use crate::store::members::{Member, Role};
use crate::store::projects::Project;
use crate::store::stats::{Grouping, Period};
use crate::store::{Database, Deletion, Page, Paging};

/// What is `None` stays as it is.
#[derive(Default)]
pub struct Changes {
    pub name: Option<Name>,
    /// The only one that does not need an owner or an admin key.
    pub alert_email: Option<Option<Address>>,
    pub controls: ControlChanges,
}

impl Changes {
    fn apply(self, service: &Service, project: &mut Project) -> Result<()> {
        if let Some(name) = self.name {
            name.as_str().clone_into(&mut project.name);
        }
        if let Some(address) = self.alert_email {
            project.alert_email = address.map(|address| address.to_string());
        }
        self.controls.apply(&mut project.controls, service.clock.now())
    }
}

pub async fn find(database: &Database, grant: Grant) -> Result<Project> {
    database.project(grant.may(Action::Assist)?).await?.ok_or(Error::NotFound("project"))
}

pub async fn list(database: &Database, grant: Grant, paging: Paging) -> Result<Page<Project>> {
    grant.may(Action::Administer)?;
    Ok(database.page_of_projects(paging).await?)
}

/// Oldest first.
pub async fn all(database: &Database, grant: Grant) -> Result<Vec<Project>> {
    grant.may(Action::Administer)?;
    Ok(database.projects().await?)
}

/// Oldest first. An owner has them all, and is given the first few.
pub async fn open_to(database: &Database, member: &Member) -> Result<Vec<Project>> {
    const FEW: usize = 12;
    if member.role == Role::Owner {
        return Ok(database.oldest_projects(FEW).await?);
    }
    Ok(database.projects_of(member.id).await?)
}

/// `grant` is for any other project, or for none.
pub async fn create(service: &Service, grant: Grant, name: &Name, changes: Changes) -> Result<Project> {
    grant.may(Action::Administer)?;
    let mut project = service.store.database.new_project(name.as_str());
    changes.apply(service, &mut project)?;
    let project = service.store.database.add_project(grant.actor, project).await?.ok_or(Error::NameTaken)?;
    service.store.refresh_directory().await?;
    Ok(project)
}

/// The operator's grant for the project of this name, which is made if it is new.
pub async fn open_as_operator(database: &Database, name: &Name) -> Result<Grant> {
    Ok(Grant::of_operator(database.ensure_project(name.as_str()).await?.id))
}

pub async fn change(service: &Service, grant: Grant, changes: Changes) -> Result<Project> {
    let needs_an_owner = changes.name.is_some() || changes.controls != ControlChanges::default();
    let id = grant.may(if needs_an_owner { Action::Administer } else { Action::Manage })?;
    // Only a project with a limit is counted as it sends, so a new limit starts from the statistics.
    let mut so_far = 0;
    if let Some(Some(_)) = changes.controls.daily_limit {
        let today = Period::of_the_utc_day(service.clock.now());
        so_far =
            service.store.summary(Some(id), today, &Grouping::Project).await?.total.counts.get(Measure::Recipients);
    }
    let change = |project: &mut Project| {
        if project.controls.daily_limit.is_none() {
            project.accepted_today = so_far;
        }
        changes.apply(service, project)
    };
    service.store.change_project(grant.actor, id, change).await?.ok_or(Error::NotFound("project"))
}

/// Cancels all unsent mail, and counts its recipients. It runs to its end even if the caller hangs up.
pub async fn purge(service: &Arc<Service>, grant: Grant) -> Result<usize> {
    grant.may(Action::Administer)?;
    let (project, store) = (find(&service.store.database, grant).await?, service.store.clone());
    Ok(tokio::spawn(async move { store.purge(grant.actor, &project).await }).await??)
}

/// Its keys and its mail stop at once, and its data goes in the background.
pub async fn delete(service: &Service, grant: Grant) -> Result<()> {
    match service.store.delete_project(grant.actor, grant.may(Action::Administer)?).await? {
        Deletion::Done => Ok(()),
        Deletion::NoSuchProject => Err(Error::NotFound("project")),
        Deletion::IsTheLast => Err(Error::Conflict("this is the only project; make another one first".into())),
    }
}
