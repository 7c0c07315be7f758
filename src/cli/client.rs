//! The API as `listen` and `trigger` use it: outbound HTTP to a server that may be anywhere.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use synapsea_core::id::EventId;

use super::event_line::printable;
use crate::config::{base_url, dns_server};
use crate::net::dns::Dns;
use crate::net::guard::Guard;
use crate::net::http_client::{HttpClient, HttpResponse};
use crate::net::tls::Trust;

/// Under the minute after which proxies give up on a silent request.
const LONG_POLL_SECONDS: u64 = 25;
const TIMEOUT: Duration = Duration::from_secs(LONG_POLL_SECONDS + 15);
/// A full page of the largest events.
const MAX_ANSWER: usize = 8 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// Where Synapsea runs
    #[arg(long, env = "SYNAPSEA_URL", default_value = "http://127.0.0.1:8080", value_parser = base_url)]
    url: String,
    /// A key of the project
    #[arg(long, env = "SYNAPSEA_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The resolvers for every lookup [default: the system's]
    #[arg(long, env = "SYNAPSEA_DNS_SERVERS", value_name = "IP:PORT", value_delimiter = ',', value_parser = dns_server)]
    dns_servers: Vec<SocketAddr>,
    /// A PEM file of roots to trust besides the system's
    #[arg(long, env = "SYNAPSEA_EXTRA_CA", value_name = "FILE")]
    extra_ca: Option<PathBuf>,
}

impl Server {
    pub fn key(&self) -> anyhow::Result<&str> {
        let key = self.api_key.as_deref().context("set SYNAPSEA_API_KEY; `synapsea keys create` makes a key")?;
        Ok(key.trim())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// Synapsea itself said no, and would again.
    #[error("the server refused: {}", printable(.0.message.as_str(), 600))]
    Refused(Refusal),
    #[error("no answer from Synapsea at {url}: {cause}")]
    Unreachable { url: String, cause: String },
}

#[derive(Debug, Deserialize)]
pub struct Refusal {
    pub name: String,
    message: String,
}

#[derive(Deserialize)]
pub struct Events {
    /// Each is the exact body of a webhook.
    pub data: Vec<Box<RawValue>>,
    pub cursor: EventId,
}

pub struct Client {
    pub url: String,
    pub http: HttpClient,
    bearer: HeaderValue,
}

impl Client {
    pub fn new(server: &Server) -> anyhow::Result<Self> {
        let bearer = format!("Bearer {}", server.key()?).try_into().context("SYNAPSEA_API_KEY is not a key")?;
        // The guard is for addresses that strangers choose. These are the user's own, and mostly private.
        let anywhere = Guard::new(vec!["0.0.0.0/0".parse()?, "::/0".parse()?]);
        let (dns, trust) = (Dns::new(&server.dns_servers)?, Trust::load(server.extra_ca.as_deref())?);
        // SDKs take the URL with `/v1`, and one variable should serve both.
        let url = server.url.trim_end_matches("/v1").to_owned();
        Ok(Self { url, http: HttpClient::new(&dns, &anywhere, &trust), bearer })
    }

    /// The cursor that means "from this moment".
    pub async fn now(&self) -> Result<EventId, RequestError> {
        self.call(Method::GET, "/events?after=now", String::new()).await.map(|events: Events| events.cursor)
    }

    /// Waits a while for events that match the query.
    pub async fn events(&self, query: &str) -> Result<Events, RequestError> {
        self.call(Method::GET, &format!("/events?limit=100&wait={LONG_POLL_SECONDS}&{query}"), String::new()).await
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, json: String) -> Result<T, RequestError> {
        let unreachable = |cause: String| RequestError::Unreachable { url: self.url.clone(), cause };
        let request = (Request::builder().method(method).uri(format!("{}/v1{path}", self.url)))
            .header(AUTHORIZATION, &self.bearer)
            .header(CONTENT_TYPE, "application/json")
            .body(json.into());
        let request = request.map_err(|error| unreachable(error.to_string()))?;
        let answer = self.http.send(request, TIMEOUT, MAX_ANSWER).await;
        let HttpResponse { status, body, .. } = answer.map_err(|error| unreachable(error.to_string()))?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| unreachable("something else answers there".into()));
        }
        // A proxy may say 404 while the server behind it restarts, so only a refusal in our own shape is final.
        let is_final = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
        let refusal = serde_json::from_slice(&body).ok().filter(|_| is_final);
        Err(refusal.map_or_else(|| unreachable(format!("got HTTP {status}")), RequestError::Refused))
    }
}
