//! The two databases, and the little that is written differently for each.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

impl Backend {
    /// A table that is to be read through this index. SQLite has no statistics here, and takes any range of ids to be
    /// narrow: given one, it walks the whole of a plainer index.
    pub(super) fn through(self, table: &str, index: &str) -> String {
        match self {
            Self::Sqlite => format!("{table} INDEXED BY {index}"),
            Self::Postgres => table.to_owned(),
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
