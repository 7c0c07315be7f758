//! Who acts, in which project, and how much they may do there.
//!
//! An operation takes a [`Grant`] and learns the project only from [`Grant::may`], so it cannot forget to check.

use std::fmt;

use synapsea_core::id::{KeyId, MemberId, ProjectId};

use crate::error::{Error, Result};
use crate::store::members::{Member, Role};
use crate::store::projects::{ApiKey, Permission};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    Key(KeyId),
    Member(MemberId),
    /// Whoever runs a command with access to the database.
    Operator,
}

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Send,
    /// Read and change what is in the project.
    Manage,
    /// Change who has access, make or rename projects, and set the routes.
    Administer,
}

#[derive(Debug, Clone, Copy)]
pub struct Grant {
    pub actor: Actor,
    project: ProjectId,
    most: Action,
}

impl Grant {
    pub fn of_key(key: &ApiKey) -> Self {
        let most = match key.permission {
            Permission::Full => Action::Manage,
            Permission::SendOnly => Action::Send,
            Permission::Admin => Action::Administer,
        };
        Self { actor: Actor::Key(key.id), project: key.project, most }
    }

    /// An admin key, as a full key of the project that it names.
    pub fn of_admin_key_in(key: &ApiKey, project: ProjectId) -> Self {
        Self { actor: Actor::Key(key.id), project, most: Action::Manage }
    }

    /// `project` is one that the member may open.
    pub fn of_member(member: &Member, project: ProjectId) -> Self {
        let most = match member.role {
            Role::Owner => Action::Administer,
            Role::Member => Action::Manage,
        };
        Self { actor: Actor::Member(member.id), project, most }
    }

    pub fn of_operator(project: ProjectId) -> Self {
        Self { actor: Actor::Operator, project, most: Action::Administer }
    }

    /// The project, if the actor may do this in it.
    pub fn may(self, action: Action) -> Result<ProjectId> {
        if action <= self.most { Ok(self.project) } else { Err(Error::Forbidden) }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(id) => id.fmt(f),
            Self::Member(id) => id.fmt(f),
            Self::Operator => f.write_str("the operator"),
        }
    }
}
