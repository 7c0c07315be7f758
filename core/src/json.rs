//! Reading JSON whose fields may be missing, null or of another type than is documented.

use jiff::Timestamp;
use serde_json::Value;

pub(crate) trait Lenient {
    /// Empty unless it is a string.
    fn text(&self) -> &str;
    /// The elements of an array; anything else but null stands for itself.
    fn items(&self) -> &[Value];
    /// `other`, if this is null or an empty string.
    fn or<'a>(&'a self, other: &'a Value) -> &'a Value;
    /// A whole number, also if it is written as a string.
    fn number(&self) -> Option<i64>;
    /// RFC 3339, or seconds or milliseconds since 1970.
    fn time(&self) -> Option<Timestamp>;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        match self {
            Self::Array(items) => items,
            Self::Null => &[],
            one => std::slice::from_ref(one),
        }
    }

    fn or<'a>(&'a self, other: &'a Value) -> &'a Value {
        if self.is_null() || self == "" { other } else { self }
    }

    fn number(&self) -> Option<i64> {
        self.as_f64().map(|number| number as i64).or_else(|| self.text().parse().ok())
    }

    fn time(&self) -> Option<Timestamp> {
        match self.number() {
            Some(milliseconds @ 100_000_000_000..) => Timestamp::from_millisecond(milliseconds).ok(),
            Some(seconds) => Timestamp::from_second(seconds).ok(),
            None => self.text().parse().ok(),
        }
    }
}
