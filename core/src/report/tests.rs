//! Reports in their many shapes, and what each means for the address that we sent to.

use super::*;
use crate::verdict::Reason::{self, *};
use crate::verdict::Verdict::{Bounced, Complained, Deferred, Delivered, Rejected};

const ORIGINAL: &str = "Return-Path: <b-token@bounces.shop.test>\nMessage-ID: <token@shop.test>\n\
                        CFBL-Feedback-ID: first\n half\nTo: anna@a.test\nSubject: Your account is disabled\n\n\
                        550 5.1.1 No such user\n";

fn report(kind: &str, notice: &str, fields: &str) -> String {
    format!(
        "From: MAILER-DAEMON@a.test\nSubject: Report\nContent-Type: multipart/report; boundary=b\n\n\
         --b\n\n{notice}\n--b\nContent-Type: message/{kind}\n\n{fields}\n\
         --b\nContent-Type: message/rfc822\n\n{ORIGINAL}\n--b--\n"
    )
}

fn dsn(notice: &str, fields: &str) -> String {
    report("delivery-status", notice, &format!("Reporting-MTA: dns; a.test\n\nFinal-Recipient: rfc822; {fields}\n"))
}

fn plain(notice: &str) -> String {
    format!("From: postmaster@a.test\nSubject: Undeliverable: Your account is disabled\n\n{notice}\n\n{ORIGINAL}")
}

fn for_anna(message: &str) -> Option<(Verdict, Option<Reason>)> {
    let finding = parse(message.as_bytes()).about(&Address::parse("Anna@a.test").unwrap())?;
    Some((finding.judgement.verdict, finding.judgement.reason))
}

#[test]
fn a_status_report_gives_its_reply_and_our_references() {
    let fields = "<anna@a.test>\nAction: failed\nStatus: 5.0.0\nRemote-MTA: dns; mx.a.test\n\
                  Diagnostic-Code: smtp; 550 5.1.1 No such\n user\nOriginal-Envelope-Id: envelope";
    let report = parse(dsn("", fields).replace('\n', "\r\n").as_bytes());
    assert_eq!(report.summary().smtp, Some(SmtpReply::quote("550 5.1.1 No such user", Some("mx.a.test"))));
    assert_eq!(report.summary().recipient.as_deref(), Some("anna@a.test"));
    assert_eq!(report.references, ["<b-token@bounces.shop.test>", "<token@shop.test>", "first half", "envelope"]);
}

#[test]
fn the_action_is_read_first_then_the_reply_then_the_status() {
    for (fields, verdict, reason) in [
        ("delayed\nStatus: 5.1.1", Deferred, Some(Temporary)),
        ("relayed\nStatus: 2.0.0", Delivered, None),
        ("failed\nStatus: 5.1.1", Bounced, Some(NoSuchMailbox)),
        ("failed\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 Go away", Rejected, Some(Unknown)),
        ("failed\nStatus: 4.1.1\nDiagnostic-Code: smtp; 450 User unknown", Verdict::Expired, Some(Expired)),
        ("failed\nStatus: 5.4.7", Verdict::Expired, Some(Expired)),
        ("failed\nStatus: 4.0.0\nDiagnostic-Code: smtp; MX lookup gave NXDOMAIN", Bounced, Some(NoSuchDomain)),
        ("failed\nStatus: 4.4.3\nDiagnostic-Code: x; Host not found, try again", Verdict::Expired, Some(Expired)),
        ("failed\nStatus: 4.4.6", Rejected, Some(Routing)),
        ("failed\nStatus: 5.0.0", Rejected, Some(Unknown)),
    ] {
        assert_eq!(for_anna(&dsn("", &format!("anna@a.test\nAction: {fields}"))), Some((verdict, reason)), "{fields}");
    }
}

#[test]
fn prose_fills_in_for_a_vague_status_only() {
    let verdict = |status| for_anna(&dsn("Unknown user", &format!("anna@a.test\nAction: failed\nStatus: {status}")));
    assert_eq!(verdict("5.0.0"), Some((Bounced, Some(NoSuchMailbox))));
    assert_eq!(verdict("5.2.2"), Some((Rejected, Some(MailboxFull))));
}

