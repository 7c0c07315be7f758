//! Dates as exports and spreadsheets write them. One without a zone is in UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

/// `None` also for `03/04/2026`, which is another day in America than elsewhere.
pub(super) fn parse(text: &str) -> Option<Timestamp> {
    if let Ok(number) = text.parse::<i64>() {
        return match text.len() {
            10 => Timestamp::from_second(number).ok(),
            13 => Timestamp::from_millisecond(number).ok(),
            _ => None,
        };
    }
    let text = text.trim_end_matches(" UTC").trim_end_matches(" GMT");
    let in_mail_form = |text: &str| rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let with_zone = text.parse().ok().or_else(|| Timestamp::strptime("%Y-%m-%d %H:%M:%S %z", text).ok());
    with_zone.or_else(|| in_mail_form(text)).or_else(|| in_mail_form(&format!("{text} +0000"))).or_else(|| {
        let civil = text.parse().ok().or_else(|| in_order(text, "%d.%m.%Y")).or_else(|| with_slashes(text))?;
        Offset::UTC.to_timestamp(civil).ok()
    })
}

fn with_slashes(text: &str) -> Option<DateTime> {
    match (in_order(text, "%d/%m/%Y"), in_order(text, "%m/%d/%Y")) {
        (Some(one), Some(other)) if one != other => None,
        (one, other) => one.or(other).or_else(|| in_order(text, "%Y/%m/%d")),
    }
}

fn in_order(text: &str, date: &str) -> Option<DateTime> {
    let times = [" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];
    let read = |time: &&str| strtime::parse(format!("{date}{time}"), text).ok()?.to_datetime().ok();
    // A year of two digits would be taken as it stands.
    times.iter().find_map(read).filter(|date| date.year() >= 1970)
}
