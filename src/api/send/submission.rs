//! From a request's body to stored emails. Small and plain ones are prepared on the spot, and the rest off the async threads.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use axum::body::Body;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::request::SendRequest;
use super::shapes::AtMost;
use crate::api::caller::Caller;
use crate::api::input::{SMALL, parse, parse_object, read_body};
use crate::api::problem::Problem;
use crate::error::Error;
use crate::fair::{Budget, Flow};
use crate::message::template::Allowance;
use crate::store::{Idempotency, NewEmail, Receipt};
use crate::template_cache::Published;
use crate::{sending, templates};

/// Room for the largest email with its files as lists of numbers, which is how some SDKs write them.
const MAX_REQUEST: usize = 100 << 20;
const MAX_BATCH: usize = 100;

/// The large requests that the process holds at once, besides one of any size.
static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(96 << 20));

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    One,
    /// One bad email fails all.
    StrictBatch,
    PermissiveBatch,
}

#[derive(Serialize, ToSchema)]
pub struct LeftOut {
    index: usize,
    message: String,
    #[serde(skip)]
    names_a_template: bool,
}

type Requests = Vec<Result<SendRequest, Problem>>;
/// By the names that the requests give them.
type Templates = HashMap<String, Result<Arc<Published>, Problem>>;

pub async fn submit(
    caller: Caller,
    key: Option<String>,
    body: Body,
    kind: Kind,
) -> Result<(Vec<Receipt>, Vec<LeftOut>), Problem> {
    let (service, project) = (caller.service.clone(), caller.project);
    let flow = Flow::urgent(project);
    let mut room = BUDGET.open(flow);
    let json = read_body(body, MAX_REQUEST, Some(&mut room)).await?;
    let is_small = json.len() <= SMALL;

    // The room goes with the work, which goes on even if the caller hangs up.
    let read_all = move || (read(json, key, kind), room);
    let (read, room) = if is_small { read_all() } else { service.compute(flow, read_all).await? };
    let (requests, idempotency) = read?;
    let (count, templates) = (requests.len(), templates_of(&caller, &requests).await?);
    let is_quick = is_small && templates.is_empty();
    let prepare_all = move || (prepare(&caller, requests, &templates, kind), room);
    let (prepared, _room) = if is_quick { prepare_all() } else { service.compute(flow, prepare_all).await? };

    // A repeat gets its first answer, whatever has become of its template or of the project's rights since.
    let (emails, mut left_out) = match (prepared, &idempotency) {
        (Err(problem), Some(request)) => {
            return Ok((service.store.earlier_receipts(project, request).await?.ok_or(problem)?, Vec::new()));
        }
        (prepared, _) => prepared?,
    };
    let receipts = sending::accept(&service, project, emails, idempotency).await?;
    if receipts.len() + left_out.len() > count {
        left_out.retain(|email| !email.names_a_template);
    } else if let unsent @ 1.. = count.saturating_sub(receipts.len() + left_out.len()) {
        let problem = format!(
            "the first request with this idempotency key left out {unsent} of these emails for their templates, and \
             took the others; send those again under a new key"
        );
        return Err(Error::Conflict(problem).into());
    }
    Ok((receipts, left_out))
}

fn read(json: Vec<u8>, key: Option<String>, kind: Kind) -> Result<(Requests, Option<Idempotency>), Problem> {
    let requests: Requests = if kind == Kind::One {
        vec![parse_object(&json)]
    } else {
        let AtMost::<&RawValue, MAX_BATCH>(items) = parse(&json)?;
        items.into_iter().map(|item| parse_object(item.get().as_bytes())).collect()
    };
    if requests.is_empty() {
        return Err(Problem::invalid("the batch is empty; give from 1 to 100 emails"));
    }
    Ok((requests, key.map(|key| sending::idempotency(&key, &canonical(json))).transpose()?))
}

/// A retry may order its keys or space its JSON otherwise. A large body is taken as it is: as a tree it would be huge.
fn canonical(json: Vec<u8>) -> Vec<u8> {
    let tree = (json.len() <= SMALL).then(|| serde_json::from_slice::<serde_json::Value>(&json).ok()).flatten();
    tree.map_or(json, |tree| tree.to_string().into_bytes())
}

async fn templates_of(caller: &Caller, requests: &Requests) -> Result<Templates, Problem> {
    let mut found = Templates::new();
    for name in requests.iter().flatten().filter_map(SendRequest::template_name) {
        if !found.contains_key(name) {
            let template = match templates::published(&caller.service, caller.grant, name).await {
                // Our own fault is no reason to leave one email out.
                Err(Error::Unavailable) => return Err(Error::Unavailable.into()),
                template => template.map_err(Problem::from),
            };
            found.insert(name.to_owned(), template);
        }
    }
    Ok(found)
}

fn prepare(
    caller: &Caller,
    requests: Requests,
    templates: &Templates,
    kind: Kind,
) -> Result<(Vec<NewEmail>, Vec<LeftOut>), Problem> {
    let (mut emails, mut left_out, mut allowance) = (Vec::new(), Vec::new(), Allowance::default());
    for (index, request) in requests.into_iter().enumerate() {
        let template = request.as_ref().ok().and_then(SendRequest::template_name).and_then(|name| templates.get(name));
        let email = request.and_then(|request| {
            let order = request.into_order(template.cloned().transpose()?.as_deref(), &mut allowance)?;
            Ok(sending::prepare(&caller.service, caller.grant, order)?)
        });
        match (email, kind) {
            (Ok(email), _) => emails.push(email),
            (Err(problem), Kind::One) => return Err(problem),
            (Err(mut problem), Kind::StrictBatch) => {
                problem.message.insert_str(0, &format!("the email at index {index}: "));
                return Err(problem);
            }
            (Err(problem), Kind::PermissiveBatch) => {
                left_out.push(LeftOut { index, message: problem.message, names_a_template: template.is_some() });
            }
        }
    }
    Ok((emails, left_out))
}
