//! A template's history: how the draft differs from a version, and going back to one.

use std::time::Duration;

use askama::Template;
use similar::{ChangeTag, TextDiff};
use synapsea_core::id::VersionId;

use crate::dashboard::edits::optional;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::fair::Flow;
use crate::message::template::Content;
use crate::store::templates::Summary;
use crate::templates;

const LINES_AROUND: usize = 2;

#[derive(Template)]
#[template(path = "dashboard/template_versions.html")]
struct HistoryPage<'a> {
    ui: &'a Ui,
    template: Summary,
    versions: Vec<VersionId>,
    /// The one that the draft is compared with.
    chosen: Option<VersionId>,
    differences: Vec<Difference>,
}

struct Difference {
    /// The phrase for the field.
    title: &'static str,
    /// Runs of changed lines, with their neighbours.
    passages: Vec<Vec<(ChangeTag, String)>>,
}

fn texts(content: Content) -> [(&'static str, String); 6] {
    [
        ("from", optional(content.from)),
        ("reply-to", content.reply_to.join("\n")),
        ("subject", optional(content.subject)),
        ("template-html", content.html),
        ("view-text", optional(content.text)),
        ("template-variables", serde_json::to_string_pretty(&content.variables).unwrap_or_default()),
    ]
}

fn differences(version: Content, draft: Content) -> Vec<Difference> {
    let mut differences = Vec::new();
    for ((title, old), (_, new)) in texts(version).into_iter().zip(texts(draft)) {
        let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
        let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_slices(&old, &new);
        let mut passages = Vec::new();
        for group in diff.grouped_ops(LINES_AROUND) {
            let lines = group.iter().flat_map(|operation| diff.iter_changes(operation));
            passages.push(lines.map(|line| (line.tag(), line.value().to_owned())).collect());
        }
        if !passages.is_empty() {
            differences.push(Difference { title, passages });
        }
    }
    differences
}

pub async fn show(ui: Ui) -> Result {
    let found = templates::find(&ui.service, ui.grant, ui.field("template")).await?;
    let (template, draft) = (found.summary, found.draft);
    let (chosen, mut found_differences) = (ui.parsed("version")?.or(template.version), Vec::new());
    if let Some(id) = chosen {
        let version = templates::version(&ui.service, &template, id).await?;
        found_differences = ui.service.compute(Flow::urgent(ui.project.id), || differences(version, draft)).await?;
    }
    let versions = templates::versions(&ui.service, &template).await?;
    render(&HistoryPage { ui: &ui, template, versions, chosen, differences: found_differences })
}

pub async fn restore(ui: Ui) -> Result {
    let id = templates::restore(&ui.service, ui.grant, ui.field("template"), ui.id("version")?, ui.parsed("revision")?)
        .await?;
    ui.done(&format!("/templates/{id}"), ui.t("version-restored")).await
}
