//! A member's own password, and a browser's language and theme.

use std::time::Duration;

use askama::Template;
use axum::response::{AppendHeaders, IntoResponse, Redirect};

use crate::accounts::sign_in::{self, SignInError};
use crate::dashboard::language::Language;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::dashboard::visitor::{LANGUAGE_COOKIE, SESSION_COOKIE, THEME_COOKIE, Theme, Visitor};
use crate::store::members::SESSION_LASTS;

const PREFERENCES_LAST: Duration = Duration::from_hours(365 * 24);

#[derive(Template)]
#[template(path = "dashboard/account.html")]
struct AccountPage<'a> {
    ui: &'a Ui,
}

pub async fn show(AnyRole(ui): AnyRole) -> Result {
    render(&AccountPage { ui: &ui })
}

/// Signs the member out everywhere else.
pub async fn change_password(AnyRole(ui): AnyRole) -> Result {
    let current = ui.credentials(&ui.member.email, "current");
    match sign_in::change_password(ui.database(), &ui.member, current, ui.raw_field("password")).await {
        Err(SignInError::WrongCredentials) => return Err(Problem::invalid("problem-current-password")),
        changed => changed?,
    }
    let token = ui.database().start_session(ui.member.id).await?;
    ui.leave_notice(&token, ui.uri.path(), ui.t("password-changed").into()).await?;
    Ok(([ui.set_cookie(SESSION_COOKIE, token, SESSION_LASTS)], Redirect::to(ui.uri.path())).into_response())
}

pub async fn set_preferences(visitor: Visitor) -> Result {
    let language = visitor.parsed::<Language>("language")?.map(|language| (LANGUAGE_COOKIE, language.to_string()));
    let theme = visitor.parsed::<Theme>("theme")?.map(|theme| (THEME_COOKIE, theme.to_string()));
    // It opens only for the member whom it was sealed for.
    if let Ok(sealed) = data_encoding::BASE64URL_NOPAD.decode(visitor.field("notice").as_bytes())
        && !sealed.is_empty()
    {
        visitor.database().leave_notice(&visitor.token, &sealed).await?;
    }
    let chosen = language.into_iter().chain(theme);
    let cookies = chosen.map(|(name, value)| visitor.set_cookie(name, value, PREFERENCES_LAST));
    Ok((AppendHeaders(cookies), Redirect::to(visitor.page_in("back"))).into_response())
}
