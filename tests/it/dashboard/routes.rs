//! An owner's routes and rules, from the first relay to a failover in a timeline.

use serde_json::json;

use super::*;
use crate::lab::Lab;
use crate::lab::api::{path_of, text};
use crate::lab::mx::Mx;

#[tokio::test]
async fn an_owner_adds_a_relay_and_a_rule_and_sees_why_mail_moved() {
    let (lab, relay) = (Lab::start().await, Mx::start().await);
    let node = lab.shop(&[]).await;
    let (owner, admin) = (Person::owner(&node).await, node.admin().await);
    assert!(!owner.page("").await.contains("/routes\"") && owner.page("/settings").await.contains("/routes\""));
    assert!(owner.refusal("/routes", &[("name", "main"), ("url", "relay.test")]).await.contains("smtp://user"));
    assert!(
        owner.act("/routes", &[("name", "main"), ("url", &relay.url())]).await.contains("The route main is in no rule")
    );
    let page = owner.act("/routes/main", &[("url", &relay.url()), ("provider", "ses"), ("daily_limit", "500")]).await;
    assert!(page.contains(text(&admin.get("/routes/main").await["events_url"])) && page.contains("configuration set"));

    owner.act("/rules", &[("routes", "main"), ("routes", "default"), ("routes", "")]).await;
    let page = owner.act("/rules", &[("to_domain", "b.test"), ("routes", "default")]).await;
    assert_eq!(admin.get("/routing").await["rules"][0]["to_domain"], "b.test");
    let first = [("index", "0"), ("revision", between(&page, "name=\"revision\" value=\"", "\""))];
    owner.act("/rules/remove", &first).await;
    assert!(owner.refusal("/rules/remove", &first).await.contains("Reload"));
    assert!(owner.refusal("/routes/main/remove", &[]).await.contains("A rule names this route"));

    assert!(owner.act("/routes/main/test", &[]).await.contains("The test passed"));
    relay.at_mail("*", &[&format!("454 4.7.0 Quota exceeded {MARKUP}")]);
    assert!(owner.act("/routes/main/test", &[]).await.contains("Quota exceeded"));
    let sent = node.send("anna@a.test", json!({})).await;
    let timeline = owner.wait_for(&path_of(&sent), "The route main failed").await;
    assert!(timeline.contains("Quota exceeded") && timeline.contains("<b>default</b>"));
    assert!(owner.page("").await.contains("The route main does not take our mail"));

    let member = Person::joining(&node, &owner.invite("member").await, "anna@shop.test").await;
    assert!(!member.page("").await.contains("/routes") && !member.page("/keys").await.contains("Admin"));
    for path in ["/routes", "/routes/main"] {
        assert_eq!(member.get(&format!("{}{path}", member.base)).await.status, 403);
    }
    for (path, field) in [("/routes/main/pause", ("paused", "true")), ("/keys", ("permission", "admin"))] {
        assert_eq!(member.post(&format!("{}{path}", member.base), &[field, ("name", "mine")]).await.status, 403);
    }
}

#[tokio::test]
async fn an_owner_makes_and_revokes_admin_keys() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    let page = owner.act("/keys", &[("name", "deploy"), ("permission", "admin")]).await;
    let admin = node.with_key(revealed(&page));
    assert_eq!(admin.status_of("/routes").await, 200);
    let row = page.rsplit_once("<strong>deploy</strong>").unwrap().1;
    owner.act(&format!("/keys/{}/revoke", between(row, "/keys/", "/")), &[]).await;
    assert_eq!(admin.status_of("/routes").await, 401);
}
