//! What all long lists share: a span of time in the visitor's zone, and pages that keep the filters.

use std::borrow::Cow;

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ToSpan};
use url::form_urlencoded;

use super::problem::{Problem, Result};
use super::visitor::Visitor;
use crate::store::{Page, Paging};

const PAGE: usize = 30;
const CURSORS: [&str; 2] = ["after", "before"];

/// The links to the neighbouring pages.
#[derive(Default)]
pub struct Pager {
    pub newer: Option<String>,
    pub older: Option<String>,
}

impl Visitor {
    /// From the fields `since`, `until`, `after` and `before`.
    pub fn paging(&self) -> Result<Paging> {
        let (after, before) = (self.parsed("after")?, self.parsed("before")?);
        Ok(Paging { limit: PAGE, after, before, since: self.time("since")?, until: self.end_time("until")? })
    }

    /// A field that holds a date, or a date and a time, in the visitor's zone.
    pub fn time(&self, name: &str) -> Result<Option<Timestamp>> {
        self.time_after(name, Span::new())
    }

    /// The end of the day or the minute that a field names, since people mean to include it.
    pub fn end_time(&self, name: &str) -> Result<Option<Timestamp>> {
        self.time_after(name, if self.field(name).contains('T') { 1.minute() } else { 1.day() })
    }

    fn time_after(&self, name: &str, span: Span) -> Result<Option<Timestamp>> {
        let time = self.parsed::<DateTime>(name)?.map(|time| self.zone.to_timestamp(time.checked_add(span)?));
        time.transpose().map_err(|_| Problem::invalid("problem-invalid").in_field(name).quoting(self.field(name)))
    }

    /// A time as a `datetime-local` field holds it.
    pub fn local(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%Y-%m-%dT%H:%M").to_string()
    }

    pub fn today(&self) -> Date {
        self.zone.to_datetime(self.now()).date()
    }

    fn query(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).filter(|(_, value)| !value.is_empty())
    }

    pub fn is_filtered(&self) -> bool {
        self.query().next().is_some()
    }

    /// This list's first page with one field changed.
    pub fn link_with(&self, name: &str, value: impl ToString) -> String {
        let kept = self.query().filter(|(key, _)| key != name && !CURSORS.contains(&key.as_ref()));
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.uri.path(), query.extend_pairs(kept).append_pair(name, &value.to_string()).finish())
    }

    pub fn pager<T>(&self, paging: Paging, page: &Page<T>, id: impl Fn(&T) -> i64) -> Pager {
        let (has_newer, has_older) = match paging.before {
            Some(_) => (page.has_more, true),
            None => (paging.after.is_some(), page.has_more),
        };
        Pager {
            newer: page.items.first().filter(|_| has_newer).map(|item| self.link_with("before", id(item))),
            older: page.items.last().filter(|_| has_older).map(|item| self.link_with("after", id(item))),
        }
    }
}
