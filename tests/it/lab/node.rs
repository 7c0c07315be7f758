//! A node inside the test's own process, so that its clock can be moved.

use std::collections::BTreeMap;
use std::ops::Deref;

use clap::{CommandFactory, FromArgMatches};
use synapsea::accounts::{keys, projects};
use synapsea::app::App;
use synapsea::clock::Clock;
use synapsea::config::Config;
use synapsea::store::keys::Permission;
use synapsea::store::projects::DEFAULT_PROJECT;

use super::api::Api;

pub struct Node {
    pub app: App,
    pub api: Api,
}

impl Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// A switch is on if its value is `true`. The variables of whoever runs the tests play no part.
pub fn config(settings: &BTreeMap<String, String>) -> Config {
    let flags = settings.iter().map(|(name, value)| {
        let flag = format!("--{}", name.to_lowercase().replace('_', "-"));
        if value == "true" { flag } else { format!("{flag}={value}") }
    });
    let command = Config::command().no_binary_name(true).mut_args(|flag| flag.env(None));
    let config = Config::from_arg_matches(&command.try_get_matches_from(flags).unwrap()).unwrap();
    Config { program: env!("CARGO_BIN_EXE_synapsea").into(), ..config }
}

impl Node {
    pub async fn start(settings: BTreeMap<String, String>, clock: Clock) -> Self {
        Self::with_config(config(&settings), clock).await
    }

    pub async fn with_config(config: Config, clock: Clock) -> Self {
        let app = App::start(config, clock).await.unwrap();
        let mut node = Self { api: Api::new(format!("http://{}", app.addresses.http), String::new()), app };
        node.api = node.project(DEFAULT_PROJECT, Permission::Full).await;
        node
    }

    /// The API under a new key of this project.
    pub async fn project(&self, name: &str, permission: Permission) -> Api {
        let database = &self.app.service.store.database;
        let grant = projects::open_as_operator(database, &name.parse().unwrap()).await.unwrap();
        self.with_key(&keys::create(database, grant, &"test".parse().unwrap(), permission, None).await.unwrap().token)
    }

    pub async fn admin(&self) -> Api {
        self.project(DEFAULT_PROJECT, Permission::Admin).await
    }

    pub async fn stop(self) {
        self.app.stop().await.unwrap();
    }
}
