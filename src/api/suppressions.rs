//! The stop-list.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::id::SuppressionId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field};
use super::output::{List, Reference, Window};
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::store::Paging;
use crate::store::suppressions::{Entry, EntryFilter, NewEntry, Origin, SIMULATOR_DOMAIN, Scope};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_suppression, list_suppressions))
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
            created_at: Time(entry.id.created_at()),
            expires_at: entry.expires_at.map(Time),
            email_id: entry.email.map(|id| id.to_string()),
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
    let address: Address = field("email", new.email.trim())?;
    if address.domain().as_str() == SIMULATOR_DOMAIN {
        return Err(Problem::invalid("`email` is one of the simulator's addresses, which are never stop-listed"));
    }
    caller.service.store.suppress(&[NewEntry::new(caller.project, address, Origin::Manual, Scope::All)]).await?;
    get_suppression(caller, Named(new.email)).await
}

/// List the stop-list
#[utoipa::path(get, path = "/suppressions", tag = "stop-list", params(Window),
    responses((status = OK, description = "Newest first", body = List<Suppression>)))]
async fn list_suppressions(caller: Caller, Params(window): Params<Window>) -> Reply<List<Suppression>> {
    let paging = window.paging(|id: SuppressionId| id.0)?;
    let page = caller.service.store.suppressions(caller.project, &EntryFilter::default(), paging).await?;
    Ok(Json(page.map(Suppression::from).into()))
}

/// Find out why an address is stop-listed
#[utoipa::path(get, path = "/suppressions/{email}", tag = "stop-list", params(("email" = String, Path)),
    responses((status = OK, description = "The entry that stops the most", body = Suppression)))]
async fn get_suppression(Caller { service, project }: Caller, Named(email): Named<String>) -> Reply<Suppression> {
    let address = Address::parse(email.trim()).or(Err(NOT_LISTED))?;
    let entries = service.store.suppressions(project, &EntryFilter::of(&address), Paging::newest(100)).await?.items;
    let widest = entries.into_iter().min_by_key(|entry| (entry.scope != Scope::All, entry.scope != Scope::AllLists));
    Ok(Json(widest.ok_or(NOT_LISTED)?.into()))
}

/// Take an address off the stop-list
///
/// Its unsubscribes stay.
#[utoipa::path(delete, path = "/suppressions/{email}", tag = "stop-list", params(("email" = String, Path)),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_suppression(Caller { service, project }: Caller, Named(email): Named<String>) -> Reply<Reference> {
    let address = Address::parse(email.trim()).or(Err(NOT_LISTED))?;
    match service.store.unsuppress(project, &EntryFilter::of(&address), None, None).await? {
        0 => Err(NOT_LISTED.into()),
        _ => Ok(Reference::deleted("suppression", address)),
    }
}
