//! Templates, and the unsubscribe link in the body.

use serde_json::{Value, json};

use crate::lab::api::{Api, email, path_of, text};
use crate::lab::mailer::Client;
use crate::lab::mx::Mail;
use crate::lab::person::{Person, between};
use crate::lab::{Lab, PUBLIC_URL};

async fn publish(api: &Api, alias: &str, mut fields: Value) {
    (fields["name"], fields["alias"], fields["from"]) = (alias.into(), alias.into(), "Чайная <tea@shop.test>".into());
    api.post("/templates", fields).await;
    api.post(&format!("/templates/{alias}/publish"), json!({})).await;
}

fn call(to: &str, alias: &str, variables: Value) -> Value {
    json!({"to": to, "template": {"id": alias, "variables": variables}})
}

fn parts(mail: &Mail) -> (String, String) {
    (mail.parsed().body_html(0).unwrap().into(), mail.parsed().body_text(0).unwrap().into())
}

#[tokio::test]
async fn an_email_keeps_the_version_that_made_it_and_an_old_one_can_come_back() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let company = json!([{"key": "company", "type": "string", "fallback_value": "Tea & Co"}]);
    publish(&shop, "frame", json!({"html": "<div>{{> @partial-block}} {{company}}</div>", "variables": company})).await;
    publish(&shop, "hello", json!({"subject": "For {{name}}", "html": "{{#> frame}}One {{name}}{{/frame}}"})).await;
    let send = async || {
        let sent = shop.post("/emails", call("anna@a.test", "hello", json!({"name": "<A>\r\nBcc: eve@a.test"}))).await;
        shop.get(&path_of(&sent)).await
    };
    let first = send().await;
    assert_eq!(first["html"], "<div>One &lt;A&gt;\r\nBcc: eve@a.test Tea &amp; Co</div>");
    assert_eq!(first["subject"], "For <A> Bcc: eve@a.test");

    let revision = shop.get("/templates/hello").await["revision"].clone();
    shop.ok("PATCH", "/templates/hello", json!({"html": "{{#> frame}}Two{{/frame}}", "revision": revision})).await;
    assert_eq!(
        shop.request("PATCH", "/templates/hello", json!({"html": "Lost", "revision": revision})).await.status,
        409
    );
    assert_eq!(send().await["template"], first["template"]);
    shop.post("/templates/hello/publish", json!({})).await;
    shop.ok("PATCH", "/templates/frame", json!({"html": "[{{> @partial-block}}]"})).await;
    shop.post("/templates/frame/publish", json!({})).await;
    assert_eq!(send().await["html"], "[Two]");

    shop.post(&format!("/templates/hello/versions/{}/restore", text(&first["template"]["version_id"])), json!({}))
        .await;
    assert_eq!(shop.get("/templates/hello").await["has_unpublished_versions"], true);
    shop.post("/templates/hello/publish", json!({})).await;
    assert!(text(&send().await["html"]).starts_with("[One"));
    assert_eq!(shop.list("/templates/hello/versions").await.len(), 3);

    // Nothing that is published can be left without its partial, or come to include itself.
    assert_eq!(shop.request("DELETE", "/templates/frame", json!({})).await.status, 409);
    assert_eq!(shop.request("PATCH", "/templates/frame", json!({"alias": "other"})).await.status, 409);
    shop.ok("PATCH", "/templates/frame", json!({"html": "{{> hello}}"})).await;
    assert!(shop.request("POST", "/templates/frame/publish", json!({})).await.text().contains("include itself"));
}

#[tokio::test]
async fn a_batch_takes_templates_and_its_repeat_outlives_them() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    publish(&shop, "code", json!({"subject": "Code", "html": "{{code}}"})).await;
    let mut full = call("anna@a.test", "code", json!({"code": 7}));
    (full["subject"], full["attachments"]) = ("{{code}}".into(), json!([{"filename": "a.txt", "content": "aGk="}]));
    let batch = json!([full, call("boris@a.test", "code", json!([])), email("carl@a.test", json!({}))]);
    let headers = [("x-batch-validation", "permissive"), ("idempotency-key", "1")];
    let first = shop.call("POST", "/emails/batch", &headers, batch.to_string()).await.json();
    assert!(text(&first["errors"][0]["message"]).contains("\"code\" is missing"), "{first}");
    let mail = lab.mx.wait("anna@a.test").await;
    assert_eq!((mail.parsed().subject(), mail.parsed().attachment_count()), (Some("{{code}}"), 1));

    shop.ok("DELETE", "/templates/code", json!({})).await;
    assert_eq!(shop.call("POST", "/emails/batch", &headers, batch.to_string()).await.json()["data"], first["data"]);
    assert_eq!(shop.request("POST", "/emails", batch[0].clone()).await.status, 422);
}

