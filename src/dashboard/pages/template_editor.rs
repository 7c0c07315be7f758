//! A template's draft beside its preview: saving it, publishing it, and sending it as a test.

use askama::Template;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::IntoResponse;
use serde::de::DeserializeOwned;

use super::content::{PreviewPage, defused};
use super::{compose, settings};
use crate::dashboard::edits::{Merged, Stored, optional};
use crate::dashboard::guard::POLICY;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Ui, render};
use crate::error::Error;
use crate::fair::Flow;
use crate::store::templates::{self as stored, Summary};
use crate::templates::{self, Changes, Preview};

#[derive(Template)]
#[template(path = "dashboard/template.html")]
struct EditorPage<'a> {
    ui: &'a Ui,
    template: Summary,
    stored: Stored,
    preview: String,
}

#[derive(Template)]
#[template(path = "dashboard/template_preview.html")]
struct PreviewPart<'a> {
    ui: &'a Ui,
    /// Its HTML is a whole page, for a sandboxed frame.
    preview: Result<Preview>,
}

fn fields_of(stored::Template { summary, samples, draft }: &stored::Template) -> Stored {
    Stored(vec![
        ("name", summary.name.clone()),
        ("alias", optional(summary.alias.as_ref())),
        ("from", optional(draft.from.as_ref())),
        ("reply_to", draft.reply_to.join("\n")),
        ("subject", optional(draft.subject.as_ref())),
        ("html", draft.html.clone()),
        ("text", optional(draft.text.as_ref())),
        ("variables", serde_json::to_string_pretty(&draft.variables).unwrap_or_default()),
        ("samples", serde_json::to_string_pretty(samples).unwrap_or_default()),
    ])
}

fn json<T: DeserializeOwned + Default>(ui: &Ui, name: &str, problem: &'static str) -> Result<T> {
    if ui.field(name).is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(ui.raw_field(name)).map_err(|error| Problem::invalid(problem).about(error.line()))
}

/// Only the fields that differ from the stored ones, so that a form cannot respell the others.
fn changes(ui: &Ui, template: &stored::Template) -> Result<Changes> {
    let stored = fields_of(template);
    let source = |name| {
        Some(ui.raw_field(name).replace("\r\n", "\n")).filter(|text| *text != stored.get(name).replace("\r\n", "\n"))
    };
    Ok(Changes {
        revision: Some(template.summary.revision),
        name: Some(ui.field("name").to_owned()),
        alias: Some(ui.parsed("alias")?),
        from: Some(ui.parsed("from")?),
        reply_to: Some(
            ui.field("reply_to").lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect(),
        ),
        subject: source("subject").map(|subject| Some(subject).filter(|subject| !subject.is_empty())),
        html: source("html"),
        text: source("text").map(|text| Some(text).filter(|text| !text.trim().is_empty())),
        variables: Some(json(ui, "variables", "problem-variables")?),
        samples: Some(json(ui, "samples", "problem-samples")?),
    })
}

async fn preview_of(ui: &Ui, template: &stored::Template) -> Result<Preview> {
    let mut preview = templates::preview(&ui.service, template, template.samples.clone(), true).await?;
    let html = std::mem::take(&mut preview.html);
    let page = ui
        .service
        .compute(Flow::urgent(ui.project.id), move || PreviewPage { html: defused(&html, None, false) }.render());
    Ok(Preview { html: page.await?.map_err(Error::ours)?, ..preview })
}

pub async fn show(ui: Ui) -> Result {
    let template = templates::find(&ui.service, ui.grant, ui.field("template")).await?;
    let preview = PreviewPart { ui: &ui, preview: preview_of(&ui, &template).await }.render().map_err(Error::ours)?;
    let page = render(&EditorPage { ui: &ui, stored: fields_of(&template), template: template.summary, preview })?;
    // The frame has no URL of its own, so it is under this policy as well as its own.
    let policy = format!("{POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:");
    Ok(([(CONTENT_SECURITY_POLICY, policy)], page).into_response())
}

/// Of the form as it stands. Nothing is stored.
pub async fn preview(ui: Ui) -> Result {
    let template = templates::find(&ui.service, ui.grant, ui.field("template")).await?;
    let preview = match changes(&ui, &template) {
        Ok(changes) => preview_of(&ui, &changes.applied_to(template)).await,
        Err(problem) => Err(problem),
    };
    render(&PreviewPart { ui: &ui, preview })
}

/// The field `then` says what follows.
pub async fn save(mut ui: Ui) -> Result {
    let template = templates::find(&ui.service, ui.grant, ui.field("template")).await?;
    // Nobody publishes words of a colleague's that they have not seen.
    if ui.merge(fields_of(&template))? == Merged::WithOthers && ui.field("then") == "publish" {
        return Err(Problem::invalid("problem-unseen-changes"));
    }
    settings::name(&ui)?;
    let (id, changes) = (template.summary.id.to_string(), changes(&ui, &template)?);
    let edited = changes.clone().applied_to(template);
    let saved = templates::change(&ui.service, ui.grant, &id, changes).await?;
    match after_saving(&ui, saved, edited).await {
        Ok(answer) => Ok(answer),
        // The form is older than the draft by now, so the page is loaded anew.
        Err(problem) => {
            let lines = [Some(problem.words(ui.language)), problem.detail(ui.language).map(str::to_owned)];
            let lines = lines.into_iter().flatten().collect();
            ui.done(&format!("/templates/{id}"), Notice { lines, ..ui.t("draft-saved").into() }).await
        }
    }
}

async fn after_saving(ui: &Ui, saved: Summary, edited: stored::Template) -> Result {
    let page = format!("/templates/{}", saved.id);
    match ui.field("then") {
        "publish" => {
            templates::publish(&ui.service, ui.grant, &saved.id.to_string(), Some(saved.revision)).await?;
            ui.done(&page, ui.t("template-now-published")).await
        }
        "test" => {
            let Preview { subject, html, text, .. } =
                templates::preview(&ui.service, &edited, edited.samples.clone(), true).await?;
            let from = edited.draft.from.unwrap_or_else(|| compose::suggestion(ui).from);
            let email = compose::send_by_hand(ui, &from, subject.unwrap_or(saved.name), html, text).await?;
            ui.done(&format!("/emails/{email}"), ui.t("email-accepted")).await
        }
        "compare" => ui.done(&format!("{page}/versions"), ui.t("draft-saved")).await,
        _ => ui.done(&page, ui.t("draft-saved")).await,
    }
}
