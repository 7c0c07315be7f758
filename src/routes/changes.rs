//! What may be set on a route, and the checks on it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use synapsea_core::address::DomainName;
use synapsea_core::hosted::HostedRelay;
use synapsea_core::hosted::headers::MAX_ROUTES_VALUE;

use crate::config::Config;
use crate::error::{Error, Result, check_limit, quoted};
use crate::keyring::HIDDEN;
use crate::message::is_header_name;
use crate::routing::Route;
use crate::store::routes::{DEFAULT_ROUTE, RouteSettings, StoredRoute};
use crate::transport::Relay;

const MAX_URL: usize = 2048;
const MAX_SOURCES: usize = 64;
const MAX_HEADERS: usize = 20;
const MAX_CONNECTIONS: u32 = 1000;

/// What is `None` stays as it is, and `Some(None)` clears a setting.
#[derive(Default)]
pub struct Changes {
    /// The URL as it is shown, without its password, keeps the stored one.
    pub url: Option<Option<String>>,
    pub sources: Option<Vec<(IpAddr, String)>>,
    pub provider: Option<Option<HostedRelay>>,
    pub envelope_sender: Option<Option<String>>,
    /// [`HIDDEN`] keeps the stored one.
    pub events_secret: Option<Option<String>>,
    pub is_delivered_on_accept: Option<bool>,
    pub headers: Option<BTreeMap<String, String>>,
    pub rate: Option<Option<String>>,
    pub daily_limit: Option<Option<u32>>,
    pub max_connections: Option<Option<u32>>,
    pub is_paused: Option<bool>,
}

impl Changes {
    /// After an error, the route is half changed and not to be stored.
    pub(super) fn apply(self, config: &Config, route: &mut StoredRoute) -> Result<()> {
        if route.name == DEFAULT_ROUTE {
            self.refuse_what_the_settings_decide()?;
        }
        let sets_headers = self.headers.as_ref().is_some_and(|headers| !headers.is_empty());
        self.write_to(&mut route.settings)?;
        let (is_direct, settings) = (Route::new(route, config)?.relay.is_none(), &route.settings);
        let for_a_relay = [
            ("provider", settings.provider.is_some()),
            ("events_secret", settings.events_secret.is_some()),
            ("envelope_sender", settings.envelope_sender.as_ref().is_some_and(|sender| sender != "return_path")),
            ("delivered", settings.is_delivered_on_accept),
            ("headers", sets_headers),
        ];
        match for_a_relay.into_iter().find(|&(_, is_set)| is_set && is_direct) {
            Some((field, _)) => Err(Error::invalid(field, "is for a relay, and this route has no `url`")),
            None => Ok(()),
        }
    }

    fn refuse_what_the_settings_decide(&self) -> Result<()> {
        let fields = [
            ("url", self.url.is_some()),
            ("provider", self.provider.is_some()),
            ("events_secret", self.events_secret.is_some()),
            ("envelope_sender", self.envelope_sender.is_some()),
            ("delivered", self.is_delivered_on_accept.is_some()),
        ];
        let Some((field, _)) = fields.into_iter().find(|&(_, is_given)| is_given) else { return Ok(()) };
        let setting = format!("SYNAPSEA_RELAY_{}", field.to_uppercase());
        Err(Error::invalid(field, format!("of the route `default` comes from {setting}; change that, or add a route")))
    }

    fn write_to(self, settings: &mut RouteSettings) -> Result<()> {
        check_limit("daily_limit", self.daily_limit.flatten(), u32::MAX)?;
        check_limit("max_connections", self.max_connections.flatten(), MAX_CONNECTIONS)?;
        let shown_url = settings.url.as_ref().and_then(|url| url.parse().ok()).as_ref().map(Relay::without_password);
        match self.url {
            Some(Some(url)) if url.len() > MAX_URL => {
                return Err(Error::invalid("url", format!("must have at most {MAX_URL} characters")));
            }
            Some(url) if url.is_none() || url != shown_url => settings.url = url,
            _ => {}
        }
        match self.events_secret {
            Some(Some(secret)) if secret == HIDDEN => {}
            Some(secret) => settings.events_secret = secret,
            None => {}
        }
        if let Some(sources) = self.sources {
            settings.sources = check_sources(sources)?;
        }
        if let Some(headers) = self.headers {
            check_headers(&headers)?;
            settings.headers = headers;
        }
        settings.provider = self.provider.unwrap_or(settings.provider);
        settings.envelope_sender = self.envelope_sender.unwrap_or(settings.envelope_sender.take());
        settings.is_delivered_on_accept = self.is_delivered_on_accept.unwrap_or(settings.is_delivered_on_accept);
        settings.rate = self.rate.unwrap_or(settings.rate.take());
        settings.daily_limit = self.daily_limit.unwrap_or(settings.daily_limit);
        settings.max_connections = self.max_connections.unwrap_or(settings.max_connections);
        settings.is_paused = self.is_paused.unwrap_or(settings.is_paused);
        Ok(())
    }
}

/// Whether this host has them is not asked: another node may.
fn check_sources(sources: Vec<(IpAddr, String)>) -> Result<Vec<(IpAddr, String)>> {
    let refuse = |problem: String| Error::invalid("sources", problem);
    if sources.len() > MAX_SOURCES {
        return Err(refuse(format!("may have at most {MAX_SOURCES} addresses")));
    }
    let mut checked: Vec<(IpAddr, String)> = Vec::new();
    for (ip, hostname) in sources {
        if ip.is_unspecified() || ip.is_multicast() {
            return Err(refuse(format!("has {ip}, which is no address of a host")));
        }
        if checked.iter().any(|(known, _)| *known == ip) {
            return Err(refuse(format!("has {ip} twice")));
        }
        let name = DomainName::parse(hostname.trim().trim_end_matches('.'));
        let name =
            name.map_err(|problem| refuse(format!("has the host name {}, which {problem}", quoted(&hostname))))?;
        checked.push((ip, name.to_string()));
    }
    Ok(checked)
}

fn check_headers(headers: &BTreeMap<String, String>) -> Result<()> {
    let refuse = |problem: String| Err(Error::invalid("headers", problem));
    if headers.len() > MAX_HEADERS {
        return refuse(format!("may have at most {MAX_HEADERS} entries"));
    }
    for (name, value) in headers {
        if !is_header_name(name.as_bytes()) || !name.to_ascii_lowercase().starts_with("x-") {
            return refuse(format!("has {}; a relay's headers have names that start with X-", quoted(name)));
        }
        if value.len() > MAX_ROUTES_VALUE || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return refuse(format!(
                "has a value for {name} that is not one line of at most {MAX_ROUTES_VALUE} ASCII characters"
            ));
        }
    }
    Ok(())
}
