//! Reads addresses from a list or a table as people save them, in bounded memory.
//!
//! Below the header, every row that is not empty comes out, as an address or with the reason why it is none. Where the
//! file can be read in two ways, nothing is guessed.

mod cause;
mod columns;
mod date;
mod layout;
mod records;
mod skip;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Seek};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::cause::Cause;
use self::columns::Column;
use self::layout::Layout;
use self::records::{Record, Records, encoding_of};
pub use self::skip::Skip;
use crate::address::{Address, AddressError, Mailbox};
use crate::spreadsheet::unguarded;
use crate::text::quoted;

/// Of Synapsea's own export, which reads back to the same entries.
pub const EXPORT_HEADINGS: [&str; 8] =
    ["email", "origin", "list", "created_at", "expires_at", "email_id", "reason", "reply"];

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    #[error("cannot tell which to import of {}. Pass `column` with its name or number", .0.join(", "))]
    AmbiguousColumn(Vec<String>),
    #[error("there is no column {wanted}; pass `column` with a name or number from: {}", .columns.join(", "))]
    NoSuchColumn { wanted: String, columns: Vec<String> },
    #[error("the first rows hold no email address; send one address per line, a table as CSV, or a workbook")]
    NoAddresses,
    #[error("row {line} is longer than 1 MB; look for a quote that is never closed")]
    RowTooLong { line: u64 },
    #[error("several sheets hold addresses: {}. Pass `sheet` with one", .0.join(", "))]
    SeveralSheets(Vec<String>),
    #[error("there is no sheet {wanted}; pass `sheet` with one of {}", .sheets.join(", "))]
    NoSuchSheet { wanted: String, sheets: Vec<String> },
    #[error("it is no workbook that can be read ({0}); remove its password, or save it as CSV")]
    UnreadableWorkbook(String),
    #[error("a workbook may have {packed_mb} MB, and {unpacked_mb} MB unpacked; save it as CSV")]
    WorkbookTooLarge { packed_mb: u64, unpacked_mb: u64 },
    #[error("cannot read the file: {0}")]
    #[serde(skip)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// Its number in a spreadsheet, from 1.
    pub line: u64,
    /// The start of it.
    pub text: String,
    /// Or why it asks for no listing.
    pub listing: Result<Listing, Skip>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    pub address: Address,
    /// `None` if the row does not say, or says so in unknown words.
    pub cause: Option<Cause>,
    pub list: Option<String>,
    pub date: Option<Timestamp>,
    pub reason: Option<String>,
    /// The row's own words on the cause.
    pub evidence: Option<String>,
    pub expires_at: Option<String>,
    /// It comes only from Synapsea's own export.
    pub email_id: Option<String>,
}

/// The rows of a file. It ends after the first error.
pub struct Rows<R> {
    records: Records<R>,
    layout: Layout,
}

/// Finds the address column from the start of the file. `column` names it instead: a heading, or a number from 1.
pub fn read<R: Read + Seek>(mut file: R, column: Option<&str>) -> Result<Rows<R>, ImportError> {
    let encoding = encoding_of(&mut file)?;
    file.rewind()?;
    let layout = Layout::of(&mut file, encoding, column)?;
    file.rewind()?;
    Ok(Rows { records: Records::new(file, encoding, layout.separator), layout })
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Result<Row, ImportError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.records.find_map(|record| record.map(|record| row(&record, &self.layout)).transpose())
    }
}

/// Nothing for titles and the header.
fn row(record: &Record, layout: &Layout) -> Option<Row> {
    let text = record.cell(layout.column);
    let hides_rows = layout.export_headings.is_none() && hides_rows(record, layout);
    let is_above = record.line < layout.first_line;
    let listing = if hides_rows {
        Err(Skip::OpenQuote)
    } else if is_above && is_address(text) {
        Err(Skip::AboveHeader)
    } else if is_above && (layout.has_known_header || !text.contains('@')) {
        return None;
    } else if layout.is_plain_list && record.cells().filter(|cell| is_address(cell)).count() > 1 {
        Err(Skip::SeveralInRow)
    } else if let Some(headings) = &layout.export_headings {
        exported(record, layout, headings)
    } else {
        listing(record, layout)
    };
    Some(Row { line: record.line, text: record.text(layout.separator), listing })
}

