//! The stop-list.

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::id::SuppressionId;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::stop_list::{self, ImportOptions, Imported, Search, Separator, Upload};
use crate::store::Paging;
use crate::store::suppressions::{Entry, EntryFilter, Origin, Scope};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(add_suppression, list_suppressions, remove_suppressions))
        .routes(routes!(import_suppressions))
        .routes(routes!(export_suppressions))
        .routes(routes!(get_suppression, delete_suppression))
}

#[derive(Serialize, ToSchema)]
pub struct Suppression {
    object: &'static str,
    id: String,
    email: String,
    origin: Origin,
    /// Null if all mail is stopped; `*` for all list mail; else the one list.
    list: Option<String>,
    created_at: Time,
    expires_at: Option<Time>,
    /// The email that bounced or was complained of.
    email_id: Option<String>,
    /// The same, under Resend's name.
    source_id: Option<String>,
    reason: Option<String>,
    /// What the server said.
    reply: Option<String>,
}

impl From<Entry> for Suppression {
    fn from(entry: Entry) -> Self {
        Self {
            object: "suppression",
            id: entry.id.to_string(),
            email: entry.address,
            origin: entry.origin,
            list: (entry.scope != Scope::All).then(|| entry.scope.as_str().to_owned()),
            created_at: Time(entry.created_at),
            expires_at: entry.expires_at.map(Time),
            email_id: entry.email.map(|id| id.to_string()),
            source_id: entry.email.map(|id| id.to_string()),
            reason: entry.reason,
            reply: entry.reply,
        }
    }
}

const NOT_LISTED: Error = Error::NotFound("address on the stop-list");

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSuppression {
    #[schema(example = "anna@example.com")]
    email: String,
}

/// Stop all mail to an address
#[utoipa::path(post, path = "/suppressions", tag = "stop-list", request_body = NewSuppression,
    responses((status = OK, description = "Its entry; an earlier one keeps its evidence", body = Suppression)))]
async fn add_suppression(caller: Caller, Input(new): Input<NewSuppression>) -> Reply<Suppression> {
    stop_list::add(&caller.service, caller.grant, field("email", new.email.trim())?).await?;
    get_suppression(caller, Named(new.email)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filters {
    /// The start of an address, or `@` and a domain.
    search: Option<String>,
    domain: Option<String>,
    origin: Option<Origin>,
    /// Only entries made at or after this time.
    since: Option<Time>,
    /// Only entries made before this time.
    until: Option<Time>,
}

impl From<Filters> for Search {
    fn from(Filters { search, domain, origin, since, until }: Filters) -> Self {
        // No address has a space, so this was a `+` that the caller did not escape.
        let text = search.map(|text| text.trim().replace(' ', "+"));
        Self { is_loose: false, text, domain, origin, since: since.map(|time| time.0), until: until.map(|time| time.0) }
    }
}

/// Search the stop-list
///
/// Unsubscribes are left out unless `origin` asks for them.
#[utoipa::path(get, path = "/suppressions", tag = "stop-list", params(PageParams, Filters),
    responses((status = OK, description = "Newest first", body = List<Suppression>)))]
