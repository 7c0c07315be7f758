//! Keys, domains and endpoints, in memory. They are few, rarely change, and are needed for every email and webhook.
//!
//! Each change raises a version in the database. The writer checks it in every transaction and the node every two
//! seconds, so a change made anywhere is soon seen everywhere.

use std::collections::HashMap;
use std::sync::Arc;

use synapsea_core::id::{DomainId, EndpointId, ProjectId};

use super::domains::Domain;
use super::endpoints::Endpoint;
use super::projects::ApiKey;
use super::sql::{Sql, sql};
use super::{Result, Store};
use crate::keyring::sha256;

#[derive(Default)]
pub struct Directory {
    pub(super) version: i64,
    keys: HashMap<Vec<u8>, ApiKey>,
    domains: HashMap<(ProjectId, String), Arc<Domain>>,
    endpoints: HashMap<EndpointId, Arc<Endpoint>>,
    endpoints_by_project: HashMap<ProjectId, Vec<Arc<Endpoint>>>,
}

impl Directory {
    /// `name` is in lower-case ASCII.
    pub fn domain_named(&self, project: ProjectId, name: &str) -> Option<&Arc<Domain>> {
        self.domains.get(&(project, name.to_owned()))
    }

    pub fn domain(&self, project: ProjectId, id: DomainId) -> Option<&Arc<Domain>> {
        self.domains_of(project).find(|domain| domain.id == id)
    }

    pub fn domains_of(&self, project: ProjectId) -> impl Iterator<Item = &Arc<Domain>> {
        self.all_domains().filter(move |domain| domain.project == project)
    }

    pub fn all_domains(&self) -> impl Iterator<Item = &Arc<Domain>> {
        self.domains.values()
    }

    pub fn endpoint(&self, id: EndpointId) -> Option<&Arc<Endpoint>> {
        self.endpoints.get(&id)
    }

    pub fn endpoints_of(&self, project: ProjectId) -> &[Arc<Endpoint>] {
        self.endpoints_by_project.get(&project).map_or(&[], Vec::as_slice)
    }

    pub fn all_endpoints(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.endpoints.values()
    }
}

impl Store {
    /// At most two seconds old, and never older than this node's own changes.
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.read().clone()
    }

    /// The directory as it is now.
    pub async fn refresh_directory(&self) -> Result<Arc<Directory>> {
        let version = self.database.first(sql!("SELECT directory_version FROM installation"), |row| row.read()).await?;
        self.directory_at(version.unwrap_or_default()).await
    }

    pub(super) async fn directory_at(&self, version: i64) -> Result<Arc<Directory>> {
        if self.directory.read().version < version {
            let mut loaded = Directory { version, keys: self.database.keys_by_hash().await?, ..Directory::default() };
            for domain in self.database.domains().await? {
                loaded.domains.insert((domain.project, domain.name.to_string()), Arc::new(domain));
            }
            for endpoint in self.load_endpoints().await?.into_iter().map(Arc::new) {
                loaded.endpoints_by_project.entry(endpoint.project).or_default().push(endpoint.clone());
                loaded.endpoints.insert(endpoint.id, endpoint);
            }
            let mut current = self.directory.write();
            if current.version < version {
                *current = Arc::new(loaded);
            }
            drop(current);
            self.deliveries.limits_changed();
        }
        Ok(self.directory())
    }

    /// Changes keys, domains or endpoints with these statements, and says whether the first one found a row.
    pub(super) async fn change_directory(
        &self,
        statements: impl IntoIterator<Item = Sql, IntoIter: Send>,
    ) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        for (index, statement) in statements.into_iter().enumerate() {
            if tx.run(statement).await? == 0 && index == 0 {
                return Ok(false);
            }
        }
        tx.directory_changed().await?;
        tx.commit().await?;
        self.refresh_directory().await.map(|_| true)
    }

    pub async fn authenticate(&self, key: &str) -> Result<Option<ApiKey>> {
        let hash = sha256(key.as_bytes());
        if let Some(known) = self.directory().keys.get(&hash) {
            return Ok(Some(known.clone()));
        }
        // The command line or another node may have made it a moment ago.
        Ok(self.refresh_directory().await?.keys.get(&hash).cloned())
    }
}
