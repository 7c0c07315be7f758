//! What an owner allows one project: its pause and its limits.

use askama::Template;

use crate::accounts::controls::ControlChanges;
use crate::accounts::projects::{self, Changes};
use crate::dashboard::edits::{Stored, checkbox, optional};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Owner, Ui, render};
use crate::store::controls::{Controls, PauseAbove};

#[derive(Template)]
#[template(path = "dashboard/controls.html")]
struct ControlsPage<'a> {
    ui: &'a Ui,
    controls: &'a Controls,
    stored: Stored,
}

fn as_percent(rate: Option<f64>) -> String {
    // Rounded, since a hundred times 0.07 is not 7.
    rate.map(|rate| ((rate * 1e8).round() / 1e6).to_string()).unwrap_or_default()
}

fn stored(controls: &Controls) -> Stored {
    let none = PauseAbove { bounce_rate: None, complaint_rate: None, after: PauseAbove::usual_after() };
    let rates = controls.pause_above.unwrap_or(none);
    Stored(vec![
        ("daily_limit", optional(controls.daily_limit)),
        ("bounce_rate", as_percent(rates.bounce_rate)),
        ("complaint_rate", as_percent(rates.complaint_rate)),
        ("after", rates.after.to_string()),
        ("may_send_essential", checkbox(controls.may_send_essential)),
        ("restricted", checkbox(controls.allowed_recipients.is_some())),
        (
            "allowed_recipients",
            controls.allowed_recipients.iter().flatten().map(|entry| format!("{entry}\n")).collect(),
        ),
    ])
}

pub async fn show(Owner(ui): Owner) -> Result {
    render(&ControlsPage { ui: &ui, controls: &ui.project.controls, stored: stored(&ui.project.controls) })
}

async fn apply(ui: &Ui, controls: ControlChanges) -> Result<()> {
    projects::change(&ui.service, ui.grant, Changes { controls, ..Changes::default() }).await?;
    Ok(())
}

pub async fn change(Owner(mut ui): Owner) -> Result {
    let now = stored(&ui.project.controls);
    ui.merge(now)?;
    let rate = |name| Result::<_>::Ok(ui.parsed::<f64>(name)?.map(|percent| (percent * 1e6).round() / 1e8));
    let (bounce_rate, complaint_rate) = (rate("bounce_rate")?, rate("complaint_rate")?);
    let after = ui.parsed("after")?.unwrap_or_else(PauseAbove::usual_after);
    let entries = ui.field("allowed_recipients").split([',', ';', '\n']).filter(|entry| !entry.trim().is_empty());
    let entries: Vec<String> = entries.map(str::to_owned).collect();
    let is_restricted = !ui.field("restricted").is_empty();
    if !is_restricted && !entries.is_empty() && ui.project.controls.allowed_recipients.is_none() {
        return Err(Problem::invalid("problem-allowed-unticked"));
    }
    let changes = ControlChanges {
        is_paused: None,
        daily_limit: Some(ui.parsed("daily_limit")?),
        pause_above: Some(bounce_rate.or(complaint_rate).map(|_| PauseAbove { bounce_rate, complaint_rate, after })),
        allowed_recipients: Some(is_restricted.then_some(entries)),
        may_send_essential: Some(!ui.field("may_send_essential").is_empty()),
    };
    apply(&ui, changes).await?;
    ui.done("/settings/controls", ui.t("saved")).await
}

pub async fn pause(Owner(ui): Owner) -> Result {
    let is_paused = ui.parsed("paused")?.unwrap_or(true);
    apply(&ui, ControlChanges { is_paused: Some(is_paused), ..ControlChanges::default() }).await?;
    ui.done("/settings/controls", ui.t(if is_paused { "project-paused" } else { "project-resumed" })).await
}

pub async fn purge(Owner(ui): Owner) -> Result {
    let canceled = projects::purge(&ui.service, ui.grant).await?;
    ui.done("/settings/controls", ui.t("project-purged").count(canceled as i64)).await
}