fn address_of_row(text: &str, layout: &Layout) -> Result<Address, Skip> {
    address(text).map_err(|error| match error {
        _ if text.is_empty() => Skip::EmptyCell { column: layout.column + 1 },
        AddressError::Several => Skip::SeveralInCell,
        error => Skip::NoAddress { text: quoted(text), problem: error.to_string() },
    })
}

fn listing(record: &Record, layout: &Layout) -> Result<Listing, Skip> {
    let address = address_of_row(record.cell(layout.column), layout)?;
    let filled = |wanted: Column| -> Vec<&str> {
        let cells = record.cells().zip(&layout.columns);
        cells.filter(|&(cell, &column)| column == wanted && !cell.is_empty()).map(|(cell, _)| cell).collect()
    };
    let (mut labels, notes, dates) = (filled(Column::Cause), filled(Column::Note), filled(Column::Date));
    // With no headings, what follows the address may tell the cause.
    let rest = record.cells().skip(layout.column + 1).take(8).collect::<Vec<_>>();
    let sentence = rest.join(" ");
    if layout.columns.is_empty() {
        labels = if layout.separator == b' ' { vec![&sentence] } else { rest };
    }
    let (cause, reason) = cause::of(&labels, &notes);
    let date = dates.iter().find_map(|text| date::parse(text));

    labels.retain(|label| !label.is_empty() && (cause.is_some() || !layout.columns.is_empty()));
    let unread_date = dates.first().filter(|_| date.is_none());
    let evidence = labels.iter().chain(&notes).chain(unread_date).copied().collect::<Vec<_>>().join("; ");
    // Only bounces lapse. Beside any other row, the column is about something else.
    let expiry = filled(Column::Expiry).first().copied().filter(|_| cause == Some(Cause::Bounce));
    match cause {
        Some(Cause::PassingFailure) => Err(Skip::PassingFailure { text: quoted(&evidence) }),
        Some(Cause::NoFailure) => Err(Skip::NoFailure { text: quoted(&evidence) }),
        _ => Ok(Listing {
            address,
            cause,
            list: filled(Column::List).first().map(|&list| list.to_owned()),
            date,
            reason: reason.map(|reason| reason.to_string()),
            evidence: Some(evidence).filter(|text| !text.is_empty()),
            expires_at: expiry.map(|text| date::parse(text).map_or(text.into(), |at| at.to_string())),
            email_id: None,
        }),
    }
}

/// Our own entries were judged when they were made.
fn exported(record: &Record, layout: &Layout, headings: &[String]) -> Result<Listing, Skip> {
    let cell = |name: &str| {
        let column = headings.iter().position(|heading| heading == name)?;
        Some(unguarded(record.cell(column), layout.separator)).filter(|text| !text.is_empty())
    };
    Ok(Listing {
        address: address_of_row(&unguarded(record.cell(layout.column), layout.separator), layout)?,
        cause: cell("origin").and_then(|origin| cause::of(&[&origin], &[]).0),
        list: cell("list"),
        date: cell("createdat").and_then(|text| date::parse(&text)),
        reason: cell("reason"),
        evidence: cell("reply"),
        expires_at: cell("expiresat"),
        email_id: cell("emailid"),
    })
}

/// Whether a cell's later lines look like rows, as they do after a stray quote.
fn hides_rows(record: &Record, layout: &Layout) -> bool {
    let mut later_lines = record.cells().flat_map(|cell| cell.lines().skip(1));
    later_lines.any(|line| line.split(char::from(layout.separator)).nth(layout.column).is_some_and(is_address))
}

fn address(cell: &str) -> Result<Address, AddressError> {
    let unwrapped = ['\'', '"'].into_iter().find_map(|quote| cell.strip_prefix(quote)?.strip_suffix(quote));
    let text = unwrapped.unwrap_or(cell);
    Mailbox::parse(text.strip_prefix("mailto:").unwrap_or(text)).map(|mailbox| mailbox.address)
}

fn is_address(cell: &str) -> bool {
    address(cell).is_ok()
}
