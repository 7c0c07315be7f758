//! What an email holds: the message as it was sent, and its attachments.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::id::EmailId;
use synapsea_core::token::Download;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Named, Origin, Params, Time, field};
use super::output::{List, PageParams};
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::message::{Attached, Body};
use crate::net::download::download;
use crate::sending::emails;
use crate::service::Service;

const LINK_LASTS: Duration = Duration::from_hours(1);

pub fn paths() -> Paths {
    Paths::new().routes(routes!(get_source)).routes(routes!(list_attachments)).routes(routes!(get_attachment))
}

/// What a `download_url` leads to. Its token stands for the key, as Resend's clients expect.
pub fn downloads() -> Router<Arc<Service>> {
    Router::new().route("/attachments/{token}", get(download_attachment))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// The recipient whose copy it is. Without it, the first.
    to: Option<String>,
}

/// Get the message as it was sent
#[utoipa::path(get, path = "/emails/{id}/raw", tag = "emails", params(("id" = String, Path), Whose),
    responses((status = OK, description = "With its tracking and signature", content_type = "message/rfc822", body = String)))]
async fn get_source(
    caller: Caller,
    Named(id): Named<EmailId>,
    Params(whose): Params<Whose>,
) -> Result<Response, Problem> {
    let found = emails::find(&caller.service, caller.grant, id).await?;
    let key = whose.to.map(|to| field::<Address>("to", &to)).transpose()?.map(|address| address.key());
    let mut recipients = found.recipients.into_iter();
    let recipient = recipients.find(|one| key.is_none() || Address::parse(&one.address).ok().map(|it| it.key()) == key);
    let recipient = recipient.ok_or_else(|| Problem::invalid("`to` is not a recipient of this email"))?;
    let (service, email) = (caller.service.clone(), found.email.clone());
    let make = move |body| emails::source(&service, &email, &recipient, &body);
    let source = emails::with_body(&caller.service, &found.email, make).await?;
    Ok(([(CONTENT_TYPE, "message/rfc822")], source).into_response())
}

#[derive(Serialize, ToSchema)]
struct Attachment {
    object: &'static str,
    id: String,
    filename: Option<String>,
    /// In bytes.
    size: usize,
    content_type: String,
    /// `inline` or `attachment`.
    content_disposition: &'static str,
    content_id: Option<String>,
    /// It needs no key, and works until `expires_at`.
    download_url: String,
    expires_at: Time,
}

async fn attachments(
    Caller { service, grant, project }: Caller,
    id: EmailId,
    origin: String,
) -> Result<Vec<Attachment>, Error> {
    let email = emails::find(&service, grant, id).await?.email;
    let (shared, expires_at) = (service.clone(), service.clock.now() + LINK_LASTS);
    let list = move |body: Body| {
        let describe = |(attachment, file): (u16, &Attached)| {
            let token =
                shared.store.keyring.tokens.seal_download(Download { project, email: id, attachment, expires_at });
            Attachment {
                object: "attachment",
                id: attachment.to_string(),
                filename: file.filename.clone(),
                size: file.size,
                content_type: file.content_type.clone(),
                content_disposition: if file.content_id.is_some() { "inline" } else { "attachment" },
                content_id: file.content_id.clone(),
                download_url: format!("{origin}/attachments/{token}"),
                expires_at: Time(expires_at),
            }
        };
        (0..).zip(body.attachments()).map(describe).collect()
    };
    emails::with_body(&service, &email, list).await
}

/// List an email's attachments
#[utoipa::path(get, path = "/emails/{id}/attachments", tag = "emails", params(("id" = String, Path), PageParams),
    responses((status = OK, description = "In the order of the message", body = List<Attachment>)))]
async fn list_attachments(
    caller: Caller,
    Named(id): Named<EmailId>,
    Params(page_params): Params<PageParams>,
    origin: Origin,
) -> Reply<List<Attachment>> {
    // The first is the newest, as it were.
    let paging = page_params.paging(|number: u16| place_of(number.into()))?;
    let all = attachments(caller, id, origin.0).await?;
    Ok(Json(paging.select(all.into_iter().enumerate(), |(number, _)| place_of(*number)).map(|(_, file)| file).into()))
}

fn place_of(number: usize) -> i64 {
    i64::from(u16::MAX) - number as i64
}

/// Get an attachment
#[utoipa::path(get, path = "/emails/{id}/attachments/{attachment_id}", tag = "emails",
    params(("id" = String, Path), ("attachment_id" = String, Path)),
    responses((status = OK, description = "With a link to its content", body = Attachment)))]
async fn get_attachment(
    caller: Caller,
    Named((id, number)): Named<(EmailId, usize)>,
    origin: Origin,
) -> Reply<Attachment> {
    Ok(Json(attachments(caller, id, origin.0).await?.into_iter().nth(number).ok_or(Error::NotFound("attachment"))?))
}

async fn download_attachment(
    State(service): State<Arc<Service>>,
    Named(token): Named<String>,
) -> Result<Response, Problem> {
    let lapsed =
        || Problem::new(StatusCode::NOT_FOUND, "not_found", "this link has expired; list the attachments again");
    let link = service.store.keyring.tokens.read_download(&token).filter(|link| service.clock.now() < link.expires_at);
    let link = link.ok_or_else(lapsed)?;
    let email = service.store.email(link.email).await?.ok_or(Error::Purged)?.email;
    let (name, content) = emails::attachment(&service, &email, link.attachment.into()).await?;
    Ok(download(&name, content))
}
