//! One way out: directly to the recipients' servers, or through a relay.

use std::sync::Arc;
use std::time::Instant;

use aws_lc_rs::constant_time;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use parking_lot::Mutex;
use synapsea_core::hosted::{HostedRelay, Proof, sns};
use synapsea_core::schedule::Rate;

use super::condition::{Condition, Trial};
use super::envelope_sender::EnvelopeSender;
use super::warnings::News;
use crate::config::{Config, RelayDelivered};
use crate::keyring::Keyring;
use crate::message::Invalid;
use crate::store::itinerary::DetourCause;
use crate::store::route_health::RouteHealth;
use crate::store::routes::{DEFAULT_ROUTE, RouteSettings, StoredRoute};
use crate::transport::{Egress, Relay, Source};

/// Under `PUBLIC_URL`, followed by the route's name and a secret. Proxies already pass `/t/` on, for tracking.
pub const EVENTS_PATH: &str = "/t/e/";
/// To a relay. It is what Postfix and Unisender Go allow one client.
pub const DEFAULT_CONNECTIONS: u32 = 50;

pub struct Route {
    pub id: i64,
    pub name: Arc<str>,
    /// As they are stored. Those of `default` lack what the process's settings give.
    pub settings: RouteSettings,
    pub relay: Option<RelayRoute>,
    pub egress: Egress,
    pub rate: Option<Rate>,
    condition: Mutex<Condition>,
}

pub struct RelayRoute {
    pub server: Relay,
    pub hosted: Option<HostedRelay>,
    pub sender: EnvelopeSender,
    pub events_secret: Option<String>,
    pub is_delivered_on_accept: bool,
}

impl RelayRoute {
    /// `None` for direct delivery.
    fn new(StoredRoute { name, settings, .. }: &StoredRoute, config: &Config) -> Result<Option<Self>, Invalid> {
        if name == DEFAULT_ROUTE {
            let Some(server) = config.relay_url.clone() else { return Ok(None) };
            let settings = RouteSettings {
                provider: config.relay_provider,
                envelope_sender: config.relay_envelope_sender.clone(),
                events_secret: config.relay_events_secret.clone(),
                is_delivered_on_accept: config.relay_delivered == RelayDelivered::OnAccept,
                ..RouteSettings::default()
            };
            return Self::at(server, &settings).map(Some);
        }
        let Some(url) = &settings.url else { return Ok(None) };
        let server = url.parse().map_err(|problem| Invalid::new("url", format!("is no relay's URL: {problem}")))?;
        Self::at(server, settings).map(Some)
    }

    fn at(server: Relay, settings: &RouteSettings) -> Result<Self, Invalid> {
        let hosted = settings.provider.or_else(|| HostedRelay::at_host(server.host()));
        let sender = match &settings.envelope_sender {
            Some(given) => given.parse().map_err(|problem| Invalid::new("envelope_sender", problem))?,
            None => EnvelopeSender::usual_at(&server),
        };
        let events_secret = settings.events_secret.as_ref().map(|secret| secret.trim().to_owned());
        if let Some(secret) = &events_secret {
            check_events_secret(hosted, secret).map_err(|problem| Invalid::new("events_secret", problem))?;
        }
        Ok(Self { server, hosted, sender, events_secret, is_delivered_on_accept: settings.is_delivered_on_accept })
    }

    /// Whether its reports come to the return path. A hosted relay posts them, and a mailbox's server keeps them.
    pub fn reports_by_mail(&self) -> bool {
        self.hosted.is_none() && self.sender == EnvelopeSender::ReturnPath
    }
}

fn check_events_secret(hosted: Option<HostedRelay>, secret: &str) -> Result<(), String> {
    let dialect =
        hosted.ok_or("is for a hosted relay's events, and the URL's host is not known; name the provider")?.dialect();
    let (is_sound, form) = match dialect.proof {
        Proof::Password => (true, "user:password, or a bearer token"),
        Proof::Signature { key_form, is_key, .. } => (is_key(secret), key_form),
        Proof::Sns => (sns::host_of(secret).is_some(), "the ARN of the SNS topic"),
    };
    if is_sound && (1..=1024).contains(&secret.len()) {
        Ok(())
    } else {
        Err(format!("for {} must be {form}", dialect.title))
    }
}

fn day_of(now: Timestamp) -> Date {
    Offset::UTC.to_datetime(now).date()
}

