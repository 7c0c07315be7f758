//! API keys. A key is shown once, on the page that follows its making.

use askama::Template;

use super::compose::{self, Suggestion};
use super::settings::name;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Ui, render};
use crate::store::projects::{ApiKey, Permission, generate_key};

#[derive(Template)]
#[template(path = "dashboard/keys.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    keys: Vec<ApiKey>,
    suggestion: Suggestion,
}

pub async fn list(ui: Ui) -> Result {
    render(&ListPage { ui: &ui, keys: ui.database().keys(ui.project.id).await?, suggestion: compose::suggestion(&ui) })
}

pub async fn create(ui: Ui) -> Result {
    let (key, permission) = (generate_key(), ui.parsed("permission")?.unwrap_or(Permission::Full));
    ui.database().add_key(ui.project.id, &name(&ui)?, permission, &key).await?;
    ui.done("/keys", Notice::revealing(ui.t("key-created"), key)).await
}

pub async fn revoke(ui: Ui) -> Result {
    if !ui.store().revoke_key(ui.project.id, ui.id("key")?).await? {
        return Err(Problem::NOT_FOUND);
    }
    ui.done("/keys", ui.t("key-revoked")).await
}
