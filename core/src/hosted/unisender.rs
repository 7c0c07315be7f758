//! Unisender Go. It adds a block of its own to every message, and by default sends to all whom the headers name.

use data_encoding::HEXLOWER;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::dialect::{Dialect, Post, Proof, Rewriting, TOKEN_KEY, are_equal, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};
use crate::verdict::Reason;

const STATUS_EVENT: &str = "transactional_email_status";

pub(super) static DIALECT: Dialect = Dialect {
    title: "Unisender Go",
    runs: |host| is_under(host, "unisender.ru"),
    spf_include: "spf.unisender.ru",
    rewriting: Rewriting::Body,
    reads_recipients_from_headers: true,
    headers,
    answers_with_an_id: true,
    read,
    proof: Proof::Signature { key_form: "the API key", is_key: |_| true, verify },
};

fn headers(token: &str) -> Vec<(&'static str, String)> {
    let options = json!({
        "global_metadata": {TOKEN_KEY: token},
        "strict": true,
        "template_engine": "none",
        "track_links": 0,
        "track_read": 0,
    });
    vec![("X-UNISENDER-GO", options.to_string())]
}

/// `auth` is the MD5 of the body, with the key standing in its own place.
fn verify(post: &Post<'_>, key: &str) -> Option<()> {
    let is_digest = |text: &&str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let given = post.json["auth"].as_str().filter(is_digest)?;
    let (before, from_digest) = post.body.split_at(memchr::memmem::find(post.body, given.as_bytes())?);
    let digest = Md5::new().chain_update(before).chain_update(key).chain_update(&from_digest[given.len()..]).finalize();
    are_equal(HEXLOWER.encode(&digest).as_bytes(), given.to_ascii_lowercase().as_bytes())
}

/// A post is a batch, or one flat event.
fn read(post: &Value) -> Vec<RelayReport> {
    let batched = post["events_by_user"].items().iter().flat_map(|user| user["events"].items());
    let events = batched.chain([post]).filter(|event| event["event_name"] == STATUS_EVENT);
    events.filter_map(|event| read_status(event["event_data"].or(event))).collect()
}

fn read_status(event: &Value) -> Option<RelayReport> {
    let info = &event["delivery_info"];
    let category = info["delivery_status"].text();
    let claim = match event["status"].text() {
        "delivered" => Claim::Delivered,
        "soft_bounced" => Claim::Delayed,
        "hard_bounced" => failure(category),
        // A filter has chosen the folder, and nobody has complained.
        "spam" if category == "ok_spam_folder" => return None,
        "spam" if category.is_empty() || category.starts_with("ok_") => Claim::Complained,
        "spam" => failure(category),
        _ => return None,
    };
    let fields = Fields {
        token: event["metadata"][TOKEN_KEY].text(),
        relay_id: event["job_id"].text(),
        recipient: event["email"].as_str()?,
        time: &format!("{}Z", event["event_time"].text()).into(),
        event_id: &Value::Null,
    };
    fields.report(claim.judge(Evidence::of(info["destination_response"].or(&info["delivery_status"]).text())))
}

fn failure(category: &str) -> Claim {
    match category {
        "err_giveup" => Claim::Expired,
        "err_domain_inactive" => Claim::FailedFor(Reason::NoSuchDomain),
        "err_spam_rejected" => Claim::FailedFor(Reason::Spam),
        "err_blacklisted" => Claim::FailedFor(Reason::Blocklist),
        "err_mailbox_full" => Claim::FailedFor(Reason::MailboxFull),
        "err_too_large" => Claim::FailedFor(Reason::MessageTooLarge),
        "err_destination_misconfigured" => Claim::FailedFor(Reason::Routing),
        "err_unreachable" | "err_unsubscribed" | "err_skip_letter" | "err_spam_skipped" | "err_spam_removed"
        | "err_lost" | "err_internal" => Claim::Dropped,
        _ if category.starts_with("skip_") => Claim::Dropped,
        _ => Claim::Failed,
    }
}
