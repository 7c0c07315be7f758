//! The built-in receiver. What happens to `name@simulator.test` or `name+anything@simulator.test` is in its name.

use jiff::Timestamp;
use synapsea_core::address::{Address, SIMULATOR_DOMAIN};
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::ProjectId;
use synapsea_core::reply::SmtpReply;
use synapsea_core::verdict::Reason;

use crate::service::Service;
use crate::store::{Fact, MailLane};

const HOST: &str = "mx.simulator.test";
const LINK: &str = "https://simulator.test/link";

/// Whether mail to this address stays in the process.
pub fn takes(service: &Service, project: ProjectId, address: &Address) -> bool {
    service.config.storage.dev || address.is_simulated() || diverts(service, project, address)
}

/// Whether it stays only because it is not among the project's allowed recipients.
pub(super) fn diverts(service: &Service, project: ProjectId, address: &Address) -> bool {
    service.store.directory().controls(project).is_some_and(|controls| !controls.allows(address))
}

pub(super) fn lane(service: &Service, project: ProjectId, address: &Address) -> Option<MailLane> {
    // A provider's rate is not for mail that it never gets.
    let domain = if diverts(service, project, address) { SIMULATOR_DOMAIN } else { address.domain().as_str() };
    takes(service, project, address).then(|| MailLane::Simulator { domain: domain.into() })
}

/// What an attempt yields after `attempts` earlier ones. An address with no special name is delivered to.
pub(super) fn facts(address: &Address, attempts: u32, now: Timestamp) -> Vec<Fact> {
    let name = address.local_part().split('+').next().unwrap_or_default().to_lowercase();
    let name = if address.is_simulated() { name.as_str() } else { "delivered" };

    let plain = |kind| Fact::new(kind, now, Details::default());
    let answer = |kind, reason, reply| {
        Fact::new(kind, now, Details::answer(reason, Some(SmtpReply::quote(reply, Some(HOST))), None))
    };
    let visit = |kind, url: Option<&str>| Fact::new(kind, now, Details::visit(url.map(Into::into), None, None, None));
    let delivered = |then: &[Fact]| {
        [&[plain(EventType::Sent), answer(EventType::Delivered, None, "250 2.0.0 Accepted")], then].concat()
    };
    let try_later = "451 4.3.0 Try again later";
    match name {
        "bounced" => vec![answer(EventType::Bounced, Some(Reason::NoSuchMailbox), "550 5.1.1 No such user")],
        "rejected" => {
            vec![plain(EventType::Sent), answer(EventType::Rejected, Some(Reason::Spam), "554 5.7.1 Rejected as spam")]
        }
        "deferred" if attempts == 0 => vec![answer(EventType::Deferred, Some(Reason::Temporary), try_later)],
        "failed" => vec![answer(EventType::Failed, Some(Reason::Expired), try_later)],
        "complained" => delivered(&[plain(EventType::Complained)]),
        "opened" => delivered(&[visit(EventType::Opened, None)]),
        "clicked" => delivered(&[visit(EventType::Clicked, Some(LINK))]),
        _ => delivered(&[]),
    }
}
