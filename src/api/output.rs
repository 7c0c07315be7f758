//! The shapes that many handlers share: lists with their paging, and bare references.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::problem::Problem;
use crate::store::{Page, Paging};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    object: &'static str,
    has_more: bool,
    data: Vec<T>,
}

impl<T> From<Page<T>> for List<T> {
    fn from(page: Page<T>) -> Self {
        Self { object: "list", has_more: page.has_more, data: page.items }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageParams {
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<usize>,
    /// An id: only what is older.
    after: Option<String>,
    /// An id: only what is newer.
    before: Option<String>,
}

impl PageParams {
    /// `number` gives the place of an id in the list.
    pub fn paging<Id: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
        number: fn(Id) -> i64,
    ) -> Result<Paging, Problem> {
        if self.after.is_some() && self.before.is_some() {
            return Err(Problem::invalid("`after` and `before` exclude each other; give one"));
        }
        let place =
            |name, id: &Option<String>| id.as_ref().map(|id| super::input::field(name, id).map(number)).transpose();
        Ok(Paging {
            after: place("after", &self.after)?,
            before: place("before", &self.before)?,
            ..Paging::newest(limit(self.limit)?)
        })
    }
}

pub fn limit(given: Option<usize>) -> Result<usize, Problem> {
    let limit = Some(given.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| Problem::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}")))
}

#[derive(Serialize, ToSchema)]
pub struct Reference {
    object: &'static str,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<bool>,
}

impl Reference {
    pub fn to(object: &'static str, id: impl ToString) -> axum::Json<Self> {
        axum::Json(Self { object, id: id.to_string(), deleted: None })
    }

    pub fn deleted(object: &'static str, id: impl ToString) -> axum::Json<Self> {
        axum::Json(Self { object, id: id.to_string(), deleted: Some(true) })
    }
}
