//! Making, changing and trying routes, and setting their rules. They belong to the installation, and to no project.

mod changes;
pub mod trial;
pub mod upkeep;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub use self::changes::Changes;
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::routing::{Route, Routing, Rule};
use crate::service::Service;
use crate::store::routes::{DEFAULT_ROUTE, RouteSettings, StoredRoute, StoredRouting, StoredRule};

const MAX_ROUTES: usize = 100;
const MAX_NAME: usize = 40;
const MAX_RULES: usize = 1000;
const MAX_ROUTES_IN_A_RULE: usize = 10;
const OVERLAP: Duration = Duration::from_hours(24);
const MAX_PREVIOUS_URLS: usize = 10;

/// As it is now, whichever node has changed it.
pub async fn routing(service: &Service, grant: Grant) -> Result<Arc<Routing>> {
    grant.may(Action::Administer)?;
    service.store.refresh_directory().await?;
    Ok(service.routing())
}

pub async fn find(service: &Service, grant: Grant, name: &str) -> Result<Arc<Route>> {
    routing(service, grant).await?.route(name).cloned().ok_or(Error::NoSuchRoute)
}

async fn change_routing(
    service: &Service,
    grant: Grant,
    change: impl FnOnce(&mut StoredRouting) -> Result<()>,
) -> Result<Arc<Routing>> {
    grant.may(Action::Administer)?;
    service.store.change_routing(grant.actor, change).await?;
    Ok(service.routing())
}

pub async fn create(service: &Service, grant: Grant, name: &str, changes: Changes) -> Result<Arc<Route>> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if name.len() > MAX_NAME
        || !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !name.bytes().all(is_plain)
    {
        let form = format!("up to {MAX_NAME} Latin letters, digits, dots, hyphens and underscores, such as ses-eu");
        return Err(Error::invalid("name", format!("is {}, and must be {form}", quoted(name))));
    }
    let id = service.store.database.new_id();
    let add = |routing: &mut StoredRouting| {
        if routing.routes.iter().any(|route| route.name.eq_ignore_ascii_case(name)) {
            return Err(Error::Conflict(format!("there is a route named {name} already")));
        }
        if routing.routes.len() >= MAX_ROUTES {
            return Err(Error::Conflict(format!("there can be {MAX_ROUTES} routes; remove one first")));
        }
        let mut route = StoredRoute { id, name: name.to_owned(), revision: id, settings: RouteSettings::default() };
        changes.apply(&service.config, &mut route)?;
        routing.routes.push(route);
        Ok(())
    };
    let routing = change_routing(service, grant, add).await?;
    routing.route(name).cloned().ok_or(Error::NoSuchRoute)
}

/// A changed route starts afresh: it is tried at once, and its open connections are not used again.
async fn change_route(
    service: &Service,
    grant: Grant,
    name: &str,
    change: impl FnOnce(&mut StoredRoute) -> Result<()>,
) -> Result<Arc<Route>> {
    let revise = |routing: &mut StoredRouting| {
        let route = routing.route(name).ok_or(Error::NoSuchRoute)?;
        route.revision = service.store.database.new_id();
        change(route)
    };
    let routing = change_routing(service, grant, revise).await?;
    routing.route(name).cloned().ok_or(Error::NoSuchRoute)
}

pub async fn change(service: &Service, grant: Grant, name: &str, changes: Changes) -> Result<Arc<Route>> {
    change_route(service, grant, name, |route| changes.apply(&service.config, route)).await
}

/// Makes a new events URL. The old one goes on working for 24 hours, unless it has leaked and `overlap` is off.
pub async fn rotate(service: &Service, grant: Grant, name: &str, overlap: bool) -> Result<Arc<Route>> {
    if find(service, grant, name).await?.hosted().is_none() {
        return Err(Error::invalid("provider", "is not set or known for this route, so it has no events URL"));
    }
    let now = service.clock.now();
    let rotate = |StoredRoute { settings, .. }: &mut StoredRoute| {
        let previous = &mut settings.previous_generations;
        previous.retain(|&(_, until)| now < until);
        // The oldest is the one that the relay is likely to have.
        previous.truncate(MAX_PREVIOUS_URLS - 1);
        previous.push((settings.generation, now + OVERLAP));
        previous.retain(|_| overlap);
        settings.generation += 1;
        Ok(())
    };
    change_route(service, grant, name, rotate).await
}

pub async fn remove(service: &Service, grant: Grant, name: &str) -> Result<()> {
    let remove = |routing: &mut StoredRouting| {
        routing.route(name).ok_or(Error::NoSuchRoute)?;
        if name == DEFAULT_ROUTE {
            return Err(Error::Conflict("the route `default` is made from the settings, and cannot be removed".into()));
        }
        if let Some(index) = routing.rules.iter().position(|rule| rule.routes.iter().any(|named| named == name)) {
            return Err(Error::Conflict(format!("rule {} names this route; change the rules first", index + 1)));
        }
        routing.routes.retain(|route| route.name != name);
        Ok(())
    };
    change_routing(service, grant, remove).await?;
    Ok(())
}

/// `change` gets the rules as they are now, and their revision.
pub async fn change_rules(
    service: &Service,
    grant: Grant,
    change: impl FnOnce(&mut Vec<StoredRule>, i64) -> Result<()>,
) -> Result<Arc<Routing>> {
    let projects: HashSet<_> = service.store.database.projects().await?.into_iter().map(|project| project.id).collect();
    let check = |routing: &mut StoredRouting| {
        change(&mut routing.rules, routing.rules_revision)?;
        if routing.rules.len() > MAX_RULES {
            return Err(Error::invalid("rules", format!("may have at most {MAX_RULES} entries")));
        }
        for (index, rule) in routing.rules.iter().enumerate() {
            let refuse = |field: &str, problem: String| Error::invalid(format!("rules[{index}].{field}"), problem);
            Rule::new(rule).map_err(|invalid| refuse(&invalid.field, invalid.problem))?;
            check_names(&rule.routes, &routing.routes).map_err(|problem| refuse("routes", problem))?;
            if let Some(unknown) = rule.project.filter(|project| !projects.contains(project)) {
                return Err(refuse("project", format!("is {unknown}, and there is no such project")));
            }
        }
        Ok(())
    };
    change_routing(service, grant, check).await
}

fn check_names(names: &[String], routes: &[StoredRoute]) -> std::result::Result<(), String> {
    if !(1..=MAX_ROUTES_IN_A_RULE).contains(&names.len()) {
        return Err(format!("must name from 1 to {MAX_ROUTES_IN_A_RULE} routes"));
    }
    for (place, name) in names.iter().enumerate() {
        if routes.iter().all(|route| route.name != *name) {
            let known: Vec<&str> = routes.iter().map(|route| route.name.as_str()).collect();
            return Err(format!("names {}, and the routes are {}", quoted(name), known.join(", ")));
        }
        if names[..place].contains(name) {
            return Err(format!("names {name} twice"));
        }
    }
    Ok(())
}
