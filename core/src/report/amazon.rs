//! Amazon SES notifications, which SNS mails to a subscribed address as JSON.

use serde_json::Value;

use super::explanation::{Action, Explanation};
use super::parts::Parts;
use super::{Finding, MAX_FINDINGS, fields};
use crate::verdict::{Judgement, Verdict};

pub(super) fn read(parts: &Parts) -> Vec<Finding> {
    // Sendmail breaks an overlong line with an exclamation mark.
    let text = parts.notice.replace('\r', "").replace("!\n ", "");
    let outer = leading_json(&text);
    // With the "email-json" protocol, the notification is a string inside SNS's envelope.
    let event = outer["Message"].as_str().map(leading_json).unwrap_or(outer);

    let lists = [
        (&event["bounce"]["bouncedRecipients"], Some(Action::Failed)),
        (&event["delivery"]["recipients"], Some(Action::Delivered)),
        (&event["complaint"]["complainedRecipients"], None),
    ];
    let Some((entries, action)) = lists.iter().find_map(|(list, action)| Some((list.as_array()?, *action))) else {
        return Vec::new();
    };
    let finding = |entry: &Value| {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        let recipient = fields::address(entry.as_str().unwrap_or(text("emailAddress")));
        let diagnostic = fields::untyped(text("diagnosticCode"));
        let explanation = Explanation { diagnostic, status: text("status"), ..Explanation::default() };
        let judgement = match (action, event["complaint"]["complaintFeedbackType"].as_str()) {
            (Some(action), _) => return explanation.finding(action, recipient, None),
            (None, Some("not-spam" | "auth-failure")) => Judgement::plain(Verdict::None, "feedback-without-complaint"),
            (None, _) => Judgement::plain(Verdict::Complained, "feedback"),
        };
        Finding { recipient: recipient.map(str::to_owned), ..Finding::bare(judgement) }
    };
    entries.iter().take(MAX_FINDINGS).map(finding).collect()
}

/// The value that a text starts with, or null. A footer follows it.
fn leading_json(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter().next().and_then(Result::ok).unwrap_or_default()
}
