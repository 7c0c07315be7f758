//! Sending domains, their DKIM keys and their latest DNS check.

use std::sync::OnceLock;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::{DomainId, ProjectId};

use super::sql::sql;
use super::{Database, Error, Result, Store};
use crate::message::dkim::{KeyPair, Signer};
use crate::net::records::Checked;

pub struct Domain {
    pub id: DomainId,
    pub project: ProjectId,
    pub name: DomainName,
    pub selector: String,
    pub public_key: String,
    pub verified: bool,
    pub open_tracking: bool,
    pub click_tracking: bool,
    sealed_private_key: Vec<u8>,
    /// Parsing a key takes longer than signing with it.
    signer: OnceLock<Option<Signer>>,
}

impl Domain {
    /// Where its DKIM record is published.
    pub fn dkim_name(&self) -> String {
        format!("{}._domainkey.{}", self.selector, self.name)
    }
}

pub struct LastCheck {
    pub at: Timestamp,
    pub records: Vec<Checked>,
}

impl Database {
    /// Of all projects.
    pub async fn domains(&self) -> Result<Vec<Domain>> {
        let query = sql!(
            "SELECT id, project_id, name, selector, public_key, verified, open_tracking, click_tracking,
                sealed_private_key FROM domains"
        );
        let domains = self.all(query, |row| {
            Ok(Domain {
                id: row.read()?,
                project: row.read()?,
                name: DomainName::parse(&row.read::<String>()?).map_err(|_| Error::unreadable("a domain name"))?,
                selector: row.read()?,
                public_key: row.read()?,
                verified: row.read()?,
                open_tracking: row.read()?,
                click_tracking: row.read()?,
                sealed_private_key: row.read()?,
                signer: OnceLock::new(),
            })
        });
        domains.await
    }
}

impl Store {
    /// `None` if the stored key is damaged.
    pub fn signer_of<'a>(&self, domain: &'a Domain) -> Option<&'a Signer> {
        let load = || {
            let private_key = self.keyring.open(domain.id.0, &domain.sealed_private_key).ok()?;
            Signer::new(domain.name.as_str(), &domain.selector, &private_key).ok()
        };
        domain.signer.get_or_init(load).as_ref()
    }

    /// `None` if the project has this domain already.
    pub async fn add_domain(
        &self,
        project: ProjectId,
        name: &DomainName,
        selector: &str,
        key: &KeyPair,
    ) -> Result<Option<DomainId>> {
        let id = DomainId(self.database.new_id());
        let sealed = self.keyring.seal(id.0, &key.private_der)?;
        let insert = "INSERT INTO domains (id, project_id, name, selector, public_key, sealed_private_key, verified,
            open_tracking, click_tracking) VALUES (?, ?, ?, ?, ?, ?, 0, 1, 1) ON CONFLICT (project_id, name) DO NOTHING";
        let insert = sql!(insert, id, project, name.as_str(), selector, &key.public_key, sealed.as_slice());
        Ok(self.change_directory([insert]).await?.then_some(id))
    }

    pub async fn set_domain_tracking(&self, id: DomainId, opens: Option<bool>, clicks: Option<bool>) -> Result<bool> {
        let update = "UPDATE domains SET open_tracking = COALESCE(?, open_tracking),
            click_tracking = COALESCE(?, click_tracking) WHERE id = ?";
        self.change_directory([sql!(update, opens, clicks, id)]).await
    }

    pub async fn remove_domain(&self, id: DomainId) -> Result<bool> {
        self.change_directory([sql!("DELETE FROM domains WHERE id = ?", id)]).await
    }

    /// Keeps a check's findings. With `verified` unknown, the domain stays as it was.
    pub async fn record_domain_check(&self, id: DomainId, records: &[Checked], verified: Option<bool>) -> Result<()> {
        let (json, now) = (serde_json::to_string(records)?, self.database.clock.now());
        self.database.write(sql!("UPDATE domains SET checks = ?, checked_at = ? WHERE id = ?", json, now, id)).await?;
        let update = "UPDATE domains SET verified = ? WHERE id = ? AND verified <> ?";
        self.change_directory([sql!(update, verified, id, verified)]).await.map(drop)
    }

    pub async fn last_domain_check(&self, id: DomainId) -> Result<Option<LastCheck>> {
        let query = sql!("SELECT checked_at, checks FROM domains WHERE id = ? AND checks IS NOT NULL", id);
        self.database.first(query, |row| Ok(LastCheck { at: row.read()?, records: row.json()? })).await
    }
}