async fn list_suppressions(
    Caller { service, grant, .. }: Caller,
    Params(page_params): Params<PageParams>,
    Params(filters): Params<Filters>,
) -> Reply<List<Suppression>> {
    let paging = page_params.paging(|id: SuppressionId| id.0)?;
    let page = stop_list::find(&service, grant, &filters.into(), paging).await?;
    Ok(Json(page.map(Suppression::from).into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Removal {
    domain: Option<String>,
    /// `bounce` if left out, so that complaints are removed only on purpose.
    origin: Option<Origin>,
    since: Option<Time>,
    until: Option<Time>,
}

#[derive(Serialize, ToSchema)]
struct Removed {
    removed: u64,
}

/// Remove entries in bulk
///
/// For the day a provider wrongly says that everyone is unknown. It needs `domain`, `since` or `until`.
#[utoipa::path(delete, path = "/suppressions", tag = "stop-list", params(Removal),
    responses((status = OK, description = "How many were removed", body = Removed)))]
async fn remove_suppressions(
    Caller { service, grant, .. }: Caller,
    Params(removal): Params<Removal>,
) -> Reply<Removed> {
    let Removal { domain, origin, since, until } = removal;
    // An unset shell variable must not widen the removal to every domain.
    if domain.as_ref().is_some_and(|domain| domain.trim().is_empty()) {
        return Err(Problem::invalid("`domain` is empty; name one, or leave it out to mean all"));
    }
    let filters = Filters { search: None, domain, origin: origin.or(Some(Origin::Bounce)), since, until };
    Ok(Json(Removed { removed: stop_list::remove(&service, grant, &filters.into()).await? }))
}

/// Import addresses
///
/// The body is a plain list, another provider's CSV or an export, of up to 256 MB; or a workbook of up to 32 MB.
#[utoipa::path(post, path = "/suppressions/import", tag = "stop-list", params(ImportOptions),
    request_body(content = String, content_type = "text/csv"),
    responses((status = OK, description = "What became of the rows", body = Imported)))]
async fn import_suppressions(
    Caller { service, grant, .. }: Caller,
    Params(options): Params<ImportOptions>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Imported> {
    if headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        return Err(Problem::invalid("send the file itself as the body, not a form: curl --data-binary @list.csv"));
    }
    let upload = Upload::receive(&service, body).await?;
    Ok(Json(stop_list::import(service, grant, upload, options).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Layout {
    /// Excel in Russian, German and many other languages wants `semicolon`.
    #[serde(default)]
    #[param(inline)]
    separator: Separator,
}

/// Export the stop-list
///
/// Unsubscribes are included. The file is safe to open in a spreadsheet, and can be imported again.
#[utoipa::path(get, path = "/suppressions/export", tag = "stop-list", params(Filters, Layout),
    responses((status = OK, description = "Oldest first", body = String, content_type = "text/csv")))]
async fn export_suppressions(
    caller: Caller,
    Params(filters): Params<Filters>,
    Params(layout): Params<Layout>,
) -> Result<Response, Problem> {
    Ok(stop_list::export(caller.service, caller.grant, &filters.into(), layout.separator).await?)
}

/// Find out why an address is stop-listed
#[utoipa::path(get, path = "/suppressions/{email}", tag = "stop-list",
    params(("email" = String, Path, description = "The address, or the id of its entry")),
    responses((status = OK, description = "The entry that stops the most", body = Suppression)))]
async fn get_suppression(caller: Caller, Named(name): Named<String>) -> Reply<Suppression> {
    Ok(Json(widest_entry(&caller, &name).await?.1.into()))
}

/// Take an address off the stop-list
///
/// Its unsubscribes stay.
#[utoipa::path(delete, path = "/suppressions/{email}", tag = "stop-list",
    params(("email" = String, Path, description = "The address, or the id of its entry")),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_suppression(caller: Caller, Named(name): Named<String>) -> Reply<Reference> {
    let (filter, entry) = widest_entry(&caller, &name).await?;
    stop_list::lift(&caller.service, caller.grant, &filter).await?;
    Ok(Reference::deleted("suppression", entry.id))
}

/// What finds all the entries of the named address, and the one of them that stops the most.
async fn widest_entry(Caller { service, project, .. }: &Caller, name: &str) -> Result<(EntryFilter, Entry), Error> {
    let address = match name.parse::<SuppressionId>() {
        Ok(id) => {
            let entry = service.store.suppression(*project, id).await?;
            entry.filter(|entry| entry.origin != Origin::Unsubscribe).ok_or(NOT_LISTED)?.address
        }
        Err(_) => name.trim().to_owned(),
    };
    let filter = EntryFilter::of(&Address::parse(&address).or(Err(NOT_LISTED))?);
    let entries = service.store.suppressions(*project, &filter, Paging::newest(100)).await?.items;
    let widest = entries.into_iter().min_by_key(|entry| (entry.scope != Scope::All, entry.scope != Scope::AllLists));
    Ok((filter, widest.ok_or(NOT_LISTED)?))
}
