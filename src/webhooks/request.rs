//! The request of one attempt. It satisfies the `X-Synapsea-Signature` scheme and Standard Webhooks at once.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, CONTENT_TYPE, HeaderName, HeaderValue, InvalidHeaderValue, LOCATION};
use hyper::{Request, StatusCode, Uri};
use synapsea_core::id::EventId;
use synapsea_core::signature::{SIGNATURE_HEADER, Secret, TIMESTAMP_HEADER};

use super::resend;
use crate::error::quoted;
use crate::keyring::HIDDEN;
use crate::net::http_client::{HttpResponse, USER_AGENT};
use crate::store::deliveries::{Attempt, Delivery};
use crate::store::endpoints::Endpoint;
use crate::store::event_format::EventFormat;

/// The text to post for an event that is stored as `event`.
pub fn body(event: Bytes, format: EventFormat) -> Bytes {
    match format {
        EventFormat::Synapsea => event,
        EventFormat::Resend => resend::translate(&event).map_or(event, Bytes::from),
    }
}

/// What the latest attempt posted, or the first will.
pub fn shown_body(endpoint: &Endpoint, delivery: &Delivery) -> String {
    let format = delivery.history.last().map_or(endpoint.format, |latest| latest.format);
    String::from_utf8_lossy(&body(delivery.body.clone().into(), format)).into_owned()
}

/// Signs with `secret`; `webhook-signature` gets a signature from each of `live`.
pub fn sign(event: EventId, body: &[u8], timestamp: i64, secret: &Secret, live: &[&Secret]) -> Attempt {
    let id = event.to_string();
    let standard: Vec<String> = live.iter().map(|secret| secret.sign_standard(&id, timestamp, body)).collect();
    Attempt {
        timestamp,
        signature: secret.sign(timestamp, body),
        standard_signature: standard.join(" "),
        ..Attempt::default()
    }
}

/// The headers that every endpoint gets, apart from `Host` and `Content-Length`.
fn own_headers(event: EventId, attempt: &Attempt) -> Result<[(HeaderName, HeaderValue); 10], InvalidHeaderValue> {
    let (id, timestamp) = (HeaderValue::try_from(event.to_string())?, HeaderValue::from(attempt.timestamp));
    let standard_signature = HeaderValue::try_from(&attempt.standard_signature)?;
    Ok([
        (CONTENT_TYPE, const { HeaderValue::from_static("application/json") }),
        (header::USER_AGENT, const { HeaderValue::from_static(USER_AGENT) }),
        (const { HeaderName::from_static(TIMESTAMP_HEADER) }, timestamp.clone()),
        (const { HeaderName::from_static(SIGNATURE_HEADER) }, HeaderValue::try_from(&attempt.signature)?),
        (const { HeaderName::from_static("webhook-id") }, id.clone()),
        (const { HeaderName::from_static("webhook-timestamp") }, timestamp.clone()),
        (const { HeaderName::from_static("webhook-signature") }, standard_signature.clone()),
        // The same three under the names that handlers written for Resend and Svix read.
        (const { HeaderName::from_static("svix-id") }, id),
        (const { HeaderName::from_static("svix-timestamp") }, timestamp),
        (const { HeaderName::from_static("svix-signature") }, standard_signature),
    ])
}

pub fn build<'a>(
    url: &Uri,
    custom_headers: impl IntoIterator<Item = (&'a String, &'a String)>,
    event: EventId,
    attempt: &Attempt,
    body: Bytes,
) -> Result<Request<Full<Bytes>>, hyper::http::Error> {
    let mut request = Request::post(url.clone()).body(Full::new(body))?;
    let headers = request.headers_mut();
    headers.reserve(12);
    for (name, value) in own_headers(event, attempt)? {
        headers.insert(name, value);
    }
    for (name, value) in custom_headers {
        headers.append(HeaderName::try_from(name)?, value.try_into()?);
    }
    Ok(request)
}

/// An attempt's headers for people to read.
pub fn shown_headers(event: EventId, attempt: &Attempt) -> Vec<(String, String)> {
    let own = own_headers(event, attempt).into_iter().flatten();
    let own = own.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    own.chain(attempt.custom_headers.iter().map(|name| (name.clone(), HIDDEN.to_owned()))).collect()
}

/// Whether a custom header of this lower-case name would clash with ours, or with HTTP itself.
pub fn is_reserved(name: &str) -> bool {
    const NAMES: [&str; 9] =
        ["host", "user-agent", "connection", "transfer-encoding", "te", "trailer", "upgrade", "expect", "keep-alive"];
    NAMES.contains(&name)
        || ["content-", "x-synapsea-", "webhook-", "svix-"].iter().any(|start| name.starts_with(start))
}

/// What is wrong with an answer, in plain words.
pub fn error_of(HttpResponse { status, headers, .. }: &HttpResponse) -> Option<String> {
    let location = headers.get(LOCATION).filter(|_| status.is_redirection());
    match (location, StatusCode::canonical_reason(status)) {
        _ if status.is_success() => None,
        (Some(target), _) => {
            let target = quoted(&String::from_utf8_lossy(target.as_bytes()));
            Some(format!("redirected to {target}; redirects are not followed, so use the final URL"))
        }
        (None, Some(_)) => Some(format!("answered {status}")),
        (None, None) => Some(format!("answered {}", status.as_u16())),
    }
}
