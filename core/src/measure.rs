//! What a recipient counts as in statistics: exactly one outcome, and whatever they did with the mail.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::event::EventType;
use crate::progress::{Progress, Status};
use crate::verdict::Reason;

/// The first ten are stored, each as the bit of its number. The last two are sums of them.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    Pending = 0,
    /// With a relay that has said no more.
    Sent = 1,
    Delivered = 2,
    Bounced = 3,
    Rejected = 4,
    Expired = 5,
    /// Stop-listed, cancelled, from an unverified domain, or failed on our side.
    NotSent = 6,
    Complained = 7,
    Opened = 8,
    Clicked = 9,
    Recipients = 10,
    /// The base of every rate.
    Attempted = 11,
}

impl Measure {
    pub const STORED: [Self; 10] = [
        Self::Pending,
        Self::Sent,
        Self::Delivered,
        Self::Bounced,
        Self::Rejected,
        Self::Expired,
        Self::NotSent,
        Self::Complained,
        Self::Opened,
        Self::Clicked,
    ];

    /// A recipient with any of these bits counts towards it.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Recipients => Self::Attempted.bits() | Self::Pending.bits() | Self::NotSent.bits(),
            Self::Attempted => {
                Self::Sent.bits()
                    | Self::Delivered.bits()
                    | Self::Bounced.bits()
                    | Self::Rejected.bits()
                    | Self::Expired.bits()
            }
            stored => 1 << stored as u32,
        }
    }

    /// `reason` is that of the failure, if there has been one.
    fn outcome(progress: &Progress, reason: Option<Reason>, is_queued: bool) -> Self {
        let has = |kind| progress.seen.contains(kind);
        if has(EventType::Bounced) {
            Self::Bounced
        } else if has(EventType::Rejected) {
            Self::Rejected
        } else if has(EventType::Failed) && reason == Some(Reason::Expired) {
            Self::Expired
        } else if has(EventType::Failed) || has(EventType::Suppressed) || progress.status == Status::Canceled {
            Self::NotSent
        } else if has(EventType::Delivered) {
            Self::Delivered
        } else if is_queued {
            Self::Pending
        } else {
            Self::Sent
        }
    }
}

/// The measures of one recipient. Our own alerts have none, and are counted nowhere.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Measures(pub u32);

impl Measures {
    pub const PENDING: Self = Self(Measure::Pending.bits());

    pub fn contains(self, measure: Measure) -> bool {
        self.0 & measure.bits() != 0
    }

    /// Takes in a fact that was news, and that no machine caused.
    pub fn note(&mut self, kind: EventType) {
        let reaction = match kind {
            EventType::Complained => Measure::Complained,
            EventType::Opened => Measure::Opened,
            EventType::Clicked => Measure::Clicked,
            _ => return,
        };
        if self.contains(Measure::Recipients) {
            self.0 |= reaction.bits();
        }
    }

    /// Replaces the outcome.
    pub fn follow(&mut self, progress: &Progress, reason: Option<Reason>, is_queued: bool) {
        if self.contains(Measure::Recipients) {
            self.0 = self.0 & !Measure::Recipients.bits() | Measure::outcome(progress, reason, is_queued).bits();
        }
    }
}

/// A number of recipients for each of [`Measure::STORED`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(pub [i64; Measure::STORED.len()]);

impl Counts {
    pub fn get(&self, measure: Measure) -> i64 {
        let parts = Measure::STORED.into_iter().zip(self.0);
        parts.filter(|(stored, _)| stored.bits() & measure.bits() != 0).map(|(_, count)| count).sum()
    }

    /// `None` while nothing has been attempted.
    pub fn rate(&self, measure: Measure) -> Option<f64> {
        let attempted = self.get(Measure::Attempted);
        (attempted > 0).then(|| self.get(measure) as f64 / attempted as f64)
    }

    pub fn add(&mut self, measures: Measures, recipients: i64) {
        for (count, measure) in self.0.iter_mut().zip(Measure::STORED) {
            *count += if measures.contains(measure) { recipients } else { 0 };
        }
    }

    /// No count goes below zero.
    #[must_use]
    pub fn without(mut self, part: Self) -> Self {
        for (count, part) in self.0.iter_mut().zip(part.0) {
            *count = (*count - part).max(0);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}
