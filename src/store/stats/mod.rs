//! Counts of recipients. They move with each recipient's outcome, in its transaction, and outlive retention.
//!
//! A batch logs its changes as one row ([`tally`]), so that sending does not pay for the number of keys. The log is
//! added up every second and before each summary ([`fold`]).

mod fold;
mod summary;
mod tally;

use serde::{Deserialize, Serialize};
use synapsea_core::measure::Measure;

pub(super) use self::fold::fold_some;
pub use self::summary::{Group, Grouping, Key, Period, Step, Summary};
pub(super) use self::tally::{Counted, Standing, Tally};
use super::Backend;

/// Begins the keys that stand for many: those past a day's limit, and those that were erased.
const OTHER: &str = "\u{1}";
/// The recipients whose `reason` says how a provider treats the mail.
const REFUSED: u32 = Measure::Pending.bits() | Measure::Bounced.bits() | Measure::Rejected.bits();

/// What recipients are counted by. The key is empty for one who has no such thing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dimension {
    Total = 0,
    /// The email's first.
    Tag = 1,
    /// The sender's.
    Domain = 2,
    /// It is not known until the first attempt.
    Provider = 3,
    Route = 4,
    /// A reason, a space and the provider. Only those who were refused or deferred have a key.
    Refusal = 5,
}

impl Dimension {
    /// The key of the recipient `r` of the email `e`, as [`Tally`] gives it.
    pub(super) fn key_sql(self, backend: Backend) -> String {
        let pending = Measure::Pending.bits();
        match self {
            Self::Total => "''".into(),
            Self::Tag => format!("COALESCE({}, '')", backend.first_in_json("e.tags")),
            Self::Domain => "e.sender_domain".into(),
            Self::Provider => {
                format!("CASE WHEN r.route IS NULL AND (r.measures & {pending}) <> 0 THEN '' ELSE r.provider END")
            }
            Self::Route => "COALESCE(r.route, '')".into(),
            Self::Refusal => format!("CASE WHEN (r.measures & {REFUSED}) <> 0 THEN r.reason || ' ' || r.provider END"),
        }
    }
}

/// A piece of SQL for each column of counts, with commas between.
fn for_each_column(piece: impl Fn(Measure) -> String) -> String {
    Measure::STORED.map(piece).join(", ")
}
