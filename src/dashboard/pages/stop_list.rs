//! The stop-list: who is on it and on what evidence, and the ways on and off it.

use askama::Template;
use axum::body::Body;
use strum::IntoEnumIterator;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::id::EmailId;
use synapsea_core::verdict::Reason;

use crate::dashboard::listing::Pager;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{AnyRole, Ui, render};
use crate::stop_list::{self, ImportOptions, Imported, Origins, Search, Upload};
use crate::store::Paging;
use crate::store::suppressions::{Entry, EntryFilter, Origin, Scope};

const SKIPPED_SHOWN: usize = 5000;

#[derive(Template)]
#[template(path = "dashboard/stop_list.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    entries: Vec<Entry>,
    kept_emails: Vec<EmailId>,
    pager: Pager,
}

fn reason_of(entry: &Entry) -> Option<Reason> {
    entry.reason.as_deref()?.parse().ok()
}

fn address(ui: &Ui) -> Result<Address> {
    Address::parse(ui.field("address")).map_err(|_| Problem::invalid("problem-address"))
}

fn domain(text: &str) -> Option<String> {
    DomainName::parse(text.trim_start_matches('@')).ok().map(|name| name.to_string())
}

/// From the list's filters.
fn search(ui: &Ui) -> Result<Search> {
    let Paging { since, until, .. } = ui.paging()?;
    // The times come in the wrong order as people change one and then the other.
    let until = until.map(|until| until.max(since.unwrap_or(until)));
    Ok(Search { text: ui.parsed("q")?, is_loose: true, domain: None, origin: ui.parsed("origin")?, since, until })
}

pub async fn list(AnyRole(ui): AnyRole) -> Result {
    let paging = ui.paging()?;
    let page = stop_list::find_all(&ui.service, ui.grant, &search(&ui)?, paging).await?;
    let emails: Vec<EmailId> = page.items.iter().filter_map(|entry| entry.email).collect();
    let kept_emails = ui.store().kept_emails(ui.project.id, &emails).await?;
    render(&ListPage { ui: &ui, pager: ui.pager(paging, &page, |entry| entry.id.0), entries: page.items, kept_emails })
}

pub async fn add(ui: Ui) -> Result {
    let address = address(&ui)?;
    let filter = EntryFilter { scope: Some(Scope::All), ..EntryFilter::of(&address) };
    let before = ui.store().suppressions(ui.project.id, &filter, Paging::newest(1)).await?.items.pop();
    stop_list::add(&ui.service, ui.grant, address).await?;
    let news = match before {
        None => "address-added",
        Some(entry) if entry.origin == Origin::Bounce || entry.expires_at.is_some() => "address-now-manual",
        Some(_) => "address-already-listed",
    };
    ui.done("/stop-list", ui.t(news)).await
}

/// Removes the one entry, so that forgiving a bounce does not undo an unsubscribe.
pub async fn remove(AnyRole(ui): AnyRole) -> Result {
    let scope = Some(ui.raw_field("scope").to_owned().into());
    let filter = EntryFilter { scope, with_unsubscribes: true, ..EntryFilter::of(&address(&ui)?) };
    let removed = stop_list::lift(&ui.service, ui.grant, &filter).await?;
    ui.done("/stop-list", ui.t("addresses-removed").count(removed as i64)).await
}

/// For the day when a provider says that everyone is unknown. Complaints and unsubscribes stay.
pub async fn remove_domain(ui: Ui) -> Result {
    let domain = Some(domain(ui.field("domain")).ok_or(Problem::invalid("problem-domain"))?);
    let Paging { since, until, .. } = ui.paging()?;
    let search = Search { domain, origin: Some(Origin::Bounce), since, until, ..Search::default() };
    let removed = stop_list::remove(&ui.service, ui.grant, &search).await?;
    ui.done("/stop-list", ui.t("addresses-removed").count(removed as i64)).await
}

#[derive(Template)]
#[template(path = "dashboard/import_preview.html")]
struct Preview<'a> {
    ui: &'a Ui,
    imported: Imported,
}

impl Preview<'_> {
    fn origins(&self) -> impl Iterator<Item = (Origin, i64)> {
        let Origins { bounce, complaint, manual, unsubscribe } = self.imported.origins;
        let counts = Origin::iter().zip([bounce, complaint, manual, unsubscribe]);
        counts.filter(|&(_, count)| count > 0).map(|(origin, count)| (origin, count as i64))
    }
}

/// The script sends the file as the whole body: first for the preview, whose button then sends it again.
pub async fn import(ui: Ui, file: Body) -> Result {
    let upload = Upload::receive(&ui.service, file).await?;
    let dry_run = ui.field("confirmed").is_empty();
    let options = ImportOptions {
        column: ui.parsed("column")?,
        sheet: ui.parsed("sheet")?,
        origin: ui.parsed("origin")?,
        list: ui.parsed("list")?,
        dry_run,
    };
    let imported = stop_list::import(ui.service.clone(), ui.grant, upload, options).await?;
    if dry_run {
        return render(&Preview { ui: &ui, imported });
    }
    ui.done("/stop-list", ui.t("addresses-imported").count(imported.added as i64)).await
}

pub async fn export(ui: Ui) -> Result {
    Ok(stop_list::export(ui.service.clone(), ui.grant, &search(&ui)?, ui.separator()).await?)
}
