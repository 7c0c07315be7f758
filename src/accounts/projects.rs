//! Making, naming and finding projects.

use synapsea_core::address::Address;

use super::Name;
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::store::Database;
use crate::store::members::{Member, Role};
use crate::store::projects::Project;

pub async fn find(database: &Database, grant: Grant) -> Result<Project> {
    database.project(grant.may(Action::Manage)?).await?.ok_or(Error::NotFound("project"))
}

/// Oldest first. An owner has them all.
pub async fn open_to(database: &Database, member: &Member) -> Result<Vec<Project>> {
    let mut projects = database.projects().await?;
    if member.role != Role::Owner {
        let own = database.memberships(member.id).await?;
        projects.retain(|project| own.contains(&project.id));
    }
    Ok(projects)
}

/// `grant` is for any other project.
pub async fn create(database: &Database, grant: Grant, name: &Name) -> Result<Project> {
    grant.may(Action::Administer)?;
    if database.projects().await?.iter().any(|project| project.name == name.as_str()) {
        return Err(name_is_taken());
    }
    Ok(database.ensure_project(name.as_str()).await?)
}

/// The operator's grant for the project of this name, which is made if it is new.
pub async fn open_as_operator(database: &Database, name: &Name) -> Result<Grant> {
    Ok(Grant::of_operator(database.ensure_project(name.as_str()).await?.id))
}

pub async fn rename(database: &Database, grant: Grant, name: &Name) -> Result<()> {
    let is_renamed = database.rename_project(grant.may(Action::Administer)?, name.as_str()).await?;
    if is_renamed { Ok(()) } else { Err(name_is_taken()) }
}

/// `None` turns alert emails off.
pub async fn set_alert_email(database: &Database, grant: Grant, address: Option<&Address>) -> Result<()> {
    Ok(database.set_alert_email(grant.may(Action::Manage)?, address.map(Address::as_str)).await?)
}

fn name_is_taken() -> Error {
    Error::Conflict("another project has this name".into())
}
