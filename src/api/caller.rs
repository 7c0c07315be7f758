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
use crate::store::keys::{ApiKey, Permission};

/// Names the project in which an admin key acts.
const PROJECT_HEADER: &str = "x-synapsea-project";

/// The holder of a full key, or of an admin key who has named a project.
pub struct Caller {
    pub service: Arc<Service>,
    pub grant: Grant,
    /// The grant's, for reading and for sending, which every grant allows.
    pub project: ProjectId,
}

/// The holder of any key, be it only for sending.
pub struct AnyCaller(pub Caller);

/// The holder of an admin key.
pub struct Admin {
    pub service: Arc<Service>,
    pub grant: Grant,
}

/// The holder of a full key, or of an admin key, who need name no project and then acts for them all.
pub struct Manager {
    pub service: Arc<Service>,
    pub grant: Grant,
    pub project: Option<ProjectId>,
}

impl FromRequestParts<Arc<Service>> for Manager {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let key = authenticate(parts, service).await?;
        if key.permission == Permission::Admin && !parts.headers.contains_key(PROJECT_HEADER) {
            return Ok(Self { service: service.clone(), grant: Grant::of_key(&key), project: None });
        }
        let Caller { service, grant, project } = in_project(&key, parts, service).await?.with_a_full_key()?;
        Ok(Self { service, grant, project: Some(project) })
    }
}

impl FromRequestParts<Arc<Service>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let key = authenticate(parts, service).await?;
        if key.permission != Permission::Admin {
            return Err(restricted("this needs an admin key; `synapsea keys create --admin` makes one"));
        }
        Ok(Self { service: service.clone(), grant: Grant::of_key(&key) })
    }
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        in_project(&authenticate(parts, service).await?, parts, service).await?.with_a_full_key()
    }
}

impl Caller {
    fn with_a_full_key(self) -> Result<Self, Problem> {
        self.grant.may(Action::Manage).map_err(|_| restricted("this key can only send; use a full key"))?;
        Ok(self)
    }
}

impl FromRequestParts<Arc<Service>> for AnyCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        in_project(&authenticate(parts, service).await?, parts, service).await.map(Self)
    }
}

fn restricted(message: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "restricted_api_key", message)
}

async fn in_project(key: &ApiKey, parts: &Parts, service: &Arc<Service>) -> Result<Caller, Problem> {
    let named = parts.headers.get(PROJECT_HEADER).map(|id| id.to_str().ok()?.trim().parse::<ProjectId>().ok());
    let (grant, project) = match (key.permission, named) {
        (Permission::Admin, None) => {
            return Err(restricted(
                "an admin key must name the project that it acts in, with `X-Synapsea-Project: <id>`",
            ));
        }
        (Permission::Admin, Some(id)) => {
            let unknown =
                || Problem::new(StatusCode::NOT_FOUND, "not_found", "`X-Synapsea-Project` is no project's id");
            let project = service.store.database.project(id.ok_or_else(unknown)?).await?.ok_or_else(unknown)?.id;
            (Grant::of_admin_key_in(key, project), project)
        }
        (_, Some(id)) if id != Some(key.project) => {
            return Err(restricted(
                "`X-Synapsea-Project` names another project than this key's; that needs an admin key",
            ));
        }
        _ => (Grant::of_key(key), key.project),
    };
    Ok(Caller { service: service.clone(), grant, project })
}

async fn authenticate(parts: &Parts, service: &Service) -> Result<ApiKey, Problem> {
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
    Ok(key)
}
