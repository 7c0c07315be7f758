//! What goes into a statement and what comes out of it: integers, texts and blobs.

use std::ops::Range;

/// A NULL has a type too, since PostgreSQL fixes a statement's types when it first sees it.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

impl<'a> Value<'a> {
    pub fn is_null(self) -> bool {
        matches!(self, Self::Integer(None) | Self::Text(None) | Self::Blob(None))
    }

    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(number) = self { number } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { text } else { None }
    }

    pub fn blob(self) -> Option<&'a [u8]> {
        if let Self::Blob(bytes) = self { bytes } else { None }
    }
}

/// A list of values. Its texts share one allocation, and its blobs another.
#[derive(Default)]
pub struct Values {
    places: Vec<Place>,
    texts: String,
    blobs: Vec<u8>,
}

enum Place {
    Integer(Option<i64>),
    Text(Option<Range<usize>>),
    Blob(Option<Range<usize>>),
}

impl Values {
    /// Makes room for so many values of a usual size.
    pub fn with_capacity(count: usize) -> Self {
        Self { places: Vec::with_capacity(count), texts: String::with_capacity(16 * count), blobs: Vec::new() }
    }

    pub fn push(&mut self, value: Value<'_>) {
        self.places.push(match value {
            Value::Integer(number) => Place::Integer(number),
            Value::Text(text) => Place::Text(text.map(|text| {
                self.texts.push_str(text);
                self.texts.len() - text.len()..self.texts.len()
            })),
            Value::Blob(bytes) => Place::Blob(bytes.map(|bytes| {
                self.blobs.extend_from_slice(bytes);
                self.blobs.len() - bytes.len()..self.blobs.len()
            })),
        });
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn get(&self, index: usize) -> Value<'_> {
        match &self.places[index] {
            Place::Integer(number) => Value::Integer(*number),
            Place::Text(range) => Value::Text(range.clone().map(|range| &self.texts[range])),
            Place::Blob(range) => Value::Blob(range.clone().map(|range| &self.blobs[range])),
        }
    }
}

/// What a statement has come to.
#[derive(Default)]
pub(super) struct Rows {
    pub values: Values,
    /// Which of the values each row has.
    pub rows: Vec<Range<usize>>,
    /// How many rows of a table it has changed.
    pub changed: u64,
}

impl Rows {
    /// Makes a row of the values that have come since the last one.
    pub fn end_row(&mut self) {
        self.rows.push(self.rows.last().map_or(0, |last| last.end)..self.values.len());
    }

    /// Whether a reader of a whole table should take these before it reads more.
    pub fn are_plenty(&self) -> bool {
        self.rows.len() >= 1024 || self.values.texts.len() + self.values.blobs.len() >= 8 << 20
    }
}
