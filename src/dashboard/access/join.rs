//! Taking up a one-time link. Only the form uses it up, so a messenger that fetches a preview does no harm.

use askama::Template;

use crate::accounts::sign_in;
use crate::dashboard::ROOT;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::render;
use crate::dashboard::visitor::Visitor;
use crate::store::members::Role;
use crate::store::projects::{DEFAULT_PROJECT, Project};

#[derive(Template)]
#[template(path = "dashboard/join.html")]
struct JoinPage<'a> {
    ui: &'a Visitor,
    /// `None` on the first run.
    project: Option<Project>,
    role: Role,
}

pub async fn form(visitor: Visitor) -> Result {
    let invitation = sign_in::invitation(visitor.database(), visitor.field("token")).await?;
    let project = match invitation.project {
        Some(id) => visitor.database().project(id).await?,
        None => None,
    };
    render(&JoinPage { ui: &visitor, project, role: invitation.role })
}

pub async fn submit(visitor: Visitor) -> Result {
    let (invitation, email) =
        (sign_in::invitation(visitor.database(), visitor.field("token")).await?, visitor.email()?);
    let member = sign_in::join(visitor.database(), &invitation, visitor.credentials(&email, "password")).await?;
    visitor.enter(member, &invitation.project.map_or(ROOT.to_owned(), |project| format!("{ROOT}/{project}"))).await
}
