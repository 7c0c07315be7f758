//! Made-up events for trying an endpoint. Each has every field that a real one of its type has, and `"test": true`.

use jiff::Timestamp;
use serde_json::value::RawValue;
use synapsea_core::address::SIMULATOR_DOMAIN;
use synapsea_core::event::{Details, EventData, EventType, StateChange, Subject};
use synapsea_core::id::{DomainId, EmailId, ProjectId};
use synapsea_core::reply::SmtpReply;
use synapsea_core::verdict::Reason;

use crate::store::controls::PauseReason;

pub fn state_change(kind: EventType, project: ProjectId) -> StateChange {
    let mut data = StateChange::new(project, DomainId(0), SIMULATOR_DOMAIN, "verified");
    if kind == EventType::ProjectUpdated {
        data = StateChange::new(project, project, "A test project", "paused");
        data.reason = Some(PauseReason::BounceRate.to_string());
    }
    data.test = true;
    data
}

pub fn data(kind: EventType, project_id: ProjectId, email_id: EmailId, now: Timestamp) -> EventData {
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
        project_id,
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
