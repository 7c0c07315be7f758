//! A project's people, and the links that invite them.

use synapsea_core::id::{InvitationId, MemberId};

use crate::error::{Error, Result};
use crate::grant::{Action, Actor, Grant};
use crate::store::Database;
use crate::store::members::{Invitation, Member, Role};

pub async fn list(database: &Database, grant: Grant) -> Result<Vec<Member>> {
    Ok(database.members_of(grant.may(Action::Manage)?).await?)
}

pub async fn invitations(database: &Database, grant: Grant) -> Result<Vec<Invitation>> {
    Ok(database.invitations_to(grant.may(Action::Manage)?).await?)
}

/// Gives the token of a link that works once, and only while its maker is an owner.
pub async fn invite(database: &Database, grant: Grant, role: Role) -> Result<String> {
    let project = grant.may(Action::Administer)?;
    Ok(database.invite(role, Some((acting_member(grant)?, project))).await?)
}

/// The token of a link that makes the first owner, while there is none.
pub async fn invite_first_owner(database: &Database) -> Result<Option<String>> {
    if database.has_members().await? {
        return Ok(None);
    }
    Ok(Some(database.invite(Role::Owner, None).await?))
}

pub async fn revoke_invitation(database: &Database, grant: Grant, id: InvitationId) -> Result<()> {
    let was_open = database.revoke_invitation(grant.may(Action::Administer)?, id).await?;
    if was_open { Ok(()) } else { Err(Error::NotFound("invitation")) }
}

/// Nobody removes themselves, so there is always an owner.
pub async fn remove(database: &Database, grant: Grant, member: MemberId) -> Result<()> {
    let (project, remover) = (grant.may(Action::Administer)?, acting_member(grant)?);
    let is_in_project = database.members_of(project).await?.iter().any(|known| known.id == member);
    if member == remover || !is_in_project {
        return Err(Error::NotFound("member"));
    }
    database.remove_member(member, project, remover).await?;
    tracing::info!(%project, %member, actor = %grant.actor, "a member was removed");
    Ok(())
}

fn acting_member(grant: Grant) -> Result<MemberId> {
    match grant.actor {
        Actor::Member(id) => Ok(id),
        Actor::Key(_) | Actor::Operator => Err(Error::Forbidden),
    }
}
