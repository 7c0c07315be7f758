//! Replies and the verdicts that they must get.

use strum::IntoEnumIterator;

use super::Reason::*;
use super::*;

#[track_caller]
fn assert_judged(stage: Stage, verdict: Verdict, cases: &[(&str, Reason)]) {
    let is_wrong = |(reply, reason): &&(&str, Reason)| {
        let judgement = judge(stage, reply, None);
        (judgement.verdict, judgement.reason) != (verdict, Some(*reason))
    };
    let wrong: Vec<_> = cases.iter().filter(is_wrong).map(|case| (case, judge(stage, case.0, None))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_dead_address_is_known_by_words_under_any_code() {
    let cases = [
        ("550 5.7.1 No such user at this site", NoSuchMailbox),
        ("553 5.3.0 <anna@a.test>...User unknown, relay=[192.0.2.7]", NoSuchMailbox),
        ("550 Mailbox <anna@a.test> doesn't exist", NoSuchMailbox),
        ("550-5.5.0 The mailbox does\n550 5.5.0 not exist", NoSuchMailbox),
        ("550 5.1.1 <anna@a.test>: unknown user in relay recipient table", NoSuchMailbox),
        ("550 sorry, no mailbox by that name", NoSuchMailbox),
        ("550 5.1.10 RESOLVER.ADR.RecipientNotFound", NoSuchMailbox),
        ("550 5.1.1 Nope", NoSuchMailbox),
        ("550 #5.1.0 Address rejected anna@a.test", NoSuchMailbox),
        ("550 Пользователь anna@a.test не найден", NoSuchMailbox),
        ("550 Empfänger unbekannt", NoSuchMailbox),
        ("550 El usuario no existe", NoSuchMailbox),
        ("550 该用户不存在", NoSuchMailbox),
        ("550 5.2.1 This account has been deactivated", MailboxClosed),
        ("550 Ящик удалён", MailboxClosed),
        ("550 5.1.2 <anna@a.test>: Recipient address rejected: Domain not found", NoSuchDomain),
        ("556 5.1.10 <anna@a.test>: null MX", NullMx),
    ];
    assert_judged(Stage::Rcpt, Verdict::Bounced, &cases);
}

#[test]
fn broken_english_is_understood() {
    for words in [
        "user no exist",
        "not exist user",
        "Mailbox doesnt exists",
        "account dose not exit",
        "unkown recipient",
        "user unknow",
        "not found user",
        "No one by that name here",
        "addressee has not an account here",
        "we don't know this user",
        "mailbox not in our alias table",
        "wrong receiver",
        "Invalid account",
        "anna@a.test is not present in our directory",
    ] {
        assert_judged(Stage::Rcpt, Verdict::Bounced, &[(&format!("550 {words}"), NoSuchMailbox)]);
    }
}

#[test]
fn a_living_cause_outweighs_words_and_codes_of_death() {
    let cases = [
        ("550-Called: 192.0.2.1\n550-Response: 550 5.1.1 user unknown\n550 Sender verify failed", Authentication),
        ("550 5.1.1 <b-k3j2h1@bounces.shop.test>: user unknown", Policy),
        ("550 5.1.1 b-aeaqcaibaeaqcaibaeaqcaibaeaqcaib@mailer.shop.test: user unknown", Policy),
        ("550 5.1.8 No such mailbox", Authentication),
        ("550 Отправитель: пользователь не найден", Policy),
        ("550 5.1.1 Invalid mailbox: over quota", MailboxFull),
        ("550 5.1.1 Blocked", Policy),
        ("550 Your account is disabled", Authentication),
        ("550 5.1.1 Undeliverable address: host said: 554 5.7.1 No", Policy),
        ("550 5.1.1 Too many invalid recipients", Blocklist),
        ("550 5.1.1 Client listed at rbl.example", Blocklist),
        ("550 Invalid mailbox: account is frozen", Policy),
        ("550 5.1.1 Mailbox inactive or not yet set up", Policy),
        ("550 Account disabled until the owner logs in", Policy),
        ("550 Ящик не найден или ещё не активирован", Policy),
        ("550 You are not in the list", Unknown),
        ("550 Your address is not on the list", Authentication),
        ("550 Account temporarily disabled", Unknown),
        ("550 User unknown or access denied", Unknown),
        ("550 Recipient address rejected: SPF record not found", Authentication),
        ("550 Invalid recipient in To header", Policy),
        ("550 5.1.2 Relaying denied", Routing),
        ("554 5.0.0 5.1.0 - Unknown address error 552-'5.2.2 No room'", MailboxFull),
    ];
    assert_judged(Stage::Rcpt, Verdict::Rejected, &cases);
}

#[test]
fn in_doubt_the_address_is_kept() {
    let cases = [
        ("550", Unknown),
        ("550 5.2.1 Not now", Unknown),
        ("550 5.1.15 Nope", Unknown),
        ("550 5.7.1 Address rejected", Policy),
        ("550 Domain does not exist", Unknown),
        ("554 5.5.1 No valid recipients", Unknown),
        ("550 User forwarding disabled", Unknown),
    ];
    assert_judged(Stage::Rcpt, Verdict::Rejected, &cases);
    assert_judged(Stage::Data, Verdict::Rejected, &[("550 Invalid address", Unknown)]);
}

#[test]
fn addresses_hosts_and_links_say_nothing() {
    let names = "<no-such-user@a.test> at user-unknown.example, see https://a.test/mailbox-disabled?code=5.1.1";
    assert_judged(Stage::Rcpt, Verdict::Rejected, &[(&format!("550 Refused {names}"), Unknown)]);
    let names = "<spam.sender@quota.test> (antispam.a.test) https://a.test/blocklist";
    assert_judged(Stage::Rcpt, Verdict::Bounced, &[(&format!("550 No such user {names}"), NoSuchMailbox)]);
}

#[test]
fn nothing_bounces_before_the_recipient_is_named() {
    for stage in [Stage::Connect, Stage::Mail] {
        assert_judged(stage, Verdict::Rejected, &[("550 5.1.1 No such user", Policy)]);
    }
    assert_judged(Stage::Data, Verdict::Bounced, &[("550 5.1.1 No such user", NoSuchMailbox)]);
}

#[test]
fn a_providers_wording_counts_only_from_its_hosts() {
    let verdict = |host| judge(Stage::Rcpt, "550 5.4.1 Recipient address rejected: Access denied", host).verdict;
    assert_eq!(verdict(Some("a-test.Mail.Protection.Outlook.com.")), Verdict::Bounced);
    for host in [None, Some("mx.a.test"), Some("nothotmail.com"), Some("hotmail.com.a.test")] {
        assert_eq!(verdict(host), Verdict::Rejected, "{host:?}");
    }
}

#[test]
fn temporary_failures_never_bounce_and_only_the_senders_limits_are_rate_limits() {
    let cases = [
        ("450 4.1.1 User unknown", Temporary),
        ("451 4.7.1 Greylisted, come back in 300 s", Greylisted),
        ("452 4.2.2 Mailbox full", MailboxFull),
        ("421 4.7.0 Too many connections from your IP", RateLimited),
        ("451 Daily sending quota exceeded", RateLimited),
        ("450 4.2.1 This user is receiving mail too fast", Temporary),
        ("450 Recipient rate limit reached", Temporary),
        ("451 Too many messages for this mailbox", Temporary),
        ("450 <anna@a.test>: hourly limit reached", Temporary),
        ("451 4.7.0 Recipient is being throttled", Temporary),
        ("450 Превышен лимит входящих писем", Temporary),
        ("450 <anna@a.test>: too many messages from your IP", RateLimited),
        ("451 Rate limit exceeded", RateLimited),
        ("552 Too many recipients", Temporary),
        ("552 5.5.3 Enough", Temporary),
        ("HTTP/1.1 400 Bad Request", Temporary),
    ];
    assert_judged(Stage::Rcpt, Verdict::Deferred, &cases);
    assert_judged(Stage::Rcpt, Verdict::Rejected, &[("552 5.2.2 Enough", MailboxFull)]);
}

#[test]
fn only_the_answer_to_the_message_delivers() {
    assert_eq!(judge(Stage::Data, "250 user unknown, spam", None), Judgement::plain(Verdict::Delivered, "accepted"));
    assert_eq!(judge(Stage::Rcpt, "250 OK", None).verdict, Verdict::None);
}

#[test]
fn a_reason_has_one_spelling_and_advice_in_both_languages() {
    for reason in Reason::iter() {
        assert_eq!(serde_json::to_value(reason).unwrap(), reason.to_string());
        assert_eq!(reason.to_string().parse(), Ok(reason));
        let Advice { en, ru } = reason.advice();
        assert!(en.is_ascii() && !ru.is_ascii(), "{reason}");
    }
    assert_eq!(Smtputf8Unsupported.to_string(), "smtputf8_unsupported");
}

#[test]
fn any_text_gets_a_consistent_judgement() {
    let pieces = ["550", "450", "5.1.1", "-", " ", " ", "\n", "user", "unknown", "@", "<", "n't", "İ", "я", ".", ":"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let reply: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let Judgement { verdict, reason, .. } = judge(Stage::Rcpt, &reply, Some(&reply));
        assert_eq!(verdict == Verdict::Bounced, reason.unwrap().proves_dead(), "{reply:?}");
        assert_eq!(verdict == Verdict::Deferred, !reply.trim_start().starts_with('5'), "{reply:?}");
    }
}
