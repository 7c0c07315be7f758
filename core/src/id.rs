//! Typed ids. An id is 63 bits that begin with the time, so sorting by id sorts by age, and "older than" is a range.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// 2025-01-01T00:00:00Z. The 42 bits of milliseconds above it last until 2164.
const EPOCH_MS: i64 = 1_735_689_600_000;
const COUNTER_BITS: u32 = 13;
const TIME_SHIFT: u32 = 8 + COUNTER_BITS;
const COUNTER_MASK: i64 = (1 << COUNTER_BITS) - 1;

/// The lowest id that can be made at `time`.
pub fn first_at(time: Timestamp) -> i64 {
    (time.as_millisecond() - EPOCH_MS).clamp(0, i64::MAX >> TIME_SHIFT) << TIME_SHIFT
}

/// When an id was made.
pub fn time_of(id: i64) -> Timestamp {
    Timestamp::from_millisecond((id >> TIME_SHIFT) + EPOCH_MS).unwrap_or_default()
}

/// The next id of `node` above `last`, even if the clock has stepped back or `last` came from another node.
pub fn next_after(last: i64, node: u8, now: Timestamp) -> i64 {
    let node = i64::from(node) << COUNTER_BITS;
    let in_the_same_millisecond = (last >> TIME_SHIFT << TIME_SHIFT) | node;
    let next = if in_the_same_millisecond > last {
        in_the_same_millisecond
    } else if last - in_the_same_millisecond < COUNTER_MASK {
        last + 1
    } else {
        in_the_same_millisecond + (1 << TIME_SHIFT)
    };
    next.max(first_at(now) | node)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is not an id that starts with {0}")]
pub struct InvalidId(&'static str);

fn hex(digits: &str) -> Option<i64> {
    let is_hex = digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    i64::from_str_radix(digits, 16).ok().filter(|_| is_hex)
}

macro_rules! serde_as_text {
    ($name:ident) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i64);

        impl $name {
            pub fn created_at(self) -> Timestamp {
                time_of(self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{:016x}"), self.0)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.strip_prefix($prefix).and_then(hex).map(Self).ok_or(InvalidId($prefix))
            }
        }

        serde_as_text!($name);
    )*};
}

ids! {
    ProjectId = "pr_";
    KeyId = "key_";
    DomainId = "dom_";
    EmailId = "em_";
    /// Also the event's position in its project's feed.
    EventId = "ev_";
    EndpointId = "wh_";
    SuppressionId = "sup_";
    ReportId = "rep_";
    MemberId = "mem_";
    InvitationId = "inv_";
}

/// One event on its way to one endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeliveryId {
    pub event: EventId,
    pub endpoint: EndpointId,
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dl_{:016x}{:016x}", self.event.0, self.endpoint.0)
    }
}

impl FromStr for DeliveryId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let halves = text.strip_prefix("dl_").and_then(|digits| digits.split_at_checked(16));
        let (event, endpoint) =
            halves.and_then(|(event, endpoint)| hex(event).zip(hex(endpoint))).ok_or(InvalidId("dl_"))?;
        Ok(Self { event: EventId(event), endpoint: EndpointId(endpoint) })
    }
}

serde_as_text!(DeliveryId);

/// One recipient of one email: its place among `to`, `cc` and `bcc`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecipientId {
    pub email: EmailId,
    pub position: u8,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_grow_and_keep_their_node_whatever_the_clock_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let start: Timestamp = "2026-04-24T10:15:32Z".parse().unwrap();
        let mut last = 0;
        for round in 0..40_000 {
            let node = if round < 20_000 { 7 } else { random.u8(..) };
            let next = next_after(last, node, start - jiff::SignedDuration::from_millis(random.i64(0..3)));
            assert!(next > last);
            assert_eq!((next >> COUNTER_BITS) as u8, node);
            last = next;
        }
    }

    #[test]
    fn an_id_tells_its_time_and_reads_back_only_as_its_own_type() {
        let now: Timestamp = "2026-04-24T10:15:32.5Z".parse().unwrap();
        let id = EmailId(next_after(0, 3, now));
        assert_eq!((id.created_at(), id.to_string().parse()), (now, Ok(id)));
        assert!(id.to_string().parse::<EventId>().is_err());
        assert!("em_+000000000000001".parse::<EmailId>().is_err());
        let delivery = DeliveryId { event: EventId(5), endpoint: EndpointId(9) };
        assert_eq!(delivery.to_string().parse(), Ok(delivery));
    }
}
