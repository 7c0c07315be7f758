//! The OpenAPI document. It is made from the handlers, and so it knows which parameters each of them takes.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::extract::MatchedPath;
use axum::http::Method;
use axum::http::request::Parts;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, PathItem, Ref, RefOr, ResponseBuilder};

use super::PREFIX;
use super::problem::Problem;
use crate::error::quoted;

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Synapsea", version = "1"), components(schemas(Problem)), security(("key" = [])))]
pub(super) struct Document;

static QUERY_PARAMETERS: LazyLock<HashMap<(Method, String), Vec<String>>> = LazyLock::new(|| {
    let mut names = HashMap::new();
    for (path, item) in &mut openapi().paths.paths {
        for (method, operation) in operations(item) {
            let in_query = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
                _ => None,
            });
            names.insert((method, path.trim_start_matches(PREFIX).to_owned()), in_query.collect());
        }
    }
    names
});

pub fn openapi() -> OpenApi {
    let mut document = super::paths().into_openapi();
    let key = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", key);
    for (_, operation) in document.paths.paths.values_mut().flat_map(operations) {
        for (codes, meaning) in [("4XX", "The request was refused"), ("503", "Nothing was stored; try again")] {
            let problem = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(meaning).content("application/json", problem);
            operation.responses.responses.insert(codes.into(), response.into());
        }
    }
    document
}

fn operations(
    PathItem { get, post, put, patch, delete, .. }: &mut PathItem,
) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, get),
        (Method::POST, post),
        (Method::PUT, put),
        (Method::PATCH, patch),
        (Method::DELETE, delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Ignored, a misspelled filter would widen a list or a removal, and a misspelled cursor repeat one page for ever.
pub(super) fn refuse_unknown_parameters(request: &Parts) -> Result<(), Problem> {
    let Some((query, path)) = request.uri.query().zip(request.extensions.get::<MatchedPath>()) else { return Ok(()) };
    let path = path.as_str().trim_start_matches(PREFIX);
    let Some(known) = QUERY_PARAMETERS.get(&(request.method.clone(), path.to_owned())) else { return Ok(()) };
    match url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known.iter().any(|known| known == name)) {
        Some((name, _)) => {
            let takes = if known.is_empty() { "none".to_owned() } else { format!("`{}`", known.join("`, `")) };
            Err(Problem::invalid(format!("there is no parameter {}; this path takes {takes}", quoted(&name))))
        }
        None => Ok(()),
    }
}
