//! Every path. The tests read this table, so a new one is tried against other projects' members at once.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{any, get, post};

use super::access::{join, sign_in};
use super::pages::{
    account, audit, compose, content, controls, deliveries, domains, email, emails, keys, members, overview, projects,
    reports, resend, routes, rules, settings, stats, stop_list, template_editor, template_versions, templates,
    webhooks,
};
use super::{ROOT, assets, guard};
use crate::service::Service;

#[rustfmt::skip]
pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/dashboard", get(sign_in::home))
        .route("/dashboard/", get(sign_in::home))
        .route("/dashboard/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/dashboard/sign-out", post(sign_in::sign_out))
        .route("/dashboard/dev/{token}", get(sign_in::as_developer))
        .route("/dashboard/join/{token}", get(join::form).post(join::submit))
        .route("/dashboard/preferences", post(account::set_preferences))
        .route("/dashboard/{project}", get(overview::show))
        .route("/dashboard/{project}/emails", get(emails::list).post(compose::send))
        .route("/dashboard/{project}/emails/resend", post(resend::many))
        .route("/dashboard/{project}/emails/{email}", get(email::show))
        .route("/dashboard/{project}/emails/{email}/cancel", post(email::cancel))
        .route("/dashboard/{project}/emails/{email}/resend", post(resend::one))
        .route("/dashboard/{project}/emails/{email}/preview", get(content::preview))
        .route("/dashboard/{project}/emails/{email}/source", get(content::download_source))
        .route("/dashboard/{project}/emails/{email}/files/{file}", get(content::download_file))
        .route("/dashboard/{project}/templates", get(templates::list).post(templates::create))
        .route("/dashboard/{project}/templates/{template}", get(template_editor::show).post(template_editor::save))
        .route("/dashboard/{project}/templates/{template}/preview", post(template_editor::preview))
        .route("/dashboard/{project}/templates/{template}/duplicate", post(templates::duplicate))
        .route("/dashboard/{project}/templates/{template}/remove", post(templates::remove))
        .route("/dashboard/{project}/templates/{template}/versions", get(template_versions::show))
        .route("/dashboard/{project}/templates/{template}/versions/{version}/restore", post(template_versions::restore))
        .route("/dashboard/{project}/statistics", get(stats::show))
        .route("/dashboard/{project}/statistics/export", get(stats::export))
        .route("/dashboard/{project}/webhooks", get(webhooks::list).post(webhooks::create))
        .route("/dashboard/{project}/webhooks/{endpoint}", get(webhooks::show).post(webhooks::change))
        .route("/dashboard/{project}/webhooks/{endpoint}/pause", post(webhooks::pause))
        .route("/dashboard/{project}/webhooks/{endpoint}/rotate", post(webhooks::rotate))
        .route("/dashboard/{project}/webhooks/{endpoint}/test", post(webhooks::send_test))
        .route("/dashboard/{project}/webhooks/{endpoint}/recover", post(webhooks::recover))
        .route("/dashboard/{project}/webhooks/{endpoint}/remove", post(webhooks::remove))
        .route("/dashboard/{project}/deliveries/{delivery}", get(deliveries::show))
        .route("/dashboard/{project}/deliveries/{delivery}/retry", post(deliveries::retry))
        .route("/dashboard/{project}/domains", get(domains::list).post(domains::add))
        .route("/dashboard/{project}/domains/{domain}", get(domains::show).post(domains::set_tracking))
        .route("/dashboard/{project}/domains/{domain}/check", post(domains::check))
        .route("/dashboard/{project}/domains/{domain}/zone", get(domains::zone))
        .route("/dashboard/{project}/domains/{domain}/rotate-dkim", post(domains::rotate_dkim))
        .route("/dashboard/{project}/domains/{domain}/remove", post(domains::remove))
        .route("/dashboard/{project}/stop-list", get(stop_list::list).post(stop_list::add))
        .route("/dashboard/{project}/stop-list/remove", post(stop_list::remove))
        .route("/dashboard/{project}/stop-list/remove-domain", post(stop_list::remove_domain))
        .route("/dashboard/{project}/stop-list/import", post(stop_list::import))
        .route("/dashboard/{project}/stop-list/export", get(stop_list::export))
        .route("/dashboard/{project}/stop-list/reports", get(reports::list))
        .route("/dashboard/{project}/stop-list/reports/{report}", get(reports::download_one))
        .route("/dashboard/{project}/routes", get(routes::list).post(routes::create))
        .route("/dashboard/{project}/routes/{route}", get(routes::show).post(routes::change))
        .route("/dashboard/{project}/routes/{route}/pause", post(routes::pause))
        .route("/dashboard/{project}/routes/{route}/test", post(routes::test))
        .route("/dashboard/{project}/routes/{route}/rotate", post(routes::rotate))
        .route("/dashboard/{project}/routes/{route}/remove", post(routes::remove))
        .route("/dashboard/{project}/rules", post(rules::add))
        .route("/dashboard/{project}/rules/raise", post(rules::raise))
        .route("/dashboard/{project}/rules/remove", post(rules::remove))
        .route("/dashboard/{project}/keys", get(keys::list).post(keys::create))
        .route("/dashboard/{project}/keys/{key}/revoke", post(keys::revoke))
        .route("/dashboard/{project}/settings", get(settings::show).post(settings::change))
        .route("/dashboard/{project}/settings/controls", get(controls::show).post(controls::change))
        .route("/dashboard/{project}/settings/pause", post(controls::pause))
        .route("/dashboard/{project}/settings/purge", post(controls::purge))
        .route("/dashboard/{project}/settings/delete", post(projects::delete))
        .route("/dashboard/{project}/settings/audit", get(audit::list))
        .route("/dashboard/{project}/settings/invitations", post(members::invite))
        .route("/dashboard/{project}/settings/invitations/{invitation}/revoke", post(members::revoke_invitation))
        .route("/dashboard/{project}/settings/members/{member}/remove", get(members::ask_before_removing).post(members::remove))
        .route("/dashboard/{project}/projects", get(projects::list).post(projects::create))
        .route("/dashboard/{project}/account", get(account::show).post(account::change_password))
        .route("/dashboard/{project}/", any(guard::unknown_page))
        .route("/dashboard/{project}/{*unknown}", any(guard::unknown_page))
        .route_layer(from_fn_with_state(service, guard::guard))
        .route("/dashboard/assets/{version}/{name}", get(assets::serve))
        .route("/", get(async || Redirect::temporary(ROOT)))
}
