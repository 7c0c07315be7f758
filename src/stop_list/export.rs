//! The stop-list as a CSV download, read a page at a time. If the database fails midway the transfer breaks off, so
//! a part of the list never passes for the whole.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use synapsea_core::id::ProjectId;
use synapsea_core::import::EXPORT_HEADINGS;
use synapsea_core::spreadsheet::{header, write_rows};

use super::Search;
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::service::Service;
use crate::store::Paging;
use crate::store::suppressions::{Entry, EntryFilter};

const PAGE: usize = 1000;

/// Excel splits a file at the one that its language uses.
#[derive(Debug, Clone, Copy, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Separator {
    #[default]
    Comma = b',',
    Semicolon = b';',
}

/// Oldest first, and with the unsubscribes unless `search` names another origin.
pub async fn export(service: Arc<Service>, grant: Grant, search: &Search, separator: Separator) -> Result<Response> {
    let project = grant.may(Action::Manage)?;
    let filter = EntryFilter { with_unsubscribes: true, ..search.filter()? };
    let start = search.within(Paging { before: Some(0), ..Paging::newest(PAGE) });
    // Read before the status is sent, so that a database that is down gives a proper error.
    let (rows, next) = page(&service, project, &filter, start, separator).await?;
    let rest = stream::try_unfold((service, filter, next), move |(service, filter, next)| async move {
        let Some(paging) = next else { return Result::Ok(None) };
        let (rows, next) = page(&service, project, &filter, paging, separator).await?;
        Ok(Some((rows, (service, filter, next))))
    });
    let headers =
        [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=\"stop-list.csv\"")];
    Ok((
        headers,
        Body::from_stream(
            stream::iter([Ok([header(&EXPORT_HEADINGS, separator as u8).as_bytes(), &rows].concat())]).chain(rest),
        ),
    )
        .into_response())
}

/// Its rows, and the page after it.
async fn page(
    service: &Service,
    project: ProjectId,
    filter: &EntryFilter,
    paging: Paging,
    separator: Separator,
) -> Result<(Vec<u8>, Option<Paging>)> {
    let page = service.store.suppressions(project, filter, paging).await?;
    let csv = write_rows(page.items.iter().rev().map(cells_of), separator as u8).map_err(Error::ours)?;
    let newest = page.items.first().filter(|_| page.has_more);
    Ok((csv, newest.map(|entry| Paging { before: Some(entry.id.0), ..paging })))
}

fn cells_of(entry: &Entry) -> [String; 8] {
    let time = |time: Timestamp| format!("{time:.0}");
    [
        entry.address.clone(),
        <&str>::from(entry.origin).to_owned(),
        entry.scope.as_str().to_owned(),
        time(entry.created_at),
        entry.expires_at.map(time).unwrap_or_default(),
        entry.email.map(|id| id.to_string()).unwrap_or_default(),
        entry.reason.clone().unwrap_or_default(),
        entry.reply.clone().unwrap_or_default(),
    ]
}
