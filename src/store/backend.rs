//! The two databases, and the little that is written differently for each.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

impl Backend {
    /// Cuts the items of a many-row statement into those of each run. SQLite has a text for each number of rows, so
    /// there that is a power of two, and all the texts fit its cache.
    pub(super) fn chunks<T>(self, mut items: &[T]) -> impl Iterator<Item = &[T]> {
        std::iter::from_fn(move || {
            let count = match self {
                Self::Sqlite => 1 << items.len().min(32).checked_ilog2()?,
                Self::Postgres => items.len().min(1024),
            };
            items.split_off(..count).filter(|chunk| !chunk.is_empty())
        })
    }

    /// A table that is to be read through this index. SQLite has no statistics here, and takes any range of ids to be
    /// narrow: given one, it walks the whole of a plainer index.
    pub(super) fn through(self, table: &str, index: &str) -> String {
        match self {
            Self::Sqlite => format!("{table} INDEXED BY {index}"),
            Self::Postgres => table.to_owned(),
        }
    }

    /// Goes after `INSERT` or `UPDATE`. SQLite then keeps no copies of pages to undo this one statement with, which is
    /// right where an error ends the whole transaction.
    pub(super) fn or_fail(self) -> &'static str {
        match self {
            Self::Sqlite => "OR FAIL",
            Self::Postgres => "",
        }
    }

    /// The first text of a column that holds a JSON array.
    pub(super) fn first_in_json(self, column: &str) -> String {
        match self {
            Self::Sqlite => format!("{column} ->> 0"),
            Self::Postgres => format!("CAST({column} AS json) ->> 0"),
        }
    }

    /// `IN (subquery)` for the first column of an index. Given that as a join, PostgreSQL may read the whole index.
    pub(super) fn among(self, subquery: &str) -> String {
        match self {
            Self::Sqlite => format!("IN ({subquery})"),
            Self::Postgres => format!("= ANY (ARRAY({subquery}))"),
        }
    }
}
