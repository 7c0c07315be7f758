//! A node as its users see it: a URL and a key.

use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use synapsea_core::event::EventTypes;

use super::dns::DnsServer;
use super::endpoint::Receiver;
use super::mx::Mx;
use super::{PUBLIC_URL, eventually};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub key: String,
    client: Client<HttpConnector, Full<Bytes>>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// A receiver that has been added as a webhook.
pub struct Hook {
    pub receiver: Receiver,
    /// `/webhooks/wh_…`
    pub path: String,
    pub secret: String,
}

impl Deref for Hook {
    type Target = Receiver;

    fn deref(&self) -> &Receiver {
        &self.receiver
    }
}

/// A sound email from `shop.test`, with `fields` on top.
pub fn email(to: impl Into<Value>, fields: Value) -> Value {
    merged(
        json!({"from": "Shop <orders@shop.test>", "to": to.into(), "subject": "Your order", "text": "Thank you."}),
        fields,
    )
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The path of the email that a send has answered with.
pub fn path_of(sent: &Value) -> String {
    format!("/emails/{}", text(&sent["id"]))
}

impl Api {
    pub fn new(url: String, key: String) -> Self {
        Self { url, key, client: Client::builder(TokioExecutor::new()).build_http() }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    /// Any path, with only these headers. `None` if no whole answer came.
    pub async fn try_fetch(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Bytes) -> Option<Response> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let exchange = async {
            let (head, body) = self.client.request(request.body(Full::new(body)).unwrap()).await.ok()?.into_parts();
            Some(Response {
                status: head.status.as_u16(),
                headers: head.headers,
                body: body.collect().await.ok()?.to_bytes(),
            })
        };
        tokio::time::timeout(Duration::from_mins(1), exchange).await.ok()?
    }

    pub async fn fetch(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
        self.try_fetch(method, path, headers, body.into())
            .await
            .unwrap_or_else(|| panic!("no answer to {method} {path}"))
    }

    /// Follows a link from an email.
    pub async fn visit(&self, method: &str, link: &str, headers: &[(&str, &str)]) -> Response {
        self.fetch(method, link.strip_prefix(PUBLIC_URL).unwrap(), headers, "").await
    }

    /// A path under `/v1`, with the key.
    pub async fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
        let bearer = format!("Bearer {}", self.key);
        self.fetch(method, &format!("/v1{path}"), &[&[("authorization", &*bearer)], headers].concat(), body).await
    }

    pub async fn request(&self, method: &str, path: &str, body: Value) -> Response {
        self.call(method, path, &[], body.to_string()).await
    }

    /// The JSON of a request that must succeed.
    pub async fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let response = self.request(method, path, body).await;
        assert_eq!(response.status, 200, "{method} {path}: {}", response.text());
        response.json()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok("GET", path, json!({})).await
    }

    pub async fn status_of(&self, path: &str) -> u16 {
        self.request("GET", path, json!({})).await.status
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.ok("POST", path, body).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await["data"].as_array().unwrap().clone()
    }

    pub async fn send(&self, to: impl Into<Value>, fields: Value) -> Value {
        self.post("/emails", email(to, fields)).await
    }

    /// Adds a domain, publishes its records and has it verified.
    pub async fn add_domain(&self, dns: &DnsServer, name: &str) -> Value {
        let domain = self.post("/domains", json!({"name": name})).await;
        dns.publish(&domain);
        let domain = self.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await;
        assert_eq!(domain["status"], "verified", "{domain}");
        domain
    }

    /// With an admin key: makes a project, and gives its id and its API.
    pub async fn add_project(&self, fields: Value) -> (String, Api) {
        let id = text(&self.post("/projects", fields).await["id"]).to_owned();
        let key = self.call("POST", "/api-keys", &[("x-synapsea-project", &id)], r#"{"name": "backend"}"#).await.json();
        (id, self.with_key(text(&key["token"])))
    }

    /// With an admin key: adds the route, and a rule that gives all mail to it and then to `spare`.
    pub async fn route_all(&self, route: Value, spare: &Mx) {
        let name = self.post("/routes", route).await["name"].clone();
        self.post("/routes", json!({"name": "spare", "url": spare.url()})).await;
        self.ok("PUT", "/routing", json!({"rules": [{"routes": [name, "spare"]}]})).await;
    }

    /// A new receiver as a webhook with these settings.
    pub async fn hook(&self, fields: Value) -> Hook {
        self.hook_at(Receiver::start().await, fields).await
    }

    pub async fn hook_at(&self, receiver: Receiver, fields: Value) -> Hook {
        let made = self.post("/webhooks", merged(json!({"endpoint": receiver.url()}), fields)).await;
        Hook {
            receiver,
            path: format!("/webhooks/{}", text(&made["id"])),
            secret: text(&made["signing_secret"]).into(),
        }
    }

    /// The `data` of all the feed's events of one type.
    pub async fn events(&self, kind: &str) -> Vec<Value> {
        let (mut found, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/events?limit=100&type={kind}{cursor}")).await;
            found.extend(page["data"].as_array().unwrap().iter().map(|event| event["data"].clone()));
            if page["has_more"] == false {
                return found;
            }
            cursor = format!("&after={}", text(&page["cursor"]));
        }
    }

    pub async fn wait_for_readiness(&self, status: u16) {
        let look = async || (self.fetch("GET", "/readyz", &[], "").await.status == status).then_some(());
        eventually(&format!("{status} from /readyz"), look).await;
    }

    pub async fn wait_for_some(&self, kind: &str) {
        eventually(kind, async || self.events(kind).await.pop()).await;
    }

    /// Waits until there are exactly `count` of them.
    pub async fn wait_for_events(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(kind, async || Some(self.events(kind).await).filter(|events| events.len() == count)).await
    }

    /// Waits until the hook has exactly `count` deliveries of this status, at most 100, and gives them.
    pub async fn deliveries(&self, hook: &Hook, status: &str, count: usize) -> Vec<Value> {
        let path = format!("{}/deliveries?status={status}&limit=100", hook.path);
        eventually(&format!("{count} {status} deliveries"), async || {
            Some(self.list(&path).await).filter(|all| all.len() == count)
        })
        .await
    }

    /// Waits until the hook's newest delivery has had `attempts` attempts, and gives it with its history.
    pub async fn attempted(&self, hook: &Hook, attempts: usize) -> Value {
        let path = format!("{}/deliveries", hook.path);
        let newest = eventually(&format!("attempt {attempts}"), async || {
            self.list(&path).await.into_iter().next().filter(|delivery| delivery["attempts"] == attempts)
        })
        .await;
        self.get(&format!("{path}/{}", text(&newest["id"]))).await
    }

    pub async fn is_suppressed(&self, address: &str) -> bool {
        let address = percent_encoding::utf8_percent_encode(address, percent_encoding::NON_ALPHANUMERIC);
        let status = self.request("GET", &format!("/suppressions/{address}"), json!({})).await.status;
        assert!([200, 404].contains(&status));
        status == 200
    }
}

/// The settings of a webhook that gets all events.
pub fn every_type() -> Value {
    json!({"events": Vec::from_iter(EventTypes::ALL.iter())})
}

impl DnsServer {
    /// Adds the records of a domain as the API gave it.
    pub fn publish(&self, domain: &Value) {
        for record in domain["records"].as_array().unwrap() {
            let priority = record["priority"].as_u64().map(|priority| format!("{priority} ")).unwrap_or_default();
            self.add(text(&record["name"]), text(&record["type"]), &format!("{priority}{}", text(&record["value"])));
        }
    }
}
