//! Works out a file's separator, header and address column from its first rows, or says why it cannot.

use std::collections::BTreeMap;
use std::io::Read;

use super::records::{Record, Records};
use super::{ImportError, is_address, shortened};

const SAMPLE_BYTES: u64 = 256 * 1024;
const SAMPLE_ROWS: usize = 500;
const MAX_TITLE_ROWS: usize = 20;
const MAX_NAMED_COLUMNS: usize = 20;

/// Headings, in the form that [`heading`] gives.
const ADDRESS_HEADINGS: &str = "email emails mail emailaddress address recipient recipientemail recipientaddress to \
                                toemail toaddress rcpt почта электроннаяпочта элпочта адрес адресэлектроннойпочты \
                                emailадрес получатель кому емейл имейл";
const SENDER_HEADINGS: [&str; 6] = ["from", "sender", "replyto", "returnpath", "отправител", "откого"];
/// Other services' exports may have a `list` too, but not beside all of these.
const EXPORT_HEADINGS: [&str; 4] = ["email", "origin", "list", "emailid"];

pub(super) struct Layout {
    pub separator: u8,
    pub column: usize,
    /// Rows above this line are titles and the header.
    pub first_line: u64,
    /// Without a heading that we know, what looks like a title may be a badly written first row.
    pub has_known_header: bool,
    /// Present in our own export only.
    pub export_headings: Option<Vec<String>>,
    /// Nothing tells what a second address in a row would mean.
    pub is_plain_list: bool,
}

impl Layout {
    pub fn of(file: impl Read, wanted: Option<&str>) -> Result<Self, ImportError> {
        let mut start = Vec::new();
        file.take(SAMPLE_BYTES).read_to_end(&mut start)?;
        let sample = Sample::best_of(&start);
        let header = sample.header(wanted);
        let headings: Vec<_> = header.into_iter().flat_map(Record::cells).map(heading).collect();
        let body = &sample.rows[sample.rows.partition_point(|row| header.is_some_and(|it| row.line <= it.line))..];

        let column = match wanted {
            _ if sample.rows.is_empty() => return Err(ImportError::NoAddresses),
            Some(wanted) => named_column(wanted, header, body)?,
            None => likeliest_column(header, &headings, body)?,
        };
        // Without a header, the list starts at the first thing that was meant as an address.
        let first_address = body.iter().find(|row| is_address(row.cell(column)) || is_misspelled(row.cell(column)));
        let has_known_header = headings.iter().any(|it| is_address_heading(it));
        let first_line = match header {
            Some(header) if has_known_header => header.line + 1,
            _ => first_address.map_or(0, |row| row.line),
        };
        let is_export = EXPORT_HEADINGS.iter().all(|name| headings.iter().any(|heading| heading == name));
        Ok(Self {
            separator: sample.separator,
            column,
            first_line,
            has_known_header,
            is_plain_list: wanted.is_none() && headings.len() < 2,
            export_headings: is_export.then_some(headings),
        })
    }
}

struct Sample {
    separator: u8,
    rows: Vec<Record>,
}

impl Sample {
    /// Splits by the separator that sets the most addresses and known headings free.
    fn best_of(start: &[u8]) -> Self {
        let split = |separator| {
            let rows = Records::new(start, separator).map_while(Result::ok).take(SAMPLE_ROWS).collect();
            Self { separator, rows }
        };
        let mut best = split(b',');
        for other in [b';', b'\t', b'|', b' '].map(split) {
            let is_split = other.rows.iter().filter(|row| row.cells().nth(1).is_some()).count() * 2 > other.rows.len();
            let is_better = match other.separator {
                // A bar may be part of an address, so a row that is not split at it passes for one.
                b'|' => is_split && other.score() >= best.score(),
                // Spaces also free the addresses in titles and quoted replies.
                b' ' => best.score() == 0 && other.addresses() > 0,
                _ => other.score() > best.score(),
            };
            if is_better {
                best = other;
            }
        }
        best
    }

    fn addresses(&self) -> usize {
        self.rows.iter().flat_map(Record::cells).filter(|cell| is_address(cell)).count()
    }

