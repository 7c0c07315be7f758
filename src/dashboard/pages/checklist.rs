//! The way from an empty project to its first delivered webhook, and on to real mail. Each step is read off the data.

use crate::accounts::keys;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::Ui;
use crate::store::Paging;
use crate::store::search::EmailFilter;

use super::webhooks::Listed;

pub struct Step {
    pub name: &'static str,
    pub is_done: bool,
    /// Where it is done, within the project.
    pub page: String,
}

/// Empty when every step is done.
pub async fn steps(ui: &Ui, endpoints: &[Listed]) -> Result<Vec<Step>> {
    let (store, project) = (ui.store(), ui.project.id);
    let has_email = !store.emails(project, &EmailFilter::default(), Paging::newest(1)).await?.page.items.is_empty();
    let has_webhook = endpoints.iter().any(|listed| listed.health.last_success_at.is_some());
    let history =
        endpoints.first().map_or("/webhooks".to_owned(), |listed| format!("/webhooks/{}", listed.endpoint.id));
    let step = |name, is_done, page: &str| Step { name, is_done, page: page.to_owned() };
    let mut steps = vec![
        step("endpoint", !endpoints.is_empty(), "/webhooks#add"),
        step("email", has_email || has_webhook, "/emails#send"),
        step("webhook", has_webhook, &history),
        step("key", !keys::list(ui.database(), ui.grant).await?.is_empty(), "/keys#add"),
    ];
    if !ui.is_dev() {
        steps.push(step(
            "domain",
            store.directory().domains_of(project).iter().any(|domain| domain.verified),
            "/domains",
        ));
    }
    if steps.iter().all(|step| step.is_done) {
        steps.clear();
    }
    Ok(steps)
}
