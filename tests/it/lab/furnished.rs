//! A project with one of everything, named in text that would break a page, for tests that visit every path.

use serde_json::json;

use super::api::{Api, Hook, text};
use super::endpoint::Answer;
use super::mailer::Client;
use super::node::Node;
use super::person::{MARKUP, Person, between};
use super::{Lab, PUBLIC_URL};

/// It stands in the email's body, its attachment's name and its clicked link.
pub const CONFIDENTIAL: &str = "reset-4711";

pub struct Furnished {
    pub node: Node,
    pub admin: Api,
    pub owner: Person,
    pub hook: Hook,
    /// What each placeholder of `access.txt` stands for.
    pub ids: Vec<(&'static str, String)>,
}

impl Furnished {
    pub async fn start(lab: &Lab) -> Self {
        let node = lab.shop(&[]).await;
        let (owner, admin, hook) = (Person::owner(&node).await, node.admin().await, node.hook(json!({})).await);
        hook.answer_with(|_| Answer::Body(200, MARKUP.into()));
        lab.mx.at_rcpt("gone@a.test", &[&format!("550 5.1.1 No such user {MARKUP}")]);
        let fields = json!({
            "subject": MARKUP, "tags": [MARKUP], "metadata": {MARKUP: MARKUP},
            "html": format!(r#"<a href="https://shop.test/{CONFIDENTIAL}">Go</a>{MARKUP}"#),
            "attachments": [{"filename": format!("{CONFIDENTIAL}{MARKUP}"), "content": "aGk="}],
        });
        let email = node.send(["gone@a.test", "anna@a.test"], fields).await;
        let html = lab.mx.wait("anna@a.test").await.parsed().body_html(0).unwrap().into_owned();
        node.visit("GET", html.split('"').find(|piece| piece.starts_with(PUBLIC_URL)).unwrap(), &[]).await;
        let delivery = node.deliveries(&hook, "delivered", 4).await.remove(0);

        let mut stranger = Client::connect(node.app.addresses.inbound).await;
        stranger.expect(&[("", "220"), ("EHLO mx.lab.test\r\n", "250")]).await;
        let domain = node.list("/domains").await.remove(0);
        let report = format!("Subject: {MARKUP}\r\n\r\n{CONFIDENTIAL} {MARKUP}");
        stranger.submit(&[text(&domain["feedback_address"])], report).await;

        let template =
            json!({"name": MARKUP, "alias": "receipt", "subject": MARKUP, "html": format!("{{{{{{raw}}}}}}{MARKUP}")});
        node.post("/templates", template).await;
        node.post("/templates/receipt/publish", json!({})).await;
        node.ok("PATCH", "/templates/receipt", json!({"text": MARKUP})).await;
        let template = node.get("/templates/receipt").await;
        owner.act("/settings", &[("name", MARKUP)]).await;
        let route = json!({"name": "hosted", "url": lab.mx.url(), "provider": "ses", "headers": {"X-Note": MARKUP}});
        admin.post("/routes", route).await;
        let key = node.post("/api-keys", json!({"name": MARKUP})).await;
        Person::joining(&node, &owner.invite("member").await, "leaving@shop.test")
            .await
            .act("/keys", &[("name", MARKUP)])
            .await;
        owner.invite("member").await;
        let (settings, spare) =
            (owner.page("/settings").await, admin.post("/projects", json!({"name": "spare"})).await);
        let ids = [
            ("{project}", owner.base.trim_start_matches("/dashboard/")),
            ("{spare}", text(&spare["id"])),
            ("{email}", text(&email["id"])),
            ("{template}", text(&template["id"])),
            ("{version}", text(&template["current_version_id"])),
            ("{file}", "0"),
            ("{endpoint}", hook.path.trim_start_matches("/webhooks/")),
            ("{delivery}", text(&delivery["id"])),
            ("{domain}", text(&domain["id"])),
            ("{address}", "gone@a.test"),
            ("{nobody}", "nobody@a.test"),
            ("{report}", text(&node.list("/reports/unmatched").await[0]["id"])),
            ("{route}", "hosted"),
            ("{key}", text(&key["id"])),
            ("{invitation}", between(&settings, "/settings/invitations/", "/")),
            ("{member}", between(&settings, "/settings/members/", "/")),
        ]
        .map(|(name, id)| (name, id.to_owned()));
        Self { node, admin, owner, hook, ids: ids.into() }
    }

    pub fn path(&self, pattern: &str) -> String {
        let path = self.ids.iter().fold(pattern.to_owned(), |path, (name, id)| path.replace(name, id));
        assert!(!path.contains('{'), "add an object for {pattern}");
        path
    }
}

/// A line of `access.txt`, for one of its methods.
#[derive(Debug, Clone, Copy)]
pub struct Entrance {
    pub least: &'static str,
    pub method: &'static str,
    pub pattern: &'static str,
}

pub fn entrances() -> Vec<Entrance> {
    let mut entrances = Vec::new();
    for line in include_str!("../access.txt").lines().filter(|line| !line.starts_with('#')) {
        if let [least, ref methods @ .., pattern] = line.split_whitespace().collect::<Vec<_>>()[..] {
            entrances.extend(methods.iter().map(|&method| Entrance { least, method, pattern }));
        }
    }
    entrances
}
