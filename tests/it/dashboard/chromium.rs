//! A new user's first minutes, in a real browser.

use serde_json::json;

use super::*;
use crate::lab::Lab;
use crate::lab::api::{path_of, text};
use crate::lab::browser::Browser;
use crate::lab::endpoint::{Answer, Receiver};

const SUBMIT: &str = "dialog[open] .primary";

#[tokio::test]
#[ignore = "needs chromium and chromium-driver"]
async fn from_the_first_run_through_a_failed_delivery_to_a_successful_retry() {
    let lab = Lab::start().await;
    let (node, receiver) = (lab.node(&[("WEBHOOK_RETRIES", "1h")]).await, Receiver::start().await);
    receiver.answer_with(|_| Answer::Body(500, MARKUP.into()));
    let browser = Browser::start("ru", "Asia/Tokyo").await;

    browser.open(&format!("{}{}", node.url, first_run_link(&node).await)).await;
    browser.type_into("[name=email]", OWNER).await;
    browser.type_into("[name=password]", &format!("{PASSWORD}\n")).await;
    browser.see(".checklist", "1 из 5").await;
    browser.click(".checklist a[href$='webhooks#add']").await;
    browser.type_into("dialog[open] [name=url]", &receiver.url()).await;
    browser.click(SUBMIT).await;
    let secret = browser.see(".secret code", "whsec_").await;
    browser.click(".secret button").await;
    browser.see(".secret .copied", "").await;
    assert_eq!(browser.clipboard().await, secret);

    // The history fills by itself, and the secret stays on the page meanwhile.
    node.send("bounced@simulator.test", json!({})).await;
    let row = browser.see("#history tbody tr", "500").await;
    assert!(row.contains("email.bounced") && row.contains("через"), "{row}");
    browser.see(".secret code", &secret).await;
    let at: jiff::Timestamp = text(&receiver.posts()[0].event()["created_at"]).parse().unwrap();
    let in_tokyo = jiff::tz::offset(9).to_datetime(at).strftime("%H:%M:%S").to_string();
    assert!(row.contains(&in_tokyo), "{row} is not at {in_tokyo}");

    browser.click("#history .row").await;
    browser.see("#attempt-1", MARKUP).await;
    browser.click("[data-copy-from=curl]").await;
    browser.see(".copied", "curl").await;
    assert!(browser.clipboard().await.contains(&receiver.url()));
    receiver.answer_with(|_| Answer::Status(204));
    browser.click("#retry").await;
    browser.see("#attempt-2", "204").await;
    browser.see("h1", "Доставлен").await;

    browser.click("[name=language][value=en]").await;
    browser.see("h1", "Delivered").await;
    browser.click(".back").await;
    browser.see("h1", "Healthy").await;
    assert!(!browser.see("main", "").await.contains(&secret));

    browser.click("nav a[href$=stop-list]").await;
    let file = lab.folder.path().join("list.txt");
    std::fs::write(&file, "anna@a.test\nboris@b.test\n").unwrap();
    browser.click(".empty [data-open=import]").await;
    browser.type_into("dialog[open] [type=file]", file.to_str().unwrap()).await;
    browser.click("dialog[open] footer button:last-child").await;
    browser.see(".preview-of-form", "Import 2 new addresses").await;
    browser.click("[name=confirmed]").await;
    browser.see(".toast", "2 addresses imported").await;

    // Were the email's image or script let loose, the receiver would hear of it.
    let trap = format!(r#"<img src="{0}"><script src="{0}"></script>Hello"#, receiver.url().replace("hook", "trap"));
    let sent = node.send("delivered@simulator.test", json!({"html": trap})).await;
    let base = browser.run("return document.querySelector('.brand').href").await;
    for page in ["", "/emails", &format!("/emails/{}", text(&sent["id"])), "/domains", "/settings", "/account", "/keys"]
    {
        browser.open(&format!("{}{page}", text(&base))).await;
    }
    assert!(receiver.posts().iter().all(|post| post.path == "/hook"));
    assert_eq!(browser.errors().await, [""; 0]);

    // A refusal appears in the form, which keeps what was typed.
    browser.open(&format!("{}/domains#add", text(&base))).await;
    browser.type_into("dialog[open] [name=name]", "not a domain\n").await;
    browser.see("dialog[open] .refusal", "Enter a domain name").await;
    assert_eq!(browser.run("return document.querySelector('dialog[open] [name=name]').value").await, "not a domain");
}

#[tokio::test]
#[ignore = "needs chromium and chromium-driver"]
async fn a_template_is_edited_previewed_published_and_restored() {
    let lab = Lab::start().await;
    let (node, trap) = (lab.shop(&[]).await, Receiver::start().await);
    let owner = Person::owner(&node).await;
    let browser = Browser::signed_in(&owner, "en").await;
    let subject_sent = async || {
        let variables = json!({"company": "Tea", "code": 7, "minutes": 5});
        let sent = node
            .post("/emails", json!({"to": "anna@a.test", "template": {"id": "code", "variables": variables}}))
            .await;
        node.get(&path_of(&sent)).await["subject"].clone()
    };

    browser.open(&format!("{}{}/templates#add", node.url, owner.base)).await;
    browser.type_into("dialog[open] [name=name]", "Code").await;
    browser.type_into("dialog[open] [name=alias]", "code").await;
    browser.click("[name=starter] [value=login_code]").await;
    browser.click(SUBMIT).await;
    browser.see("#rendered", "Your code for Example").await;
    browser.click("[value=publish]").await;
    browser.see("h1", "Published").await;

    browser.type_into("[name=subject]", ": {{code").await;
    browser.see("#rendered .refusal", "Subject, column").await;
    browser.type_into("[name=subject]", "}}").await;
    let markup = format!(r#"{{{{{{note}}}}}}<img src="{0}"><p style="background: url({0})">Bye</p>"#, trap.url());
    browser.type_into("[name=html]", &markup).await;
    browser.see("#rendered .caution", "“note” is not escaped").await;
    browser.see("#rendered", "Example: 481 516").await;
    browser.click("[name=shape][value=text]").await;
    browser.see("#rendered pre", "[note]").await;
    browser.run("document.querySelector('[name=html]').value = 'Only {{code}}'").await;
    browser.click("[value=publish]").await;
    browser.see("#rendered", "Example: 481 516").await;
    eventually("the new version", async || (subject_sent().await == "Your code for Tea: 7").then_some(())).await;

    browser.see(".toast", "Published").await;
    browser.click("main .menu summary").await;
    browser.click("[value=compare]").await;
    browser.click(".history nav a:last-child").await;
    browser.see(".diff ins", "Only {{code}}").await;
    browser.run("window.confirm = () => true").await;
    browser.click("#restore").await;
    browser.see("h1", "unpublished").await;
    browser.click("[value=publish]").await;
    browser.see("h1", "Published").await;
    assert_eq!(subject_sent().await, "Your code for Tea");
    assert!(trap.posts().is_empty());
}
