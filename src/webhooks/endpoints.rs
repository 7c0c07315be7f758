//! Making and changing endpoints. A secret is given out once, by the operation that makes it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::EndpointId;
use synapsea_core::signature::Secret;

use super::{request, tuning};
use crate::error::{Error, Result, check_limit, quoted};
use crate::grant::{Action, Actor, Grant};
use crate::keyring::HIDDEN;
use crate::keyring::random;
use crate::service::Service;
use crate::store::NO_PROJECT;
use crate::store::endpoints::{Endpoint, Previous, Secrets};
use crate::store::event_format::EventFormat;

const MAX_PER_PROJECT: usize = 200;
const MAX_URL: usize = 2048;
const MAX_HEADERS: usize = 20;
const MAX_HEADER_BYTES: usize = 8192;
const MAX_RATE: u32 = 100_000;
const OVERLAP: Duration = Duration::from_hours(24);
const MAX_PREVIOUS_SECRETS: usize = 3;
pub const HEADERS_ANEW: &str = "must be given anew, or as {}, when `endpoint` gets another scheme, host or port";

/// What is `None` stays as it is.
#[derive(Debug, Default)]
pub struct Changes {
    pub url: Option<String>,
    pub types: Option<Vec<EventType>>,
    pub format: Option<EventFormat>,
    pub paused: Option<bool>,
    /// Replaces them all. A value of [`HIDDEN`] keeps the stored one, unless the URL gets another origin.
    pub headers: Option<BTreeMap<String, String>>,
    pub max_concurrency: Option<Option<u32>>,
    pub rate_limit: Option<Option<u32>>,
}

impl Changes {
    /// After an error, the endpoint is half changed and not to be stored.
    fn apply(self, service: &Service, endpoint: &mut Endpoint) -> Result<()> {
        if self.types.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("events", "must name at least one type; leave it out for the usual eight"));
        }
        check_limit("max_concurrency", self.max_concurrency.flatten(), tuning().max_concurrency as u32)?;
        check_limit("rate_limit", self.rate_limit.flatten(), MAX_RATE)?;
        if let Some(url) = &self.url {
            let url = parse_url(service, url)?;
            // Whoever may edit an endpoint must not get its credentials sent to a server of their own.
            let keeps_a_value = match &self.headers {
                Some(given) => given.values().any(|value| value == HIDDEN),
                None => true,
            };
            if keeps_a_value && !endpoint.secrets.headers.is_empty() && !is_same_origin(&url, &endpoint.url) {
                return Err(Error::invalid("headers", HEADERS_ANEW));
            }
            endpoint.url = url;
        }
        if let Some(headers) = self.headers {
            endpoint.secrets.headers = check_headers(headers, &endpoint.secrets.headers)?;
        }
        endpoint.types = self.types.map_or(endpoint.types, EventTypes::from_iter);
        endpoint.format = self.format.unwrap_or(endpoint.format);
        endpoint.paused = self.paused.unwrap_or(endpoint.paused);
        endpoint.max_concurrency = self.max_concurrency.unwrap_or(endpoint.max_concurrency);
        endpoint.rate_limit = self.rate_limit.unwrap_or(endpoint.rate_limit);
        Ok(())
    }
}

/// Both have been through [`parse_url`], which drops a default port.
fn is_same_origin(one: &hyper::Uri, other: &hyper::Uri) -> bool {
    one.scheme() == other.scheme() && one.authority() == other.authority()
}

fn parse_url(service: &Service, text: &str) -> Result<hyper::Uri> {
    let refuse = |problem: &str| Error::invalid("endpoint", problem);
    let not_a_url =
        || refuse("must be an http(s) URL of at most 2048 characters, such as https://example.com/webhooks/mail");
    let url = text.parse::<url::Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.filter(|url| url.as_str().len() <= MAX_URL).ok_or_else(not_a_url)?;
    if url.authority().contains('@') {
        return Err(refuse("must not hold a password, since it is shown; put an Authorization header in `headers`"));
    }
    service.network.guard.check_url(&url).map_err(|forbidden| refuse(&format!("is refused: {forbidden}")))?;
    url.set_fragment(None);
    url.as_str().parse().map_err(|_| not_a_url())
}

/// A caller who sends back what was shown means to keep those values, and gets them from `stored`.
pub fn check_headers(
    mut headers: BTreeMap<String, String>,
    stored: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let refuse = |problem: String| Err(Error::invalid("headers", problem));
    for (name, value) in headers.iter_mut().filter(|(_, value)| *value == HIDDEN) {
        match stored.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, kept)) => value.clone_from(kept),
            None => return refuse(format!("has no stored value to keep for {}; give one", quoted(name))),
        }
    }
    let size: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if headers.len() > MAX_HEADERS || size > MAX_HEADER_BYTES {
        return refuse(format!("may have {MAX_HEADERS} headers and {MAX_HEADER_BYTES} bytes in all"));
    }
    let mut names = HashSet::new();
    for (name, value) in &headers {
        match HeaderName::try_from(name) {
            Err(_) => return refuse(format!("has {}, which is not a header name", quoted(name))),
            Ok(name) if request::is_reserved(name.as_str()) => {
                return refuse(format!("has {name}, which Synapsea sets itself"));
            }
            Ok(name) if !names.insert(name.clone()) => return refuse(format!("has {name} twice")),
            Ok(_) if !value.is_ascii() || HeaderValue::try_from(value).is_err() => {
                return refuse(format!("has a value for {name} that is not one line of ASCII"));
            }
            Ok(_) => {}
        }
    }
    Ok(headers)
}

