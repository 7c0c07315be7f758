//! The built-in receiver. What happens to `name@simulator.test` or `name+anything@simulator.test` is in its name.

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::reply::SmtpReply;
use synapsea_core::verdict::Reason;

use crate::service::Service;
use crate::store::{Fact, MailLane};

const HOST: &str = "mx.simulator.test";
const LINK: &str = "https://simulator.test/link";

/// Whether mail to this address stays in the process.
pub fn takes(service: &Service, address: &Address) -> bool {
    service.config.storage.dev || address.is_simulated()
}

pub(super) fn lane(service: &Service, address: &Address) -> Option<MailLane> {
    takes(service, address).then(|| MailLane::Simulator { domain: address.domain().as_str().into() })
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
