//! Ordering a certificate from an ACME authority (RFC 8555), proving the name by TLS-ALPN-01 (RFC 8737).

use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use hyper::http::HeaderValue;
use hyper::{Request, Response};
use instant_acme::{
    AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Identifier, NewAccount, NewOrder, OrderStatus,
    RetryPolicy,
};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::certificate::Certificate;
use super::http_client::{HttpClient, USER_AGENT};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER: usize = 1 << 20;
const POLLING: RetryPolicy = RetryPolicy::new().timeout(Duration::from_mins(1));

pub struct Account(instant_acme::Account);

pub struct Issued {
    /// The chain, then its key.
    pub pem: String,
    pub lifetime: Duration,
    pub expires_at: Timestamp,
}

impl Account {
    /// Also gives the credentials that open it again.
    pub async fn create(http: &HttpClient, directory: &str, email: &str) -> anyhow::Result<(Self, Vec<u8>)> {
        let contact = format!("mailto:{email}");
        let new = NewAccount { contact: &[&contact], terms_of_service_agreed: true, only_return_existing: false };
        let builder = instant_acme::Account::builder_with_http(Box::new(http.clone()));
        let (account, credentials) = builder.create(&new, directory.to_owned(), None).await?;
        Ok((Self(account), serde_json::to_vec(&credentials)?))
    }

    pub async fn open(http: &HttpClient, credentials: &[u8]) -> anyhow::Result<Self> {
        let builder = instant_acme::Account::builder_with_http(Box::new(http.clone()));
        Ok(Self(builder.from_credentials(serde_json::from_slice(credentials)?).await?))
    }

    /// `show` returns when every listener answers the authority's challenge with this digest.
    pub async fn order<Shown>(&self, name: &str, show: impl Fn(Vec<u8>) -> Shown) -> anyhow::Result<Issued>
    where
        Shown: Future<Output = anyhow::Result<()>>,
    {
        let mut order = self.0.new_order(&NewOrder::new(&[Identifier::Dns(name.to_owned())])).await?;
        if let Some(mut authorization) = order.authorizations().next().await.transpose()?
            && authorization.status == AuthorizationStatus::Pending
        {
            let mut challenge =
                authorization.challenge(ChallengeType::TlsAlpn01).context("TLS-ALPN-01 is not offered")?;
            let digest = challenge.key_authorization().digest().as_ref().to_vec();
            show(digest).await?;
            challenge.set_ready().await?;
        }
        if !matches!(order.poll_ready(&POLLING).await, Ok(OrderStatus::Ready)) {
            let mut authorizations = order.authorizations();
            let mut authorization = authorizations.next().await.context("the order has no authorization")??;
            match authorization.refresh().await?.challenges.iter().find_map(|challenge| challenge.error.as_ref()) {
                Some(problem) => bail!("the authority could not check the name: {problem}"),
                None => bail!("the authority has not confirmed the name"),
            }
        }
        let key = order.finalize().await?;
        let chain = order.poll_certificate(&POLLING).await?;
        let own = Certificate::parse(CertificateDer::from_pem_slice(chain.as_bytes())?).context("it is unreadable")?;
        Ok(Issued {
            pem: format!("{chain}\n{key}"),
            lifetime: own.not_after.saturating_sub(own.not_before),
            expires_at: Timestamp::UNIX_EPOCH.checked_add(own.not_after)?,
        })
    }
}

/// Whether the authority no longer knows the account, so that only a new one will do.
pub fn is_account_gone(error: &anyhow::Error) -> bool {
    let Some(instant_acme::Error::Api(problem)) = error.downcast_ref() else { return false };
    problem.r#type.as_deref() == Some("urn:ietf:params:acme:error:accountDoesNotExist")
}

impl instant_acme::HttpClient for HttpClient {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, instant_acme::Error>> {
        let client = self.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            head.headers.insert("user-agent", HeaderValue::from_static(USER_AGENT));
            let Ok(body) = body.collect().await;
            let sent = client.send(Request::from_parts(head, Full::new(body.to_bytes())), REQUEST_TIMEOUT, MAX_ANSWER);
            let answer = sent.await.map_err(|error| instant_acme::Error::Other(error.into()))?;
            let mut response = Response::new(Full::new(Bytes::from(answer.body)));
            (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
            Ok(response.into())
        })
    }
}
