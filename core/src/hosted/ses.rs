//! Amazon SES. Its events come inside an envelope of [`super::sns`].

use serde_json::Value;

use super::dialect::{Dialect, Proof, Rewriting, TOKEN_HEADER, TOKEN_KEY, is_under};
use super::report::{Fields, RelayReport, header_in};
use crate::json::Lenient;
use crate::report::amazon;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Amazon SES",
    runs: |host| {
        let is_amazons = ["amazonaws.com", "amazonaws.com.cn", "api.aws"].iter().any(|domain| is_under(host, domain));
        is_amazons && host.starts_with("email-smtp")
    },
    spf_include: "amazonses.com",
    rewriting: Rewriting::Headers,
    reads_recipients_from_headers: false,
    // A configuration set's events have the tags, and an identity's notices at most the headers.
    headers: |token| vec![("X-SES-MESSAGE-TAGS", format!("{TOKEN_KEY}={token}")), (TOKEN_HEADER, token.into())],
    answers_with_an_id: true,
    read,
    proof: Proof::Sns,
};

pub(super) fn read(event: &Value) -> Vec<RelayReport> {
    let mail = &event["mail"];
    let tag = mail["tags"][TOKEN_KEY].items().first().map(Lenient::text);
    let fields = Fields {
        token: tag.unwrap_or_else(|| header_in(&mail["headers"], TOKEN_HEADER)),
        relay_id: mail["messageId"].text(),
        recipient: "",
        time: amazon::details(event)["timestamp"].or(&mail["timestamp"]),
        event_id: &event["eventId"],
    };
    let mut reports = Vec::new();
    for mut finding in amazon::findings(event) {
        let recipient = finding.recipient.take().unwrap_or_default();
        reports.extend(Fields { recipient: &recipient, ..fields }.report(finding));
    }
    reports
}
