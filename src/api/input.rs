//! Reading requests. Whatever is wrong with one becomes a [`Problem`] that names the field.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::problem::Problem;
use crate::error::quoted;
use crate::fair::Permit;
use crate::net::proxy;
use crate::service::Service;

/// A body up to this size is cheap: it needs no budget, and no thread of its own.
pub const SMALL: usize = 128 * 1024;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(20);

/// A JSON object of a modest size. No body at all reads as `{}`.
pub struct Input<T, const LIMIT: usize = SMALL>(pub T);

impl<T: DeserializeOwned, S: Sync, const LIMIT: usize> FromRequest<S> for Input<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = read_body(request.into_body(), LIMIT, None).await?;
        parse_object(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self)
    }
}

/// Reads up to `limit` bytes. Those past [`SMALL`] are charged to `room` as they arrive, so a client that stalls holds
/// only what it has sent.
pub async fn read_body(mut body: Body, limit: usize, mut room: Option<&mut Permit>) -> Result<Vec<u8>, Problem> {
    let too_large = || Problem::too_large(format!("the request is larger than {} KB; send less", limit / 1024));
    let declared = usize::try_from(body.size_hint().lower()).ok().filter(|&length| length <= limit);
    // Pages that nothing has been written to take no memory.
    let mut bytes = Vec::with_capacity(declared.ok_or_else(too_large)?);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(broken_body)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(too_large());
        }
        if let Some(room) = room.as_mut().filter(|_| bytes.len() + data.len() > SMALL) {
            let grown = tokio::time::timeout(WAIT_FOR_ROOM, room.grow(data.len())).await;
            grown.map_err(|_| Problem::unavailable("too many large requests are under way; try again"))?;
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

pub fn broken_body(error: axum::Error) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "validation_error", format!("the body did not arrive whole: {error}"))
}

pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    // Serde would read an array as the fields in their order.
    match json.trim_ascii_start().first() {
        Some(b'[') => Err(Problem::invalid("the body must be a JSON object, not an array")),
        _ => parse(json),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    let not_json =
        |error| Problem::new(StatusCode::BAD_REQUEST, "validation_error", format!("the body is not JSON: {error}"));
    let mut reader = serde_json::Deserializer::from_slice(json);
    match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => reader.end().map(|()| value).map_err(not_json),
        Err(error) if error.inner().is_data() => Err(at_field(&error)),
        Err(error) => Err(not_json(error.into_inner())),
    }
}

fn at_field(error: &serde_path_to_error::Error<impl fmt::Display>) -> Problem {
    let (field, cause) = (error.path().to_string(), error.inner().to_string());
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    let mut message = match field.as_str() {
        "." => cause.to_owned(),
        _ if cause.starts_with("is ") || cause.starts_with("has ") => format!("`{field}` {cause}"),
        _ => format!("`{field}`: {cause}"),
    };
    // Serde quotes the offending text whole.
    message.truncate(message.floor_char_boundary(600));
    let name = if cause.starts_with("missing field") { "missing_required_field" } else { "validation_error" };
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, name, message)
}

/// The query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| at_field(&error))
    }
}

/// What the path names. A malformed id names nothing.
pub struct Named<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let unknown =
            |_| Problem::new(StatusCode::NOT_FOUND, "not_found", "the id in the path is not one of this kind");
        Path::from_request_parts(parts, state).await.map(|Path(named)| Self(named)).map_err(unknown)
    }
}

/// The scheme and host by which the caller has reached us.
pub struct Origin(pub String);

impl FromRequestParts<Arc<Service>> for Origin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        Ok(Self(proxy::origin(parts, service.config.public_url.as_deref())))
    }
}

/// Tells a `null`, which clears a setting, from a field that is left out.
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// Reads a field's text, for a type whose errors continue a sentence about that text.
pub fn field<T: FromStr<Err: fmt::Display>>(name: &str, text: &str) -> Result<T, Problem> {
    text.parse().map_err(|problem| Problem::invalid(format!("`{name}` has {}, which {problem}", quoted(text))))
}

/// A moment. It is written in UTC and whole seconds, and read in any form of RFC 3339.
#[derive(Debug, Clone, Copy, serde::Serialize, utoipa::ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(#[serde(with = "synapsea_core::event::whole_seconds")] pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let advice = "is not an RFC 3339 time with its zone, such as 2026-04-24T10:15:32Z; in a URL, write + as %2B";
        let wrong = |_| serde::de::Error::custom(advice);
        String::deserialize(deserializer)?.parse().map(Self).map_err(wrong)
    }
}
