//! Bounces and complaints that matched no email, and so changed nothing.

use askama::Template;
use mail_parser::{MessageParser, MimeHeaders, PartType};
use synapsea_core::id::ReportId;
use synapsea_core::verdict::Verdict;

use crate::dashboard::listing::Pager;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
use crate::message::plain_text;
use crate::net::download::download;
use crate::store::reports::{KEPT_BYTES, UnmatchedReport};

#[derive(Template)]
#[template(path = "dashboard/reports.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    reports: Vec<UnmatchedReport>,
    pager: Pager,
}

/// Each part that is text, decoded. HTML keeps its links, since a provider's confirmation is one.
fn text_of(report: &UnmatchedReport) -> String {
    let Some(message) = MessageParser::default().parse(&report.content) else { return String::new() };
    let mut texts =
        Vec::from_iter(message.from().and_then(|from| from.first()?.address()).map(|from| format!("From: {from}")));
    for part in &message.parts {
        match &part.body {
            PartType::Text(text) => texts.push(text.to_string()),
            PartType::Html(html) => texts.extend(plain_text::from_html(html).ok()),
            // The status of a delivery, or the fields of a complaint.
            PartType::Binary(bytes) | PartType::InlineBinary(bytes)
                if part.content_type().is_some_and(|kind| kind.ctype() == "message") =>
            {
                texts.push(String::from_utf8_lossy(bytes).into_owned());
            }
            PartType::Message(returned) => {
                texts.extend(returned.subject().map(|subject| format!("Subject: {subject}")));
            }
            _ => {}
        }
    }
    texts.join("\n\n")
}

fn verdict_of(report: &UnmatchedReport) -> Verdict {
    report.verdict.parse().unwrap_or(Verdict::None)
}

pub async fn list(ui: Ui) -> Result {
    let paging = ui.paging()?;
    let page = ui.store().unmatched_reports(ui.project.id, paging).await?;
    render(&ListPage { ui: &ui, pager: ui.pager(paging, &page, |report| report.id.0), reports: page.items })
}

pub async fn download_one(ui: Ui) -> Result {
    let id: ReportId = ui.id("report")?;
    let report = ui.store().unmatched_report(ui.project.id, id).await?.ok_or(Problem::NOT_FOUND)?;
    Ok(download(&format!("{id}.eml"), report.content))
}