#[test]
fn a_failure_further_on_is_a_broken_forward() {
    for message in [
        dsn("", "old@b.test\nOriginal-Recipient: rfc822; anna@a.test\nAction: failed\nStatus: 5.1.1"),
        dsn("", "anna@a.test\nAction: failed\nDiagnostic-Code: smtp; 550 <old@b.test>: no such user"),
        plain("Delivery failed:\n\n  old@b.test\n    (generated from anna@a.test)\n    550 No such user"),
        plain("<anna@a.test>: host mx.b.test said: 550 5.1.1\n    <old@b.test>: no such user"),
    ] {
        assert_eq!(for_anna(&message), Some((Rejected, Some(ForwardFailed))), "{message}");
    }
    let redacted = dsn("", "redacted@a.test\nAction: failed\nStatus: 5.1.1");
    assert_eq!(for_anna(&redacted), Some((Bounced, Some(NoSuchMailbox))));
}

#[test]
fn plain_bounces_are_read_by_shape() {
    for (notice, verdict, reason) in [
        ("<anna@a.test>:\nNo mailbox here by that name.", Bounced, NoSuchMailbox),
        ("Письмо не доставлено:\n\n  anna@a.test\n    ящик переполнен", Rejected, MailboxFull),
        ("  bob@a.test\n    550 No such user\n  anna@a.test\n    550 Spam", Rejected, Spam),
        ("  anna@a.test\n    error after MAIL FROM:<x@shop.test>:\n    550 No such user", Rejected, Policy),
        ("<anna@a.test>\n>>> RCPT To:<anna@a.test>\n<<< 550 Denied\n550 5.1.1 User unknown", Rejected, Policy),
        ("anna@a.test\nhost mx0.gmx.net: 550 Action not taken: mailbox unavailable", Bounced, NoSuchMailbox),
        ("anna@a.test\nhost mx.a.test: 550 Action not taken: mailbox unavailable", Rejected, Unknown),
        ("anna@a.test\n192.0.2.1 said: 550 No such domain", Rejected, Unknown),
        ("<anna@a.test>: host mx.a.test said: 450\n    User unknown", Verdict::Expired, Expired),
        ("Ask help@a.test\nand cut it from the returned message.\nanna@a.test: no such user", Bounced, NoSuchMailbox),
        ("anna@a.test: no such domain", Bounced, NoSuchDomain),
        ("anna@a.test\n  mailbox is full: retry timeout exceeded", Verdict::Expired, Expired),
        ("This is a warning only.\n\nanna@a.test\n  connection refused", Deferred, Connection),
        ("Your message\n  Subject: Your account is disabled\ndid not reach anna@a.test", Rejected, Unknown),
        ("Not delivered.\n--- Original message ---\nYour account is disabled", Rejected, Unknown),
    ] {
        assert_eq!(for_anna(&plain(notice)), Some((verdict, Some(reason))), "{notice}");
    }
}

#[test]
fn an_html_notice_is_read_without_its_styles() {
    let html = "<body><style>p { color: #450 }</style><p>Not delivered to anna@a.test: no such user</p>";
    let message = format!("From: postmaster@a.test\nContent-Type: text/html\n\n{html}");
    assert_eq!(for_anna(&message), Some((Bounced, Some(NoSuchMailbox))));
}

#[test]
fn a_report_inside_a_gateways_note_is_read_but_a_forwarded_one_is_not() {
    let wrap = |author: &str, note: &str| {
        format!(
            "From: {author}\nSubject: Look\nContent-Type: multipart/mixed; boundary=w\n\n--w\n\n{note}\n\
             --w\nContent-Type: message/rfc822\n\n{}\n--w--\n",
            dsn("", "anna@a.test\nAction: failed\nStatus: 5.1.1")
        )
    };
    assert_eq!(for_anna(&wrap("postmaster@a.test", "Delivery failed.")), Some((Bounced, Some(NoSuchMailbox))));
    assert_eq!(for_anna(&wrap("postmaster@a.test", "Undelivered: over quota")), Some((Rejected, Some(MailboxFull))));
    assert_eq!(for_anna(&wrap("bob@a.test", "What is this?")), None);
}

#[test]
fn only_complaints_among_feedback_count_whoever_they_name() {
    let feedback = |kind| report("feedback-report", "", &format!("Feedback-Type: {kind}\nOriginal-Rcpt-To: 9f@a.test"));
    assert_eq!(for_anna(&feedback("Abuse")), Some((Complained, None)));
    assert_eq!(for_anna(&feedback("not-spam")), None);
    assert_eq!(for_anna(&feedback("auth-failure")), None);

    let microsoft = format!(
        "From: staff@hotmail.com\nContent-Type: message/rfc822\n\nX-HmXmrOriginalRecipient: anna@a.test\n{ORIGINAL}"
    );
    assert_eq!(for_anna(&microsoft), Some((Complained, None)));
    assert!(parse(microsoft.as_bytes()).references.contains(&"<token@shop.test>".to_owned()));
}

