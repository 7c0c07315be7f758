//! Sending one email or a batch, and sending again.

mod again;
mod request;
mod shapes;

use std::sync::LazyLock;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use self::request::SendRequest;
use self::shapes::AtMost;
use super::Paths;
use super::caller::{AnyCaller, Caller};
use super::input::{SMALL, parse, parse_object, read_body};
use super::problem::{Problem, Reply};
use crate::fair::{Budget, Flow};
use crate::sending;
use crate::store::{NewEmail, Receipt};

/// Room for the largest email with its files as lists of numbers, which is how some SDKs write them.
const MAX_REQUEST: usize = 100 << 20;
const MAX_BATCH: usize = 100;
/// The large requests that the process holds at once, besides one of any size.
static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(96 << 20));

pub fn paths() -> Paths {
    Paths::new().routes(routes!(send_email)).routes(routes!(send_batch)).merge(again::paths())
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    id: String,
    /// `queued`, `scheduled` or `failed`.
    status: String,
    /// Why it failed: `domain_not_verified` or `all_recipients_suppressed`.
    reason: Option<String>,
    /// The recipients who are on the stop-list, and get nothing.
    suppressed: Vec<String>,
}

impl From<Receipt> for Accepted {
    fn from(Receipt { id, status, reason, suppressed }: Receipt) -> Self {
        Self {
            id: id.to_string(),
            status: status.to_string(),
            reason: reason.map(|reason| reason.to_string()),
            suppressed,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct AcceptedBatch {
    data: Vec<Accepted>,
    /// In permissive mode, the emails that were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<Vec<LeftOut>>,
}

#[derive(Serialize, ToSchema)]
struct LeftOut {
    index: usize,
    message: String,
}

/// Send an email
///
/// The answer comes once the email is on disk.
#[utoipa::path(post, path = "/emails", tag = "emails", request_body = SendRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "For 24 hours, a repeat gets the first answer")),
    responses((status = OK, description = "Stored", body = Accepted)))]
async fn send_email(AnyCaller(caller): AnyCaller, headers: HeaderMap, body: Body) -> Reply<Accepted> {
    let (receipts, ()) = submit(caller, &headers, body, |caller, json| Ok((vec![prepare(caller, json)?], ()))).await?;
    receipts.into_iter().next().map(Json).ok_or_else(|| crate::error::Error::KeyReused.into())
}

/// Send up to 100 emails
#[utoipa::path(post, path = "/emails/batch", tag = "emails", request_body = Vec<SendRequest>,
    params(
        ("Idempotency-Key" = Option<String>, Header, description = "For 24 hours, a repeat gets the first answer"),
        ("x-batch-validation" = Option<String>, Header, description = "`strict` (one bad email fails all) or `permissive`"),
    ),
    responses((status = OK, description = "Stored", body = AcceptedBatch)))]
async fn send_batch(AnyCaller(caller): AnyCaller, headers: HeaderMap, body: Body) -> Reply<AcceptedBatch> {
    let is_permissive = match headers.get("x-batch-validation").map(|mode| mode.as_bytes()) {
        None | Some(b"strict") => false,
        Some(b"permissive") => true,
        Some(_) => return Err(Problem::invalid("`x-batch-validation` must be strict or permissive")),
    };
    let prepare_all = move |caller: &Caller, json: &[u8]| {
        let AtMost::<&RawValue, MAX_BATCH>(items) = parse(json)?;
        if items.is_empty() {
            return Err(Problem::invalid("the batch is empty; give from 1 to 100 emails"));
        }
        let (mut emails, mut errors) = (Vec::new(), Vec::new());
        for (index, item) in items.into_iter().enumerate() {
            match prepare(caller, item.get().as_bytes()) {
                Ok(email) => emails.push(email),
                Err(problem) if is_permissive => errors.push(LeftOut { index, message: problem.message }),
                Err(mut problem) => {
                    problem.message.insert_str(0, &format!("the email at index {index}: "));
                    return Err(problem);
                }
            }
        }
        Ok((emails, errors))
    };
    let (data, errors) = submit(caller, &headers, body, prepare_all).await?;
    Ok(Json(AcceptedBatch { data, errors: is_permissive.then_some(errors) }))
}

fn prepare(Caller { service, grant, .. }: &Caller, json: &[u8]) -> Result<NewEmail, Problem> {
    Ok(sending::prepare(service, *grant, parse_object::<SendRequest>(json)?.into_order()?)?)
}

/// Reads the body, has `prepare` make emails of it, and stores them.
async fn submit<T: Send + 'static>(
    caller: Caller,
    headers: &HeaderMap,
    body: Body,
    prepare: impl FnOnce(&Caller, &[u8]) -> Result<(Vec<NewEmail>, T), Problem> + Send + 'static,
) -> Result<(Vec<Accepted>, T), Problem> {
    let key = idempotency_key(headers);
    let (service, flow) = (caller.service.clone(), Flow::urgent(caller.project));
    let mut room = BUDGET.open(flow);
    let json = read_body(body, MAX_REQUEST, Some(&mut room)).await?;
    let is_small = json.len() <= SMALL;
    let work = move || {
        let (emails, extra) = prepare(&caller, &json)?;
        let idempotency = key.map(|key| sending::idempotency(&key, &canonical(json))).transpose()?;
        Ok::<_, Problem>((caller, emails, idempotency, extra, room))
    };
    let (caller, emails, idempotency, extra, _room) =
        if is_small { work() } else { service.compute(flow, work).await? }?;
    let receipts = sending::accept(&caller.service, caller.project, emails, idempotency).await?;
    Ok((receipts.into_iter().map(Accepted::from).collect(), extra))
}

fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
}

/// A retry may order its keys or space its JSON otherwise. A large body is taken as it is: as a tree it would be huge.
fn canonical(json: Vec<u8>) -> Vec<u8> {
    let tree = (json.len() <= SMALL).then(|| serde_json::from_slice::<serde_json::Value>(&json).ok()).flatten();
    tree.map_or(json, |tree| tree.to_string().into_bytes())
}
