//! Why a row says that its address is in the file, in the words of other services' exports.

use crate::reply::Stage;
use crate::verdict::wording::{Phrases, Wording};
use crate::verdict::{Reason, Verdict, judge};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Bounce,
    Complaint,
    Unsubscribe,
    Manual,
    /// A delay, a full mailbox or a filter: the address is alive.
    PassingFailure,
    /// The mail arrived.
    NoFailure,
}

/// The first that any of a row's labels fits decides, so "Bounce" beside "Transient" is a passing failure.
#[rustfmt::skip]
static LABELS: [(Cause, Phrases); 7] = [
    // These only sound like complaints.
    (Cause::PassingFailure, Phrases::new("
        spam notification|rejected|folder|skipped|block*|filter*; rejected|blocked as spam; ^ not spam $
        отклонен* .. спам*; спам фильтр*")),
    (Cause::Complaint, Phrases::new("
        complain*|spamcomplaint*|spamreport*|fbl|abuse; spam report*; marked|flagged|reported as? spam; ^ spam|спам $
        жалоб*|пожаловал*; помечен*|пометил*|отмечен* как спам")),
    (Cause::Unsubscribe, Phrases::new("unsub*|optout; opt|opted out; отпис*; отказ* от рассыл*|подписк*")),
    (Cause::PassingFailure, Phrases::new("
        soft|softbounce*|transient|temporary|defer*|delay*|greylist*|quota|autoresponder; mailbox|inbox full; auto responder|reply
        out of office; too large; will retry; dns error; dmarc policy; virus notification; challenge verification
        временн*|мягк*|переполн*|отложен*|автоответ*")),
    (Cause::Bounce, Phrases::new("
        hard|hardbounce*|bounce*|permanent|invalid|cleaned|undeliverable|nonexistent; bad email; user unknown|inactive
        unknown user; no such; not exist*; mailbox discarded
        жестк*|возврат*|несуществ*|недействител*|невалид*; не существует; постоянн* ошибк*|отказ*")),
    (Cause::Manual, Phrases::new("manual*|custom|blocked|blacklist*|blocklist*|suppress*|вручную|ручн*|заблокирован*")),
    // Only as the whole label: a note such as "asked us to stop after the parcel was delivered" is none.
    (Cause::NoFailure, Phrases::new("
        ^ ok|email|successfully? delivered|delivery|sent|send|open|opened|opens|read|click|clicked|clicks|processed|queued $
        ^ ok|success|accepted|active|subscribed|valid|deliverable $; ^ ok link visited $
        ^ успешно|письмо? доставлен*|отправлен*|прочитан*|открыт*|переход*|клик*|актив*|подписан* $")),
];

/// With the reason, if a server's words prove the address dead. `labels` are cells such as `HardBounce`, and `notes`
/// are free text, of which only a server's reply counts.
pub(super) fn of(labels: &[&str], notes: &[&str]) -> (Option<Cause>, Option<Reason>) {
    let wordings: Vec<_> = labels.iter().filter(|label| reply_in(label).is_none()).map(|label| words(label)).collect();
    let fits = |phrases| wordings.iter().any(|wording| wording.says(phrases));
    let labelled = LABELS.iter().find(|(_, phrases)| fits(phrases)).map(|&(cause, _)| cause);
    // Postmark's word for an unsubscribe is a manual suppression whose origin is the recipient.
    if labelled == Some(Cause::Manual) && labels.contains(&"Recipient") {
        return (Some(Cause::Unsubscribe), None);
    }
    let cells = || labels.iter().chain(notes);
    let Some(code) = cells().filter_map(|cell| reply_in(cell)).max_by_key(|reply| reply.len()) else {
        return (labelled, None);
    };
    // The code and the words may have a column each.
    let said = notes.iter().filter(|note| !note.contains(code)).fold(code.to_owned(), |said, note| said + " " + note);
    let judgement = judge(Stage::Rcpt, &said, None);
    let is_alive = matches!(
        judgement.reason,
        Some(
            Reason::MailboxFull
                | Reason::MessageTooLarge
                | Reason::Spam
                | Reason::Blocklist
                | Reason::Authentication
                | Reason::RateLimited
                | Reason::Routing
                | Reason::Tls
        )
    );
    match (labelled, judgement.verdict) {
        // What a person has asked for stands, whatever a server once said.
        (Some(Cause::Complaint | Cause::Unsubscribe), _) => (labelled, None),
        (_, Verdict::Bounced) => (Some(Cause::Bounce), judgement.reason),
        _ if is_alive => (Some(Cause::PassingFailure), None),
        (Some(_), _) => (labelled, None),
        (None, Verdict::Rejected) if judgement.reason == Some(Reason::Unknown) => (Some(Cause::Bounce), None),
        (None, Verdict::Rejected | Verdict::Deferred) => (Some(Cause::PassingFailure), None),
        (None, _) => (Some(Cause::NoFailure), None),
    }
}

/// `HardBounce`, `hard_bounce` and `email.bounced` as words.
fn words(label: &str) -> Wording {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in label.chars().take(200) {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c == '.' { ' ' } else { c });
        previous = c;
    }
    Wording::of(&spaced)
}

/// A cell that starts with a reply code or an enhanced one, perhaps after `smtp;`.
fn reply_in(cell: &str) -> Option<&str> {
    let reply = cell.strip_prefix("smtp;").unwrap_or(cell).trim_start();
    let has_code = matches!(
        reply.as_bytes(),
        [b'2' | b'4' | b'5', b'0'..=b'7', b'0'..=b'9']
            | [b'2' | b'4' | b'5', b'0'..=b'7', b'0'..=b'9', b' ' | b'-', ..]
            | [b'2' | b'4' | b'5', b'.', b'0'..=b'7', b'.', b'0'..=b'9', ..]
    );
    has_code.then_some(reply)
}