#[test]
fn amazons_json_is_a_report_too() {
    let entry = r#"{"emailAddress":"anna@a.test","diagnosticCode":"smtp; 550 no such user"}"#;
    let message = format!("From: no-reply@sns.test\n\n{{\"bounce\":{{\"bouncedRecipients\":[{entry}]}}}}\n--\nFooter");
    assert_eq!(for_anna(&message), Some((Bounced, Some(NoSuchMailbox))));
}

#[test]
fn people_and_their_auto_replies_change_nothing() {
    for message in [
        "From: anna@a.test\nAuto-Submitted: auto-replied\nSubject: Away\n\nThis mailbox is no longer active.",
        "From: anna@a.test\nSubject: Нет на месте: Delivery failed\n\nYour message was not delivered to me.",
        "From: anna@a.test\nSubject: Re: Delivery failed\n\nNot delivered? I got 550 no such user.",
        "From: postmaster@a.test\nSubject: Automatic reply: Delivery failed\n\nThis account is closed.",
        "From: anna@a.test\nAuto-Submitted: auto-replied\nSubject: [7] Delivery problem\n\n\
         > We could not deliver order 512 - the address was not found.",
        "From: anna@a.test\nSubject: Отпуск\n\nЕсли заказ не доставлен, звоните 8 800 555-35-35.",
        "From: anna@a.test\nSubject: Away\n\nFor delivery problems ask Bob.\n-----Original Message-----\nHello",
        "",
    ] {
        assert_eq!(for_anna(message), None, "{message}");
    }
}

#[test]
fn nesting_and_repetition_are_cut_short() {
    let nested = "Content-Type: message/rfc822\n\n".repeat(100_000);
    let encoded = encodify::base64::MIME.encode(nested.as_bytes());
    let encoded = format!("Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{encoded}");
    let multiparts = (0..10_000).map(|n| format!("Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n")).collect();
    let sections: String = (0..40_000).map(|n| format!(";a{n}*1=x")).collect();
    for message in [nested, encoded, multiparts, format!("Subject: Long\nContent-Type: text/plain{sections}\n\n")] {
        assert_eq!(parse(message.as_bytes()), Report::default());
    }
    let many = "anna@a.test\nAction: delayed\nOriginal-Mail-From: x\nFinal-Recipient: ".repeat(20_000);
    assert_eq!(parse(dsn("", &many).as_bytes()).findings.len(), MAX_FINDINGS);
}

#[test]
fn damaged_reports_never_panic() {
    let samples = [
        dsn("<anna@a.test>: ящик", "anna@a.test\nAction: failed\nDiagnostic-Code: smtp; 550 5.1.1 [нет] <a@b>"),
        plain("  anna@a.test\n  host mx.a.test: 550 нет\n<<< 550 я\n  bob@a.test\n  generated by я@я"),
        report("feedback-report", "", "Feedback-Type: abuse"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..900 {
        let mut bytes = samples[round % samples.len()].clone().into_bytes();
        for _ in 0..random.usize(1..8) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            match random.u8(..3) {
                0 => bytes[at] = random.u8(..),
                1 => bytes.truncate(at.max(from) + 1),
                _ => drop(bytes.splice(at..at, bytes[from..].iter().copied().take(40).collect::<Vec<_>>())),
            }
        }
        for Finding { judgement, recipient, .. } in parse(&bytes).findings {
            assert_eq!(judgement.verdict == Bounced, judgement.reason.is_some_and(Reason::proves_dead));
            assert!(!recipient.unwrap_or_default().contains('\0'));
        }
    }
}

#[test]
fn the_cause_is_found_in_any_field_but_those_that_quote_the_sender() {
    let verdict = |fields: &str| {
        let report = format!(
            "Content-Type: message/delivery-status\n\nReporting-MTA: dns; mx.a.test\n\n\
             Final-Recipient: rfc822; anna@a.test\nStatus: 5.0.0\n{fields}\n"
        );
        parse(report.as_bytes()).summary().judgement.verdict
    };
    assert_eq!(verdict("Action: failed\nX-Reason: 550 no such mailbox"), Verdict::Bounced);
    assert_eq!(verdict("Action: failed (user unknown)"), Verdict::Bounced);
    assert_eq!(verdict("Action: failed\nDiagnostic-Code: smtp; 550 Sorry\nX-Detail: User unknown"), Verdict::Bounced);
    assert_eq!(
        verdict("Action: failed\nDiagnostic-Code: smtp; 552 Over quota\nX-Detail: User unknown"),
        Verdict::Rejected
    );
    assert_eq!(verdict("Action: failed\nX-Original-Subject: This account is closed"), Verdict::Rejected);
}
