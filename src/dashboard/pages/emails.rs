//! The list of emails, and searching it.

use askama::Template;
use jiff::Timestamp;
use strum::IntoEnumIterator;
use synapsea_core::measure::Measure;
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

use super::compose::{self, Suggestion};
use super::figures::GROUP_FILTERS;
use crate::dashboard::listing::Pager;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::sending::search;
use crate::store::emails::Email;
use crate::store::search::{EmailFilter, Found};

#[derive(Template)]
#[template(path = "dashboard/emails.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    rows: Vec<Row<'a>>,
    /// How far a search has got, if it has stopped before the page was full.
    searched_to: Option<Timestamp>,
    pager: Pager,
    suggestion: Suggestion,
}

struct Row<'a> {
    email: &'a Email,
    address: &'a str,
    /// How many more recipients the row stands for.
    others: usize,
    statuses: Vec<(Status, usize)>,
}

impl ListPage<'_> {
    /// The filters that a link from a report has set: each field, its value, and the value's name.
    fn report_filters(&self) -> Vec<(&'static str, &str, String)> {
        let measure = self.ui.field("counted_as").parse::<Measure>().ok();
        let measure =
            measure.map(|measure| ("counted_as", measure.into(), self.ui.word("measure", measure).to_string()));
        let groups = GROUP_FILTERS.map(|(name, _)| (name, self.ui.raw_field(name), self.ui.raw_field(name).to_owned()));
        measure.into_iter().chain(groups).filter(|(_, value, _)| !value.is_empty()).collect()
    }

    fn time_kind(&self) -> &'static str {
        if self.ui.field("since").contains('T') { "datetime-local" } else { "date" }
    }
}

/// A filter on recipients gives a row for each, so that a report's number is the length of its list.
fn rows<'a>(found: &'a Found, filter: &EmailFilter) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for item in &found.page.items {
        let (email, mut matches) = (&item.email, item.recipients.iter().filter(|one| found.matches.contains(&one.id)));
        if filter.is_about_recipients() {
            rows.extend(matches.map(|one| Row {
                email,
                address: &one.address,
                others: 0,
                statuses: vec![(one.shown_status(), 1)],
            }));
        } else if let Some(first) = matches.next().or(item.recipients.first()) {
            let mut statuses = item.statuses();
            statuses.sort_by_key(|&(status, _)| status != first.shown_status());
            rows.push(Row { email, address: &first.address, others: item.recipients.len() - 1, statuses });
        }
    }
    rows
}

pub async fn list(AnyRole(ui): AnyRole) -> Result {
    let groups = GROUP_FILTERS.map(|(name, dimension)| (dimension, ui.raw_field(name).to_owned()));
    let mut filter = EmailFilter {
        tag: ui.parsed("tag")?,
        status: ui.parsed("status")?,
        counted_as: ui.parsed("counted_as")?,
        groups: groups.into_iter().filter(|(_, key)| !key.is_empty()).collect(),
        ..EmailFilter::default()
    };
    search::narrow(&ui.service, ui.grant, &mut filter, ui.field("q")).await?;
    let paging = ui.paging()?;
    let found = search::find(&ui.service, ui.grant, &filter, paging).await?;
    let mut pager = ui.pager(paging, &found.page, |found| found.email.id.0);
    match found.stopped_at {
        Some(id) if paging.before.is_some() => pager.newer = Some(ui.link_with("before", id.0)),
        Some(id) => pager.older = Some(ui.link_with("after", id.0)),
        None => {}
    }
    let searched_to = found.stopped_at.map(|id| id.created_at());
    render(&ListPage { ui: &ui, rows: rows(&found, &filter), searched_to, pager, suggestion: compose::suggestion(&ui) })
}
