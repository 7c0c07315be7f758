//! Why a row adds nobody to the stop-list, as a value, so that it can be told in any language.

/// Each `text` is quoted from the row.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, thiserror::Error, strum::VariantNames)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Skip {
    #[error("a quote that opens here takes in the rows below; remove it")]
    OpenQuote,
    #[error("the address stands above the header")]
    AboveHeader,
    #[error("the row holds several addresses; give each its own line")]
    SeveralInRow,
    #[error("the cell holds several addresses; give each its own line")]
    SeveralInCell,
    #[error("column {column} is empty")]
    EmptyCell { column: usize },
    #[error("{text} {problem}")]
    NoAddress { text: String, problem: String },
    #[error("{text} is a passing failure, and no ground for listing")]
    PassingFailure { text: String },
    #[error("{text} is no ground for listing")]
    NoFailure { text: String },
    #[error("the simulator's addresses are never stop-listed")]
    Simulated,
    #[error("{problem}")]
    BadList { problem: String },
    #[error("the entry has lapsed")]
    Lapsed,
    #[error("`expires_at` has {text}; write a time such as 2026-04-24T10:15:32Z")]
    BadExpiry { text: String },
}
