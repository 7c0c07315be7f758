//! Mail to the inbound port that matched no email.

use axum::Json;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use synapsea_core::id::ReportId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Named, Params, Time};
use super::output::{List, PageParams};
use super::problem::{Problem, Reply};
use crate::accounts::projects;
use crate::error::Error;
use crate::store::reports;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(list_unmatched_reports)).routes(routes!(download_unmatched_report))
}

#[derive(Serialize, ToSchema)]
struct UnmatchedReport {
    object: &'static str,
    id: String,
    created_at: Time,
    /// The address of ours that it came to.
    to: String,
    subject: String,
    /// What it would have meant, in the words of `synapsea classify`.
    verdict: String,
}

#[derive(Serialize, ToSchema)]
struct UnmatchedReports {
    #[serde(flatten)]
    list: List<UnmatchedReport>,
    /// How many there have ever been; only the latest are kept.
    total: i64,
}

/// List reports that matched no email
#[utoipa::path(get, path = "/reports/unmatched", tag = "stop-list", params(PageParams),
    responses((status = OK, description = "Newest first", body = UnmatchedReports)))]
async fn list_unmatched_reports(
    Caller { service, grant, project }: Caller,
    Params(page_params): Params<PageParams>,
) -> Reply<UnmatchedReports> {
    let page = service.store.unmatched_reports(project, page_params.paging(|id: ReportId| id.0)?).await?;
    let total = projects::find(&service.store.database, grant).await?.unmatched_reports;
    let present = |reports::UnmatchedReport { id, recipient, subject, verdict, .. }| UnmatchedReport {
        object: "unmatched_report",
        id: id.to_string(),
        created_at: Time(id.created_at()),
        to: recipient,
        subject,
        verdict,
    };
    Ok(Json(UnmatchedReports { list: page.map(present).into(), total }))
}

/// Download a report that matched no email
#[utoipa::path(get, path = "/reports/unmatched/{id}", tag = "stop-list", params(("id" = String, Path)),
    responses((status = OK, description = "Its first 64 KB", body = String, content_type = "message/rfc822")))]
async fn download_unmatched_report(caller: Caller, Named(id): Named<ReportId>) -> Result<Response, Problem> {
    let report = caller.service.store.unmatched_report(caller.project, id).await?.ok_or(Error::NotFound("report"))?;
    let file = format!("attachment; filename=\"{id}.eml\"");
    let headers = [(CONTENT_TYPE, "message/rfc822"), (CONTENT_DISPOSITION, &file), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, report.content).into_response())
}
