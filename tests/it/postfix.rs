//! Against a real Postfix: as the recipient's server, and as the relay.

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::certificates::Certificate;
use crate::lab::mx::Mx;
use crate::lab::postfix::Postfix;
use crate::lab::process::free_port;

/// Also gives the address that it passes reports to.
async fn documented_relay(lab: &Lab) -> (Postfix, String) {
    let inbound = format!("127.0.0.1:{}", free_port());
    let manual = include_str!("../../docs/relay.md");
    let (settings, _) = manual.split_once("# /etc/postfix/main.cf\n").unwrap().1.split_once("```").unwrap();
    let settings = settings.replace("example.com", "shop.test").replace("]:2525", &inbound.replace("127.0.0.1", "]"));
    (Postfix::start(lab.mx.port(), &settings).await, inbound)
}

#[tokio::test]
#[ignore = "needs Postfix and root"]
async fn postfix_takes_mail_over_starttls_and_its_unknown_user_is_a_bounce() {
    let (lab, certificate) = (Lab::start().await, Certificate::self_signed("postfix.lab.test"));
    let settings = format!(
        "smtpd_tls_security_level = encrypt\nsmtpd_tls_received_header = yes\n\
         smtpd_tls_cert_file = {}\nsmtpd_tls_key_file = {}\nvirtual_mailbox_domains = a.test\n\
         virtual_mailbox_maps = inline:{{anna@a.test=anna}}\nvirtual_transport = smtp:$relayhost",
        certificate.cert.display(),
        certificate.key.display()
    );
    let postfix = Postfix::start(lab.mx.port(), &settings).await;
    let shop = lab.shop(&[("MX_PORT", &postfix.port.to_string())]).await;
    let hook = shop.hook(json!({})).await;
    shop.send(["anna@a.test", "gone@a.test"], json!({"text": ".\n..Спасибо\n"})).await;

    let delivered = hook.wait("email.delivered", "anna@a.test").await;
    assert!(text(&delivered["data"]["smtp"]["reply"]).contains("queued as"), "{delivered}");
    let mail = lab.mx.wait("anna@a.test").await;
    assert!(String::from_utf8_lossy(&mail.raw).contains("using TLSv1.3") && lab.dkim_passes(&mail).await);
    let bounced = &hook.wait("email.bounced", "gone@a.test").await["data"];
    assert_eq!((&bounced["reason"], &bounced["smtp"]["enhanced_code"]), (&json!("no_such_mailbox"), &json!("5.1.1")));
    assert!(shop.is_suppressed("gone@a.test").await && !shop.is_suppressed("anna@a.test").await);
}

#[tokio::test]
#[ignore = "needs Postfix and root"]
async fn a_postfix_relay_with_the_documented_settings_reports_every_outcome() {
    let lab = Lab::start().await;
    let (postfix, inbound) = documented_relay(&lab).await;
    let relay = format!("smtp://127.0.0.1:{}?tls=off", postfix.port);
    let shop = lab.shop(&[("RELAY_URL", &relay), ("INBOUND_LISTEN", &inbound)]).await;
    let hook = shop.hook(json!({})).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    lab.mx.at_data("wary@b.test", &["554 5.7.1 Message rejected under suspicion of SPAM"]);
    shop.send(["anna+shop@a.test", "gone@a.test", "wary@b.test"], json!({"metadata": {"order": 48151}})).await;

    for (to, outcome) in
        [("anna+shop@a.test", "email.delivered"), ("gone@a.test", "email.bounced"), ("wary@b.test", "email.rejected")]
    {
        let (sent, ended) = (hook.wait("email.sent", to).await, hook.wait(outcome, to).await);
        assert!(text(&sent["data"]["smtp"]["reply"]).contains("queued as"), "{sent}");
        assert_eq!([&sent["data"]["sequence"], &ended["data"]["sequence"]], [1, 2]);
        assert_eq!(ended["data"]["metadata"], json!({"order": 48151}));
        assert_eq!(shop.is_suppressed(to).await, outcome == "email.bounced");
    }
    assert!(lab.dkim_passes(&lab.mx.wait("anna+shop@a.test").await).await);
    assert_eq!((hook.posts().len(), lab.mx.inbox().len()), (6, 1));
}

#[tokio::test]
#[ignore = "needs Postfix and root"]
async fn postfix_as_a_second_route_takes_over_and_its_reports_name_that_route() {
    let (lab, main) = (Lab::start().await, Mx::start().await);
    let (postfix, inbound) = documented_relay(&lab).await;
    let shop = lab.shop(&[("RELAY_URL", &main.url()), ("INBOUND_LISTEN", &inbound)]).await;
    let (admin, hook) = (shop.admin().await, shop.hook(json!({})).await);
    admin
        .post("/routes", json!({"name": "postfix", "url": format!("smtp://127.0.0.1:{}?tls=off", postfix.port)}))
        .await;
    admin.ok("PUT", "/routing", json!({"rules": [{"routes": ["default", "postfix"]}]})).await;
    assert_eq!(admin.post("/routes/postfix/test", json!({})).await["ok"], true);
    main.at_data("*", &["554 Message rejected: Sending suspended for this account"]);
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    shop.send(["anna@a.test", "gone@a.test"], json!({})).await;

    for (to, outcome) in [("anna@a.test", "email.delivered"), ("gone@a.test", "email.bounced")] {
        assert_eq!(hook.wait(outcome, to).await["data"]["route"], "postfix");
    }
    assert!(admin.get("/routes/postfix").await["health"]["last_event_at"].is_string());
    assert_eq!((lab.mx.inbox().len(), main.inbox().len()), (1, 0));
}
