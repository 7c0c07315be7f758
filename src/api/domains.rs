//! Sending domains and their DNS records.

use axum::Json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use synapsea_core::id::DomainId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, nullable};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::domains::{self, DnsFindings, TrackingChanges};
use crate::inbound::reports::feedback_address;
use crate::net::records::{CheckedRecord, Status, zone_file};
use crate::sending::copy::has_own_links;
use crate::service::Service;
use crate::store::domains::status;
use crate::store::{self, Page};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(create_domain, list_domains))
        .routes(routes!(get_domain, update_domain, delete_domain))
        .routes(routes!(verify_domain))
        .routes(routes!(rotate_dkim))
        .routes(routes!(get_zone_file))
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
    /// The label before the domain in its return paths.
    custom_return_path: String,
    /// The label before the domain in its links.
    tracking_subdomain: Option<String>,
    /// Whether links use it yet. That takes a verified domain, the CNAME and, with https, a certificate.
    tracking_subdomain_active: bool,
    /// After a rotation, the DKIM record that no longer signs.
    retired_dkim: Option<RetiredDkim>,
    /// What to give a mailbox provider when enrolling in its feedback loop.
    feedback_address: String,
    records: Vec<Record>,
}

#[derive(Serialize, ToSchema)]
struct RetiredDkim {
    name: String,
    /// Until then, mail that it has signed may still be on its way.
    removable_at: Time,
}

#[derive(Serialize, ToSchema)]
struct Record {
    /// What it is for: `dkim`, `spf`, `return_path`, `dmarc` or `tracking`.
    record: &'static str,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    /// Without the zone, for DNS hosts that append it.
    relative_name: String,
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
        relative_name: record.relative_name().to_owned(),
        kind: record.kind,
        name: record.name,
        value: record.value,
        priority: record.priority,
        required: record.required,
        status: status(finding == Status::Verified),
        found,
        problem: problem.map(|fault| fault.to_string()),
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
        custom_return_path: domain.return_path_label.clone(),
        tracking_subdomain: domain.tracking_label.clone(),
        tracking_subdomain_active: has_own_links(service, domain),
        retired_dkim: domains::retired_record(domain).map(|(name, at)| RetiredDkim { name, removable_at: Time(at) }),
        feedback_address: feedback_address(domain),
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
    /// In place of `bounces`. It cannot be changed later.
    #[schema(example = "mailer")]
    custom_return_path: Option<String>,
    #[schema(example = "links")]
    tracking_subdomain: Option<String>,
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
    /// `null` goes back to the server's own host. Links that were sent with the old one go on working.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    tracking_subdomain: Option<Option<String>>,
    /// Resend's Python SDK repeats the id.
    #[serde(rename = "id")]
    #[schema(ignore, value_type = Option<String>)]
    _id: Option<IgnoredAny>,
}

/// Add a domain
#[utoipa::path(post, path = "/domains", tag = "domains", request_body = NewDomain,
    responses((status = OK, description = "The domain, with the records to publish", body = Domain)))]
async fn create_domain(caller: Caller, Input(new): Input<NewDomain>) -> Reply<Domain> {
    let tracking =
        TrackingChanges { opens: new.open_tracking, clicks: new.click_tracking, subdomain: new.tracking_subdomain };
    let domain =
        domains::add(&caller.service, caller.grant, &new.name, new.custom_return_path.as_deref(), tracking).await?;
    present(&caller.service, &domain).await.map(Json)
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

/// Start replacing a domain's DKIM key
///
/// The old key signs until a check finds the new record. Until then, a repeat gives the same record.
#[utoipa::path(post, path = "/domains/{id}/rotate-dkim", tag = "domains", params(("id" = String, Path)),
    responses((status = OK, description = "The domain, with a second DKIM record", body = Domain)))]
async fn rotate_dkim(caller: Caller, Named(id): Named<DomainId>) -> Reply<Domain> {
    domains::rotate_dkim(&caller.service, caller.grant, id).await?;
    get_domain(caller, Named(id)).await
}

/// Get a domain's records as a zone file
#[utoipa::path(get, path = "/domains/{id}/zone", tag = "domains", params(("id" = String, Path)),
    responses((status = OK, description = "One record a line", body = String, content_type = "text/plain")))]
async fn get_zone_file(Caller { service, grant, .. }: Caller, Named(id): Named<DomainId>) -> Result<String, Problem> {
    let domain = domains::find(&service, grant, id).await?;
    Ok(zone_file(&domains::findings(&service, &domain).await?.records))
}

/// Change a domain's tracking
#[utoipa::path(patch, path = "/domains/{id}", tag = "domains", params(("id" = String, Path)),
    request_body = Option<DomainChanges>,
    responses((status = OK, description = "The domain", body = Domain)))]
async fn update_domain(
    caller: Caller,
    Named(id): Named<DomainId>,
    Input(changes): Input<DomainChanges>,
) -> Reply<Domain> {
    let subdomain = changes.tracking_subdomain.map(Option::unwrap_or_default);
    let tracking = TrackingChanges { opens: changes.open_tracking, clicks: changes.click_tracking, subdomain };
    domains::set_tracking(&caller.service, caller.grant, id, tracking).await?;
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
