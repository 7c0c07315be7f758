//! What holds for every page: a form is taken only from our own pages, nothing foreign runs or loads, nothing is
//! cached, and a refusal is explained in the visitor's language.

use std::sync::Arc;

use askama::Template;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::RequestPartsExt;
use axum::body::{Body, to_bytes};
use axum::extract::{RawPathParams, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use url::form_urlencoded;

use super::problem::{Problem, Result};
use super::ui::render;
use super::visitor::{SESSION_COOKIE, Visitor};
use super::{ROOT, once};
use crate::message::template::limits::MAX_SOURCE;
use crate::service::Service;
use crate::store::members::SESSION_LASTS;

const MAX_FORM: usize = 256 * 1024;
/// A form spells most bytes in three.
const MAX_TEMPLATE_FORM: usize = 4 * MAX_SOURCE;
pub(super) const POLICY: &str =
    "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

#[derive(Template)]
#[template(path = "dashboard/problem.html")]
struct ProblemPage<'a> {
    ui: &'a Visitor,
    problem: &'a Problem,
}

pub async fn guard(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let (mut visitor, is_reading) = (Visitor::new(service, &head), head.method.is_safe());
    let mut response = match admit(&mut visitor, &mut head, body).await {
        Ok(body) => {
            head.extensions.insert(visitor.clone());
            let handler = next.run(Request::from_parts(head, body));
            if is_reading { handler.await } else { once::carry_out(&visitor, handler).await.into_response() }
        }
        Err(problem) => problem.into_response(),
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = explain(&visitor, &problem, is_reading);
    }
    // A script cannot read a redirect, and following one would use up the notice that waits on the next page.
    if visitor.is_script && response.headers().contains_key(LOCATION) {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    // Not on a redirect, which may be signing the visitor in.
    if visitor.is_new && is_reading && !response.headers().contains_key(LOCATION) {
        let cookie = visitor.set_cookie(SESSION_COOKIE, &visitor.token, SESSION_LASTS);
        response = (AppendHeaders([cookie]), response).into_response();
    }
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Reads the fields and checks where a form came from. A body that is not a form is left for the handler.
async fn admit(visitor: &mut Visitor, head: &mut Parts, mut body: Body) -> Result<Body> {
    let in_path = head.extract::<RawPathParams>().await.map_err(|_| Problem::NOT_FOUND)?;
    visitor.fields.extend(in_path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    visitor.fields.extend(form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned());
    if head.method.is_safe() {
        return Ok(body);
    }
    let header = |name: &str| head.headers.get(name).map(HeaderValue::as_bytes);
    if header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(b"application/x-www-form-urlencoded")) {
        let is_a_template = !visitor.field("template").is_empty() && visitor.session().await.is_ok();
        let form = to_bytes(std::mem::take(&mut body), if is_a_template { MAX_TEMPLATE_FORM } else { MAX_FORM }).await;
        let form = form.map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "problem-too-large"))?;
        visitor.fields.extend(form_urlencoded::parse(&form).into_owned());
    }
    let proof = header("x-csrf-token").unwrap_or(visitor.field("csrf").as_bytes());
    // A neighbouring host can plant a cookie whose proof it knows, but the browser then says whose page it was.
    let is_foreign = header("sec-fetch-site").is_some_and(|site| site != b"same-origin");
    if is_foreign || verify_slices_are_equal(proof, visitor.csrf().as_bytes()).is_err() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "problem-stale-form"));
    }
    Ok(body)
}

fn explain(visitor: &Visitor, problem: &Problem, is_reading: bool) -> Response {
    if problem.key == Problem::SIGNED_OUT.key {
        let next = if is_reading { visitor.uri.to_string() } else { ROOT.to_owned() };
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", &next).finish();
        return Redirect::to(&format!("{ROOT}/sign-in?{query}")).into_response();
    }
    if visitor.is_script {
        let text =
            format!("{}\n{}", problem.words(visitor.language), problem.detail(visitor.language).unwrap_or_default());
        let field = problem.field.as_ref().and_then(|name| HeaderValue::try_from(name).ok());
        return (problem.status, AppendHeaders(field.map(|name| ("x-field", name))), text).into_response();
    }
    (problem.status, render(&ProblemPage { ui: visitor, problem })).into_response()
}

/// People and their programs add a slash to a link.
pub async fn unknown_page(visitor: Visitor) -> Result {
    let (path, query) = (visitor.uri.path(), visitor.uri.query().map(|query| format!("?{query}")).unwrap_or_default());
    if !path.ends_with('/') {
        return Err(Problem::NOT_FOUND);
    }
    Ok(Redirect::to(&format!("{}{query}", path.trim_end_matches('/'))).into_response())
}
