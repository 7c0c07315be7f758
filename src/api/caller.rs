//! Who is asking. A handler reaches the service only through one of these, so none can forget the key.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use synapsea_core::id::ProjectId;

use super::document::refuse_unknown_parameters;
use super::problem::Problem;
use crate::grant::{Action, Grant};
use crate::service::Service;

/// The holder of a full key.
pub struct Caller {
    pub service: Arc<Service>,
    pub grant: Grant,
    /// The grant's, for reading and for sending, which every grant allows.
    pub project: ProjectId,
}

/// The holder of any key, be it only for sending.
pub struct AnyCaller(pub Caller);

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let caller = identify(parts, service).await?;
        if caller.grant.may(Action::Manage).is_err() {
            let message = "this key can only send; use a full key";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "restricted_api_key", message));
        }
        Ok(caller)
    }
}

impl FromRequestParts<Arc<Service>> for AnyCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        identify(parts, service).await.map(Self)
    }
}

async fn identify(parts: &Parts, service: &Arc<Service>) -> Result<Caller, Problem> {
    let refuse = |name, message| Problem::new(StatusCode::UNAUTHORIZED, name, message);
    let (_, key) = (parts.headers.get(AUTHORIZATION))
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| refuse("missing_api_key", "send the header `Authorization: Bearer <key>`"))?;
    let unknown = if service.config.storage.dev {
        "this API key is not known; use the one that `serve --dev` printed, or `synapsea keys create --dev`"
    } else {
        "this API key is not known; `synapsea keys create` makes one, given the server's data directory"
    };
    let key = service.store.authenticate(key.trim()).await?.ok_or_else(|| refuse("invalid_api_key", unknown))?;
    service.admit(key.id).map_err(|wait| {
        let message = "this key has made more requests than SYNAPSEA_API_RATE_LIMIT allows; wait as Retry-After says";
        Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message).retry_after(wait)
    })?;
    refuse_unknown_parameters(parts)?;
    Ok(Caller { service: service.clone(), grant: Grant::of_key(&key), project: key.project })
}
