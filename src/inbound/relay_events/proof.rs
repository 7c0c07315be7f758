//! Whether a post comes from the route's relay. The secret in the URL is enough until the route has an `events_secret`.

use std::time::Duration;

use axum::http::HeaderMap;
use hyper::{Request, StatusCode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use serde_json::Value;
use synapsea_core::hosted::sns::Envelope;
use synapsea_core::hosted::{HostedRelay, Post, Proof};

use super::refusal::Refusal;
use crate::cache::{self, Cache};
use crate::net::certificate::Certificate;
use crate::net::http_client::USER_AGENT;
use crate::routing::Route;
use crate::service::Service;

/// SNS waits 15 s for an answer.
const FETCH_TIMEOUT: Duration = Duration::from_secs(6);
const MAX_CERTIFICATE: usize = 16 << 10;
const WRONG_SIGNATURE: Refusal =
    Refusal::Unproven("the signature is missing, or not that of the route's `events_secret`");

pub struct Prover {
    /// By the URL of the certificate.
    sns_keys: Cache<String, SubjectPublicKeyInfoDer<'static>>,
}

impl Prover {
    pub fn new() -> Self {
        Self { sns_keys: cache::of_recent(64, Duration::from_hours(24)) }
    }

    /// Gives the events of a sound post, and whose they are. `None` if it was a handshake.
    pub async fn open(
        &self,
        service: &Service,
        route: &Route,
        headers: &HeaderMap,
        body: &[u8],
        json: Value,
    ) -> Result<Option<(HostedRelay, Value)>, Refusal> {
        let (hosted, relay) = route.hosted().zip(route.relay.as_ref()).ok_or(Refusal::UnknownUrl)?;
        let secret = relay.events_secret.as_deref();
        if matches!(hosted.dialect().proof, Proof::Sns) {
            return Ok(self.open_envelope(service, route, secret, json).await?.map(|event| (hosted, event)));
        }
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let post = Post { header: &header, body, json: &json };
        match (hosted.dialect().proof, secret) {
            (Proof::Password, Some(password)) if !post.has_password(password) => Err(Refusal::NoPassword),
            (Proof::Signature { verify, .. }, Some(key)) if verify(&post, key).is_none() => Err(WRONG_SIGNATURE),
            _ => Ok(Some((hosted, json))),
        }
    }

    async fn open_envelope(
        &self,
        service: &Service,
        route: &Route,
        topic: Option<&str>,
        json: Value,
    ) -> Result<Option<Value>, Refusal> {
        let Some(envelope) = Envelope::of(&json) else {
            let unsigned =
                Refusal::Unproven("the post is not signed; turn raw message delivery off for the subscription");
            return if topic.is_some() { Err(unsigned) } else { Ok(Some(json)) };
        };
        if let Some(topic) = topic {
            if envelope.topic() != topic {
                return Err(Refusal::Unproven("the post is from another topic than the route's `events_secret` names"));
            }
            let elsewhere = Refusal::Unproven("the certificate is not at Amazon's host for this topic");
            if !envelope.is_signed_by(&self.key_at(service, envelope.certificate_url().ok_or(elsewhere)?).await?) {
                return Err(WRONG_SIGNATURE);
            }
        }
        if !envelope.asks_for_confirmation() {
            return Ok(Some(envelope.event()));
        }
        let elsewhere = Refusal::Unproven("the confirmation is not at Amazon's host for this topic");
        fetch(service, envelope.confirmation_url().ok_or(elsewhere)?, "the subscription cannot be confirmed").await?;
        tracing::info!(route = %route.name, topic = envelope.topic(), "an SNS subscription was confirmed");
        Ok(None)
    }

    async fn key_at(&self, service: &Service, url: &str) -> Result<SubjectPublicKeyInfoDer<'static>, Refusal> {
        if let Some(key) = self.sns_keys.get(url) {
            return Ok(key);
        }
        let pem = fetch(service, url, "SNS's certificate cannot be fetched").await?;
        let certificate = CertificateDer::from_pem_slice(&pem).ok().and_then(Certificate::parse);
        let key = certificate.ok_or(Refusal::Unproven("there is no certificate at the post's URL for it"))?.public_key;
        self.sns_keys.insert(url.to_owned(), key.clone());
        Ok(key)
    }
}

/// The client goes through the address guard, and follows no redirect.
async fn fetch(service: &Service, url: &str, failure: &str) -> Result<Vec<u8>, Refusal> {
    let request = Request::get(url).header("user-agent", USER_AGENT).body(Default::default());
    let request = request.map_err(|error| Refusal::Malformed(format!("{failure}: {error}")))?;
    match service.network.http.send(request, FETCH_TIMEOUT, MAX_CERTIFICATE).await {
        Ok(answer) if answer.is_cut => Err(Refusal::Later(format!("{failure}: Amazon's answer is not whole"))),
        Ok(answer) if answer.status == StatusCode::OK => Ok(answer.body),
        Ok(answer) => Err(Refusal::Later(format!("{failure}: Amazon answers {}", answer.status))),
        Err(error) => Err(Refusal::Later(format!("{failure}: {error}"))),
    }
}
