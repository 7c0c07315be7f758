//! Lists, newest first, a page at a time. The cursor is an id, so a deep page costs as little as the first.

use std::ops::Range;

use jiff::Timestamp;
use synapsea_core::id;

use super::sql::Sql;

#[derive(Debug, Clone, Copy)]
pub struct Paging {
    pub limit: usize,
    /// Only what is older than this id.
    pub after: Option<i64>,
    /// Only what is newer than this id: the page before it.
    pub before: Option<i64>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

impl Paging {
    pub fn newest(limit: usize) -> Self {
        Self { limit, after: None, before: None, since: None, until: None }
    }

    pub(super) fn ids(&self) -> Range<i64> {
        let start = self.since.map_or(0, id::first_at).max(self.before.map_or(0, |before| before.saturating_add(1)));
        start..self.until.map_or(i64::MAX, id::first_at).min(self.after.unwrap_or(i64::MAX))
    }

    /// Ends a query that has a `WHERE`.
    pub(super) fn restrict(&self, query: Sql, id: &str) -> Sql {
        let (ids, order) = (self.ids(), if self.before.is_some() { "ASC" } else { "DESC" });
        let clause = format!("AND {id} >= ? AND {id} < ? ORDER BY {id} {order} LIMIT ?");
        query.then(&clause).bind(ids.start).bind(ids.end).bind(self.limit + 1)
    }

    /// The page among the rows of a restricted query.
    pub(super) fn page<T>(&self, mut items: Vec<T>) -> Page<T> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        if self.before.is_some() {
            items.reverse();
        }
        Page { items, has_more }
    }

    /// A page of things that are all in memory.
    pub fn select<T>(&self, items: impl Iterator<Item = T>, id: impl Fn(&T) -> i64) -> Page<T> {
        let mut items: Vec<T> = items.filter(|item| self.ids().contains(&id(item))).collect();
        items.sort_by_key(|item| if self.before.is_some() { id(item) } else { -id(item) });
        self.page(items)
    }
}

impl<T> Page<T> {
    pub fn map<U>(self, map: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(map).collect(), has_more: self.has_more }
    }
}
