//! Templates, as Resend has them, with a preview and their versions. In a path, an alias stands for the id.

use axum::Json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use synapsea_core::id::{TemplateId, VersionId};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field, nullable};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use super::send::shapes::{Addresses, Values};
use crate::message::template::limits::MAX_SOURCE;
use crate::message::template::{Content, Variable};
use crate::store::templates::Summary;
use crate::templates::{self, Changes};

/// JSON may spell a letter of two bytes in six.
const MAX_REQUEST: usize = 4 * MAX_SOURCE;

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(create_template, list_templates))
        .routes(routes!(get_template, update_template, delete_template))
        .routes(routes!(publish_template))
        .routes(routes!(duplicate_template))
        .routes(routes!(preview_template))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(restore_version))
}

#[derive(Serialize, ToSchema)]
struct TemplateSummary {
    id: String,
    name: String,
    alias: Option<String>,
    /// `draft` until it is first published, and `published` from then on.
    status: &'static str,
    /// The version that is sent.
    current_version_id: Option<String>,
    /// Whether the draft differs from that.
    has_unpublished_versions: bool,
    /// It is another after every change.
    revision: String,
    published_at: Option<Time>,
    created_at: Time,
    updated_at: Time,
}

impl From<Summary> for TemplateSummary {
    fn from(template: Summary) -> Self {
        Self {
            id: template.id.to_string(),
            status: template.status(),
            current_version_id: template.version.map(|id| id.to_string()),
            has_unpublished_versions: template.has_unpublished_changes,
            revision: template.revision.to_string(),
            published_at: template.version.map(|id| Time(id.created_at())),
            created_at: Time(template.id.created_at()),
            updated_at: Time(template.updated_at()),
            name: template.name,
            alias: template.alias,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct TemplateContent {
    from: Option<String>,
    reply_to: Option<Vec<String>>,
    subject: Option<String>,
    html: String,
    text: Option<String>,
    variables: Vec<Variable>,
}

impl From<Content> for TemplateContent {
    fn from(Content { from, reply_to, subject, html, text, variables }: Content) -> Self {
        Self {
            from,
            reply_to: Some(reply_to).filter(|addresses| !addresses.is_empty()),
            subject,
            html,
            text,
            variables,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Template {
    object: &'static str,
    #[serde(flatten)]
    summary: TemplateSummary,
    #[serde(flatten)]
    draft: TemplateContent,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TemplateSettings {
    /// Like `html`, a new template must have it.
    #[schema(example = "Receipt")]
    name: Option<String>,
    /// A name for sends, paths and partials. A change of it takes effect at once.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "receipt")]
    alias: Option<Option<String>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "Shop <orders@example.com>")]
    from: Option<Option<String>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Addresses>, example = "help@example.com")]
    reply_to: Option<Option<Addresses>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    subject: Option<Option<String>>,
    #[schema(example = "<p>Thank you, {{name}}.</p>")]
    html: Option<String>,
    /// Without it, each email's is made from its HTML.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    text: Option<Option<String>>,
    variables: Option<Vec<Variable>>,
    /// As it was read. If the template has been changed since, the answer is 409.
    revision: Option<String>,
    /// Some of Resend's SDKs repeat the id.
    #[serde(rename = "id")]
    #[schema(ignore, value_type = Option<String>)]
    _id: Option<IgnoredAny>,
}

impl TemplateSettings {
    fn into_changes(self) -> Result<Changes, Problem> {
        let Self { name, alias, from, subject, html, text, variables, .. } = self;
        let reply_to = self.reply_to.map(|addresses| addresses.map(|addresses| addresses.0).unwrap_or_default());
        let revision = self.revision.map(|text| field("revision", &text)).transpose()?;
        Ok(Changes { revision, name, alias, from, reply_to, subject, html, text, variables, samples: None })
    }
}

/// Make a template
///
/// It is a draft until it is published.
#[utoipa::path(post, path = "/templates", tag = "templates", request_body = TemplateSettings,
    responses((status = OK, description = "Made", body = Reference)))]
async fn create_template(caller: Caller, Input(settings): Input<TemplateSettings, MAX_REQUEST>) -> Reply<Reference> {
    if settings.name.is_none() || settings.html.is_none() {
        return Err(Problem::missing(if settings.name.is_none() { "name" } else { "html" }));
    }
    Ok(Reference::to("template", templates::create(&caller.service, caller.grant, settings.into_changes()?).await?))
}

/// List templates
#[utoipa::path(get, path = "/templates", tag = "templates", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<TemplateSummary>)))]
async fn list_templates(caller: Caller, Params(page_params): Params<PageParams>) -> Reply<List<TemplateSummary>> {
    let all = templates::list(&caller.service, caller.grant).await?;
    let page = page_params.paging(|id: TemplateId| id.0)?.select(all.into_iter(), |template| template.id.0);
    Ok(Json(page.map(TemplateSummary::from).into()))
}

/// Get a template, with its draft
#[utoipa::path(get, path = "/templates/{id}", tag = "templates", params(("id" = String, Path)),
    responses((status = OK, description = "The template", body = Template)))]
