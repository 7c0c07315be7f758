//! A project's API keys, as Resend has them.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::id::{DomainId, KeyId};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field};
use super::output::{List, PageParams, Reference};
use super::problem::Reply;
use crate::accounts::keys;
use crate::store;
use crate::store::keys::Permission;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(create_key, list_keys)).routes(routes!(revoke_key))
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum KeyPermission {
    FullAccess,
    SendingAccess,
}

#[derive(Serialize, ToSchema)]
struct ApiKey {
    id: String,
    name: String,
    permission: KeyPermission,
    domain_id: Option<String>,
    /// How its token begins.
    prefix: String,
    created_at: Time,
    /// A member's address, or `operator` for the command line. Null for a key that version 0.1 made.
    created_by: Option<String>,
    /// It may lag by a minute.
    last_used_at: Option<Time>,
}

impl From<store::keys::ApiKey> for ApiKey {
    fn from(key: store::keys::ApiKey) -> Self {
        Self {
            id: key.id.to_string(),
            name: key.name.to_string(),
            permission: match key.permission {
                Permission::SendOnly => KeyPermission::SendingAccess,
                Permission::Full | Permission::Admin => KeyPermission::FullAccess,
            },
            domain_id: key.domain.map(|id| id.to_string()),
            prefix: key.prefix.to_string(),
            created_at: Time(key.id.created_at()),
            created_by: key.created_by.as_deref().map(str::to_owned),
            last_used_at: key.last_used_at().map(Time),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewKey {
    #[schema(example = "Production backend", min_length = 1, max_length = 100)]
    name: String,
    /// `full_access` if it is left out.
    permission: Option<KeyPermission>,
    /// With `sending_access`: the only domain that it may send from.
    #[schema(value_type = Option<String>)]
    domain_id: Option<DomainId>,
}

#[derive(Serialize, ToSchema)]
struct CreatedKey {
    object: &'static str,
    id: String,
    token: String,
}

/// Make a key
#[utoipa::path(post, path = "/api-keys", tag = "keys", request_body = NewKey,
    responses((status = OK, description = "Its token, shown this once", body = CreatedKey)))]
async fn create_key(Caller { service, grant, .. }: Caller, Input(new): Input<NewKey>) -> Reply<CreatedKey> {
    let permission = match new.permission {
        Some(KeyPermission::SendingAccess) => Permission::SendOnly,
        Some(KeyPermission::FullAccess) | None => Permission::Full,
    };
    let key =
        keys::create(&service.store.database, grant, &field("name", &new.name)?, permission, new.domain_id).await?;
    Ok(Json(CreatedKey { object: "api_key", id: key.id.to_string(), token: key.token }))
}

/// List keys
#[utoipa::path(get, path = "/api-keys", tag = "keys", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<ApiKey>)))]
async fn list_keys(
    Caller { service, grant, .. }: Caller,
    Params(page_params): Params<PageParams>,
) -> Reply<List<ApiKey>> {
    let all = keys::list(&service.store.database, grant).await?;
    let page = page_params.paging(|id: KeyId| id.0)?.select(all.into_iter(), |key| key.id.0);
    Ok(Json(page.map(ApiKey::from).into()))
}

/// Revoke a key
#[utoipa::path(delete, path = "/api-keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = OK, description = "Revoked", body = Reference)))]
async fn revoke_key(Caller { service, grant, .. }: Caller, Named(id): Named<KeyId>) -> Reply<Reference> {
    keys::revoke(&service.store, grant, id).await?;
    Ok(Reference::deleted("api_key", id))
}