    fn score(&self) -> usize {
        let top = self.rows.iter().take(MAX_TITLE_ROWS);
        self.addresses() + top.flat_map(Record::cells).filter(|cell| is_address_heading(&heading(cell))).count()
    }

    /// The row with a heading that we know, or else the widest above the first address.
    fn header(&self, wanted: Option<&str>) -> Option<&Record> {
        let is_known = |cell: &str| is_address_heading(&heading(cell)) || wanted.is_some_and(|it| is_named(cell, it));
        let has_no_address = |row: &&Record| !row.cells().any(|cell| is_address(cell) || is_misspelled(cell));
        let width = |row: &&Record| row.cells().filter(|cell| !cell.is_empty()).count();
        let top = || self.rows.iter().take(MAX_TITLE_ROWS);
        let known = top().filter(has_no_address).filter(|row| row.cells().any(is_known));
        // Of equals, the first known one wins, since joined files repeat their header.
        known.rev().max_by_key(width).or_else(|| top().take_while(has_no_address).max_by_key(width))
    }
}

fn likeliest_column(header: Option<&Record>, headings: &[String], body: &[Record]) -> Result<usize, ImportError> {
    let mut counts = BTreeMap::<usize, usize>::new();
    for (column, _) in body.iter().flat_map(|row| row.cells().enumerate()).filter(|(_, cell)| is_address(cell)) {
        *counts.entry(column).or_default() += 1;
    }
    if counts.is_empty() {
        return headings.iter().position(|heading| is_address_heading(heading)).ok_or(ImportError::NoAddresses);
    }
    let heading_of = |column: usize| headings.get(column).map_or("", String::as_str);
    let mut columns: Vec<_> = counts.keys().copied().collect();
    columns.retain(|&column| !SENDER_HEADINGS.iter().any(|word| heading_of(column).contains(word)));
    if columns.iter().any(|&column| is_address_heading(heading_of(column))) {
        columns.retain(|&column| is_address_heading(heading_of(column)));
    } else {
        let most = columns.iter().map(|column| counts[column]).max().unwrap_or_default();
        columns.retain(|column| counts[column] * 2 >= most);
    }
    match columns[..] {
        [column] => Ok(column),
        _ => Err(ImportError::AmbiguousColumn(describe(counts.into_keys(), header))),
    }
}

fn named_column(wanted: &str, header: Option<&Record>, body: &[Record]) -> Result<usize, ImportError> {
    let width = header.into_iter().chain(body).map(|row| row.cells().count()).max().unwrap_or_default();
    let cells = header.into_iter().flat_map(Record::cells).enumerate();
    let named: Vec<_> = cells.filter(|(_, cell)| is_named(cell, wanted)).map(|(column, _)| column).collect();
    match (wanted.trim().parse::<usize>(), &named[..]) {
        (Ok(number), _) if (1..=width).contains(&number) => Ok(number - 1),
        (_, [column]) => Ok(*column),
        (_, []) => {
            Err(ImportError::NoSuchColumn { wanted: shortened(wanted).to_owned(), columns: describe(0..width, header) })
        }
        _ => Err(ImportError::AmbiguousColumn(describe(named.into_iter(), header))),
    }
}

fn describe(columns: impl Iterator<Item = usize>, header: Option<&Record>) -> Vec<String> {
    let name = |column: usize| match header.map_or("", |header| header.cell(column)) {
        name if name.is_empty() || name.contains(char::REPLACEMENT_CHARACTER) => format!("column {}", column + 1),
        name => format!("column {} ({:?})", column + 1, shortened(name)),
    };
    columns.take(MAX_NAMED_COLUMNS).map(name).collect()
}

/// Only the letters and digits, in lower case: `E-mail` and `EMAIL` are one heading.
fn heading(cell: &str) -> String {
    cell.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_address_heading(heading: &str) -> bool {
    ADDRESS_HEADINGS.split(' ').any(|known| known == heading)
}

fn is_named(cell: &str, wanted: &str) -> bool {
    cell.contains(char::is_alphabetic) && heading(cell) == heading(wanted)
}

/// One word with an @, unlike a title that mentions an address.
fn is_misspelled(cell: &str) -> bool {
    cell.contains('@') && !cell.contains(' ')
}
