//! Sending an email by hand, through the same door as the API, to try the whole way to a webhook.

use synapsea_core::address::{Mailbox, SIMULATOR_DOMAIN};
use synapsea_core::event::EventType;
use synapsea_core::id::EmailId;

use super::code::quote;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::Ui;
use crate::message::{Body, Draft};
use crate::sending::{self, Order, Tracking};
use crate::store::emails::Addressing;

/// What the form and the examples start with.
pub struct Suggestion {
    pub from: String,
    /// The simulator's addresses.
    pub to: Vec<String>,
    subject: String,
    text: String,
}

pub fn suggestion(ui: &Ui) -> Suggestion {
    use EventType::{Bounced, Clicked, Complained, Deferred, Delivered, Failed, Opened, Rejected};
    let verified = ui.store().directory().oldest_verified_domain(ui.project.id);
    let kinds = [Delivered, Bounced, Rejected, Complained, Opened, Clicked, Deferred, Failed];
    Suggestion {
        from: format!("hello@{}", verified.as_ref().map_or("example.com", |domain| domain.name.as_str())),
        to: kinds.map(|kind| format!("{}@{SIMULATOR_DOMAIN}", kind.word())).into(),
        subject: ui.t("sample-subject").to_string(),
        text: ui.t("sample-text").to_string(),
    }
}

impl Suggestion {
    pub fn curl(&self, origin: &str, key: &str) -> String {
        let email =
            serde_json::json!({ "from": self.from, "to": self.to[0], "subject": self.subject, "text": self.text });
        let (url, email) = (quote(&format!("{origin}/v1/emails")), quote(&email.to_string()));
        format!(
            "curl {url} \\\n  -H 'Authorization: Bearer {key}' \\\n  -H 'Content-Type: application/json' \\\n  -d {email}"
        )
    }
}

pub async fn send(ui: Ui) -> Result {
    let text = ui.field("text");
    // With an HTML part, the open can be tracked.
    let html = format!("<p>{}</p>", htmlize::escape_text(text).replace('\n', "<br>"));
    let id = send_by_hand(&ui, ui.field("from"), ui.field("subject").to_owned(), html, text.to_owned()).await?;
    ui.done(&format!("/emails/{id}"), ui.t("email-accepted")).await
}

/// To the address in the field `to`.
pub async fn send_by_hand(ui: &Ui, sender: &str, subject: String, html: String, text: String) -> Result<EmailId> {
    let mailbox = |text| Mailbox::parse(text).map_err(|_| Problem::invalid("problem-address").quoting(text));
    let (from, to) = (mailbox(sender)?, mailbox(ui.field("to"))?);
    let draft = Draft {
        from: from.clone(),
        to: vec![to.clone()],
        cc: Vec::new(),
        reply_to: Vec::new(),
        subject: subject.clone(),
        html: Some(html),
        text: Some(text),
        headers: Vec::new(),
        attachments: Vec::new(),
    };
    let order = Order {
        from: sender.to_owned(),
        sender: from.address,
        recipients: vec![to.address],
        addressing: Addressing { to: vec![ui.field("to").to_owned()], ..Addressing::default() },
        subject,
        body: Body::compose(draft)?,
        message_id: None,
        tags: vec!["dashboard".to_owned()],
        metadata: None,
        list: None,
        track: Tracking::default(),
        scheduled_at: None,
        expires_in: None,
        essential: false,
        internal: false,
        template: None,
    };
    let prepared = sending::prepare(&ui.service, ui.grant, order)?;
    let id = prepared.email.id;
    sending::accept(&ui.service, ui.project.id, vec![prepared], None).await?;
    Ok(id)
}
