//! Sending domains and their DNS records.

use axum::Json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use synapsea_core::id::DomainId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::domains::{self, DnsFindings};
use crate::inbound::reports::feedback_address;
use crate::net::records::{CheckedRecord, Status};
use crate::service::Service;
use crate::store::domains::status;
use crate::store::{self, Page};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(create_domain, list_domains))
        .routes(routes!(get_domain, update_domain, delete_domain))
        .routes(routes!(verify_domain))
}

#[derive(Serialize, ToSchema)]
struct Domain {
    object: &'static str,
    id: String,
    /// In ASCII.
    name: String,
    /// `verified` or `pending`.
    status: &'static str,
    created_at: Time,
    checked_at: Option<Time>,
    /// Set while a verified domain lacks its DKIM record: it turns `pending` then, unless the record is back.
    verified_until: Option<Time>,
    open_tracking: bool,
    click_tracking: bool,
    /// What to give a mailbox provider when enrolling in its feedback loop.
    feedback_address: String,
    records: Vec<Record>,
}

#[derive(Serialize, ToSchema)]
struct Record {
    /// What it is for: `dkim`, `spf`, `return_path` or `dmarc`.
    record: &'static str,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    value: String,
    priority: Option<u16>,
    /// Whether the domain stays pending without it.
    required: bool,
    /// `verified` or `pending`.
    status: &'static str,
    /// What the latest check found under this name.
    found: Vec<String>,
    /// Why that will not do.
    problem: Option<String>,
}

async fn present(service: &Service, domain: &store::domains::Domain) -> Result<Domain, Problem> {
    let DnsFindings { records, checked_at, verified_until } = domains::findings(service, domain).await?;
    let record = |CheckedRecord { record, status: finding, found, problem }| Record {
        record: record.purpose.into(),
        kind: record.kind,
        name: record.name,
        value: record.value,
        priority: record.priority,
        required: record.required,
        status: status(finding == Status::Verified),
        found,
        problem,
    };
    Ok(Domain {
        object: "domain",
        id: domain.id.to_string(),
        name: domain.name.to_string(),
        status: status(domain.verified),
        created_at: Time(domain.id.created_at()),
        checked_at: checked_at.map(Time),
        verified_until: verified_until.map(Time),
        open_tracking: domain.open_tracking,
        click_tracking: domain.click_tracking,
        feedback_address: feedback_address(&domain.name),
        records: records.into_iter().map(record).collect(),
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewDomain {
    #[schema(example = "example.com")]
    name: String,
    open_tracking: Option<bool>,
    click_tracking: Option<bool>,
    /// Resend's choice of a data centre, which means nothing here.
    #[serde(rename = "region")]
    #[schema(ignore, value_type = Option<String>)]
    _region: Option<IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DomainChanges {
    open_tracking: Option<bool>,
    click_tracking: Option<bool>,
    /// Resend's Python SDK repeats the id.
    #[serde(rename = "id")]
    #[schema(ignore, value_type = Option<String>)]
    _id: Option<IgnoredAny>,
}

/// Add a domain
#[utoipa::path(post, path = "/domains", tag = "domains", request_body = NewDomain,
    responses((status = OK, description = "The domain, with the records to publish", body = Domain)))]
async fn create_domain(caller: Caller, Input(new): Input<NewDomain>) -> Reply<Domain> {
    let id = domains::add(&caller.service, caller.grant, &new.name).await?.id;
    let changes = DomainChanges { open_tracking: new.open_tracking, click_tracking: new.click_tracking, _id: None };
    update_domain(caller, Named(id), Input(changes)).await
}

/// List domains
#[utoipa::path(get, path = "/domains", tag = "domains", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<Domain>)))]
async fn list_domains(
    Caller { service, project, .. }: Caller,
    Params(page_params): Params<PageParams>,
) -> Reply<List<Domain>> {
    let directory = service.store.refresh_directory().await?;
    let page = page_params
        .paging(|id: DomainId| id.0)?
        .select(directory.domains_of(project).into_iter(), |domain| domain.id.0);
    let mut items = Vec::new();
    for domain in page.items {
        items.push(present(&service, &domain).await?);
    }
    Ok(Json(Page { items, has_more: page.has_more }.into()))
}

/// Get a domain
#[utoipa::path(get, path = "/domains/{id}", tag = "domains", params(("id" = String, Path)),
    responses((status = OK, description = "The domain as of its latest check", body = Domain)))]
async fn get_domain(Caller { service, grant, .. }: Caller, Named(id): Named<DomainId>) -> Reply<Domain> {
    present(&service, &*domains::find(&service, grant, id).await?).await.map(Json)
}

/// Check a domain's DNS now
#[utoipa::path(post, path = "/domains/{id}/verify", tag = "domains", params(("id" = String, Path)),
    responses((status = OK, description = "The domain after the check", body = Domain)))]
async fn verify_domain(Caller { service, grant, .. }: Caller, Named(id): Named<DomainId>) -> Reply<Domain> {
    present(&service, &*domains::check(&service, grant, id).await?).await.map(Json)
}

/// Turn a domain's tracking on or off
#[utoipa::path(patch, path = "/domains/{id}", tag = "domains", params(("id" = String, Path)),
    request_body = Option<DomainChanges>,
    responses((status = OK, description = "The domain", body = Domain)))]
async fn update_domain(
    caller: Caller,
    Named(id): Named<DomainId>,
    Input(changes): Input<DomainChanges>,
) -> Reply<Domain> {
    domains::set_tracking(&caller.service, caller.grant, id, changes.open_tracking, changes.click_tracking).await?;
    get_domain(caller, Named(id)).await
}

/// Remove a domain
///
/// Its queued mail fails with `domain_not_verified`.
#[utoipa::path(delete, path = "/domains/{id}", tag = "domains", params(("id" = String, Path)),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_domain(Caller { service, grant, .. }: Caller, Named(id): Named<DomainId>) -> Reply<Reference> {
    domains::remove(&service, grant, id).await?;
    Ok(Reference::deleted("domain", id))
}