#[tokio::test]
async fn the_placeholder_becomes_each_recipients_link_and_no_value_does() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    publish(
        &shop,
        "news",
        json!({"subject": "News", "html": "{{name}} {{{name}}} <a href=\"{{{RESEND_UNSUBSCRIBE_URL}}}\">Leave</a>"}),
    )
    .await;
    let mut request =
        call("anna@a.test", "news", json!({"name": "{{{UNSUBSCRIBE_URL}}}{{{UNSUBSCRIBE_URL\u{fdd0}}}}"}));
    assert_eq!(shop.request("POST", "/emails", request.clone()).await.status, 422);
    (request["list"], request["headers"]) = ("Новости".into(), json!({"List-Unsubscribe": "<mailto:leave@shop.test>"}));
    shop.post("/emails", request).await;
    let mail = lab.mx.wait("anna@a.test").await;
    let ((html, plain), header) = (parts(&mail), mail.header("List-Unsubscribe").unwrap());
    let link = between(&header, "<", ">");
    assert!(header.ends_with("<mailto:leave@shop.test>") && link.starts_with(PUBLIC_URL), "{header}");
    assert_eq!((html.matches(link).count(), plain.matches(link).count()), (1, 1), "{html} {plain}");
    assert!(shop.visit("GET", link, &[]).await.text().contains("Чайная (shop.test)"));

    let mut mailer = Client::connect(shop.app.addresses.submission).await;
    mailer.log_in(&shop.key).await;
    mailer
        .submit(&["boris@a.test"], "From: hi@shop.test\r\nX-Synapsea-List: НОВОСТИ\r\n\r\n{{{UNSUBSCRIBE_URL}}}")
        .await;
    assert_eq!(shop.visit("POST", parts(&lab.mx.wait("boris@a.test").await).1.trim(), &[]).await.status, 200);
    shop.post("/unsubscribes", json!({"email": "carl@a.test", "list": "*"})).await;
    let answer = shop.send(["anna@a.test", "boris@a.test", "carl@a.test"], json!({"list": "новости"})).await;
    assert_eq!(answer["suppressed"], json!(["boris@a.test", "carl@a.test"]));
}

#[tokio::test]
async fn every_starter_sends_and_two_editors_do_not_overwrite_each_other() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let owner = Person::owner(&shop).await;
    for starter in ["receipt", "login_code", "password_reset"] {
        for language in ["en", "ru"] {
            let page = owner.act("/templates", &[("name", "Mine"), ("starter", starter), ("language", language)]).await;
            let plain = between(&page, "<pre tabindex=\"0\">", "</pre>");
            assert!(plain.contains("Example") && !plain.contains('[') && !page.contains("caution"), "{plain}");
            assert_eq!(plain.contains('е'), language == "ru", "{plain}");
        }
    }

    shop.post("/templates", json!({"name": "Note", "alias": "note", "subject": "Old", "html": "Old"})).await;
    let shown = between(&owner.page("/templates/note").await, "name=\"shown\" value=\"", "\"").to_owned();
    let save = async |subject, html, then| {
        let fields =
            [("name", "Note"), ("alias", "note"), ("variables", "[]"), ("samples", "{}"), ("to", "anna@a.test")];
        let edits = [("shown", &*shown), ("subject", subject), ("html", html), ("then", then)];
        owner.post(&format!("{}/templates/note", owner.base), &[&fields[..], &edits].concat()).await.status
    };
    assert_eq!(save("First", "Old", "").await, 303);
    assert_eq!(save("Second", "Old", "").await, 409);
    assert_eq!(save("Old", "New", "publish").await, 422);
    assert_eq!(save("Old", "New", "test").await, 303);
    let mail = lab.mx.wait("anna@a.test").await;
    assert_eq!((mail.parsed().subject(), parts(&mail).1.trim()), (Some("First"), "New"));

    let shown = between(&owner.page("/templates/note").await, "name=\"shown\" value=\"", "\"").to_owned();
    let fields = [("shown", &*shown), ("name", "Note"), ("html", "{{> foter}}"), ("then", "publish")];
    let page = owner.act("/templates/note", &fields).await;
    assert!(between(&page, "role=\"alert\">", "</p>").starts_with("Draft saved. "), "{page}");
    assert_ne!(between(&page, "name=\"shown\" value=\"", "\""), shown);
}
