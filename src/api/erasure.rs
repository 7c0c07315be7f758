//! Erasing the history of an address.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Named, field};
use super::problem::Reply;
use crate::sending::emails;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(erase_recipient))
}

#[derive(Serialize, ToSchema)]
struct Erasure {
    object: &'static str,
    email: String,
    /// The emails from which the address was erased.
    erased: usize,
    /// The emails that were left whole, because they are still to be sent or have a webhook waiting. Ask again later.
    pending: usize,
}

/// Erase the history of an address
///
/// The emails sent to it go, with their events and webhook attempts. An email with other recipients stays for them,
/// without this address and without its body. A stop-list entry stays, without its evidence.
#[utoipa::path(delete, path = "/recipients/{email}", tag = "emails", params(("email" = String, Path)),
    responses((status = OK, description = "What was erased, and what has to wait", body = Erasure)))]
async fn erase_recipient(Caller { service, grant, .. }: Caller, Named(email): Named<String>) -> Reply<Erasure> {
    let done = emails::erase(&service, grant, &field("email", email.trim())?).await?;
    Ok(Json(Erasure { object: "erasure", email, erased: done.erased, pending: done.pending }))
}
