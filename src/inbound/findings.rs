//! What a report has found becomes a fact here, whether the report came by mail or from a hosted relay.

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::{ProjectId, RecipientId};
use synapsea_core::report::Finding;
use synapsea_core::verdict::Reason;

use crate::error::quoted;
use crate::service::Service;
use crate::store::{Fact, Outcome};

/// The copy that a report is about.
pub struct Reported<'a> {
    pub id: RecipientId,
    pub address: &'a Address,
    pub project: ProjectId,
    pub sender_domain: &'a str,
}

/// `None` if it tells nothing. `source` names the report, for where no server's words explain it.
pub async fn outcome(
    service: &Service,
    copy: Reported<'_>,
    finding: Finding,
    source: &str,
    at: Timestamp,
) -> Option<Outcome> {
    let Finding { mut judgement, mut smtp, recipient: named, .. } = finding;
    let canary_name =
        service.store.directory().domain_named(copy.project, copy.sender_domain).map(|own| own.dkim_name());
    let doubt = service.network.transport.confirm_in_dns(&mut judgement, copy.address.domain(), canary_name.as_deref());
    let detail = doubt.await.or_else(|| match (judgement.reason, named) {
        (Some(Reason::ForwardFailed), Some(named)) => Some(format!("the report is about {}", quoted(&named))),
        // The words are the relay's own, and no server's reply.
        (Some(Reason::RelayDropped), _) if smtp.is_some() => smtp.take().map(|words| format!("{source}: {words}")),
        _ => smtp.is_none().then(|| source.to_owned()),
    });
    let fact = Fact::new(Fact::kind_for(judgement)?, at, Details::answer(judgement.reason, smtp, detail));
    // A quick report can overtake our own record of the attempt, and it proves that there was one.
    let sent = Fact::new(EventType::Sent, at, Details::default());
    Some(Outcome { is_report: true, ..Outcome::new(copy.id, vec![sent, fact]) })
}
