//! Taking up a one-time link. Only the form uses it up, so a messenger that fetches a preview does no harm.

use askama::Template;
use axum::http::StatusCode;

use crate::dashboard::ROOT;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::render;
use crate::dashboard::visitor::Visitor;
use crate::store::members::{Invitation, Joiner};
use crate::store::projects::Project;

const GONE: Problem = Problem::new(StatusCode::GONE, "problem-link-gone");

#[derive(Template)]
#[template(path = "dashboard/join.html")]
struct JoinPage<'a> {
    ui: &'a Visitor,
    /// `None` on the first run.
    project: Option<Project>,
}

async fn invitation(visitor: &Visitor) -> Result<Invitation> {
    visitor.database().invitation(visitor.field("token")).await?.ok_or(GONE)
}

pub async fn form(visitor: Visitor) -> Result {
    let project = match invitation(&visitor).await?.project {
        Some(id) => visitor.database().project(id).await?,
        None => None,
    };
    render(&JoinPage { ui: &visitor, project })
}

/// Someone who has an account already joins with its password.
pub async fn submit(visitor: Visitor) -> Result {
    let (invitation, email, database) = (invitation(&visitor).await?, visitor.email()?, visitor.database());
    let password_hash;
    let joiner = if database.member_named(&email).await?.is_some() {
        Joiner::Known(visitor.authenticate(&email, visitor.raw_field("password")).await?.id)
    } else {
        password_hash = visitor.new_password().await?;
        Joiner::New { email: &email, password_hash: &password_hash }
    };
    database.first_project().await?;
    let member = database.accept_invitation(&invitation, joiner).await?.ok_or(GONE)?;
    visitor.enter(member, &invitation.project.map_or(ROOT.to_owned(), |project| format!("{ROOT}/{project}"))).await
}
