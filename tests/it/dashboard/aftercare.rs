//! Numbers agree with the lists that they link to, and an email can be cancelled and sent again.

use serde_json::json;

use super::*;
use crate::lab::api::path_of;
use crate::lab::reporter::{dsn, report};
use crate::lab::{Lab, eventually};

/// Each link to counted recipients, with the number that it shows.
fn linked_numbers(page: &str, base: &str) -> Vec<(String, usize)> {
    let start = format!("href=\"{base}/emails?counted_as=");
    let link = |rest: &str| {
        let (query, shown) =
            between(&format!("|{rest}"), "|", "</a>").split_once("\">").map(|(a, b)| (a.to_owned(), b.to_owned()))?;
        let digits = shown.trim_start_matches(|letter: char| !letter.is_ascii_digit());
        let number = digits.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()?;
        Some((format!("/emails?counted_as={}", query.replace("&#38;", "&")), number))
    };
    page.split(&start).skip(1).filter_map(link).collect()
}

#[tokio::test]
async fn every_number_opens_as_many_rows_and_late_bounces_bring_the_warning() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let owner = Person::owner(&node).await;
    owner.cookies.lock().push("synapsea_zone=Asia/Kolkata".into());
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    let mixed = node.send("gone@a.test", json!({"bcc": "archive@a.test", "tags": ["a&b"]})).await;
    node.send(["opened@simulator.test", "complained@simulator.test", "failed@simulator.test"], json!({})).await;
    node.wait_for_events("email.bounced", 1).await;
    let stopped = node.send("gone@a.test", json!({})).await;
    eventually("all", async || (node.get("/stats").await["total"]["pending"] == 0).then_some(())).await;

    for path in
        ["?period=day", "?period=month", "/statistics", "/statistics?group_by=tag", "/statistics?group_by=provider"]
    {
        let numbers = linked_numbers(&owner.page(path).await, &owner.base);
        assert!(numbers.len() > 10, "{path}: {numbers:?}");
        for (link, number) in numbers {
            assert_eq!(owner.page(&link).await.matches("class=\"row\"").count(), number, "{link} on {path}");
        }
    }
    for path in [path_of(&mixed), "/emails?tag=a%26b".to_owned()] {
        let page = owner.page(&path).await;
        assert!(page.contains("Bounced 1</span>") && page.contains("Delivered 1</span>"), "{path}");
    }
    assert!(owner.page("/emails?status=suppressed").await.contains(&path_of(&stopped)));
    assert!(owner.page(&path_of(&stopped)).await.contains("/stop-list?q=gone%40a.test"));
    assert!(owner.page("/statistics/export?group_by=tag").await.contains("a&b,2,2,"));

    for fifty in 0..4 {
        node.send(Vec::from_iter((0..50).map(|n| format!("u{fifty}.{n}@a.test"))), json!({})).await;
    }
    eventually("all", async || (node.get("/stats").await["total"]["pending"] == 0).then_some(())).await;
    assert!(!owner.page("").await.contains("of your mail bounces"));
    for mail in lab.mx.inbox().iter().rev().take(6) {
        let bounce = dsn(&mail.recipient, "failed", "550 5.1.1 No such user", "");
        report(node.app.addresses.inbound, &mail.return_path, &bounce).await;
    }
    assert!(owner.page("").await.contains("3.5% of your mail bounces, out of 202"));
}

#[tokio::test]
async fn an_email_is_cancelled_and_sent_again_and_many_are_counted_first() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let owner = Person::owner(&node).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.7.1 Greylisted", "250 OK"]);
    lab.mx.at_rcpt("anna@a.test", &["550 5.7.1 Listed by Spamhaus", "250 OK"]);
    let first = path_of(&node.send(["anna@a.test", "busy@a.test"], json!({})).await);
    node.wait_for_events("email.deferred", 1).await;
    node.wait_for_events("email.rejected", 1).await;
    assert!(owner.act(&format!("{first}/cancel"), &[]).await.contains("<li class=\"canceled\">"));

    assert!(owner.refusal(&format!("{first}/resend"), &[]).await.contains("at least one"));
    let copy = owner.act(&format!("{first}/resend"), &[("to-1", "on")]).await;
    assert!(between(&copy, "A repeat of", "</a>").contains(&first));
    assert!(owner.page(&first).await.contains("Sent again as"));
    lab.mx.wait("busy@a.test").await;

    let form = [("status", "rejected"), ("since", "2020-01-01T00:00")];
    let preview = owner.post(&format!("{}/emails/resend", owner.base), &form).await.text();
    assert!(preview.contains("Send again to 1 recipient"), "{preview}");
    let done = owner.act("/emails/resend", &[form[0], form[1], ("confirmed", "true")]).await;
    assert!(done.contains("1 recipient will get the email again"));
    lab.mx.wait("anna@a.test").await;
}
