//! Nobody's work is lost: not another person's edit, and not a secret that is shown once.

use serde_json::json;

use super::*;
use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::browser::Browser;

const END: &str = "\u{e010}";
const SUBMIT: &str = "dialog[open] .primary";

#[tokio::test]
async fn a_form_that_is_sent_again_is_carried_out_once() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, before) = (Person::owner(&node).await, node.list("/api-keys").await.len());
    owner.refusal("/keys", &[("name", ""), ("once", "a")]).await;
    owner.post(&format!("{}/keys", owner.base), &[("name", "shop"), ("once", "a")]).await;
    owner.post("/dashboard/preferences", &[("theme", "dark"), ("once", "between")]).await;
    let page = owner.act("/keys", &[("name", "shop"), ("once", "a")]).await;
    assert_eq!(node.with_key(revealed(&page)).list("/api-keys").await.len(), before + 1);
    owner.act("/keys", &[("name", "shop"), ("once", "b")]).await;
    assert_eq!(node.list("/api-keys").await.len(), before + 2);
}

#[tokio::test]
#[ignore = "needs chromium and chromium-driver"]
async fn a_save_keeps_the_changes_of_others_and_not_those_that_were_cancelled() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, admin, hook) = (Person::owner(&node).await, node.admin().await, node.hook(json!({})).await);
    let browser = Browser::signed_in(&owner, "en").await;
    let open = async |path: &str| browser.open(&format!("{}{}{path}", node.url, owner.base)).await;
    let edit = async || {
        browser.click(".actions summary").await;
        browser.click("[data-open=change]").await;
    };

    open(&hook.path).await;
    let url = format!("{}/moved", hook.url());
    node.ok("PATCH", &hook.path, json!({"endpoint": url, "headers": {"X-Team": "one"}, "events": ["email.opened"]}))
        .await;
    edit().await;
    browser.type_into("dialog[open] [name=url]", &format!("{END}/cancelled")).await;
    browser.click(SUBMIT).await;
    browser.see("dialog[open] .refusal", "Someone else has changed this").await;
    assert_eq!(browser.run("return document.activeElement.name + document.activeElement.ariaInvalid").await, "urltrue");
    browser.click("dialog[open] [data-close]").await;
    browser.see("summary:focus", "Manage").await;
    edit().await;
    assert_eq!(browser.run("return document.querySelector('dialog .refusal')").await, json!(null));
    browser.type_into("dialog[open] [name=rate_limit]", "7").await;
    browser.click(SUBMIT).await;
    browser.see(".toast", "Saved").await;
    let saved = node.get(&hook.path).await;
    assert_eq!(
        (text(&saved["endpoint"]), &saved["rate_limit"], &saved["events"]),
        (&*url, &json!(7), &json!(["email.opened"]))
    );
    assert!(saved["headers"].to_string().to_lowercase().contains("x-team"), "{saved}");

    node.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    browser.click("#health [form=pause]").await;
    browser.see(".toast", "resumed").await;
    assert_eq!(node.get(&hook.path).await["status"], "enabled");
    node.ok("DELETE", &hook.path, json!({})).await;
    browser.see("#stale:not([hidden])", "There is no such page").await;
    assert!(!browser.see("main", "").await.contains("Updates live"));

    let project = owner.base.replace("/dashboard", "/projects");
    admin.ok("PATCH", &project, json!({"name": "Shop"})).await;
    for (page, path, field, theirs, value) in [
        ("/settings", &*project, "name", "alert_email", json!("ops@a.test")),
        ("/settings/controls", &*project, "after", "daily_limit", json!(5)),
        ("/routes/default#change", "/routes/default", "max_connections", "daily_limit", json!(9)),
    ] {
        open(page).await;
        admin.ok("PATCH", path, json!({theirs: value})).await;
        browser.type_into(&format!("main [name={field}]"), "1\n").await;
        browser.see(".toast", "Saved").await;
        assert_eq!(admin.get(path).await[theirs], value, "{page}");
    }
}

#[tokio::test]
#[ignore = "needs chromium and chromium-driver"]
async fn a_new_key_outlives_a_lost_answer_and_a_switch_of_theme_and_language() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, before) = (Person::owner(&node).await, node.list("/api-keys").await.len());
    let browser = Browser::signed_in(&owner, "en").await;
    browser.open(&format!("{}{}/keys#add", node.url, owner.base)).await;
    let lose_one =
        "const real = fetch; fetch = (...all) => { fetch = real; return real(...all).then(() => Promise.reject()) }";
    browser.run(lose_one).await;
    browser.type_into("dialog[open] [name=name]", "shop\n").await;
    browser.see("dialog[open] .refusal", "not responding").await;
    browser.click(SUBMIT).await;
    let key = browser.see(".secret code", "syn_").await;

    browser.click(".sidebar [value=dark]").await;
    browser.see("[data-theme=dark] .secret code", &key).await;
    browser.click(".sidebar [value=ru]").await;
    browser.see("[lang=ru][data-theme=dark] .revealed h2", "люч").await;
    browser.see(".secret code", &key).await;
    assert_eq!(node.list("/api-keys").await.len(), before + 1);
    browser.open(&format!("{}{}/keys", node.url, owner.base)).await;
    assert!(!browser.see("main", "").await.contains(&key));
}