async fn get_template(caller: Caller, Named(name): Named<String>) -> Reply<Template> {
    let found = templates::find(&caller.service, caller.grant, &name).await?;
    Ok(Json(Template { object: "template", summary: found.summary.into(), draft: found.draft.into() }))
}

/// Change a template's draft
#[utoipa::path(patch, path = "/templates/{id}", tag = "templates", params(("id" = String, Path)),
    request_body = Option<TemplateSettings>, responses((status = OK, description = "Changed", body = Reference)))]
async fn update_template(
    caller: Caller,
    Named(name): Named<String>,
    Input(settings): Input<TemplateSettings, MAX_REQUEST>,
) -> Reply<Reference> {
    let changed = templates::change(&caller.service, caller.grant, &name, settings.into_changes()?).await?;
    Ok(Reference::to("template", changed.id))
}

/// Remove a template, with its versions
#[utoipa::path(delete, path = "/templates/{id}", tag = "templates", params(("id" = String, Path)),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_template(caller: Caller, Named(name): Named<String>) -> Reply<Reference> {
    Ok(Reference::deleted("template", templates::remove(&caller.service, caller.grant, &name).await?))
}

/// Publish a template's draft
#[utoipa::path(post, path = "/templates/{id}/publish", tag = "templates", params(("id" = String, Path)),
    responses((status = OK, description = "Published", body = Reference)))]
async fn publish_template(caller: Caller, Named(name): Named<String>) -> Reply<Reference> {
    Ok(Reference::to("template", templates::publish(&caller.service, caller.grant, &name, None).await?))
}

/// Copy a template's draft to a new template
#[utoipa::path(post, path = "/templates/{id}/duplicate", tag = "templates", params(("id" = String, Path)),
    responses((status = OK, description = "The copy", body = Reference)))]
async fn duplicate_template(caller: Caller, Named(name): Named<String>) -> Reply<Reference> {
    Ok(Reference::to("template", templates::duplicate(&caller.service, caller.grant, &name).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PreviewRequest {
    #[serde(default)]
    #[schema(value_type = Object)]
    variables: Values,
}

#[derive(Serialize, ToSchema)]
struct Preview {
    subject: Option<String>,
    html: String,
    text: String,
}

/// Render a template's draft
#[utoipa::path(post, path = "/templates/{id}/preview", tag = "templates", params(("id" = String, Path)),
    request_body = Option<PreviewRequest>, responses((status = OK, description = "Nothing is sent", body = Preview)))]
async fn preview_template(
    Caller { service, grant, .. }: Caller,
    Named(name): Named<String>,
    Input(request): Input<PreviewRequest, MAX_REQUEST>,
) -> Reply<Preview> {
    let template = templates::find(&service, grant, &name).await?;
    let templates::Preview { subject, html, text, .. } =
        templates::preview(&service, &template, request.variables.0, false).await?;
    Ok(Json(Preview { subject, html, text }))
}

#[derive(Serialize, ToSchema)]
struct VersionSummary {
    id: String,
    published_at: Time,
}

impl From<VersionId> for VersionSummary {
    fn from(id: VersionId) -> Self {
        Self { id: id.to_string(), published_at: Time(id.created_at()) }
    }
}

#[derive(Serialize, ToSchema)]
struct Version {
    #[serde(flatten)]
    summary: VersionSummary,
    #[serde(flatten)]
    content: TemplateContent,
}

/// List a template's versions
///
/// The latest 100 are kept.
#[utoipa::path(get, path = "/templates/{id}/versions", tag = "templates", params(("id" = String, Path), PageParams),
    responses((status = OK, description = "Newest first", body = List<VersionSummary>)))]
async fn list_versions(
    Caller { service, grant, .. }: Caller,
    Named(name): Named<String>,
    Params(page_params): Params<PageParams>,
) -> Reply<List<VersionSummary>> {
    let all = templates::versions(&service, &templates::find(&service, grant, &name).await?.summary).await?;
    let page = page_params.paging(|id: VersionId| id.0)?.select(all.into_iter(), |id| id.0);
    Ok(Json(page.map(VersionSummary::from).into()))
}

/// Get a version
#[utoipa::path(get, path = "/templates/{id}/versions/{version_id}", tag = "templates",
    params(("id" = String, Path), ("version_id" = String, Path)), responses((status = OK, description = "The version", body = Version)))]
async fn get_version(
    Caller { service, grant, .. }: Caller,
    Named((name, id)): Named<(String, VersionId)>,
) -> Reply<Version> {
    let content = templates::version(&service, &templates::find(&service, grant, &name).await?.summary, id).await?;
    Ok(Json(Version { summary: id.into(), content: content.into() }))
}

/// Put a version in the place of the draft
///
/// It is sent again once it is published.
#[utoipa::path(post, path = "/templates/{id}/versions/{version_id}/restore", tag = "templates",
    params(("id" = String, Path), ("version_id" = String, Path)), responses((status = OK, description = "Restored", body = Reference)))]
async fn restore_version(caller: Caller, Named((name, id)): Named<(String, VersionId)>) -> Reply<Reference> {
    Ok(Reference::to("template", templates::restore(&caller.service, caller.grant, &name, id, None).await?))
}
