//! Statements that run unchanged on SQLite and PostgreSQL.
//!
//! Every value is an integer, a text or a blob, and is always bound, never spliced in. Placeholders are written `?`:
//! SQLite looks a numbered one up in a list, which makes a many-row statement quadratic.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::{
    AuditId, DomainId, EmailId, EndpointId, EventId, InvitationId, KeyId, MemberId, ProjectId, RecipientId, ReportId,
    SuppressionId, TemplateId, VersionId,
};
use synapsea_core::measure::Measures;
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

pub use super::values::Values;
use super::values::{Rows, Value};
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

pub struct Sql {
    pub(super) text: String,
    pub(super) values: Values,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Single,
    /// The first values stand for `{rows}`.
    Rows {
        columns: usize,
        count: usize,
    },
    /// Any number of statements that take no values. They are not prepared.
    Script,
}

impl Sql {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Values::default(), shape: Shape::Single }
    }

    pub(super) fn script(text: impl Into<String>) -> Self {
        Self { shape: Shape::Script, ..Self::new(text) }
    }

    /// `{rows}` in `template` is a table with a row for each item, of which there must be one at least. It comes before
    /// any placeholder. `WITH v (a, b) AS ({rows})` names its columns.
    pub fn rows<T>(template: &str, items: &[T], bind: impl Fn(&T, &mut Values)) -> Self {
        let mut values = Values::with_capacity(8 * items.len());
        for item in items {
            bind(item, &mut values);
        }
        let shape = Shape::Rows { columns: values.len() / items.len().max(1), count: items.len() };
        Self { text: template.into(), values, shape }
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
}

impl Rows {
    pub fn map<T>(&self, mut map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        self.rows.iter().map(|unread| map(&mut Row { values: &self.values, unread: unread.clone() })).collect()
    }
}

/// A result row, read from left to right.
pub struct Row<'a> {
    values: &'a Values,
    unread: Range<usize>,
}

impl<'a> Row<'a> {
    fn next(&mut self) -> Result<Value<'a>> {
        Ok(self.values.get(self.unread.next().ok_or_else(|| Error::unreadable("a missing column"))?))
    }

    pub fn read<T: FromColumn>(&mut self) -> Result<T> {
        self.optional()?.ok_or_else(|| Error::unreadable("a NULL"))
    }

    pub fn optional<T: FromColumn>(&mut self) -> Result<Option<T>> {
        match self.next()? {
            value if value.is_null() => Ok(None),
            value => T::from_value(value).map(Some).ok_or_else(|| Error::unreadable(std::any::type_name::<T>())),
        }
    }

    /// From the two columns `email_id` and `position`.
    pub fn recipient(&mut self) -> Result<RecipientId> {
        Ok(RecipientId { email: self.read()?, position: self.read()? })
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(self.next()?.text().ok_or_else(|| Error::unreadable("JSON"))?)?)
    }

    /// The default stands for NULL.
    pub fn json_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self.next()?.text().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }
}

/// A type that is kept in a column.
pub trait FromColumn: Sized {
    fn from_value(value: Value<'_>) -> Option<Self>;
}

pub trait Bind: Sized {
    /// Binds the value, or a NULL of its type.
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

impl Bind for &str {
    fn bind_optional(text: Option<Self>, values: &mut Values) {
        // PostgreSQL has no NUL in text.
        let text = text.map(|text| match memchr::memchr(0, text.as_bytes()) {
            Some(_) => Cow::Owned(text.replace('\0', "\u{fffd}")),
            None => Cow::Borrowed(text),
        });
        values.push(Value::Text(text.as_deref()));
    }
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Bind for $type {
            fn bind_optional(text: Option<Self>, values: &mut Values) {
                <&str>::bind_optional(text.as_ref().map(|text| &text[..]), values);
            }
        }
    )*};
}

texts!(String, &String, &Arc<str>);

impl Bind for &[u8] {
    fn bind_optional(bytes: Option<Self>, values: &mut Values) {
        values.push(Value::Blob(bytes));
    }
}

macro_rules! stored_as_they_are {
    ($($type:ty: $kind:ident),*) => {$(
        impl FromColumn for $type {
            fn from_value(value: Value<'_>) -> Option<Self> {
                value.$kind().map(Self::from)
            }
        }
    )*};
}

stored_as_they_are!(String: text, Arc<str>: text, Vec<u8>: blob);

macro_rules! integers {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Bind for $type {
            fn bind_optional(value: Option<Self>, values: &mut Values) {
                values.push(Value::Integer(value.map($to)));
            }
        }

        impl FromColumn for $type {
            fn from_value(value: Value<'_>) -> Option<Self> {
                value.integer().and_then($from)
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
            fn from_value(value: $crate::store::values::Value<'_>) -> Option<Self> {
                value.text()?.parse().ok()
            }
        }
    )*};
}

pub(super) use words;

words!(Status, Reason);
