//! The rules that choose among routes.

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::id::ProjectId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Admin;
use super::input::Input;
use super::problem::Reply;
use crate::routes;
use crate::store::routes::StoredRule;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(get_routing, set_routing))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Routing {
    /// The first that matches a recipient decides; with none, the route `default` does.
    rules: Vec<Rule>,
}

/// It matches mail that meets all the conditions that it has.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// A project's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    project: Option<ProjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from_domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_domain: Option<String>,
    /// Who runs the recipient's mail, or any domain that they serve: `google.com` or `gmail.com`.
    #[serde(skip_serializing_if = "Option::is_none")]
    to_provider: Option<String>,
    /// Whether the email has a `list`.
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<bool>,
    /// Names, in order of preference.
    #[schema(example = json!(["default"]))]
    routes: Vec<String>,
    /// Whether a refusal for a blocklist tries the next route.
    #[serde(default)]
    reroute_blocked: bool,
}

impl From<Rule> for StoredRule {
    fn from(Rule { project, from_domain, to_domain, to_provider, list, routes, reroute_blocked }: Rule) -> Self {
        Self { project, from_domain, to_domain, to_provider, list, routes, reroute_blocked }
    }
}

impl From<StoredRule> for Rule {
    fn from(
        StoredRule { project, from_domain, to_domain, to_provider, list, routes, reroute_blocked }: StoredRule,
    ) -> Self {
        Self { project, from_domain, to_domain, to_provider, list, routes, reroute_blocked }
    }
}

fn present(rules: &[StoredRule]) -> Json<Routing> {
    Json(Routing { rules: rules.iter().cloned().map(Rule::from).collect() })
}

/// Get the rules
#[utoipa::path(get, path = "/routing", tag = "routes",
    responses((status = OK, description = "The rules, in order", body = Routing)))]
async fn get_routing(Admin { service, grant }: Admin) -> Reply<Routing> {
    Ok(present(&routes::routing(&service, grant).await?.stored.rules))
}

/// Replace the rules
///
/// Queued mail follows them too.
#[utoipa::path(put, path = "/routing", tag = "routes", request_body = Routing,
    responses((status = OK, description = "The rules, in order", body = Routing)))]
async fn set_routing(Admin { service, grant }: Admin, Input(given): Input<Routing>) -> Reply<Routing> {
    let replace = |rules: &mut Vec<StoredRule>, _| {
        *rules = given.rules.into_iter().map(StoredRule::from).collect();
        Ok(())
    };
    Ok(present(&routes::change_rules(&service, grant, replace).await?.stored.rules))
}
