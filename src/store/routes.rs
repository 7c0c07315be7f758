//! Routes and the rules that choose among them, as they were given. `routing` makes sense of them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use synapsea_core::hosted::HostedRelay;
use synapsea_core::id::ProjectId;

use super::NO_PROJECT;
use super::audit::{Actor, Change, changed_fields};
use super::directory_changes::Section;
use super::sql::{Row, sql};
use super::transaction::Tx;
use super::{Database, Error, Result, Store};
use crate::keyring::Keyring;

pub const DEFAULT_ROUTE: &str = "default";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteSettings {
    /// `None` for direct delivery.
    pub url: Option<String>,
    pub sources: Vec<(IpAddr, String)>,
    /// `None` leaves this and the sender to the URL's host.
    pub provider: Option<HostedRelay>,
    pub envelope_sender: Option<String>,
    pub events_secret: Option<String>,
    pub is_delivered_on_accept: bool,
    pub headers: BTreeMap<String, String>,
    pub rate: Option<String>,
    pub daily_limit: Option<u32>,
    pub max_connections: Option<u32>,
    pub is_paused: bool,
    /// Counts the rotations of the events URL, whose secret is derived from it.
    pub generation: u32,
    /// The earlier generations that still work, each until its time.
    pub previous_generations: Vec<(u32, Timestamp)>,
}

impl RouteSettings {
    /// For the audit log, which names the fields that have changed.
    fn as_in_the_api(&self) -> Value {
        json!({
            "url": self.url,
            "sources": self.sources,
            "provider": self.provider,
            "envelope_sender": self.envelope_sender,
            "events_secret": self.events_secret,
            "delivered": self.is_delivered_on_accept,
            "headers": self.headers,
            "rate": self.rate,
            "daily_limit": self.daily_limit,
            "max_connections": self.max_connections,
            "status": self.is_paused,
            "events_url": self.generation,
        })
    }
}

#[derive(Clone)]
pub struct StoredRoute {
    pub id: i64,
    pub name: String,
    pub revision: i64,
    pub settings: RouteSettings,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredRule {
    pub project: Option<ProjectId>,
    pub from_domain: Option<String>,
    pub to_domain: Option<String>,
    pub to_provider: Option<String>,
    pub list: Option<bool>,
    pub routes: Vec<String>,
    pub reroute_blocked: bool,
}

#[derive(Clone)]
pub struct StoredRouting {
    /// Oldest first, so `default` leads.
    pub routes: Vec<StoredRoute>,
    pub rules: Vec<StoredRule>,
    pub rules_revision: i64,
}

impl Default for StoredRouting {
    fn default() -> Self {
        let default =
            StoredRoute { id: 0, name: DEFAULT_ROUTE.into(), revision: 0, settings: RouteSettings::default() };
        Self { routes: vec![default], rules: Vec::new(), rules_revision: 0 }
    }
}

impl StoredRouting {
    fn of(mut routes: Vec<StoredRoute>, rules: Option<(i64, Vec<StoredRule>)>) -> Self {
        if routes.first().is_none_or(|first| first.name != DEFAULT_ROUTE) {
            routes.splice(..0, Self::default().routes);
        }
        let (rules_revision, rules) = rules.unwrap_or_default();
        Self { routes, rules, rules_revision }
    }

    pub fn route(&mut self, name: &str) -> Option<&mut StoredRoute> {
        self.routes.iter_mut().find(|route| route.name == name)
    }
}

const ROUTES: &str = "SELECT id, name, revision, sealed_settings FROM routes ORDER BY id";
const RULES: &str = "SELECT revision, rules FROM routing";

fn read_route(keyring: &Keyring, row: &mut Row) -> Result<StoredRoute> {
    let (id, name, revision) = (row.read()?, row.read()?, row.read()?);
    let settings = serde_json::from_slice(&keyring.open(id, &row.read::<Vec<u8>>()?)?)?;
    Ok(StoredRoute { id, name, revision, settings })
}

fn read_rules(row: &mut Row) -> Result<(i64, Vec<StoredRule>)> {
    Ok((row.read()?, row.json()?))
}

impl Database {
    pub async fn routing(&self, keyring: &Keyring) -> Result<StoredRouting> {
        let rules = self.first(sql!(RULES), read_rules).await?;
        Ok(StoredRouting::of(self.all(sql!(ROUTES), |row| read_route(keyring, row)).await?, rules))
    }
}

impl Store {
    /// Changes routes and rules as they are now and together, so that no rule comes to name a route that is gone.
    pub async fn change_routing<E: From<Error>>(
        &self,
        by: Actor,
        change: impl FnOnce(&mut StoredRouting) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut tx = self.database.begin().await?;
        self.change_routing_within(&mut tx, by, change).await?;
        Ok(self.commit_directory_change(tx, None).await?)
    }

    pub(super) async fn change_routing_within<E: From<Error>>(
        &self,
        tx: &mut Tx,
        by: Actor,
        change: impl FnOnce(&mut StoredRouting) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let routes = tx.all(sql!(ROUTES), |row| read_route(&self.keyring, row)).await?;
        let before = StoredRouting::of(routes, tx.first(sql!(RULES), read_rules).await?);
        let mut after = before.clone();
        change(&mut after)?;
        self.write_differences(tx, by, &before, &after).await?;
        Ok(tx.directory_changed(NO_PROJECT, Section::Routing).await?)
    }

    async fn write_differences(
        &self,
        tx: &mut Tx,
        by: Actor,
        before: &StoredRouting,
        after: &StoredRouting,
    ) -> Result<()> {
        for gone in before.routes.iter().filter(|old| after.routes.iter().all(|route| route.id != old.id)) {
            tx.run(sql!("DELETE FROM routes WHERE id = ?", gone.id)).await?;
            tx.run(sql!("DELETE FROM route_health WHERE route = ?", &gone.name)).await?;
            tx.run(self.database.audit(by, Change::RouteDeleted.of(NO_PROJECT, &gone.name, &gone.name))).await?;
        }
        for StoredRoute { id, name, revision, settings } in &after.routes {
            let entry = match before.routes.iter().find(|old| old.id == *id) {
                Some(old) if old.revision == *revision => continue,
                Some(old) => {
                    let fields = changed_fields(&old.settings.as_in_the_api(), &settings.as_in_the_api());
                    Change::RouteUpdated.of(NO_PROJECT, name, name).in_fields(fields)
                }
                None => Change::RouteCreated.of(NO_PROJECT, name, name),
            };
            tx.run(self.database.audit(by, entry)).await?;
            let sealed = self.keyring.seal(*id, &serde_json::to_vec(settings)?)?;
            let upsert = "INSERT INTO routes (id, name, revision, sealed_settings) VALUES (?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, sealed_settings = excluded.sealed_settings";
            tx.run(sql!(upsert, *id, name, *revision, sealed.as_slice())).await?;
            tx.run(sql!("INSERT INTO route_health (route) VALUES (?) ON CONFLICT DO NOTHING", name)).await?;
        }
        if after.rules != before.rules {
            let rules = serde_json::to_string(&after.rules)?;
            tx.run(sql!("UPDATE routing SET revision = ?, rules = ?", self.database.new_id(), rules)).await?;
            tx.run(self.database.audit(by, Change::RoutingUpdated.of(NO_PROJECT, "rules", ""))).await?;
        }
        Ok(())
    }
}
