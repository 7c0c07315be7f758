//! Sending one email again, or many after a look at their number.

use askama::Template;
use synapsea_core::id::EmailId;

use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::sending::{emails, resend};
use crate::store::resends::ResendFilter;

#[derive(Template)]
#[template(path = "dashboard/resend_preview.html")]
struct Preview<'a> {
    ui: &'a Ui,
    count: i64,
}

/// The form has a box for each recipient, named by their position.
pub async fn one(AnyRole(ui): AnyRole) -> Result {
    let id: EmailId = ui.id("email")?;
    let recipients = emails::find_outcomes(&ui.service, ui.grant, id).await?.recipients.into_iter();
    let ticked = recipients.filter(|one| !ui.field(&format!("to-{}", one.id.position)).is_empty());
    let to: Vec<_> = ticked.filter_map(|one| one.address.parse().ok()).collect();
    if to.is_empty() {
        return Err(Problem::invalid("problem-no-recipient"));
    }
    let receipt = resend::one(&ui.service, ui.grant, id, Some(&to), None).await?;
    let notice = if receipt.reason.is_some() { ui.t("resend-failed") } else { ui.t("email-accepted") };
    ui.done(&format!("/emails/{}", receipt.id), notice).await
}

pub async fn many(ui: Ui) -> Result {
    let missing = |name| Problem::invalid("problem-invalid").because(name);
    let filter = ResendFilter {
        status: ui.parsed("status")?.ok_or_else(|| missing("status"))?,
        since: ui.time("since")?.ok_or_else(|| missing("since"))?,
        until: ui.end_time("until")?,
        to_domain: ui.parsed("to_domain")?,
        provider: ui.parsed("provider")?,
        reason: ui.parsed("reason")?,
    };
    let dry_run = ui.field("confirmed").is_empty();
    let count = resend::many(&ui.service, ui.grant, &filter, dry_run).await? as i64;
    if dry_run {
        return render(&Preview { ui: &ui, count });
    }
    ui.done("/emails", ui.t("resend-begun").count(count)).await
}
