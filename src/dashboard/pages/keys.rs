//! API keys. A key is shown once, on the page that follows its making.

use std::sync::Arc;

use askama::Template;
use synapsea_core::id::DomainId;

use super::compose::{self, Suggestion};
use super::settings::name;
use crate::accounts::keys;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Notice, Ui, render};
use crate::store::domains::Domain;
use crate::store::keys::{ApiKey, Permission};

#[derive(Template)]
#[template(path = "dashboard/keys.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    keys: Vec<ApiKey>,
    domains: Vec<Arc<Domain>>,
    suggestion: Suggestion,
}

impl ListPage<'_> {
    fn permissions(&self) -> Vec<Permission> {
        [Permission::Full, Permission::SendOnly]
            .into_iter()
            .chain(
                (self.ui.is_owner() && (self.ui.uses_projects() || self.ui.has_several_routes()))
                    .then_some(Permission::Admin),
            )
            .collect()
    }

    fn domain_name(&self, id: &DomainId) -> String {
        let domain = self.domains.iter().find(|domain| domain.id == *id);
        domain.map_or_else(|| self.ui.t("removed-domain").to_string(), |domain| domain.name.to_unicode())
    }

    fn is_an_admin_key(&self, text: &str) -> bool {
        self.keys.iter().any(|key| key.permission == Permission::Admin && text.starts_with(&*key.prefix))
    }
}

pub async fn list(ui: Ui) -> Result {
    let mut domains = ui.store().directory().domains_of(ui.project.id);
    domains.sort_by_key(|domain| domain.id);
    render(&ListPage {
        ui: &ui,
        domains,
        keys: keys::list(ui.database(), ui.grant).await?,
        suggestion: compose::suggestion(&ui),
    })
}

pub async fn create(ui: Ui) -> Result {
    let permission = ui.parsed("permission")?.unwrap_or(Permission::Full);
    let key = keys::create(ui.database(), ui.grant, &name(&ui)?, permission, ui.parsed("domain")?).await?;
    ui.done("/keys", Notice::revealing("key-created", key.token)).await
}

pub async fn revoke(ui: Ui) -> Result {
    keys::revoke(ui.store(), ui.grant, ui.id("key")?).await?;
    ui.done("/keys", ui.t("key-revoked")).await
}
