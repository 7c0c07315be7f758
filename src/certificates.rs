//! Certificates that get and renew themselves. One node orders each, every node answers the challenge, and a failure
//! leaves the old one in use.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::{Mutex, OnceCell};

use crate::config::Config;
use crate::net::acme::{self, Account, Issued};
use crate::net::dns::DnsError;
use crate::net::server_certificates::Ordered;
use crate::service::Service;
use crate::store::certificates::CertificateState;
use crate::store::{self, Backend, Database};

/// How often a node looks for changes and for what is due.
const ROUND: Duration = Duration::from_secs(1);
const ORDERS_AT_ONCE: usize = 4;
/// So that the operator's own names never wait long behind thousands of tracking hosts.
const ORDERS_IN_A_ROUND: usize = 20;
const ORDER_TIMEOUT: Duration = Duration::from_mins(3);
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_hours(6);

#[derive(Debug, thiserror::Error)]
#[error("its CNAME no longer points here")]
struct CnameGone;

/// Those of the operator that an authority would issue for.
pub fn own_names(config: &Config, hostname: &str) -> Vec<String> {
    let public = config.public_host().filter(|host| config.is_public_url_secure() && host != hostname);
    let names = [hostname.to_owned()].into_iter().chain(public);
    names.filter(|name| name.contains('.') && name.parse::<std::net::IpAddr>().is_err()).collect()
}

/// Those that a node with these settings looks after; with a time, only those that are due by then.
pub async fn states(
    database: &Database,
    config: &Config,
    hostname: &str,
    due_by: Option<Timestamp>,
) -> store::Result<Vec<CertificateState>> {
    let (own, mut states) = (own_names(config, hostname), database.certificates(due_by).await?);
    states.retain(|state| state.is_tracking_host || own.contains(&state.name));
    Ok(states)
}

pub struct Keeper {
    service: Arc<Service>,
    email: String,
    loaded_revision: Mutex<i64>,
}

impl Keeper {
    /// Returns once the stored certificates are in use. `None` if ordering is off.
    pub async fn start(service: &Arc<Service>) -> store::Result<Option<Self>> {
        let Some(email) = service.config.acme_email.clone() else { return Ok(None) };
        let keeper = Self { service: service.clone(), email, loaded_revision: Mutex::default() };
        keeper.load().await?;
        service.store.hasten_certificates(&service.config.acme_directory).await?;
        Ok(Some(keeper))
    }

    pub async fn run(self) {
        // A failure of the database is logged where it is found, and the next round tries again.
        let loading = async {
            loop {
                tokio::time::sleep(ROUND).await;
                let _ = self.load().await;
            }
        };
        let ordering = async {
            let mut wanted = Vec::new();
            loop {
                let _ = self.order_what_is_due(&mut wanted).await;
                tokio::time::sleep(ROUND).await;
            }
        };
        // A copy of real data does not have the real names.
        tokio::select! {
            () = loading => {}
            () = ordering, if !self.service.config.hold => {}
        }
    }

    async fn load(&self) -> store::Result<()> {
        let mut loaded = self.loaded_revision.lock().await;
        for change in self.service.store.certificate_changes(*loaded).await? {
            *loaded = change.revision;
            match Ordered::new(&change.name, change.issued, change.challenge) {
                Ok(ordered) => self.service.certificates.set(change.name, ordered),
                Err(error) => tracing::warn!(name = change.name, "a stored certificate cannot be used: {error:#}"),
            }
        }
        Ok(())
    }

    /// `known` are the names that were wanted in the round before.
    async fn order_what_is_due(&self, known: &mut Vec<(String, bool)>) -> store::Result<()> {
        let Service { config, store, network, clock, certificates, .. } = &*self.service;
        let own = own_names(config, &network.hostname).into_iter().map(|name| (name, false));
        let wanted: Vec<_> =
            own.chain(store.directory().tracking_hosts().into_iter().map(|name| (name, true))).collect();
        if wanted != *known {
            let mut to_order = wanted.clone();
            to_order.retain(|(name, _)| !certificates.files_cover(name));
            store.want_certificates(&to_order).await?;
            *known = wanted;
        }
        let due = states(&store.database, config, &network.hostname, Some(clock.now())).await?;
        let account = OnceCell::new();
        let mut orders = Vec::new();
        for state in due.iter().take(ORDERS_IN_A_ROUND) {
            orders.push(self.renew(state, &account));
        }
        stream::iter(orders).buffer_unordered(ORDERS_AT_ONCE).count().await;
        Ok(())
    }

    async fn renew(&self, state: &CertificateState, account: &OnceCell<Account>) -> store::Result<()> {
        let Service { config, store, clock, .. } = &*self.service;
        let name = state.name.as_str();
        if !store.lease_certificate(state.id).await? {
            return Ok(());
        }
        let ordered = tokio::time::timeout(ORDER_TIMEOUT, self.order(state, account)).await;
        match ordered.context("the authority did not finish in time").flatten() {
            Ok(issued) => {
                let renew_at = clock.now() + issued.lifetime * 2 / 3;
                store.record_certificate(state.id, &issued, &config.acme_directory, renew_at).await?;
                tracing::info!(name, until = %issued.expires_at, "got a certificate");
            }
            Err(error) if error.is::<CnameGone>() && state.expires_at.is_none_or(|end| end <= clock.now()) => {
                store.forget_tracking_host(name).await?;
            }
            Err(error) => {
                if acme::is_account_gone(&error) {
                    store.set_acme_credentials(&config.acme_directory, None).await?;
                }
                let retry_at =
                    clock.now() + FIRST_WAIT.saturating_mul(3_u32.saturating_pow(state.failures)).min(LONGEST_WAIT);
                let (error, valid_until) = (format!("{error:#}"), state.expires_at.map(tracing::field::display));
                tracing::warn!(name, error, %retry_at, valid_until, "could not get a certificate");
                store.record_failed_order(state.id, &error, retry_at).await?;
            }
        }
        self.load().await
    }

    async fn order(&self, state: &CertificateState, account: &OnceCell<Account>) -> anyhow::Result<Issued> {
        let Service { config, store, network, .. } = &*self.service;
        if state.is_tracking_host {
            match network.dns.uncached().cname(&state.name).await {
                Ok(found) if found.contains(&config.tracking_target(&network.hostname)) => {}
                Err(error @ DnsError::Unavailable(_)) => bail!(error),
                _ => bail!(CnameGone),
            }
        }
        let show = |digest: Vec<u8>| async move {
            store.set_challenge(state.id, &digest).await?;
            self.load().await?;
            if store.database.backend == Backend::Postgres {
                tokio::time::sleep(3 * ROUND).await;
            }
            Ok(())
        };
        account.get_or_try_init(|| self.account()).await?.order(&state.name, show).await
    }

    async fn account(&self) -> anyhow::Result<Account> {
        let (store, directory) = (&self.service.store, &self.service.config.acme_directory);
        let http = &self.service.network.unguarded_http;
        if let Some(credentials) = store.acme_credentials(directory).await? {
            return Account::open(http, &credentials).await;
        }
        let (account, credentials) = Account::create(http, directory, &self.email).await?;
        store.set_acme_credentials(directory, Some(&credentials)).await?;
        Ok(account)
    }
}
