//! Who acts, in which project, and how much they may do there.
//!
//! An operation takes a [`Grant`] and learns the project only from [`Grant::may`], so it cannot forget to check.

use synapsea_core::id::{DomainId, MemberId, ProjectId};

use crate::error::{Error, Result};
use crate::store::NO_PROJECT;
pub use crate::store::audit::Actor;
use crate::store::keys::{ApiKey, Permission};
use crate::store::members::Role;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Send,
    /// Find emails and read their outcomes, send one again, and take an address off the stop-list.
    Assist,
    /// Read and change all that is in the project.
    Manage,
    /// Change who has access, the projects and their controls, and the routes.
    Administer,
}

const EVERYTHING: &[Action] = &[Action::Send, Action::Assist, Action::Manage, Action::Administer];
const IN_A_PROJECT: &[Action] = &[Action::Send, Action::Assist, Action::Manage];

#[derive(Debug, Clone, Copy)]
pub struct Grant {
    pub actor: Actor,
    /// The only one that it may send from.
    pub domain: Option<DomainId>,
    project: ProjectId,
    actions: &'static [Action],
}

impl Grant {
    pub fn of_key(key: &ApiKey) -> Self {
        let actions = match key.permission {
            Permission::Full => IN_A_PROJECT,
            Permission::SendOnly => &[Action::Send],
            Permission::Admin => EVERYTHING,
        };
        Self { actor: Actor::Key(key.id), domain: key.domain, project: key.project, actions }
    }

    /// An admin key, as a full key of the project that it names.
    pub fn of_admin_key_in(key: &ApiKey, project: ProjectId) -> Self {
        Self { actor: Actor::Key(key.id), domain: None, project, actions: IN_A_PROJECT }
    }

    /// `role` is the member's in this project.
    pub fn of_member(member: MemberId, role: Role, project: ProjectId) -> Self {
        let actions = match role {
            Role::Owner => EVERYTHING,
            Role::Member => IN_A_PROJECT,
            Role::Support => &[Action::Assist],
        };
        Self { actor: Actor::Member(member), domain: None, project, actions }
    }

    pub fn of_operator(project: ProjectId) -> Self {
        Self { actor: Actor::Operator, domain: None, project, actions: EVERYTHING }
    }

    pub fn of_synapsea(project: ProjectId) -> Self {
        Self { actor: Actor::Synapsea, ..Self::of_operator(project) }
    }

    /// The same actor in another project, or in none. Whoever may administer has them all.
    pub fn moved_to(self, project: ProjectId) -> Result<Self> {
        self.may(Action::Administer)?;
        Ok(Self { project, ..self })
    }

    pub fn allows(self, action: Action) -> bool {
        self.actions.contains(&action)
    }

    /// The project, if the actor may do this in it.
    pub fn may(self, action: Action) -> Result<ProjectId> {
        if self.allows(action) { Ok(self.project) } else { Err(Error::Forbidden) }
    }

    /// The same, with `None` for a grant that is for no one project, and so for all.
    pub fn project_or_all(self, action: Action) -> Result<Option<ProjectId>> {
        Ok(Some(self.may(action)?).filter(|&project| project != NO_PROJECT))
    }
}
