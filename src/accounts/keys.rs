//! API keys. A key's token is given out once, by the operation that makes it.

use synapsea_core::id::{DomainId, KeyId};

use super::Name;
use crate::error::{Error, Result};
use crate::grant::{Action, Actor, Grant};
use crate::keyring::random_text;
use crate::store::NO_PROJECT;
use crate::store::keys::{ApiKey, KeyAddition, MAX_KEYS, NewKey, Permission};
use crate::store::{Database, Store};

pub struct CreatedKey {
    pub id: KeyId,
    pub token: String,
}

/// The project's and, for those who may administer, the admin keys.
pub async fn list(database: &Database, grant: Grant) -> Result<Vec<ApiKey>> {
    let mut keys = database.keys(grant.may(Action::Manage)?).await?;
    if grant.allows(Action::Administer) {
        keys.extend(database.keys(NO_PROJECT).await?);
    }
    Ok(keys)
}

/// With `domain`, it sends only from that one.
pub async fn create(
    database: &Database,
    grant: Grant,
    name: &Name,
    permission: Permission,
    domain: Option<DomainId>,
) -> Result<CreatedKey> {
    let project = match permission {
        Permission::Admin => grant.may(Action::Administer).map(|_| NO_PROJECT)?,
        Permission::Full | Permission::SendOnly => grant.may(Action::Manage)?,
    };
    if let Some(id) = domain {
        if permission != Permission::SendOnly {
            return Err(Error::invalid(
                "domain_id",
                "needs the permission `sending_access`: any other key can make keys",
            ));
        }
        if database.domains(Some(project)).await?.iter().all(|domain| domain.id != id) {
            return Err(Error::invalid("domain_id", "is not one of this project's domains"));
        }
    }
    let token = format!("syn_{}", random_text());
    let id =
        add(database, grant.actor, NewKey { project, name: name.as_str(), permission, domain, token: &token }).await?;
    Ok(CreatedKey { id, token })
}

async fn add(database: &Database, by: Actor, key: NewKey<'_>) -> Result<KeyId> {
    match database.add_key(by, key).await? {
        KeyAddition::Added(id) => Ok(id),
        KeyAddition::TooMany => Err(Error::Conflict(format!("a project can have {MAX_KEYS} keys; revoke one first"))),
        KeyAddition::MakerGone => Err(Error::Forbidden),
    }
}

/// The key of `serve --dev`. Unless it is preset, it is derived from the secret key, so it is the same at every start
/// although only its hash is stored.
pub fn development_token(store: &Store, preset: Option<&str>) -> String {
    let derived = store.keyring.derive("development key");
    preset.map_or_else(|| format!("syn_{}", data_encoding::BASE32_DNSSEC.encode(&derived[..20])), str::to_owned)
}

/// Makes that key open the first project.
pub async fn add_for_development(store: &Store, preset: Option<&str>) -> Result<()> {
    let (project, token) = (store.database.first_project().await?.id, development_token(store, preset));
    let key = NewKey { project, name: "development", permission: Permission::Full, domain: None, token: &token };
    add(&store.database, Actor::Operator, key).await?;
    Ok(())
}

pub async fn revoke(store: &Store, grant: Grant, key: KeyId) -> Result<()> {
    let found = list(&store.database, grant).await?.into_iter().find(|known| known.id == key);
    Ok(store.revoke_key(grant.actor, &found.ok_or(Error::NotFound("key"))?).await?)
}
