use std::collections::BTreeMap;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256};
use encodify::base64::STANDARD as BASE64;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::HostedRelay::{self, *};
use super::{Post, Proof, headers, sns};
use crate::address::Address;

const TO: &str = "anna@a.test";
const UNKNOWN_USER: &str = "550 5.1.1 No such user here";

/// The verdict and reason of each report about [`TO`].
fn read(relay: HostedRelay, post: &Value) -> String {
    let (reports, address) = ((relay.dialect().read)(post), Address::parse(TO).unwrap());
    let judgements = reports.iter().filter_map(|report| report.about(&address)).map(|finding| finding.judgement);
    let words = judgements.map(|judgement| match judgement.reason {
        Some(reason) => format!("{} {reason}", judgement.verdict),
        None => judgement.verdict.to_string(),
    });
    words.collect::<Vec<_>>().join(", ")
}

fn ses_bounce(kind: &str, subtype: &str, words: &str) -> Value {
    let recipients = json!([{"emailAddress": TO, "status": "5.1.1", "diagnosticCode": words}]);
    json!({"eventType": "Bounce", "bounce": {"bounceType": kind, "bounceSubType": subtype, "bouncedRecipients": recipients}})
}

/// Each relay's strongest claim of a dead address, with these words as its evidence.
fn hard_bounce(relay: HostedRelay, words: &str) -> Value {
    match relay {
        Ses => ses_bounce("Permanent", "General", words),
        Postbox => json!({"messages": [ses_bounce("Permanent", "Undetermined", words)]}),
        Mailgun => json!({"event-data": {"event": "failed", "severity": "permanent", "reason": "bounce",
            "recipient": TO, "delivery-status": {"message": words}}}),
        SendGrid => json!([{"event": "bounce", "type": "bounce", "email": TO, "reason": words}]),
        Postmark => json!({"RecordType": "Bounce", "Type": "HardBounce", "Email": TO, "Details": words,
            "Description": "Unknown user, mailbox not found", "Metadata": {"Synapsea": "token"}}),
        Brevo => json!({"event": "hard_bounce", "email": TO, "reason": words}),
        Mailjet => {
            json!({"event": "bounce", "hard_bounce": true, "error": "user unknown", "email": TO, "comment": words})
        }
        Resend => json!({"type": "email.bounced", "data": {"to": [format!("Anna <{TO}>")],
            "bounce": {"type": "Permanent", "subType": "General", "message": "No such user", "diagnosticCode": [words]}}}),
        Unisender => json!({"event_name": "transactional_email_status", "status": "hard_bounced", "email": TO,
            "delivery_info": {"delivery_status": "err_user_unknown", "destination_response": words}}),
    }
}

#[test]
fn a_hard_bounce_is_what_the_servers_words_make_of_it() {
    for relay in HostedRelay::iter() {
        for (words, expected) in [
            (UNKNOWN_USER, "bounced no_such_mailbox"),
            ("smtp; 550-5.1.1 <Anna@A.test> does not exist\n550 5.1.1 Sorry", "bounced no_such_mailbox"),
            ("", "rejected unknown"),
            ("550 5.1.1 <boss@b.test>: User unknown", "rejected forward_failed"),
            ("554 5.7.1 Client host blocked using zen.spamhaus.org", "rejected blocklist"),
            ("552 5.2.2 Mailbox full", "rejected mailbox_full"),
            ("421 4.4.2 Timed out", "expired expired"),
        ] {
            assert_eq!(read(relay, &hard_bounce(relay, words)), expected, "{relay}: {words}");
        }
        let about_another = hard_bounce(relay, UNKNOWN_USER).to_string().replace(TO, "boss@a.test");
        assert_eq!(read(relay, &serde_json::from_str(&about_another).unwrap()), "", "{relay}");
    }
}

#[test]
fn a_relays_own_list_is_a_drop_whatever_it_quotes() {
    let mailgun = |reason, code| {
        json!({"event-data": {"event": "failed", "severity": "permanent", "reason": reason, "recipient": TO,
            "delivery-status": {"code": code, "message": UNKNOWN_USER}}})
    };
    let complaint =
        json!({"complaintSubType": "OnAccountSuppressionList", "complainedRecipients": [{"emailAddress": TO}]});
    for (relay, post) in [
        (Ses, ses_bounce("Permanent", "Suppressed", UNKNOWN_USER)),
        (Ses, json!({"notificationType": "Complaint", "complaint": complaint})),
        (Postbox, json!({"messages": [ses_bounce("Permanent", "Undetermined", "On the suppression list")]})),
        (Mailgun, mailgun("suppress-bounce", 550)),
        (Mailgun, mailgun("generic", 605)),
        (SendGrid, json!([{"event": "dropped", "email": TO, "status": "5.1.1", "reason": UNKNOWN_USER}])),
        (Brevo, json!([{"event": "invalid_email", "email": TO, "reason": UNKNOWN_USER}])),
        (Mailjet, json!({"event": "blocked", "email": TO, "error": "user unknown"})),
        (Resend, json!({"type": "email.bounced", "data": {"to": [TO], "bounce": {"subType": "Suppressed"}}})),
    ] {
        assert_eq!(read(relay, &post), "rejected relay_dropped", "{post}");
    }
}

