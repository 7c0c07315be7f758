//! `synapsea trigger`: sends an email to the simulator, and shows the real event that comes of it.

use std::io::{Write, stdout};

use anyhow::{Context, bail};
use hyper::Method;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::event::EventType;
use synapsea_core::id::EmailId;

use super::client::{Client, RequestError, Server};
use super::event_line::EventLine;
use synapsea_core::address::SIMULATOR_DOMAIN;

#[derive(clap::Args)]
pub struct Arguments {
    /// sent, delivered, bounced, rejected, complained, opened, clicked, failed or deferred, with or without "email."
    #[arg(value_name = "TYPE", value_parser = event_type)]
    kind: EventType,
    /// A tag for the email; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// The email's metadata, such as '{"order_id": 48151}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
    metadata: Option<Box<RawValue>>,
    #[command(flatten)]
    server: Server,
}

pub fn event_type(text: &str) -> Result<EventType, String> {
    let name = if text.contains('.') { text.trim().to_owned() } else { format!("email.{}", text.trim()) };
    name.parse().map_err(|problem| format!("it {problem}"))
}

#[derive(Serialize)]
struct Email {
    from: String,
    to: String,
    subject: String,
    text: &'static str,
    tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Accepted {
    id: EmailId,
}

pub async fn run(Arguments { kind, tag: tags, metadata, server }: Arguments) -> anyhow::Result<()> {
    if matches!(kind, EventType::Suppressed | EventType::Unsubscribed) || !kind.is_about_an_email() {
        bail!("the simulator cannot cause {kind}; POST /v1/webhooks/{{id}}/test sends a made-up one");
    }
    let client = Client::new(&server)?;
    let email = serde_json::to_string(&Email {
        from: format!("Synapsea <trigger@{SIMULATOR_DOMAIN}>"),
        to: format!("{}@{SIMULATOR_DOMAIN}", kind.word()),
        subject: format!("Triggered {kind}"),
        text: "This email was made by `synapsea trigger`.",
        tags,
        metadata,
    })?;
    let Accepted { id } = client.call(Method::POST, "/emails", email).await?;
    writeln!(stdout(), "Sent {id} to the simulator")?;
    let events = match client.events(&format!("email_id={id}&type={kind}")).await {
        // A key that can only send has done its part.
        Err(RequestError::Refused(refusal)) if refusal.name == "restricted_api_key" => return Ok(()),
        events => events?.data,
    };
    let event = events.first().with_context(|| format!("{kind} has not come yet; see GET /v1/emails/{id}"))?;
    Ok(writeln!(stdout(), "{}", EventLine::read(event)?)?)
}
