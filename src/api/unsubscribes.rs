//! Who has left which list. An unsubscribe is a stop-list entry that stops one list only.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::id::SuppressionId;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field};
use super::output::{List, PageParams, Reference};
use super::problem::Reply;
use crate::error::Error;
use crate::stop_list;
use crate::store::Paging;
use crate::store::suppressions::{Entry, EntryFilter, Origin, Scope};

pub fn paths() -> Paths {
    Paths::new().routes(routes!(add_unsubscribe, list_unsubscribes)).routes(routes!(undo_unsubscribe))
}

#[derive(Serialize, ToSchema)]
struct Unsubscribe {
    object: &'static str,
    id: String,
    email: String,
    list: String,
    created_at: Time,
    /// The email whose link was used.
    email_id: Option<String>,
}

impl From<Entry> for Unsubscribe {
    fn from(entry: Entry) -> Self {
        Self {
            object: "unsubscribe",
            id: entry.id.to_string(),
            email: entry.address,
            list: entry.scope.as_str().to_owned(),
            created_at: Time(entry.created_at),
            email_id: entry.email.map(|id| id.to_string()),
        }
    }
}

fn filter(address: Option<Address>, list: Option<String>) -> EntryFilter {
    EntryFilter {
        address_key: address.as_ref().map(Address::key),
        origin: Some(Origin::Unsubscribe),
        scope: list.map(Scope::from),
        ..EntryFilter::default()
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUnsubscribe {
    #[schema(example = "anna@example.com")]
    email: String,
    /// A list's name, or `*` for all mail that has one.
    #[schema(example = "news")]
    list: String,
}

/// Unsubscribe an address
///
/// It makes no event.
#[utoipa::path(post, path = "/unsubscribes", tag = "stop-list", request_body = NewUnsubscribe,
    responses((status = OK, description = "The entry, which may have been there before", body = Unsubscribe)))]
async fn add_unsubscribe(
    Caller { service, grant, .. }: Caller,
    Input(new): Input<NewUnsubscribe>,
) -> Reply<Unsubscribe> {
    Ok(Json(stop_list::unsubscribe(&service, grant, field("email", new.email.trim())?, new.list).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filters {
    email: Option<String>,
    list: Option<String>,
}

/// List unsubscribes
#[utoipa::path(get, path = "/unsubscribes", tag = "stop-list", params(PageParams, Filters),
    responses((status = OK, description = "Newest first", body = List<Unsubscribe>)))]
async fn list_unsubscribes(
    Caller { service, project, .. }: Caller,
    Params(page_params): Params<PageParams>,
    Params(Filters { email, list }): Params<Filters>,
) -> Reply<List<Unsubscribe>> {
    let address = email.map(|email| field("email", email.trim())).transpose()?;
    let paging = page_params.paging(|id: SuppressionId| id.0)?;
    let page = service.store.suppressions(project, &filter(address, list), paging).await?;
    Ok(Json(page.map(Unsubscribe::from).into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Undo {
    /// Every list if left out.
    list: Option<String>,
}

/// Undo an unsubscribe
#[utoipa::path(delete, path = "/unsubscribes/{email}", tag = "stop-list", params(("email" = String, Path), Undo),
    responses((status = OK, description = "The address gets the list again", body = Reference)))]
async fn undo_unsubscribe(
    Caller { service, grant, project }: Caller,
    Named(email): Named<String>,
    Params(Undo { list }): Params<Undo>,
) -> Reply<Reference> {
    const UNKNOWN: Error = Error::NotFound("unsubscribe");
    let address = Address::parse(email.trim()).or(Err(UNKNOWN))?;
    let filter = filter(Some(address), list);
    let newest = service.store.suppressions(project, &filter, Paging::newest(1)).await?.items.pop().ok_or(UNKNOWN)?;
    stop_list::lift(&service, grant, &filter).await?;
    Ok(Reference::deleted("unsubscribe", newest.id))
}
