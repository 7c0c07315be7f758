//! Made-up events for trying an endpoint. Each has every field that a real one of its type has, and `"test": true`.

use jiff::Timestamp;
use serde_json::value::RawValue;
use synapsea_core::event::{Details, EventData, EventType, Subject};
use synapsea_core::id::EmailId;
use synapsea_core::reply::SmtpReply;
use synapsea_core::verdict::Reason;

pub fn data(kind: EventType, email_id: EmailId, now: Timestamp) -> EventData {
    let answer =
        |reason, reply| Details::answer(reason, Some(SmtpReply::quote(reply, Some("mx.simulator.test"))), None);
    let visit = |url: Option<&str>| {
        let browser = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
        Details::visit(url.map(Into::into), None, Some(browser.into()), Some("192.0.2.1".into()))
    };
    let mut details = match kind {
        EventType::Delivered => answer(None, "250 2.0.0 Accepted"),
        EventType::Bounced => answer(Some(Reason::NoSuchMailbox), "550 5.1.1 No such user"),
        EventType::Rejected => answer(Some(Reason::Spam), "554 5.7.1 Rejected as spam"),
        EventType::Deferred => answer(Some(Reason::Temporary), "451 4.3.0 Try again later"),
        EventType::Failed => answer(Some(Reason::Expired), "451 4.3.0 Try again later"),
        EventType::Suppressed => Details::because(Reason::Suppressed),
        EventType::Opened => visit(None),
        EventType::Clicked => visit(Some("https://simulator.test/link")),
        _ => Details::default(),
    };
    details.test = true;
    let email = Subject {
        email_id,
        message_id: format!("<{email_id}@simulator.test>"),
        from: "Synapsea <test@simulator.test>".into(),
        subject: "A test event".into(),
        tags: vec!["test".into()],
        metadata: RawValue::from_string("{}".into()).unwrap_or_default(),
        list: (kind == EventType::Unsubscribed).then(|| "test".into()),
    };
    EventData::new(email, vec![format!("{}@simulator.test", kind.word())], 1, now, details)
}
