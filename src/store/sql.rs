//! Statements that run unchanged on SQLite and PostgreSQL.
//!
//! Every value is an integer, a text or a blob, and is always bound, never spliced in. Placeholders are written `?`:
//! SQLite looks a numbered one up in a list, which makes a many-row statement quadratic.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, Arguments, AssertSqlSafe, Row as _, SqlSafeStr, SqlStr};
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::{
    AuditId, DomainId, EmailId, EndpointId, EventId, InvitationId, KeyId, MemberId, ProjectId, ReportId, SuppressionId,
    TemplateId, VersionId,
};
use synapsea_core::measure::Measures;
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

use super::Backend;
use super::{Error, Result};
use crate::fair::Class;

/// `sql!("… WHERE id = ?", id)`
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => { $crate::store::sql::Sql::new($text)$(.bind($value))* };
}

/// Binds one row of a many-row statement.
macro_rules! row {
    ($values:expr; $($value:expr),+ $(,)?) => {{ $($crate::store::sql::Bind::bind($value, $values);)+ }};
}

pub(super) use {row, sql};

pub type Values = AnyArguments;

pub struct Sql {
    text: String,
    values: Values,
}

/// As the driver takes it.
pub(super) struct Statement {
    pub text: SqlStr,
    pub values: Option<Values>,
}

impl Sql {
    /// Any number of statements that take no values. They are not prepared.
    pub(super) fn script(text: impl Into<String>) -> Statement {
        Statement { text: AssertSqlSafe(text.into()).into_sql_str(), values: None }
    }

    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Values::default() }
    }

    /// `template` with `{rows}` spelled out as `VALUES (?,?),(?,?)`. `WITH v (a, b) AS ({rows})` names their columns.
    pub fn rows<T>(template: &str, items: &[T], bind: impl Fn(&T, &mut Values)) -> Self {
        let mut values = Values::default();
        for item in items {
            bind(item, &mut values);
        }
        let row = format!("({})", vec!["?"; values.len() / items.len().max(1)].join(","));
        let rows = format!("VALUES {}", vec![row.as_str(); items.len()].join(","));
        Self { text: template.replacen("{rows}", &rows, 1), values }
    }

    pub fn bind(mut self, value: impl Bind) -> Self {
        value.bind(&mut self.values);
        self
    }

    pub fn then(mut self, text: &str) -> Self {
        self.text.extend([" ", text]);
        self
    }

    /// Adds a clause with one placeholder, if there is a value for it.
    pub fn maybe(self, clause: &str, value: Option<impl Bind>) -> Self {
        match value {
            Some(value) => self.then(clause).bind(value),
            None => self,
        }
    }

    pub(super) fn statement(self, backend: Backend) -> Statement {
        tracing::trace!(statement = self.text);
        let text = match backend {
            Backend::Sqlite => self.text,
            Backend::Postgres => {
                let mut numbered = String::with_capacity(self.text.len() * 2);
                for (number, piece) in self.text.split('?').enumerate() {
                    let _ =
                        if number == 0 { write!(numbered, "{piece}") } else { write!(numbered, "${number}{piece}") };
                }
                numbered
            }
        };
        Statement { text: AssertSqlSafe(text).into_sql_str(), values: Some(self.values) }
    }
}

/// A result row, read from left to right.
pub struct Row<'a> {
    row: &'a AnyRow,
    column: usize,
}

impl Row<'_> {
    pub(super) fn map_all<T>(rows: &[AnyRow], mut map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        rows.iter().map(|row| map(&mut Row { row, column: 0 })).collect()
    }

    pub fn read<T: FromColumn>(&mut self) -> Result<T> {
        self.optional()?.ok_or_else(|| Error::unreadable("a NULL"))
    }

    pub fn optional<T: FromColumn>(&mut self) -> Result<Option<T>> {
        self.column += 1;
        let raw: Option<T::Raw> = self.row.try_get_unchecked(self.column - 1)?;
        raw.map(|raw| T::from_raw(raw).ok_or_else(|| Error::unreadable(std::any::type_name::<T>()))).transpose()
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.read::<String>()?)?)
    }

    /// The default stands for NULL.
    pub fn json_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self.optional::<String>()?.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
    }
}

