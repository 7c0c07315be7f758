//! Projects' controls, keys, domains, endpoints and routes, in memory. They rarely change, and are needed for every email and webhook.
//!
//! Each change raises a version in the database, and notes its project and section. The writer checks the
//! version in every transaction and the node every two seconds, so a change made anywhere is soon seen everywhere, at
//! a cost that does not grow with the number of projects.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;
use synapsea_core::id::{DomainId, EndpointId, ProjectId};

use super::NO_PROJECT;
use super::controls::Controls;
use super::directory_changes::Section;
use super::domains::Domain;
use super::endpoints::Endpoint;
use super::keys::ApiKey;
use super::projects::Project;
use super::routes::StoredRouting;
use super::sql::sql;
use super::{MailLane, Result, Store};
use crate::keyring::sha256;

#[derive(Default)]
pub struct Directory {
    entries: RwLock<Entries>,
    /// Loads take turns, so that an older one never replaces a newer.
    loading: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Entries {
    /// `None` before the first load.
    version: Option<i64>,
    /// Counts the loads of everything.
    full_loads: i64,
    projects: HashMap<ProjectId, ProjectEntries>,
    keys: HashMap<Vec<u8>, ApiKey>,
    endpoints: HashMap<EndpointId, Arc<Endpoint>>,
    tracking_hosts: BTreeSet<(String, ProjectId)>,
    routing: Arc<StoredRouting>,
}

#[derive(Default)]
struct ProjectEntries {
    /// `None` if there is no such project.
    controls: Option<Arc<Controls>>,
    key_hashes: Vec<Vec<u8>>,
    template_changes: i64,
    domains: HashMap<String, Arc<Domain>>,
    tracking_hosts: Vec<String>,
    endpoints: Arc<Vec<Arc<Endpoint>>>,
}

impl Directory {
    /// `None` if the project has been deleted.
    pub fn controls(&self, project: ProjectId) -> Option<Arc<Controls>> {
        self.entries.read().projects.get(&project)?.controls.clone()
    }

    /// Whether its mail must stay in the queue. That of a deleted project stays until it is removed.
    pub fn is_paused(&self, project: ProjectId) -> bool {
        self.controls(project).is_none_or(|controls| controls.pause.is_some())
    }

    pub fn may_send_essential(&self, project: ProjectId) -> bool {
        self.controls(project).is_none_or(|controls| controls.may_send_essential)
    }

    /// `name` is in lower-case ASCII.
    pub fn domain_named(&self, project: ProjectId, name: &str) -> Option<Arc<Domain>> {
        self.entries.read().projects.get(&project)?.domains.get(name).cloned()
    }

    /// Of every project that has it.
    pub fn domains_named(&self, name: &str) -> Vec<Arc<Domain>> {
        self.entries.read().projects.values().filter_map(|project| project.domains.get(name).cloned()).collect()
    }

    pub fn domain(&self, project: ProjectId, id: DomainId) -> Option<Arc<Domain>> {
        self.entries.read().projects.get(&project)?.domains.values().find(|domain| domain.id == id).cloned()
    }

    pub fn domains_of(&self, project: ProjectId) -> Vec<Arc<Domain>> {
        self.entries.read().projects.get(&project).map_or(Vec::new(), |own| own.domains.values().cloned().collect())
    }

    pub fn oldest_verified_domain(&self, project: ProjectId) -> Option<Arc<Domain>> {
        self.domains_of(project).into_iter().filter(|domain| domain.verified).min_by_key(|domain| domain.id)
    }

    pub fn all_domains(&self) -> Vec<Arc<Domain>> {
        self.entries.read().projects.values().flat_map(|project| project.domains.values().cloned()).collect()
    }

    /// Whether links may have been sent with this host of a sender's.
    pub fn is_tracking_host(&self, name: &str) -> bool {
        let entries = self.entries.read();
        entries.tracking_hosts.range((name.to_owned(), NO_PROJECT)..).next().is_some_and(|(host, _)| host == name)
    }

    /// In order.
    pub fn tracking_hosts(&self) -> Vec<String> {
        self.entries.read().tracking_hosts.iter().map(|(host, _)| host.clone()).collect()
    }

    pub fn endpoint(&self, id: EndpointId) -> Option<Arc<Endpoint>> {
        self.entries.read().endpoints.get(&id).cloned()
    }

    pub fn endpoints_of(&self, project: ProjectId) -> Arc<Vec<Arc<Endpoint>>> {
        self.entries.read().projects.get(&project).map(|own| own.endpoints.clone()).unwrap_or_default()
    }

    pub fn all_endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.entries.read().endpoints.values().cloned().collect()
    }

    /// It is another after each change of the project's templates.
    pub fn templates_generation(&self, project: ProjectId) -> (i64, i64) {
        let entries = self.entries.read();
        (entries.full_loads, entries.projects.get(&project).map_or(0, |own| own.template_changes))
    }

    pub fn routing(&self) -> Arc<StoredRouting> {
        self.entries.read().routing.clone()
    }

    fn key(&self, hash: &[u8]) -> Option<ApiKey> {
        let key = self.entries.read().keys.get(hash).cloned()?;
        (key.project == NO_PROJECT || self.controls(key.project).is_some()).then_some(key)
    }

    fn version(&self) -> Option<i64> {
        self.entries.read().version
    }
}

