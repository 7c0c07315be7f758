//! Every path of the product's own table, tried by those who must be kept out and by those who must not.

use serde_json::json;

use super::*;
use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::endpoint::Answer;

/// The method and path of each handler inside a project.
fn paths() -> Vec<(&'static str, &'static str)> {
    let table = include_str!("../../../src/dashboard/paths.rs");
    let lines = table.lines().filter(|line| line.contains("/dashboard/{project}") && !line.contains("{*"));
    let methods = |line: &'static str| {
        let taken = [("GET", "get("), ("POST", "post(")].into_iter().filter(move |(_, call)| line.contains(call));
        taken.map(move |(method, _)| (method, between(line, "\"", "\"")))
    };
    lines.flat_map(methods).collect()
}

#[tokio::test]
async fn no_path_crosses_a_project_or_takes_a_forged_form() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let owner = Person::owner(&node).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Body(200, MARKUP.into()));
    lab.mx.at_rcpt("gone@a.test", &[&format!("550 5.1.1 No such user {MARKUP}")]);
    let file = json!([{"filename": MARKUP, "content": "aGk="}]);
    let fields =
        json!({"subject": MARKUP, "html": MARKUP, "tags": [MARKUP], "metadata": {MARKUP: MARKUP}, "attachments": file});
    let email = node.send("gone@a.test", fields).await;
    let delivery = node.deliveries(&hook, "delivered", 1).await.remove(0);
    owner.act("/settings", &[("name", MARKUP)]).await;
    let route = json!({"name": "hosted", "url": lab.mx.url(), "provider": "ses", "headers": {"X-Note": MARKUP}});
    node.admin().await.post("/routes", route).await;
    owner.act("/keys", &[("name", MARKUP)]).await;
    Person::joining(&node, &owner.invite("member").await, "anna@shop.test").await;
    owner.invite("member").await;

    let (settings, keys, domain) =
        (owner.page("/settings").await, owner.page("/keys").await, node.list("/domains").await);
    let ids = [
        ("{email}", text(&email["id"])),
        ("{file}", "0"),
        ("{endpoint}", hook.path.trim_start_matches("/webhooks/")),
        ("{delivery}", text(&delivery["id"])),
        ("{domain}", text(&domain[0]["id"])),
        ("{route}", "hosted"),
        ("{key}", between(&keys, "/keys/", "/")),
        ("{invitation}", between(&settings, "/settings/invitations/", "/")),
        ("{member}", between(&settings, "/settings/members/", "/")),
    ];
    let path_in = |base: &str, pattern: &str| {
        let path =
            ids.iter().fold(pattern.replace("/dashboard/{project}", base), |path, (name, id)| path.replace(name, id));
        assert!(!path.contains('{'), "add an object for {pattern}");
        path
    };
    let other = owner.post(&format!("{}/settings/projects", owner.base), &[("name", "other")]).await;
    let cookies = Mutex::new(owner.cookies.lock().clone());
    let owner_elsewhere = Person { base: location(&other).to_owned(), cookies, ..Person::stranger(&node) };
    let outsider = Person::joining(&node, &owner_elsewhere.invite("member").await, "boris@shop.test").await;
    assert_eq!(outsider.base, owner_elsewhere.base);
    assert!(!outsider.page("").await.contains(&owner.base));
    assert!(!outsider.page(&format!("/emails?q={}", ids[0].1)).await.contains("gone@a.test"));

    let (paths, stranger) = (paths(), Person::stranger(&node));
    assert!(paths.len() > 40);
    for &(method, pattern) in &paths {
        let try_as = async |person: &Person, base: &str| match method {
            "GET" => person.get(&path_in(base, pattern)).await,
            _ => person.post(&path_in(base, pattern), &[]).await,
        };
        assert!(location(&try_as(&stranger, &owner.base).await).starts_with("/dashboard/sign-in"), "{pattern}");
        assert_eq!(try_as(&outsider, &owner.base).await.status, 404, "{pattern}");
        // Routes are the installation's, and an owner has them under every project.
        if pattern.matches('{').count() > 1 && !pattern.contains("{route}") {
            assert_eq!(try_as(&owner_elsewhere, &outsider.base).await.status, 404, "{pattern} under another project");
        }
        let path = path_in(&owner.base, pattern);
        if method == "POST" {
            assert_eq!(owner.request("POST", &path, &[], String::new()).await.status, 403, "{pattern}");
            assert_eq!(owner.post(&path, &[("csrf", &outsider.csrf().await)]).await.status, 403, "{pattern}");
            assert_eq!(owner.post_with(&path, &[("sec-fetch-site", "same-site")], &[]).await.status, 403, "{pattern}");
            continue;
        }
        for language in ["en", "ru"] {
            let page = owner.request("GET", &path, &[("accept-language", language)], String::new()).await;
            assert_eq!(page.status, 200, "{pattern}");
            assert!(!page.text().contains(&hook.secret), "{pattern} shows the secret");
        }
    }
    // The same paths work for those who belong, so the refusals above were about who asked. Removals come last.
    let (removals, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|(_, pattern)| pattern.ends_with("/remove"));
    for (_, pattern) in others.into_iter().chain(removals).filter(|&(method, _)| method == "POST") {
        let status = owner.post(&path_in(&owner.base, pattern), &[]).await.status;
        assert!([303, 422].contains(&status), "{pattern}: {status}");
    }
}