/// A type that is kept in a column.
pub trait FromColumn: Sized {
    type Raw: for<'r> sqlx::Decode<'r, Any>;

    fn from_raw(raw: Self::Raw) -> Option<Self>;
}

pub trait Bind: Sized {
    /// Binds the value, or a NULL of its type: PostgreSQL fixes a statement's types when it first sees it.
    fn bind_optional(value: Option<Self>, values: &mut Values);

    fn bind(self, values: &mut Values) {
        Self::bind_optional(Some(self), values);
    }
}

impl<T: Bind> Bind for Option<T> {
    fn bind_optional(value: Option<Self>, values: &mut Values) {
        T::bind_optional(value.flatten(), values);
    }
}

/// Encoding the three plain types cannot fail.
fn add<'q, T: sqlx::Encode<'q, Any> + sqlx::Type<Any>>(value: T, values: &mut Values) {
    let _ = values.add(value);
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Bind for $type {
            fn bind_optional(value: Option<Self>, values: &mut Values) {
                // PostgreSQL has no NUL in text.
                add(value.map(|text| text.replace('\0', "\u{fffd}")), values);
            }
        }
    )*};
}

texts!(&str, String, &String, &Arc<str>);

impl Bind for &[u8] {
    fn bind_optional(value: Option<Self>, values: &mut Values) {
        add(value.map(<[u8]>::to_vec), values);
    }
}

macro_rules! stored_as_they_are {
    ($($type:ty: $raw:ty),*) => {$(
        impl FromColumn for $type {
            type Raw = $raw;

            fn from_raw(raw: $raw) -> Option<Self> {
                Some(raw.into())
            }
        }
    )*};
}

stored_as_they_are!(String: String, Arc<str>: String, Vec<u8>: Vec<u8>);

macro_rules! integers {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Bind for $type {
            fn bind_optional(value: Option<Self>, values: &mut Values) {
                add::<Option<i64>>(value.map($to), values);
            }
        }

        impl FromColumn for $type {
            type Raw = i64;

            fn from_raw(raw: i64) -> Option<Self> {
                Some(raw).and_then($from)
            }
        }
    )*};
}

macro_rules! ids {
    ($($id:ident),*) => { integers! { $($id: |id| id.0, |raw| Some($id(raw));)* } };
}

ids!(
    ProjectId,
    KeyId,
    DomainId,
    EmailId,
    EventId,
    EndpointId,
    SuppressionId,
    ReportId,
    MemberId,
    InvitationId,
    AuditId,
    TemplateId,
    VersionId
);

integers! {
    i64: |number| number, Some;
    u8: i64::from, |raw| raw.try_into().ok();
    u32: i64::from, |raw| raw.try_into().ok();
    usize: |number| number.try_into().unwrap_or(i64::MAX), |raw| raw.try_into().ok();
    bool: i64::from, |raw| Some(raw != 0);
    Timestamp: Timestamp::as_millisecond, |raw| Timestamp::from_millisecond(raw).ok();
    Duration: |length| length.as_millis() as i64, |raw| raw.try_into().ok().map(Duration::from_millis);
    Measures: |measures| i64::from(measures.0), |raw| raw.try_into().ok().map(Measures);
    Class: |class| class as i64, |raw| Class::from_repr(raw.try_into().ok()?);
    EventType: |kind| kind as i64, |raw| EventType::from_repr(raw.try_into().ok()?);
    EventTypes: |kinds| i64::from(kinds.0), |raw| raw.try_into().ok().map(EventTypes);
}

/// Keeps enums in text columns, by their strum names.
macro_rules! words {
    ($($type:ty),*) => {$(
        impl $crate::store::sql::Bind for $type {
            fn bind_optional(value: Option<Self>, values: &mut $crate::store::sql::Values) {
                <&str as $crate::store::sql::Bind>::bind_optional(value.map(Into::into), values);
            }
        }

        impl $crate::store::sql::FromColumn for $type {
            type Raw = String;

            fn from_raw(raw: String) -> Option<Self> {
                raw.parse().ok()
            }
        }
    )*};
}

pub(super) use words;

words!(Status, Reason);
