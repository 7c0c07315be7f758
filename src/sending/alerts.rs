//! Emails from Synapsea itself to a project's alert address.

use synapsea_core::address::{Address, Mailbox, SIMULATOR_DOMAIN};
use synapsea_core::id::ProjectId;

use super::accept::{Order, Tracking, accept, idempotency, prepare};
use super::simulator;
use crate::error::{Error, Result};
use crate::grant::Grant;
use crate::message::{Body, Draft};
use crate::service::Service;
use crate::store::NO_PROJECT;
use crate::store::emails::Addressing;

pub struct Alert {
    /// Alerts with one key are sent once.
    pub key: String,
    pub subject: String,
    pub text: String,
}

/// Whom alerts to `to` come from: the project's oldest verified domain. Without one, none can leave.
pub fn sender(service: &Service, project: ProjectId, to: &Address) -> Option<Address> {
    let verified = service.store.directory().oldest_verified_domain(project);
    let simulated = simulator::takes(service, project, to).then_some(SIMULATOR_DOMAIN);
    Address::parse(&format!("synapsea@{}", verified.as_ref().map(|domain| domain.name.as_str()).or(simulated)?)).ok()
}

/// Gives, for the log, the email's id or why there is none. What concerns all projects is told to the oldest.
pub async fn send(service: &Service, project: ProjectId, Alert { key, subject, text }: Alert) -> Result<String> {
    let Some(project) = (if project == NO_PROJECT { service.store.operators_project().await? } else { Some(project) })
    else {
        return Ok("not sent: the oldest project's alert_email is not an owner's".into());
    };
    let address = service.store.database.project(project).await?.and_then(|project| project.alert_email);
    let Some(to) = address.and_then(|address| Mailbox::parse(&address).ok()) else {
        return Ok("not sent: the project has no alert_email".into());
    };
    let Some(sender) = sender(service, project, &to.address) else {
        return Ok("not sent: the project has no verified domain".into());
    };
    let from = format!("Synapsea <{sender}>");
    let body = Body::compose(Draft {
        from: Mailbox::parse(&from).map_err(Error::ours)?,
        to: vec![to.clone()],
        cc: Vec::new(),
        reply_to: Vec::new(),
        subject: subject.clone(),
        html: None,
        text: Some(text),
        // RFC 3834 §5: no holiday replies.
        headers: vec![("Auto-Submitted".into(), "auto-generated".into())],
        attachments: Vec::new(),
    })?;
    let order = Order {
        from,
        sender,
        addressing: Addressing { to: vec![to.address.to_string()], ..Addressing::default() },
        recipients: vec![to.address],
        subject,
        body,
        message_id: None,
        tags: vec!["synapsea:alert".into()],
        metadata: None,
        list: None,
        track: Tracking { opens: Some(false), clicks: Some(false) },
        scheduled_at: None,
        expires_in: None,
        essential: false,
        internal: true,
        template: None,
    };
    // Two nodes may word one alert differently, so only the key tells a repeat.
    let once = idempotency(&key, &[])?;
    let receipts = accept(service, project, vec![prepare(service, Grant::of_synapsea(project), order)?], Some(once));
    let receipt = receipts.await?.pop().ok_or(Error::KeyReused)?;
    Ok(receipt.reason.map_or_else(|| receipt.id.to_string(), |reason| format!("not sent: {reason}")))
}
