//! A project's people, and the links that invite them.

use synapsea_core::id::{InvitationId, KeyId, MemberId};

use super::Name;
use crate::error::{Error, Result};
use crate::grant::{Action, Actor, Grant};
use crate::store::keys::ApiKey;
use crate::store::members::{Invitation, Member, Role};
use crate::store::{Database, Store};

pub async fn list(database: &Database, grant: Grant) -> Result<Vec<Member>> {
    Ok(database.members_of(grant.may(Action::Manage)?).await?)
}

pub async fn invitations(database: &Database, grant: Grant) -> Result<Vec<Invitation>> {
    Ok(database.invitations_to(grant.may(Action::Manage)?).await?)
}

/// Gives the token of a link that works once, and only while its maker is an owner.
pub async fn invite(database: &Database, grant: Grant, role: Role, invitee: Option<Name>) -> Result<String> {
    let project = grant.may(Action::Administer)?;
    Ok(database.invite(role, invitee.as_ref().map_or("", Name::as_str), Some((acting_member(grant)?, project))).await?)
}

/// The token of a link that makes the first owner, while there is none.
pub async fn invite_first_owner(database: &Database) -> Result<Option<String>> {
    if database.has_members().await? {
        return Ok(None);
    }
    Ok(Some(database.invite(Role::Owner, "", None).await?))
}

pub async fn revoke_invitation(database: &Database, grant: Grant, id: InvitationId) -> Result<()> {
    let was_open = database.revoke_invitation(grant.actor, grant.may(Action::Administer)?, id).await?;
    if was_open { Ok(()) } else { Err(Error::NotFound("invitation")) }
}

/// A member who can be removed, with the keys that they have made where the removal reaches. Nobody removes
/// themselves, so there is always an owner.
pub async fn removable(database: &Database, grant: Grant, id: MemberId) -> Result<(Member, Vec<ApiKey>)> {
    let (project, remover) = (grant.may(Action::Administer)?, acting_member(grant)?);
    let found = database.members_of(project).await?.into_iter().find(|known| known.id == id && id != remover);
    let member = found.ok_or(Error::NotFound("member"))?;
    let keys = database.keys_made_by(&member.email, member.reach(project)).await?;
    Ok((member, keys))
}

/// Revokes their keys, except for those that are kept. So one that they make at the last moment goes too.
pub async fn remove(store: &Store, grant: Grant, id: MemberId, kept_keys: &[KeyId]) -> Result<()> {
    let (member, _) = removable(&store.database, grant, id).await?;
    Ok(store.remove_member(acting_member(grant)?, &member, grant.may(Action::Administer)?, kept_keys).await?)
}

fn acting_member(grant: Grant) -> Result<MemberId> {
    match grant.actor {
        Actor::Member(id) => Ok(id),
        Actor::Key(_) | Actor::Operator | Actor::Synapsea => Err(Error::Forbidden),
    }
}
