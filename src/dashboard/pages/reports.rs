//! Bounces and complaints that matched no email, and so changed nothing.

use askama::Template;
use synapsea_core::verdict::Verdict;

use crate::dashboard::listing::Pager;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::store::reports::UnmatchedReport;

const MOST_SHOWN: usize = 8 * 1024;

#[derive(Template)]
#[template(path = "dashboard/reports.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    reports: Vec<UnmatchedReport>,
    pager: Pager,
}

fn start_of(report: &UnmatchedReport) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&report.content[..report.content.len().min(MOST_SHOWN)])
}

fn verdict_of(report: &UnmatchedReport) -> Verdict {
    report.verdict.parse().unwrap_or(Verdict::None)
}

pub async fn list(ui: Ui) -> Result {
    let paging = ui.paging()?;
    let page = ui.store().unmatched_reports(ui.project.id, paging).await?;
    render(&ListPage { ui: &ui, pager: ui.pager(paging, &page, |report| report.id.0), reports: page.items })
}