impl Entries {
    /// Gives the endpoints that went.
    fn remove(&mut self, project: ProjectId, kind: Section) -> Arc<Vec<Arc<Endpoint>>> {
        let own = self.projects.entry(project).or_default();
        match kind {
            Section::Keys => {
                for hash in own.key_hashes.drain(..) {
                    self.keys.remove(&hash);
                }
            }
            Section::Controls => own.controls = None,
            Section::Domains => {
                own.domains.clear();
                for host in own.tracking_hosts.drain(..) {
                    self.tracking_hosts.remove(&(host, project));
                }
            }
            Section::Routing => {}
            Section::Templates => own.template_changes += 1,
            Section::Endpoints => {
                for endpoint in own.endpoints.iter() {
                    self.endpoints.remove(&endpoint.id);
                }
                return std::mem::take(&mut own.endpoints);
            }
        }
        Arc::default()
    }

    fn add(&mut self, Loaded { projects, keys, domains, tracking_hosts, endpoints, routing }: Loaded) {
        for project in projects {
            self.projects.entry(project.id).or_default().controls = Some(Arc::new(project.controls));
        }
        if let Some(routing) = routing {
            self.routing = Arc::new(routing);
        }
        for (hash, key) in keys {
            self.projects.entry(key.project).or_default().key_hashes.push(hash.clone());
            self.keys.insert(hash, key);
        }
        for domain in domains {
            self.projects.entry(domain.project).or_default().domains.insert(domain.name.to_string(), Arc::new(domain));
        }
        for (project, host) in tracking_hosts {
            self.projects.entry(project).or_default().tracking_hosts.push(host.clone());
            self.tracking_hosts.insert((host, project));
        }
        for endpoint in endpoints.into_iter().map(Arc::new) {
            Arc::make_mut(&mut self.projects.entry(endpoint.project).or_default().endpoints).push(endpoint.clone());
            self.endpoints.insert(endpoint.id, endpoint);
        }
    }
}

#[derive(Default)]
struct Loaded {
    projects: Vec<Project>,
    keys: Vec<(Vec<u8>, ApiKey)>,
    domains: Vec<Domain>,
    tracking_hosts: Vec<(ProjectId, String)>,
    endpoints: Vec<Endpoint>,
    routing: Option<StoredRouting>,
}

impl Store {
    /// At most two seconds old, and never older than this node's own changes.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The directory as it is now.
    pub async fn refresh_directory(&self) -> Result<&Directory> {
        self.directory_at(self.stored_directory_version().await?).await
    }

    async fn stored_directory_version(&self) -> Result<i64> {
        let version =
            self.database.first(sql!("SELECT last_directory_version FROM installation"), |row| row.read()).await?;
        Ok(version.unwrap_or_default())
    }

    /// The directory, no older than a version that has just been read.
    pub(super) async fn directory_at(&self, version: i64) -> Result<&Directory> {
        if self.directory.version() != Some(version) {
            let _turn = self.directory.loading.lock().await;
            let stored = self.stored_directory_version().await?;
            match self.directory.version() {
                Some(known) if known == stored => {}
                Some(known) if known < stored => self.load_changes(known, stored).await?,
                // At the start, and after a failover that has lost changes.
                _ => self.load_everything(stored).await?,
            }
        }
        Ok(&self.directory)
    }

    async fn load_everything(&self, version: i64) -> Result<()> {
        let full_loads = self.directory.entries.read().full_loads + 1;
        let mut entries = Entries { version: Some(version), full_loads, ..Entries::default() };
        let projects = self.database.projects().await?;
        let ids: Vec<ProjectId> = projects.iter().map(|project| project.id).collect();
        entries.add(Loaded {
            projects,
            keys: self.database.keys_with_hashes(None).await?,
            domains: self.database.domains(None).await?,
            tracking_hosts: self.database.tracking_hosts(None).await?,
            endpoints: self.load_endpoints(None).await?,
            routing: Some(self.database.routing(&self.keyring).await?),
        });
        let replaced = std::mem::replace(&mut *self.directory.entries.write(), entries);
        self.deliveries.limits_changed(replaced.endpoints.keys());
        for project in ids {
            self.heed_controls(project);
        }
        Ok(())
    }

    async fn load_changes(&self, known: i64, version: i64) -> Result<()> {
        let changes = sql!("SELECT project_id, section FROM directory_changes WHERE version > ?", known);
        for (project, kind) in self.database.all(changes, |row| Ok((row.read()?, row.read()?))).await? {
            let mut loaded = Loaded::default();
            match kind {
                Section::Controls => loaded.projects.extend(self.database.project(project).await?),
                Section::Keys => loaded.keys = self.database.keys_with_hashes(Some(project)).await?,
                Section::Domains => {
                    loaded.domains = self.database.domains(Some(project)).await?;
                    loaded.tracking_hosts = self.database.tracking_hosts(Some(project)).await?;
                }
                Section::Endpoints => loaded.endpoints = self.load_endpoints(Some(project)).await?,
                Section::Templates => {}
                Section::Routing => loaded.routing = Some(self.database.routing(&self.keyring).await?),
            }
            let mut entries = self.directory.entries.write();
            let replaced = entries.remove(project, kind);
            entries.add(loaded);
            drop(entries);
            self.deliveries.limits_changed(replaced.iter().map(|endpoint| &endpoint.id));
            if let Section::Controls = kind {
                self.heed_controls(project);
            }
        }
        self.directory.entries.write().version = Some(version);
        Ok(())
    }

    fn heed_controls(&self, project: ProjectId) {
        self.mail.limits_changed([MailLane::Paused { project }].iter());
        self.ask_for_review([project]);
    }

    pub async fn authenticate(&self, key: &str) -> Result<Option<ApiKey>> {
        let hash = sha256(key.as_bytes());
        let key = match self.directory.key(&hash) {
            // The command line or another node may have made it a moment ago.
            None => self.refresh_directory().await?.key(&hash),
            known => known,
        };
        Ok(key.inspect(|key| self.note_use(key)))
    }
}
