//! The ways in, and the ways that stay shut.

use std::time::Duration;

use super::*;
use crate::lab::Lab;
use crate::lab::process::{run, synapsea};

const DAY: Duration = Duration::from_hours(24);

#[tokio::test]
async fn the_first_owner_is_made_once_and_is_known_to_the_next_node() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (link, spare_link, stranger) =
        (first_run_link(&node).await, first_run_link(&node).await, Person::stranger(&node));
    assert!(stranger.get("/dashboard/sign-in").await.text().contains("Open the link from the console"));
    assert!(stranger.get(&link).await.text().contains("Create the owner"));
    assert_eq!(stranger.post(&link, &[("email", OWNER), ("password", "short")]).await.status, 422);

    let owner = Person::joining(&node, &link, OWNER).await;
    for link in [link, spare_link] {
        assert_eq!(stranger.post(&link, &[("email", "late@a.test"), ("password", PASSWORD)]).await.status, 410);
    }
    node.stop().await;
    let node = lab.node(&[]).await;
    assert!(matches!(entrance(&node.app.service).await.unwrap(), Entrance::SignIn(_)));
    let owner = Person { api: node.api.clone(), ..owner };
    assert!(owner.page("").await.contains("Get started"));
    lab.clock.advance(31 * DAY);
    assert!(!owner.is_signed_in().await);
}

#[tokio::test]
async fn signing_in_makes_a_new_guarded_cookie_and_leads_only_to_our_own_pages() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let keys = format!("{}/keys", Person::owner(&node).await.base);
    for (headers, next, expected, is_secure) in [
        (&[][..], &*keys, &*keys, false),
        (&[("x-forwarded-proto", "https")], "//a.test/dashboard", "/dashboard", true),
        (&[("host", "links.shop.test")], "/dashboard\r\nX: y", "/dashboard", true),
    ] {
        let person = Person::stranger(&node);
        person.csrf().await;
        let planted = Person { cookies: Mutex::new(person.cookies.lock().clone()), ..Person::stranger(&node) };
        let fields = [("email", " Owner@Shop.test"), ("password", PASSWORD), ("next", next)];
        let response = person.post_with("/dashboard/sign-in", headers, &fields).await;
        let cookie = response.headers["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("HttpOnly; SameSite=Lax") && cookie.contains("Secure") == is_secure, "{cookie}");
        assert_eq!(location(&response), expected);
        assert!(person.is_signed_in().await && !planted.is_signed_in().await);

        let copied = Person { cookies: Mutex::new(person.cookies.lock().clone()), ..Person::stranger(&node) };
        person.post("/dashboard/sign-out", &[]).await;
        assert!(!copied.is_signed_in().await);
    }
}

#[tokio::test]
async fn guessing_is_throttled_without_locking_the_member_out_elsewhere() {
    let lab = Lab::start().await;
    let node = lab.node(&[("TRUSTED_PROXIES", "127.0.0.1")]).await;
    Person::owner(&node).await;
    let guesser = Person::stranger(&node);
    let unknown = guesser.sign_in("nobody@shop.test", PASSWORD).await;
    assert!(unknown.status == 422 && unknown.text().contains("Wrong email or password"));

    let guesses = futures_util::future::join_all((0..12).map(|_| guesser.sign_in(OWNER, "wrong"))).await;
    assert_eq!(guesses.iter().filter(|guess| guess.text().contains("Wrong email or password")).count(), 5);
    assert_eq!(guesser.sign_in(OWNER, PASSWORD).await.status, 429);

    let (elsewhere, fields) = ([("x-forwarded-for", "192.0.2.7")], [("email", OWNER), ("password", PASSWORD)]);
    assert_eq!(Person::stranger(&node).post_with("/dashboard/sign-in", &elsewhere, &fields).await.status, 303);
    lab.clock.advance(Duration::from_mins(16));
    assert_eq!(guesser.sign_in(OWNER, PASSWORD).await.status, 303);
}

#[tokio::test]
async fn invitations_work_once_lapse_and_can_be_taken_back() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, stranger) = (Person::owner(&node).await, Person::stranger(&node));
    let revoked = owner.invite("owner").await;
    let id = between(&owner.page("/settings").await, "/settings/invitations/", "/").to_owned();
    owner.act(&format!("/settings/invitations/{id}/revoke"), &[]).await;

    let (used, lapsed) = (owner.invite("member").await, owner.invite("member").await);
    assert_eq!(stranger.post(&used, &[("email", OWNER), ("password", "taking the account")]).await.status, 422);
    let member = Person::joining(&node, &used, "anna@shop.test").await;
    assert!(member.page("/settings").await.contains(OWNER));
    assert_eq!([stranger.get(&revoked).await.status, stranger.get(&used).await.status], [410, 410]);
    assert_eq!(stranger.get(&lapsed).await.status, 200);
    lab.clock.advance(8 * DAY);
    assert_eq!(stranger.get(&lapsed).await.status, 410);

    let id = between(&owner.page("/settings").await, "/settings/members/", "/").to_owned();
    for path in ["invitations", &format!("members/{id}/remove")] {
        assert_eq!(member.post(&format!("{}/settings/{path}", member.base), &[("name", "mine")]).await.status, 403);
    }
    owner.act(&format!("/settings/members/{id}/remove"), &[]).await;
    assert!(!member.is_signed_in().await);
    assert_eq!(member.sign_in("anna@shop.test", PASSWORD).await.status, 422);
}

#[tokio::test]
async fn a_changed_or_reset_password_ends_the_other_sessions() {
    let lab = Lab::start().await;
    let server = lab.server(&[]).await;
    let printed =
        eventually("the link", async || Some(server.process.output()).filter(|all| all.contains("/join/"))).await;
    let owner = Person::joining(&server, between(&printed, &server.url, "\n"), OWNER).await;
    let laptop = Person::stranger(&server);
    laptop.sign_in(OWNER, PASSWORD).await;

    assert!(owner.refusal("/account", &[("current", "wrong"), ("password", "новый пароль")]).await.contains("current"));
    assert!(
        owner
            .act("/account", &[("current", PASSWORD), ("password", "новый пароль")])
            .await
            .contains("Password changed")
    );
    assert!(!laptop.is_signed_in().await);

    let (is_reset, complaint) = run(synapsea(&server.settings, &["reset-password", "nobody@shop.test"])).await;
    assert!(!is_reset && complaint.contains(OWNER), "{complaint}");
    let (_, password) = run(synapsea(&server.settings, &["reset-password", OWNER])).await;
    assert!(!owner.is_signed_in().await);
    assert_eq!(laptop.sign_in(OWNER, "новый пароль").await.status, 422);
    assert_eq!(laptop.sign_in(OWNER, password.trim()).await.status, 303);
}

#[tokio::test]
async fn the_language_is_the_browsers_until_it_is_chosen() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    let language = async |accepted| {
        let page = owner.request("GET", &owner.base, &[("accept-language", accepted)], String::new()).await.text();
        between(&page, "<html lang=\"", "\"").to_owned()
    };
    assert_eq!([language("de").await, language("kk, en;q=0.5, ru-RU;q=0.8").await], ["en", "ru"]);
    owner.post("/dashboard/preferences", &[("language", "ru"), ("theme", "dark")]).await;
    assert_eq!(language("en").await, "ru");
    assert!(owner.page("").await.contains(r#"data-theme="dark""#));
    assert!(owner.refusal("/keys", &[("name", "")]).await.starts_with("Название"));
}
