//! The periods that things are counted in, as milliseconds since 1970.

use jiff::Timestamp;

pub(super) const MINUTE_MS: i64 = 60_000;
/// Every time zone's day begins with one.
pub(super) const QUARTER_MS: i64 = 15 * MINUTE_MS;
pub(super) const HOUR_MS: i64 = 60 * MINUTE_MS;
pub(super) const DAY_MS: i64 = 24 * HOUR_MS;

pub(super) fn floor(time: i64, period: i64) -> i64 {
    time - time.rem_euclid(period)
}

pub(super) fn hour_of(time: Timestamp) -> i64 {
    floor(time.as_millisecond(), HOUR_MS)
}

pub(super) fn day_of(time: Timestamp) -> i64 {
    floor(time.as_millisecond(), DAY_MS)
}
