//! The project that a key opens, and for an admin key all of them.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::id::ProjectId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::{Admin, Caller};
use super::input::{Input, Named, Params, Time, field, nullable};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::accounts::controls::ControlChanges;
use crate::accounts::projects::{self, Changes};
use crate::sending::alerts;
use crate::service::Service;
use crate::store;
use crate::store::controls::{PauseAbove, PauseReason};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(get_project, update_project))
        .routes(routes!(create_project, list_projects))
        .routes(routes!(get_project_by_id, update_project_by_id, delete_project))
        .routes(routes!(purge_project))
}

#[derive(Serialize, ToSchema)]
struct Project {
    object: &'static str,
    id: String,
    name: String,
    created_at: Time,
    /// `active` or `paused`.
    status: &'static str,
    pause_reason: Option<PauseReason>,
    #[schema(format = Int64)]
    daily_limit: Option<u32>,
    /// Under a daily limit: the recipients since midnight UTC.
    accepted_today: Option<i64>,
    pause_above: Option<PauseAbove>,
    allowed_recipients: Option<Vec<String>>,
    may_send_essential: bool,
    /// Who is told of a failing webhook, a lost DKIM record and an automatic pause.
    alert_email: Option<String>,
    /// Whom those emails come from. While it is null, for want of an address or a verified domain, none are sent.
    alert_from: Option<String>,
}

fn present(service: &Service, project: store::projects::Project) -> Project {
    let store::projects::Project { id, name, alert_email, controls, accepted_today, .. } = project;
    let alert_to = alert_email.as_deref().and_then(|address| Address::parse(address).ok());
    Project {
        object: "project",
        id: id.to_string(),
        name,
        created_at: Time(id.created_at()),
        status: controls.status(),
        pause_reason: controls.pause,
        daily_limit: controls.daily_limit,
        accepted_today: controls.daily_limit.map(|_| accepted_today),
        pause_above: controls.pause_above,
        allowed_recipients: controls.allowed_recipients.map(Vec::from_iter),
        may_send_essential: controls.may_send_essential,
        alert_email,
        alert_from: alert_to.and_then(|to| alerts::sender(service, id, &to)).map(|from| from.to_string()),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProjectSettings {
    /// One bare address; null for no alerts.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "ops@example.com")]
    alert_email: Option<Option<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ProjectStatus {
    Active,
    /// Mail is accepted and waits. Webhooks go on.
    Paused,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AdminSettings {
    /// A new project must have it.
    #[schema(example = "Seller 17", min_length = 1, max_length = 100)]
    name: Option<String>,
    status: Option<ProjectStatus>,
    /// The most recipients in a day (UTC); null for no limit.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, format = Int64, maximum = 4294967295_u32)]
    daily_limit: Option<Option<u32>>,
    /// Null turns it off.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<PauseAbove>)]
    pause_above: Option<Option<PauseAbove>>,
    /// Addresses, and domains as `@example.com`. Mail to anyone else goes to the simulator. Null allows everyone.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Vec<String>>, example = json!(["@example.com"]))]
    allowed_recipients: Option<Option<Vec<String>>>,
    may_send_essential: Option<bool>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "ops@example.com")]
    alert_email: Option<Option<String>>,
}

fn alert_email(given: Option<Option<String>>) -> Result<Option<Option<Address>>, Problem> {
    given.map(|address| address.map(|text| field("alert_email", text.trim())).transpose()).transpose()
}

impl AdminSettings {
    fn into_changes(self) -> Result<Changes, Problem> {
        let Self { name, status, daily_limit, pause_above, allowed_recipients, may_send_essential, .. } = self;
        let is_paused = status.map(|status| status == ProjectStatus::Paused);
        Ok(Changes {
            name: name.map(|name| field("name", &name)).transpose()?,
            alert_email: alert_email(self.alert_email)?,
            controls: ControlChanges { is_paused, daily_limit, pause_above, allowed_recipients, may_send_essential },
        })
    }
}

/// Get the key's project
#[utoipa::path(get, path = "/project", tag = "projects", responses((status = OK, description = "The project", body = Project)))]
async fn get_project(Caller { service, grant, .. }: Caller) -> Reply<Project> {
    Ok(Json(present(&service, projects::find(&service.store.database, grant).await?)))
}

/// Change the alert address
///
/// The rest is changed with an admin key, at `/projects/{id}`.
#[utoipa::path(patch, path = "/project", tag = "projects", request_body = Option<ProjectSettings>,
    responses((status = OK, description = "The project", body = Project)))]
