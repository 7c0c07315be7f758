//! Replacing the secret key, and the data key beneath it.

use serde_json::json;
use synapsea::store::SEALED_COLUMNS;

use crate::lab::api::Hook;
use crate::lab::node::Node;
use crate::lab::person::between;
use crate::lab::process::{run, synapsea};
use crate::lab::{Lab, Settings};

async fn command(lab: &Lab, settings: Settings<'_>, arguments: &[&str]) -> (bool, String) {
    run(synapsea(&lab.settings(settings), arguments)).await
}

/// Sends a signed email and a signed webhook, and gives the email's link.
async fn works(lab: &Lab, shop: &Node, hook: &Hook, to: &str) -> String {
    shop.send(to, json!({"html": r#"<a href="https://shop.test/o/1">Order</a>"#})).await;
    let mail = lab.mx.wait(to).await;
    hook.wait("email.delivered", to).await;
    assert!(lab.dkim_passes(&mail).await && hook.posts().pop().unwrap().is_signed_with(&hook.secret));
    between(&mail.parsed().body_html(0).unwrap(), "href=\"", "\"").to_owned()
}

#[tokio::test]
async fn a_given_key_is_rolled_through_the_nodes_and_after_a_leak_old_links_die() {
    let lab = Lab::start().await;
    let (old, new, newest) = ("5a".repeat(32), "6b".repeat(32), "7c".repeat(32));
    let shop = lab.shop(&[("SECRET_KEY", &old)]).await;
    let hook = shop.hook(json!({})).await;
    let link = works(&lab, &shop, &hook, "anna@a.test").await;
    let opens = async |key: &str| {
        !command(&lab, &[("SECRET_KEY", key), ("PUBLIC_URL", "")], &["doctor", "--probe-domain", "a.test"])
            .await
            .1
            .contains("is not the key")
    };

    let both = [("SECRET_KEY", &*old), ("NEW_SECRET_KEY", &*new)];
    assert!(command(&lab, &both[..1], &["rotate-key"]).await.1.contains("SYNAPSEA_NEW_SECRET_KEY"));
    assert!(command(&lab, &[both[0], ("NEW_SECRET_KEY", &old)], &["rotate-key"]).await.1.contains("is the same"));
    assert!(command(&lab, &both, &["rotate-key", "--keep-old"]).await.0);
    assert!(opens(&old).await && opens(&new).await);
    for _ in 0..2 {
        assert!(command(&lab, &both, &["rotate-key"]).await.0);
        assert!(!opens(&old).await && opens(&new).await);
    }
    works(&lab, &shop, &hook, "boris@a.test").await;
    shop.stop().await;
    let shop = lab.node(&[("SECRET_KEY", &new)]).await;
    assert_eq!(shop.visit("GET", &link, &[]).await.status, 302);

    let both = [("SECRET_KEY", &*new), ("NEW_SECRET_KEY", &*newest)];
    assert!(command(&lab, &both, &["rotate-key", "--after-leak"]).await.1.contains("nothing was changed"));
    assert!(command(&lab, &both, &["rotate-key", "--after-leak", "--yes"]).await.1.contains("stop "));
    shop.stop().await;
    let (is_done, output) = command(&lab, &both, &["rotate-key", "--after-leak", "--yes"]).await;
    assert!(is_done && !opens(&new).await, "{output}");
    let shop = lab.node(&[("SECRET_KEY", &newest)]).await;
    assert_eq!(shop.visit("GET", &link, &[]).await.status, 404);
    assert_eq!(shop.visit("GET", &works(&lab, &shop, &hook, "olga@a.test").await, &[]).await.status, 302);
}

#[tokio::test]
async fn a_generated_key_is_replaced_in_its_file_even_if_runs_are_killed() {
    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[]).await;
    let (hook, file) = (shop.hook(json!({})).await, lab.folder.path().join("data/secret.key"));
    let (link, first) = (works(&lab, &shop, &hook, "anna@a.test").await, std::fs::read_to_string(&file).unwrap());
    shop.stop().await;
    for milliseconds in (0..120).step_by(6) {
        let mut child =
            synapsea(&lab.settings(&[]), &["rotate-key"]).stdout(std::process::Stdio::null()).spawn().unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert!(command(&lab, &[], &["rotate-key"]).await.0);
    assert!(command(&lab, &[("SECRET_KEY", first.trim())], &["serve"]).await.1.contains("is not the key"));
    let shop = lab.node(&[]).await;
    assert_eq!(shop.visit("GET", &link, &[]).await.status, 302);
    works(&lab, &shop, &hook, "boris@a.test").await;
}

#[tokio::test]
async fn a_new_data_key_leaves_no_sealed_column_out() {
    let lab = Lab::on_sqlite().await;
    lab.node(&[]).await.stop().await;
    let query = "SELECT COUNT(*) FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.name LIKE 'sealed%' AND t.name <> 'sessions'";
    assert_eq!(lab.number(query).await, SEALED_COLUMNS.len() as i64);
}
