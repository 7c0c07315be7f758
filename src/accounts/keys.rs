//! API keys. A key's text is given out once, by the operation that makes it.

use synapsea_core::id::KeyId;

use super::Name;
use crate::error::{Error, Result};
use crate::grant::{Action, Grant};
use crate::keyring::random_text;
use crate::store::projects::{ApiKey, NO_PROJECT, Permission};
use crate::store::{Database, Store};

/// The project's and, for those who may administer, the admin keys.
pub async fn list(database: &Database, grant: Grant) -> Result<Vec<ApiKey>> {
    let mut keys = database.keys(grant.may(Action::Manage)?).await?;
    if grant.may(Action::Administer).is_ok() {
        keys.extend(database.keys(NO_PROJECT).await?);
    }
    Ok(keys)
}

pub async fn create(database: &Database, grant: Grant, name: &Name, permission: Permission) -> Result<String> {
    let project = match permission {
        Permission::Admin => grant.may(Action::Administer).map(|_| NO_PROJECT)?,
        Permission::Full | Permission::SendOnly => grant.may(Action::Manage)?,
    };
    let key = format!("syn_{}", random_text());
    database.add_key(project, name.as_str(), permission, &key).await?;
    tracing::info!(%project, actor = %grant.actor, %permission, "a key was made");
    Ok(key)
}

/// The first project's key for `serve --dev`. It is derived from the secret key, so it is the same at every start
/// although only its hash is stored.
pub async fn for_development(store: &Store) -> Result<String> {
    let derived = store.keyring.secret_key.derive("development key");
    let key = format!("syn_{}", data_encoding::BASE32_DNSSEC.encode(&derived[..20]));
    let project = store.database.first_project().await?;
    store.database.add_key(project.id, "development", Permission::Full, &key).await?;
    Ok(key)
}

pub async fn revoke(store: &Store, grant: Grant, key: KeyId) -> Result<()> {
    let found = list(&store.database, grant).await?.into_iter().find(|known| known.id == key);
    store.revoke_key(found.ok_or(Error::NotFound("key"))?.project, key).await?;
    tracing::info!(%key, actor = %grant.actor, "a key was revoked");
    Ok(())
}
