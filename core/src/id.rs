//! Typed ids. An id is 63 bits that begin with the time, so sorting by id sorts by age, and "older than" is a range.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// 2025-01-01T00:00:00Z. The 42 bits of milliseconds above it last until 2164.
const EPOCH_MS: i64 = 1_735_689_600_000;
const COUNTER_BITS: u32 = 13;
const TIME_SHIFT: u32 = 8 + COUNTER_BITS;

/// The lowest id that can be made at `time`.
pub fn first_at(time: Timestamp) -> i64 {
    (time.as_millisecond() - EPOCH_MS).clamp(0, i64::MAX >> TIME_SHIFT) << TIME_SHIFT
}

/// When an id was made.
pub fn time_of(id: i64) -> Timestamp {
    Timestamp::from_millisecond((id >> TIME_SHIFT) + EPOCH_MS).unwrap_or_default()
}

/// [`time_of`] in SQL, as milliseconds since 1970.
#[doc(hidden)]
pub fn time_sql(column: &str) -> String {
    format!("(({column} >> {TIME_SHIFT}) + {EPOCH_MS})")
}

/// The next place in the feed: above `last`, even if the clock has stepped back.
pub fn next_after(last: i64, now: Timestamp) -> i64 {
    (last + 1).max(first_at(now))
}

/// Makes the ids of one node. They tell the time that the clock shows, and grow unless it is set back.
#[derive(Debug, Default)]
pub struct Generator {
    node: u8,
    /// Changes when the clock is set back, so that a millisecond that comes round again yields other ids.
    lap: u8,
    /// The lowest id of the millisecond in use, and how many have been made in it.
    start: i64,
    made: i64,
}

impl Generator {
    const LAPS: u8 = 16;
    const PER_LAP: i64 = (1 << COUNTER_BITS) / Self::LAPS as i64;
    /// Through a step smaller than this second, the ids go on growing.
    const SMALL_STEP: i64 = 1000 << TIME_SHIFT;

    /// `lap` should be random, for a clock that was set back while the node was down.
    pub fn assign(&mut self, node: u8, lap: u8) {
        (self.node, self.lap, self.made) = (node, lap % Self::LAPS, Self::PER_LAP);
    }

    pub fn next(&mut self, now: Timestamp) -> i64 {
        let start = first_at(now);
        if self.start - start > Self::SMALL_STEP {
            (self.lap, self.start, self.made) = ((self.lap + 1) % Self::LAPS, start, 0);
        } else if start > self.start {
            (self.start, self.made) = (start, 0);
        } else if self.made == Self::PER_LAP {
            (self.start, self.made) = (self.start + (1 << TIME_SHIFT), 0);
        }
        self.made += 1;
        self.start + (i64::from(self.node) << COUNTER_BITS) + i64::from(self.lap) * Self::PER_LAP + self.made - 1
    }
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
    AuditId = "aud_";
    TemplateId = "tpl_";
    VersionId = "ver_";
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
    fn ids_grow_through_a_small_step_and_follow_a_large_one_without_repeating() {
        let (mut random, mut ids) = (fastrand::Rng::with_seed(1), Generator::default());
        let start: Timestamp = "2026-04-24T10:15:32Z".parse().unwrap();
        let mut seen = std::collections::HashSet::new();
        ids.assign(7, 200);
        for _ in 0..3 {
            let mut last = 0;
            for _ in 0..20_000 {
                let next = ids.next(start - jiff::SignedDuration::from_millis(random.i64(0..3)));
                assert!(next > last && seen.insert(next));
                assert_eq!(((next >> COUNTER_BITS) as u8, time_of(next).duration_since(start).as_secs()), (7, 0));
                last = next;
            }
            ids.next(start + jiff::SignedDuration::from_hours(240));
        }
    }

    #[test]
    fn an_id_tells_its_time_and_reads_back_only_as_its_own_type() {
        let now: Timestamp = "2026-04-24T10:15:32.5Z".parse().unwrap();
        let id = EmailId(Generator::default().next(now));
        assert_eq!((id.created_at(), id.to_string().parse()), (now, Ok(id)));
        assert!(id.to_string().parse::<EventId>().is_err());
        assert!("em_+000000000000001".parse::<EmailId>().is_err());
        let delivery = DeliveryId { event: EventId(5), endpoint: EndpointId(9) };
        assert_eq!(delivery.to_string().parse(), Ok(delivery));
    }
}
