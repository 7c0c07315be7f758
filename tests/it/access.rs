//! Every route and page of `access.txt`, tried as each kind of key and role, and as another project's.

use std::collections::BTreeSet;

use serde_json::json;
use synapsea::store::keys::Permission;

use crate::lab::Lab;
use crate::lab::api::{Api, Response};
use crate::lab::furnished::{CONFIDENTIAL, Entrance, Furnished, entrances};
use crate::lab::person::{Person, between, location};

/// The placeholders of objects that belong to one project.
const OWNED: [&str; 10] = [
    "{template}",
    "{email}",
    "{endpoint}",
    "{delivery}",
    "{domain}",
    "{address}",
    "{report}",
    "{key}",
    "{invitation}",
    "{member}",
];

fn shape(method: &str, path: &str) -> String {
    let segments: Vec<&str> = path.split('/').map(|part| if part.starts_with('{') { "{}" } else { part }).collect();
    format!("{} {}", method.to_uppercase(), segments.join("/"))
}

#[test]
fn the_table_has_every_route_and_page() {
    let mut served = BTreeSet::new();
    for (path, item) in serde_json::to_value(synapsea::api::openapi()).unwrap()["paths"].as_object().unwrap() {
        served.extend(item.as_object().unwrap().keys().map(|method| shape(method, path)));
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let files = std::fs::read_dir(format!("{source}/api")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.is_file()).chain([format!("{source}/dashboard/paths.rs").into()]) {
        for route in std::fs::read_to_string(file).unwrap().split(".route(").skip(1) {
            let (path, handlers) = (between(route, "\"", "\""), route.lines().next().unwrap());
            let methods = ["get", "post", "put", "patch", "delete"].into_iter();
            served.extend(
                methods.filter(|method| handlers.contains(&format!("{method}("))).map(|method| shape(method, path)),
            );
        }
    }
    let listed: BTreeSet<String> =
        entrances().iter().map(|entrance| shape(entrance.method, entrance.pattern)).collect();
    assert_eq!(Vec::from_iter(served.symmetric_difference(&listed)), [""; 0]);
}

/// Those that open with one of these. Reads come first and removals last, so that each finds its object.
fn opened_by(least: &[&str]) -> Vec<Entrance> {
    let mut found: Vec<Entrance> = entrances().into_iter().filter(|entrance| least.contains(&entrance.least)).collect();
    let is_a_removal = |one: &Entrance| one.method == "DELETE" || one.pattern.ends_with("/remove");
    found.sort_by_key(|one| (one.method != "GET", is_a_removal(one)));
    found
}

fn names_an_object(entrance: Entrance) -> bool {
    OWNED.iter().any(|name| entrance.pattern.contains(name))
}

#[tokio::test]
async fn each_key_opens_its_routes_and_no_others() {
    let lab = Lab::start().await;
    let shop = Furnished::start(&lab).await;
    let (sending, outsider) = (
        shop.node.post("/api-keys", json!({"name": "cms", "permission": "sending_access"})).await,
        shop.node.project("other", Permission::Full).await,
    );
    let (sending, own) = (shop.node.with_key(sending["token"].as_str().unwrap()), shop.path("{project}"));
    let call = async |api: &Api, project: Option<&str>, entrance: Entrance| -> Response {
        let bearer = format!("Bearer {}", api.key);
        let headers: Vec<_> =
            [("authorization", &*bearer)].into_iter().chain(project.map(|id| ("x-synapsea-project", id))).collect();
        let body = match entrance.pattern {
            "/v1/webhooks/{endpoint}/recover" => r#"{"since": "2026-01-01T00:00:00Z"}"#,
            "/v1/emails/{email}" => r#"{"scheduled_at": "2030-01-01T00:00:00Z"}"#,
            _ => "{}",
        };
        api.fetch(entrance.method, &shop.path(entrance.pattern), &headers, body).await
    };
    let callers: [(&str, &Api, Option<&str>, &[&str]); 6] = [
        ("no key", &shop.node.with_key("syn_wrong"), None, &[]),
        ("another project's key that names this one", &outsider, Some(&own), &[]),
        ("a sending key", &sending, None, &["sending"]),
        ("a full key", &shop.node, None, &["sending", "full", "scoped"]),
        ("an admin key in the project", &shop.admin, Some(&own), &["sending", "full", "scoped", "admin"]),
        ("an admin key", &shop.admin, None, &["scoped", "admin"]),
    ];
    for entrance in opened_by(&["sending", "full", "scoped", "admin"]) {
        let foreign = call(&outsider, None, entrance).await;
        if names_an_object(entrance) {
            assert_eq!(foreign.status, 404, "{entrance:?} with another project's key");
        } else if entrance.method == "GET" {
            assert!(!foreign.text().contains(".test"), "{entrance:?} tells another project {}", foreign.text());
        }
        for (who, api, project, opens) in callers {
            let answer = call(api, project, entrance).await;
            assert_eq!(
                answer.status != 401,
                opens.contains(&entrance.least),
                "{entrance:?} with {who}: {}",
                answer.text()
            );
            // With no project named, an admin key has only the endpoints of all projects.
            let finds_it = answer.status != 401 && !(names_an_object(entrance) && who == "an admin key");
            assert!(
                !finds_it || entrance.method != "GET" || answer.status == 200,
                "{entrance:?} with {who}: {}",
                answer.text()
            );
        }
    }
}

#[tokio::test]
async fn each_role_opens_its_pages_and_no_forged_form_is_taken() {
    let lab = Lab::start().await;
    let shop = Furnished::start(&lab).await;
    let (node, owner) = (&shop.node, &shop.owner);
    let elsewhere = owner.in_project(&shop.path("{spare}"));
    let outsider = Person::joining(node, &elsewhere.invite("member").await, "boris@shop.test").await;
    let member = Person::joining(node, &owner.invite("member").await, "anna@shop.test").await;
    // Their role in another project gives them nothing here.
    Person::joining(node, &elsewhere.invite("member").await, "olga@shop.test").await;
    let support = Person::joining(node, &owner.invite("support").await, "olga@shop.test").await;
    assert!(!outsider.page("").await.contains(&owner.base));
    assert!(!outsider.page(&shop.path("/emails?q={email}")).await.contains("gone@a.test"));
    assert!(owner.page(&shop.path("/emails/{email}")).await.contains(CONFIDENTIAL));

    let stranger = Person::stranger(node);
    let roles: [(&Person, &[&str]); 3] =
        [(&support, &["support"]), (&member, &["support", "member"]), (owner, &["support", "member", "owner"])];
    for entrance @ Entrance { least, method, pattern } in opened_by(&["support", "member", "owner"]) {
        let path = shop.path(pattern);
        let visit = async |person: &Person, path: &str, language| match method {
            "GET" => person.request("GET", path, &[("accept-language", language)], String::new()).await,
            // Enough to get past the reading of a form that has only these.
            _ => person.post(path, &[("index", "0"), ("revision", "0"), ("routes", "default")]).await,
        };
        assert!(location(&visit(&stranger, &path, "en").await).starts_with("/dashboard/sign-in"), "{entrance:?}");
        assert_eq!(visit(&outsider, &path, "en").await.status, 404, "{entrance:?}");
        if names_an_object(entrance) {
            let under_another = path.replace(&owner.base, &elsewhere.base);
            assert_eq!(visit(&elsewhere, &under_another, "en").await.status, 404, "{entrance:?} under another project");
        }
        if method == "POST" {
            assert_eq!(owner.request("POST", &path, &[], String::new()).await.status, 403, "{entrance:?}");
            assert_eq!(owner.post(&path, &[("csrf", &outsider.csrf().await)]).await.status, 403, "{entrance:?}");
            assert_eq!(
                owner.post_with(&path, &[("sec-fetch-site", "same-site")], &[]).await.status,
                403,
                "{entrance:?}"
            );
        }
        let mut is_first = true;
        for (person, opens) in roles {
            let answer = visit(person, &path, "en").await;
            assert_eq!(answer.status != 403, opens.contains(&least), "{entrance:?} as {opens:?}: {}", answer.status);
            assert!(opens.len() > 1 || !answer.text().contains(CONFIDENTIAL), "{entrance:?} shows support the content");
            assert!(!answer.text().contains(&shop.hook.secret), "{entrance:?} shows the secret");
            // It finds its object, so the refusals above were about who asked.
            if answer.status != 403 && (std::mem::take(&mut is_first) || method == "GET") {
                assert!([200, 303, 409, 422].contains(&answer.status), "{entrance:?}: {}", answer.status);
            }
        }
        if method == "GET" {
            assert_eq!(visit(owner, &path, "ru").await.status, 200, "{entrance:?}");
        }
    }
}
