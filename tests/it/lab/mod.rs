//! A small internet on loopback, with the product running inside it.
//!
//! If `SYNAPSEA_TEST_POSTGRES` holds a server's URL, every lab makes a database there; otherwise it uses SQLite.

pub mod api;
pub mod browser;
pub mod certificates;
pub mod cluster;
pub mod crowd;
mod dkim;
pub mod dns;
pub mod endpoint;
pub mod furnished;
pub mod mailer;
pub mod mx;
pub mod node;
mod patience;
pub mod person;
pub mod postfix;
pub mod process;
pub mod proxy;
pub mod reporter;
pub mod tables;

use std::collections::BTreeMap;

pub use patience::eventually;
use sqlx::{AssertSqlSafe, Connection};
use synapsea::clock::Clock;
use synapsea::keyring::random_text;
use tempfile::TempDir;

use self::dns::DnsServer;
use self::mx::Mx;
use self::node::Node;

/// Settings by their names without `SYNAPSEA_`. An empty value leaves one at its default.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// The base of tracking links. [`api::Api::visit`] takes them to the node.
pub const PUBLIC_URL: &str = "https://links.shop.test";

/// `a.test` and `b.test` get their mail at `mx`. All nodes of a lab share its clock and its database.
pub struct Lab {
    pub dns: DnsServer,
    pub mx: Mx,
    pub clock: Clock,
    pub folder: TempDir,
    pub database_url: Option<String>,
}

impl Lab {
    pub async fn start() -> Self {
        let (dns, mx) = (DnsServer::start().await, Mx::start().await);
        for host in ["mx.lab.test", "mail.shop.test"] {
            dns.add(host, "A", "127.0.0.1");
        }
        for domain in ["a.test", "b.test"] {
            dns.add(domain, "MX", "10 mx.lab.test");
        }
        let database_url = new_postgres_database().await;
        Self { dns, mx, clock: Clock::default(), folder: TempDir::new().unwrap(), database_url }
    }

    /// For a test of SQLite itself.
    pub async fn on_sqlite() -> Self {
        Self { database_url: None, ..Self::start().await }
    }

    pub async fn on_postgres() -> Self {
        let lab = Self::start().await;
        assert!(lab.database_url.is_some(), "set SYNAPSEA_TEST_POSTGRES, as .ci/run does");
        lab
    }

    pub async fn node(&self, settings: Settings<'_>) -> Node {
        Node::start(self.settings(settings), self.clock.clone()).await
    }

    /// A node with `shop.test` verified.
    pub async fn shop(&self, settings: Settings<'_>) -> Node {
        let node = self.node(settings).await;
        node.add_domain(&self.dns, "shop.test").await;
        node
    }

    /// What keeps a node inside this lab, with `changes` on top.
    pub fn settings(&self, changes: Settings<'_>) -> BTreeMap<String, String> {
        let secret_key = if self.database_url.is_some() { "5a".repeat(32) } else { String::new() };
        let own = [
            ("DATA_DIR", &*self.folder.path().join("data").display().to_string()),
            ("DATABASE_URL", self.database_url.as_deref().unwrap_or_default()),
            ("SECRET_KEY", &secret_key),
            ("HTTP_LISTEN", "127.0.0.1:0"),
            ("INBOUND_LISTEN", "127.0.0.1:0"),
            ("SUBMISSION_LISTEN", "127.0.0.1:0"),
            ("PUBLIC_URL", PUBLIC_URL),
            ("HOSTNAME", "mail.shop.test"),
            ("DNS_SERVERS", &self.dns.address().to_string()),
            ("MX_PORT", &self.mx.port().to_string()),
            ("ALLOW_NETWORKS", "127.0.0.0/8"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut settings = BTreeMap::from(own);
        settings.extend(changes.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        settings.retain(|_, value| !value.is_empty());
        settings
    }
}

/// The URL of an empty database, if the tests have been given a server.
pub async fn new_postgres_database() -> Option<String> {
    let mut url: url::Url = std::env::var("SYNAPSEA_TEST_POSTGRES").ok()?.parse().unwrap();
    let mut server = sqlx::PgConnection::connect(url.as_str()).await.unwrap();
    let name = format!("lab_{}", random_text());
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut server).await.unwrap();
    url.set_path(&name);
    Some(url.into())
}
