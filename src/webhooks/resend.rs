//! Events as handlers that were written for Resend expect them. Ours stay in `data` wherever the names do not clash.

use serde_json::{Map, Value, json};
use synapsea_core::event::{Event, EventData, EventType, Reason, escape_non_ascii};

/// `body` is the stored event. The result is the same every time.
pub fn translate(body: &[u8]) -> serde_json::Result<String> {
    let Event { id, kind, created_at, data } = serde_json::from_slice::<Event>(body)?;
    let mut fields = serde_json::to_value(&data)?;
    fields["created_at"] = format!("{:.0}", data.email_id.created_at()).into();
    fields["tags"] = tags(&data.tags).into();
    // django-anymail reads its tags and metadata back from where it put them.
    fields["headers"] = json!([
        {"name": "X-Tags", "value": serde_json::to_string(&data.tags)?},
        {"name": "X-Metadata", "value": data.metadata.get()},
    ]);
    if let Some((name, details)) = details(kind, &data) {
        fields[name] = details;
    }
    let event = json!({"id": id, "type": name(kind), "created_at": format!("{created_at:.0}"), "data": fields});
    Ok(escape_non_ascii(event.to_string()))
}

fn name(kind: EventType) -> &'static str {
    match kind {
        EventType::Rejected => EventType::Bounced.name(),
        EventType::Deferred => "email.delivery_delayed",
        _ => kind.name(),
    }
}

fn tags(tags: &[String]) -> Map<String, Value> {
    let pairs = tags.iter().map(|tag| tag.split_once(':').unwrap_or((tag, "")));
    pairs.map(|(name, value)| (name.to_owned(), value.into())).collect()
}

fn details(kind: EventType, data: &EventData) -> Option<(&'static str, Value)> {
    let details = &data.details;
    let reply = details.smtp.as_ref().map(|smtp| smtp.reply.as_str());
    let advice = details.known_reason().map(|reason| reason.advice().en);
    let message = reply.or(details.detail.as_deref()).or(advice).unwrap_or_default();
    let bounce = |kind: &str, subtype: &str| {
        (
            "bounce",
            json!({"type": kind, "subType": subtype, "message": message, "diagnosticCode": Vec::from_iter(reply)}),
        )
    };
    let visit =
        json!({"timestamp": format!("{:.0}", data.ts), "ipAddress": details.ip, "userAgent": details.user_agent});
    Some(match (kind, details.known_reason()) {
        (EventType::Bounced, _) => bounce("Permanent", "General"),
        // There, this is the type of a final refusal that leaves the address alive.
        (EventType::Rejected, Some(Reason::MailboxFull)) => bounce("Transient", "MailboxFull"),
        (EventType::Rejected, Some(Reason::MessageTooLarge)) => bounce("Transient", "MessageTooLarge"),
        (EventType::Rejected, Some(Reason::Spam)) => bounce("Transient", "ContentRejected"),
        (EventType::Rejected, _) => bounce("Transient", "General"),
        (EventType::Failed, _) => ("failed", json!({"reason": details.reason})),
        (EventType::Suppressed, _) => ("suppressed", json!({"type": "OnAccountSuppressionList", "message": message})),
        (EventType::Opened, _) => ("open", visit),
        (EventType::Clicked, _) => {
            let mut click = visit;
            click["link"] = json!(details.url);
            ("click", click)
        }
        _ => return None,
    })
}