#[test]
fn what_only_looks_like_an_outcome_is_none() {
    let postmark = |kind, details| json!({"RecordType": "Bounce", "Type": kind, "Email": TO, "Details": details, "Metadata": {"synapsea": "t"}});
    let unisender = |category| {
        json!({"event_name": "transactional_email_status", "status": "spam", "email": TO,
            "delivery_info": {"delivery_status": category}})
    };
    let not_spam = json!({"complaintFeedbackType": "not-spam", "complainedRecipients": [{"emailAddress": TO}]});
    for (relay, post, expected) in [
        (Ses, ses_bounce("Transient", "General", ""), ""),
        (Ses, json!({"eventType": "Complaint", "complaint": not_spam}), ""),
        (Mailgun, json!({"event-data": {"event": "delivered", "recipient": TO, "delivery-status": {"code": 650}}}), ""),
        (Brevo, json!({"event": "deferred", "email": TO, "reason": UNKNOWN_USER}), "deferred temporary"),
        (Brevo, hard_bounce(Brevo, "unknown user"), "rejected unknown"),
        (Postmark, postmark("AutoResponder", UNKNOWN_USER), ""),
        (Postmark, postmark("Transient", "smtp;451 4.3.0 Later"), "deferred temporary"),
        (Postmark, postmark("Transient", "smtp;554 4.4.7 Message expired"), "expired expired"),
        (Unisender, unisender("ok_spam_folder"), ""),
        (Unisender, unisender("err_spam_rejected"), "rejected spam"),
        (Unisender, unisender("ok_fbl"), "complained"),
    ] {
        assert_eq!(read(relay, &post), expected, "{post}");
    }
}

#[test]
fn a_field_of_any_other_type_causes_no_panic() {
    fn damage(value: &mut Value, random: &mut fastrand::Rng) {
        let odd = [json!(null), json!(-1e300), json!(u64::MAX), json!("я<@>\0"), json!([[]]), json!({}), json!(true)];
        match value {
            _ if random.u8(..12) == 0 => *value = odd[random.usize(..odd.len())].clone(),
            Value::Array(items) => {
                for item in items {
                    damage(item, random);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    damage(field, random);
                }
            }
            _ => {}
        }
    }
    let mut random = fastrand::Rng::with_seed(17);
    for relay in HostedRelay::iter().cycle().take(2000) {
        let mut post = hard_bounce(relay, "550 5.7.1 Rejected as spam");
        damage(&mut post, &mut random);
        assert!(!read(relay, &post).contains("bounced"), "{post}");
    }
}

#[test]
fn a_relay_is_known_by_its_host_and_not_by_a_lookalike() {
    for (host, relay) in [
        ("email-smtp.eu-north-1.amazonaws.com", Some(Ses)),
        ("smtp.eu.mailgun.org.", Some(Mailgun)),
        ("smtp-broadcasts.postmarkapp.com", Some(Postmark)),
        ("smtp.go2.unisender.ru", Some(Unisender)),
        ("ec2-1.compute.amazonaws.com", None),
        ("notsendgrid.net", None),
    ] {
        assert_eq!(HostedRelay::at_host(host), relay, "{host}");
    }
}