async fn update_project(
    Caller { service, grant, .. }: Caller,
    Input(settings): Input<ProjectSettings>,
) -> Reply<Project> {
    let changes = Changes { alert_email: alert_email(settings.alert_email)?, ..Changes::default() };
    Ok(Json(present(&service, projects::change(&service, grant, changes).await?)))
}

/// Make a project
///
/// Like all of `/projects`, it needs an admin key.
#[utoipa::path(post, path = "/projects", tag = "projects", request_body = AdminSettings,
    responses((status = OK, description = "The project", body = Project)))]
async fn create_project(Admin { service, grant }: Admin, Input(settings): Input<AdminSettings>) -> Reply<Project> {
    let mut changes = settings.into_changes()?;
    let name = changes.name.take().ok_or_else(|| Problem::missing("name"))?;
    Ok(Json(present(&service, projects::create(&service, grant, &name, changes).await?)))
}

/// List projects
#[utoipa::path(get, path = "/projects", tag = "projects", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<Project>)))]
async fn list_projects(
    Admin { service, grant }: Admin,
    Params(page_params): Params<PageParams>,
) -> Reply<List<Project>> {
    let page = projects::list(&service.store.database, grant, page_params.paging(|id: ProjectId| id.0)?).await?;
    Ok(Json(page.map(|project| present(&service, project)).into()))
}

/// Get a project
#[utoipa::path(get, path = "/projects/{id}", tag = "projects", params(("id" = String, Path)),
    responses((status = OK, description = "The project", body = Project)))]
async fn get_project_by_id(Admin { service, grant }: Admin, Named(id): Named<ProjectId>) -> Reply<Project> {
    Ok(Json(present(&service, projects::find(&service.store.database, grant.moved_to(id)?).await?)))
}

/// Change, pause or resume a project
#[utoipa::path(patch, path = "/projects/{id}", tag = "projects", params(("id" = String, Path)),
    request_body = Option<AdminSettings>, responses((status = OK, description = "The project", body = Project)))]
async fn update_project_by_id(
    Admin { service, grant }: Admin,
    Named(id): Named<ProjectId>,
    Input(settings): Input<AdminSettings>,
) -> Reply<Project> {
    Ok(Json(present(&service, projects::change(&service, grant.moved_to(id)?, settings.into_changes()?).await?)))
}

/// Delete a project
///
/// Its keys and its mail stop at once, and its data is removed in the background.
#[utoipa::path(delete, path = "/projects/{id}", tag = "projects", params(("id" = String, Path)),
    responses((status = OK, description = "Deleted", body = Reference)))]
async fn delete_project(Admin { service, grant }: Admin, Named(id): Named<ProjectId>) -> Reply<Reference> {
    projects::delete(&service, grant.moved_to(id)?).await?;
    Ok(Reference::deleted("project", id))
}

#[derive(Serialize, ToSchema)]
struct Purged {
    /// Recipients.
    canceled: usize,
}

/// Cancel all of a project's unsent mail
#[utoipa::path(post, path = "/projects/{id}/purge", tag = "projects", params(("id" = String, Path)),
    responses((status = OK, description = "Cancelled", body = Purged)))]
async fn purge_project(Admin { service, grant }: Admin, Named(id): Named<ProjectId>) -> Reply<Purged> {
    Ok(Json(Purged { canceled: projects::purge(&service, grant.moved_to(id)?).await? }))
}
