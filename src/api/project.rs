//! The project that a key opens.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Time, nullable};
use super::problem::Reply;
use crate::accounts::projects;
use crate::error::{Error, quoted};
use crate::sending::alerts;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(get_project, update_project))
}

#[derive(Serialize, ToSchema)]
struct Project {
    object: &'static str,
    id: String,
    name: String,
    created_at: Time,
    /// Who is told when a webhook's deliveries run out of retries, and when it works again.
    alert_email: Option<String>,
    /// Whom those emails come from. While it is null, for want of an address or a verified domain, none are sent.
    alert_from: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProjectSettings {
    /// One bare address; null for no alerts.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "ops@example.com")]
    alert_email: Option<Option<String>>,
}

/// Get the key's project
#[utoipa::path(get, path = "/project", tag = "project",
    responses((status = OK, description = "The project", body = Project)))]
async fn get_project(Caller { service, grant, project }: Caller) -> Reply<Project> {
    let found = projects::find(&service.store.database, grant).await?;
    let to = found.alert_email.as_deref().and_then(|address| Address::parse(address).ok());
    Ok(Json(Project {
        object: "project",
        id: project.to_string(),
        name: found.name,
        created_at: Time(project.created_at()),
        alert_email: found.alert_email,
        alert_from: to.and_then(|to| alerts::sender(&service, project, &to)).map(|from| from.to_string()),
    }))
}

/// Change the alert address
#[utoipa::path(patch, path = "/project", tag = "project", request_body = Option<ProjectSettings>,
    responses((status = OK, description = "The project", body = Project)))]
async fn update_project(caller: Caller, Input(settings): Input<ProjectSettings>) -> Reply<Project> {
    if let Some(address) = settings.alert_email {
        let parse = |text: &str| {
            let refuse = |problem| Error::invalid("alert_email", format!("is {}, which {problem}", quoted(text)));
            Address::parse(text.trim()).map_err(refuse)
        };
        let address = address.as_deref().map(parse).transpose()?;
        projects::set_alert_email(&caller.service.store.database, caller.grant, address.as_ref()).await?;
    }
    get_project(caller).await
}