impl Route {
    pub fn new(stored: &StoredRoute, config: &Config) -> Result<Self, Invalid> {
        let StoredRoute { id, name, revision, settings } = stored.clone();
        let rate = settings.rate.as_deref().map(str::parse).transpose();
        let rate = rate.map_err(|problem| Invalid::new("rate", format!("is no rate: {problem}")))?;
        let sources = settings.sources.iter().cloned().map(|(ip, hostname)| Source { ip, hostname }).collect();
        let egress = Egress { id: revision, sources, is_limited: settings.max_connections.is_some(), turns: 0.into() };
        let relay = RelayRoute::new(stored, config)?;
        Ok(Self { id, name: name.into(), settings, relay, egress, rate, condition: Mutex::default() })
    }

    pub fn is_default(&self) -> bool {
        &*self.name == DEFAULT_ROUTE
    }

    pub fn hosted(&self) -> Option<HostedRelay> {
        self.relay.as_ref()?.hosted
    }

    /// Whether it should have told of deliveries, by events or by mail to the return path, and has not.
    pub fn is_silent(&self, health: &RouteHealth, now: Timestamp) -> bool {
        let awaits_mail = |relay: &RelayRoute| relay.reports_by_mail() && !relay.is_delivered_on_accept;
        (self.hosted().is_some() || self.relay.as_ref().is_some_and(awaits_mail)) && health.is_silent(now)
    }

    /// Where its hosted relay is to post events. It holds a secret, so it is never logged.
    pub fn events_url(&self, config: &Config, keyring: &Keyring) -> Option<String> {
        let base = self.hosted().and(config.public_url.as_ref())?;
        Some(format!("{base}{EVENTS_PATH}{}/{}", self.name, self.url_secret(keyring, self.settings.generation)))
    }

    pub fn has_url_secret(&self, keyring: &Keyring, given: &str, now: Timestamp) -> bool {
        let previous = self.settings.previous_generations.iter().filter(|(_, until)| now < *until);
        let mut generations = previous.map(|&(generation, _)| generation).chain([self.settings.generation]);
        generations.any(|generation| {
            let secret = self.url_secret(keyring, generation);
            constant_time::verify_slices_are_equal(secret.as_bytes(), given.as_bytes()).is_ok()
        })
    }

    fn url_secret(&self, keyring: &Keyring, generation: u32) -> String {
        let derived = keyring.derive(&format!("events of route {} generation {generation}", self.id));
        data_encoding::BASE32_DNSSEC.encode(&derived[..20])
    }

    /// Why it takes no mail now, if it does not.
    pub fn obstacle(&self, now: Timestamp) -> Option<DetourCause> {
        let condition = self.condition.lock();
        if self.settings.is_paused {
            Some(DetourCause::Paused)
        } else if condition.used_up_on.is_some_and(|day| day == day_of(now)) {
            Some(DetourCause::DailyLimit)
        } else {
            condition.rest.as_ref().map(|_| DetourCause::Resting)
        }
    }

    /// Whether it has failed this node since it last carried a copy.
    pub fn is_in_trouble(&self) -> bool {
        self.condition.lock().in_trouble_since.is_some()
    }

    /// With a `trial` it rests. `true` if that begins or ends a rest.
    pub fn note_trouble(&self, trouble: &str, trial: Option<Trial>, now: Instant) -> bool {
        let mut condition = self.condition.lock();
        let has_changed = trial.is_some() != condition.rest.is_some();
        if condition.note_trouble(trial, now) == Some(News::Began) {
            tracing::warn!(route = %self.name, trouble, "a route does not take our mail, which waits unless it has another");
        }
        has_changed
    }

    /// `true` if that ends its rest.
    pub fn note_success(&self, now: Instant) -> bool {
        let mut condition = self.condition.lock();
        let has_rested = condition.rest.is_some();
        if condition.note_success(now) == Some(News::Ended) {
            tracing::info!(route = %self.name, "a route takes our mail again");
        }
        has_rested
    }

    /// It gets mail again, although its trouble is not yet known to be over. `true` if it had been resting.
    pub fn end_rest(&self) -> bool {
        self.condition.lock().rest.take().is_some()
    }

    pub fn take_trial(&self, now: Instant) -> Option<Trial> {
        self.condition.lock().take_trial(now)
    }

    pub fn note_failed_trial(&self, now: Instant) {
        self.condition.lock().note_failed_trial(now);
    }

    pub fn note_daily_limit(&self, now: Timestamp) {
        self.condition.lock().used_up_on = Some(day_of(now));
    }

    /// Whether it has reached its limit, be that on an earlier day.
    pub fn has_met_its_daily_limit(&self) -> bool {
        self.condition.lock().used_up_on.is_some()
    }

    pub fn forget_daily_limit(&self) {
        self.condition.lock().used_up_on = None;
    }
}
