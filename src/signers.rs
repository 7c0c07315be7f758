//! The domains' DKIM keys, unsealed and parsed. That takes longer than signing with one.

use std::sync::Arc;

use moka::sync::Cache;
use synapsea_core::id::DomainId;

use crate::keyring::Keyring;
use crate::message::dkim::{Coverage, Signer};
use crate::store::domains::Domain;

pub struct Signers(Cache<(DomainId, String, Coverage), Arc<Signer>>);

impl Default for Signers {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

impl Signers {
    /// `None` if the stored key is damaged.
    pub fn of(&self, domain: &Domain, coverage: Coverage, keyring: &Keyring) -> Option<Arc<Signer>> {
        self.0.optionally_get_with((domain.id, domain.key.selector.clone(), coverage), || {
            let private_key = keyring.open(domain.id.0, &domain.sealed_private_key).ok()?;
            Signer::new(domain.name.as_str(), &domain.key.selector, &private_key, coverage).ok().map(Arc::new)
        })
    }
}
