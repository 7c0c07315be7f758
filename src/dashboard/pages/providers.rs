//! How each receiving provider treats a project's mail, and the warnings that follow from the counts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use synapsea_core::event::EventType;
use synapsea_core::verdict::Reason;

use super::chart::Measure;
use crate::store::counts::Count;

const TOP_REASONS: usize = 3;
/// Below this many emails, one bounce would look like a trend.
const LEAST_TO_JUDGE: i64 = 100;
/// In hundredths of a percent. Senders are commonly put under review at 5% of bounces, and Gmail and Yahoo allow 0.3%
/// of complaints; the warning comes while there is still time to act.
const BOUNCE_WARNING: i64 = 300;
const COMPLAINT_WARNING: i64 = 10;

#[derive(Default, Clone, Copy)]
pub struct Totals {
    pub sent: i64,
    pub delivered: i64,
    pub bounced: i64,
    pub rejected: i64,
    pub complained: i64,
    pub failed: i64,
}

impl Totals {
    pub fn of<Key>(counts: &[Count<Key>]) -> Self {
        let total = |kind| Measure::All(kind).total(counts);
        Self {
            sent: total(EventType::Sent),
            delivered: total(EventType::Delivered),
            bounced: total(EventType::Bounced),
            rejected: total(EventType::Rejected),
            complained: total(EventType::Complained),
            failed: total(EventType::Failed),
        }
    }

    /// `part` may cover some hours more than the whole.
    pub fn without(self, part: Self) -> Self {
        let rest = |count: fn(&Self) -> i64| (count(&self) - count(&part)).max(0);
        Self {
            sent: rest(|totals| totals.sent),
            delivered: rest(|totals| totals.delivered),
            bounced: rest(|totals| totals.bounced),
            rejected: rest(|totals| totals.rejected),
            complained: rest(|totals| totals.complained),
            failed: rest(|totals| totals.failed),
        }
    }

    /// What rates are a share of. Mail that is refused before it is sent has an outcome too, and mail through a
    /// relay may have none.
    pub fn tried(&self) -> i64 {
        self.sent.max(self.delivered + self.bounced + self.rejected + self.failed)
    }

    pub fn bounces_are_high(&self) -> bool {
        self.tried() >= LEAST_TO_JUDGE && self.bounced * 10_000 >= self.tried() * BOUNCE_WARNING
    }

    pub fn complaints_are_high(&self) -> bool {
        self.tried() >= LEAST_TO_JUDGE && self.complained * 10_000 >= self.tried() * COMPLAINT_WARNING
    }
}

pub struct Provider {
    pub name: String,
    pub totals: Totals,
    /// Of refusals, temporary ones too; the most frequent first.
    pub reasons: Vec<(Reason, i64)>,
}

/// The largest first.
pub fn table(counts: Vec<Count<String>>) -> Vec<Provider> {
    let mut by_name = BTreeMap::<String, Vec<Count<String>>>::new();
    for count in counts {
        by_name.entry(count.key.clone()).or_default().push(count);
    }
    let mut providers: Vec<Provider> = (by_name.into_iter())
        .map(|(name, counts)| Provider { name, totals: Totals::of(&counts), reasons: top_reasons(&counts) })
        .collect();
    providers.sort_by_key(|provider| Reverse(provider.totals.tried()));
    providers
}

fn top_reasons(counts: &[Count<String>]) -> Vec<(Reason, i64)> {
    let mut totals = BTreeMap::<&str, i64>::new();
    for count in counts {
        if matches!(count.kind, EventType::Bounced | EventType::Rejected | EventType::Deferred) {
            *totals.entry(&count.detail).or_default() += count.count;
        }
    }
    let mut reasons: Vec<_> =
        totals.into_iter().filter_map(|(word, count)| Some((word.parse().ok()?, count))).collect();
    reasons.sort_by_key(|&(_, count)| Reverse(count));
    reasons.truncate(TOP_REASONS);
    reasons
}