fn new_secret() -> Secret {
    Secret::from_bytes(&random::<32>())
}

/// The project's and, for those who may administer, those of all projects. Oldest first.
pub async fn list(service: &Service, grant: Grant) -> Result<Vec<Arc<Endpoint>>> {
    let (project, directory) = (grant.may(Action::Manage)?, service.store.refresh_directory().await?);
    let mut endpoints = directory.endpoints_of(project).to_vec();
    if project != NO_PROJECT && grant.may(Action::Administer).is_ok() {
        endpoints.extend(directory.endpoints_of(NO_PROJECT).iter().cloned());
    }
    Ok(endpoints)
}

pub async fn find(service: &Service, grant: Grant, id: EndpointId) -> Result<Arc<Endpoint>> {
    list(service, grant).await?.into_iter().find(|endpoint| endpoint.id == id).ok_or(Error::NotFound("webhook"))
}

/// With a grant for no project, it gets the events of them all.
pub async fn create(service: &Service, grant: Grant, url: String, changes: Changes) -> Result<Endpoint> {
    let project = grant.may(Action::Manage)?;
    if service.store.directory().endpoints_of(project).len() >= MAX_PER_PROJECT {
        return Err(Error::Conflict(format!("a project can have {MAX_PER_PROJECT} webhooks; remove one first")));
    }
    let mut endpoint = Endpoint {
        id: EndpointId(service.store.database.new_id()),
        project,
        url: hyper::Uri::default(),
        types: EventTypes::DEFAULT,
        format: EventFormat::default(),
        paused: false,
        max_concurrency: None,
        rate_limit: None,
        secrets: Secrets { current: new_secret(), previous: Vec::new(), headers: BTreeMap::new() },
    };
    Changes { url: Some(url), ..changes }.apply(service, &mut endpoint)?;
    service.store.add_endpoint(grant.actor, &endpoint).await?;
    Ok(endpoint)
}

pub async fn change(service: &Service, grant: Grant, id: EndpointId, changes: Changes) -> Result<Endpoint> {
    let endpoint = find(service, grant, id).await?;
    let apply = |stored: &mut Endpoint| changes.apply(service, stored);
    service.store.change_endpoint(grant.actor, endpoint.id, apply).await?.ok_or(Error::NotFound("webhook"))
}

/// Makes a new secret. The old one goes on working for 24 hours, unless it has leaked and `overlap` is off.
pub async fn rotate(service: &Service, grant: Grant, id: EndpointId, overlap: bool) -> Result<Endpoint> {
    let (endpoint, now) = (find(service, grant, id).await?, service.clock.now());
    let rotate = |Endpoint { secrets: Secrets { current, previous, .. }, .. }: &mut Endpoint| {
        previous.retain(|old| old.expires_at > now);
        if previous.len() >= MAX_PREVIOUS_SECRETS {
            previous.remove(usize::from(previous[0].preferred));
        }
        let preferred = !previous.iter().any(|old| old.preferred);
        previous.push(Previous {
            secret: std::mem::replace(current, new_secret()),
            expires_at: now + OVERLAP,
            preferred,
        });
        previous.retain(|_| overlap);
        Result::Ok(())
    };
    service.store.change_endpoint(grant.actor, endpoint.id, rotate).await?.ok_or(Error::NotFound("webhook"))
}

/// Notes the secret that has just worked. If the note is lost, the next attempt finds out again.
pub(super) async fn prefer(service: &Service, id: EndpointId, working: &Secret) {
    let is_working = |secret: &Secret| secret.reveal() == working.reveal();
    let is_noted = |endpoint: Arc<Endpoint>| is_working(endpoint.secrets.live(service.clock.now())[0]);
    if !service.store.directory().endpoint(id).is_some_and(is_noted) {
        let note = |endpoint: &mut Endpoint| {
            for old in &mut endpoint.secrets.previous {
                old.preferred = is_working(&old.secret);
            }
            Result::Ok(())
        };
        let _ = service.store.change_endpoint(Actor::Synapsea, id, note).await;
    }
}

pub async fn remove(service: &Service, grant: Grant, id: EndpointId) -> Result<()> {
    service.store.remove_endpoint(grant.actor, &*find(service, grant, id).await?).await?;
    Ok(())
}
