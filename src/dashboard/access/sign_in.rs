//! Signing in and out.

use std::time::Duration;

use askama::Template;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::response::{IntoResponse, Redirect};

use super::DEVELOPER_LINK;
use crate::accounts::{projects, sign_in};
use crate::dashboard::ROOT;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::render;
use crate::dashboard::visitor::{SESSION_COOKIE, Visitor};

#[derive(Template)]
#[template(path = "dashboard/sign_in.html")]
struct SignInPage<'a> {
    ui: &'a Visitor,
    needs_console_link: bool,
}

/// Leads to the member's first project.
pub async fn home(visitor: Visitor) -> Result {
    let projects = projects::open_to(visitor.database(), &visitor.session().await?.member).await?;
    let project = projects.first().ok_or(Problem::NOT_FOUND)?;
    Ok(Redirect::to(&format!("{ROOT}/{}", project.id)).into_response())
}

pub async fn form(visitor: Visitor) -> Result {
    if visitor.database().session(&visitor.token).await?.is_some() {
        return Ok(Redirect::to(visitor.page_in("next")).into_response());
    }
    render(&SignInPage { ui: &visitor, needs_console_link: !visitor.database().has_members().await? })
}

pub async fn submit(visitor: Visitor) -> Result {
    let member = sign_in::authenticate(visitor.database(), visitor.credentials(&visitor.email()?, "password")).await?;
    visitor.enter(member.id, visitor.page_in("next")).await
}

pub async fn as_developer(visitor: Visitor) -> Result {
    let (given, right) = (visitor.field("token"), visitor.derived(DEVELOPER_LINK));
    if !visitor.is_dev() || verify_slices_are_equal(given.as_bytes(), right.as_bytes()).is_err() {
        return Err(Problem::NOT_FOUND);
    }
    let developer = sign_in::developer(visitor.database()).await?;
    visitor.enter(developer.id, ROOT).await
}

pub async fn sign_out(visitor: Visitor) -> Result {
    visitor.session().await?;
    visitor.database().end_session(&visitor.token).await?;
    let forget = visitor.set_cookie(SESSION_COOKIE, "", Duration::ZERO);
    Ok(([forget], Redirect::to(&format!("{ROOT}/sign-in"))).into_response())
}
