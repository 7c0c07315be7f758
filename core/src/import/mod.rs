//! Reads addresses from a list or a table as people save them, in bounded memory.
//!
//! Below the header, every row that is not empty comes out, as an address or with the reason why it is none. Where the
//! file can be read in two ways, nothing is guessed.

pub mod export;
mod layout;
mod records;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Seek};

use self::export::{Exported, unguarded};
use self::layout::Layout;
use self::records::{Record, Records};
use crate::address::{Address, AddressError, Mailbox};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    #[error("cannot tell which to import of {}. Pass `column` with its name or number", .0.join(", "))]
    AmbiguousColumn(Vec<String>),
    #[error("there is no column {wanted:?}; pass `column` with a name or number from: {}", .columns.join(", "))]
    NoSuchColumn { wanted: String, columns: Vec<String> },
    #[error("the first rows hold no email address; send one address per line, or a table saved as CSV in UTF-8")]
    NoAddresses,
    #[error("the row at line {line} is longer than 1 MB; look for a quote that is never closed")]
    RowTooLong { line: u64 },
    #[error("cannot read the file: {0}")]
    Io(#[from] io::Error),
}

/// A row, with the line of the file that it starts on, counted from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Row {
    /// `exported` is filled only from Synapsea's own export.
    Address {
        line: u64,
        address: Address,
        exported: Option<Box<Exported>>,
    },
    Skipped {
        line: u64,
        reason: String,
    },
}

/// The rows of a file. It ends after the first error.
pub struct Rows<R> {
    records: Records<R>,
    layout: Layout,
}

/// Finds the address column from the start of the file. `column` names it instead: a heading, or a number from 1.
pub fn read<R: Read + Seek>(mut file: R, column: Option<&str>) -> Result<Rows<R>, ImportError> {
    let layout = Layout::of(&mut file, column)?;
    file.rewind()?;
    Ok(Rows { records: Records::new(file, layout.separator), layout })
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Result<Row, ImportError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.records.find_map(|record| record.map(|record| row(&record, &self.layout)).transpose())
    }
}

/// Nothing for titles and the header.
fn row(record: &Record, layout: &Layout) -> Option<Row> {
    let line = record.line;
    let skipped = |reason: String| Some(Row::Skipped { line, reason });
    let text = record.cell(layout.column);
    let plain = layout.export_headings.as_ref().map(|_| unguarded(text));
    let text = plain.as_deref().unwrap_or(text);

    if layout.export_headings.is_none() && hides_rows(record, layout) {
        return skipped(format!("a quote opened here takes in the rows up to line {}", record.last_line()));
    }
    if line < layout.first_line {
        if is_address(text) {
            return skipped("the address stands above the header".to_owned());
        } else if layout.has_known_header || !text.contains('@') {
            return None;
        }
    }
    if layout.is_plain_list && record.cells().filter(|cell| address(cell).is_ok()).count() > 1 {
        return skipped("the row holds several addresses; give each its own line".to_owned());
    }
    match address(text) {
        Ok(address) => {
            let exported = layout.export_headings.as_ref().map(|headings| Box::new(exported(record, headings)));
            Some(Row::Address { line, address, exported })
        }
        Err(_) if text.is_empty() => skipped(format!("column {} is empty", layout.column + 1)),
        Err(_) if text.contains('@') && text.contains(char::REPLACEMENT_CHARACTER) => {
            skipped("the address has letters that are not UTF-8; save the file as CSV in UTF-8".to_owned())
        }
        Err(AddressError::Several) => skipped("the cell holds several addresses; give each its own line".to_owned()),
        Err(error) => skipped(format!("{:?} {error}", shortened(text))),
    }
}

fn exported(record: &Record, headings: &[String]) -> Exported {
    let cell = |name: &str| {
        let column = headings.iter().position(|heading| heading == name)?;
        Some(unguarded(record.cell(column))).filter(|text| !text.is_empty())
    };
    Exported {
        origin: cell("origin"),
        list: cell("list"),
        expires_at: cell("expiresat"),
        email_id: cell("emailid"),
        reason: cell("reason"),
        reply: cell("reply"),
    }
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

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}