#[test]
fn only_a_callers_category_survives_beside_the_routes_headers_and_ours() {
    let callers = [
        ("x-smtpapi", r#"{"to": ["eve@b.test"], "category": ["чек"], "unique_args": {"synapsea": "x"}}"#),
        ("X-SES-CONFIGURATION-SET", "mute"),
        ("X-PM-Message-Stream", "theirs"),
        ("X-Mailgun-Tag", "receipt"),
    ];
    assert!(callers.iter().all(|(name, _)| headers::is_steering(name)) && !headers::is_steering("X-Priority"));
    let routes = [("X-SMTPAPI", r#"{"ip_pool": "warm", "unique_args": {"a": "b"}}"#), ("X-PM-Message-Stream", "ours")];
    let routes = BTreeMap::from(routes.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let callers = callers.into_iter().map(|(name, value)| (name, value.to_owned()));
    let written = headers::for_relay(callers, &routes, Some(SendGrid.dialect()), "token");

    assert_eq!(written[..2], [("X-Mailgun-Tag", "receipt".into()), ("X-PM-Message-Stream", "ours".into())]);
    let mut options: Value = serde_json::from_str(&written[2].1).unwrap();
    assert_eq!(options.as_object_mut().unwrap().remove("filters").unwrap()["clicktrack"]["settings"]["enable"], 0);
    assert_eq!(
        options,
        json!({"category": ["чек"], "ip_pool": "warm", "unique_args": {"a": "b", "synapsea": "token"}})
    );
    assert!(written.len() == 3 && written[2].1.is_ascii());
}

#[test]
fn sns_is_asked_only_at_the_topics_own_host() {
    let topic = "arn:aws:sns:eu-west-1:1:mail";
    for (topic, url, is_fetched) in [
        (topic, "https://sns.eu-west-1.amazonaws.com/?Token=1", true),
        ("arn:aws-cn:sns:cn-north-1:1:mail", "https://sns.cn-north-1.amazonaws.com.cn/?Token=1", true),
        (topic, "https://sns.us-east-1.amazonaws.com/?Token=1", false),
        (topic, "http://sns.eu-west-1.amazonaws.com/?Token=1", false),
        (topic, "https://sns.eu-west-1.amazonaws.com.shop.test/", false),
        (topic, "https://sns.eu-west-1.amazonaws.com@shop.test/", false),
        ("arn:aws:sns:s3-us-west-2:1:mail", "https://sns.s3-us-west-2.amazonaws.com/", false),
        ("arn:aws:sns:shop.test/a-b-1:1:mail", "https://sns.shop.test/a-b-1.amazonaws.com/", false),
    ] {
        let post = json!({"TopicArn": topic, "SubscribeURL": url});
        assert_eq!(sns::Envelope::of(&post).unwrap().confirmation_url().is_some(), is_fetched, "{url}");
    }
}

#[test]
fn an_sns_signature_covers_the_message_and_the_topic() {
    let key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap();
    let (mut signature, signed) = (vec![0; 256], "Message\n{}\nMessageId\n1\nTopicArn\nmine\nType\nNotification\n");
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    let post = json!({"Type": "Notification", "MessageId": "1", "TopicArn": "mine", "Subject": null, "Message": "{}",
        "SignatureVersion": "2", "Signature": BASE64.encode(signature)});
    let is_signed =
        |post: &Value| sns::Envelope::of(post).unwrap().is_signed_by(key.public_key().as_der().unwrap().as_ref());
    assert!(is_signed(&post));
    for (field, value) in [("Message", "[]"), ("TopicArn", "theirs"), ("SignatureVersion", "1")] {
        let mut altered = post.clone();
        altered[field] = value.into();
        assert!(!is_signed(&altered), "{field}");
    }
}

/// The signatures were made with Python and OpenSSL.
#[test]
fn a_signature_passes_only_with_its_key_and_its_body() {
    for (relay, key, headers, body) in [
        (
            Resend,
            "whsec_a2V5",
            json!({"svix-id": "msg_1", "svix-timestamp": "1700000000",
            "svix-signature": "v1,AAAA v1,VxQ7rcpcrNJDnDamjyfRgu5TugN7m6wDwZHLGbsMddU="}),
            r#"{"to":"anna"}"#,
        ),
        (Unisender, "api key", json!({}), r#"{"auth":"1cf10221445ed0eccd545c2e4d3b7584","to":"anna"}"#),
        (
            SendGrid,
            "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEF+Stxxj+f9bKAYbBBSypd85CafXcp1WM7Ut86eAkSi45IBNmOFao/N0cHf/Fqzdev54Fx21mWVbL6Yn24Y3eXQ==",
            json!({"x-twilio-email-event-webhook-timestamp": "1700000000", "x-twilio-email-event-webhook-signature":
                "MEQCIGSqDszlEqifE94/UvvK2Ix+io1vHCtrl2whAjlPW0KtAiBff2KizRlD8ZTnw7fmORyhkBbI5gPQ6Q1EfAG55LhEgg=="}),
            r#"{"to":"anna"}"#,
        ),
    ] {
        let Proof::Signature { is_key, verify, .. } = relay.dialect().proof else { panic!("{relay} signs") };
        let passes = |body: &str, key| {
            let (json, header) = (serde_json::from_str(body).unwrap(), |name: &str| headers[name].as_str());
            verify(&Post { header: &header, body: body.as_bytes(), json: &json }, key).is_some()
        };
        assert!(is_key(key) && passes(body, key), "{relay}");
        assert!(!passes(&body.replace("anna", "vera"), key) && !passes(body, "whsec_b3RoZXI="), "{relay}");
    }
}
