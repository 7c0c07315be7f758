//! Works out a file's separator, header and address column from its first rows, or says why it cannot.

use std::collections::BTreeMap;
use std::io::Read;

use encoding_rs::Encoding;

use super::columns::{Column, heading, is_address_heading, is_sender_heading};
use super::records::{Record, Records};
use super::{ImportError, is_address};
use crate::text::quoted;

const SAMPLE_BYTES: u64 = 256 * 1024;
const SAMPLE_ROWS: usize = 500;
const MAX_TITLE_ROWS: usize = 20;
const MAX_NAMED_COLUMNS: usize = 20;

/// Other services' exports may have a `list` too, but not beside all of these.
const EXPORT_HEADINGS: [&str; 4] = ["email", "origin", "list", "emailid"];

pub(super) struct Layout {
    pub separator: u8,
    pub column: usize,
    /// Rows above this line are titles and the header.
    pub first_line: u64,
    /// Without a heading that we know, what looks like a title may be a badly written first row.
    pub has_known_header: bool,
    /// Empty without a header.
    pub columns: Vec<Column>,
    /// Present in our own export only.
    pub export_headings: Option<Vec<String>>,
    /// Nothing tells what a second address in a row would mean.
    pub is_plain_list: bool,
}

impl Layout {
    pub fn of(file: impl Read, encoding: &'static Encoding, wanted: Option<&str>) -> Result<Self, ImportError> {
        let mut start = Vec::new();
        file.take(SAMPLE_BYTES).read_to_end(&mut start)?;
        let sample = Sample::best_of(&start, encoding);
        let header = sample.header(wanted);
        let headings: Vec<_> = header.into_iter().flat_map(Record::cells).map(heading).collect();
        let body = &sample.rows[sample.rows.partition_point(|row| header.is_some_and(|it| row.line <= it.line))..];

        let column = match wanted {
            _ if sample.rows.is_empty() => return Err(ImportError::NoAddresses),
            Some(wanted) => named_column(wanted, header, body)?,
            None => likeliest_column(header, &headings, body)?,
        };
        let has_known_header = headings.iter().any(|it| is_address_heading(it));
        // Unknown words are headings only if they stand over several columns, the addresses' among them.
        let header = header.filter(|row| has_known_header || (row.width() > 1 && !row.cell(column).is_empty()));
        // Without a header, the list starts at the first row that is no title.
        let is_data = |row: &&Record| {
            let cell = row.cell(column);
            is_address(cell) || is_misspelled(cell) || (cell.is_empty() && row.width() > 1)
        };
        let first_line = match header {
            Some(header) => header.line + 1,
            None => sample.rows.iter().find(is_data).map_or(0, |row| row.line),
        };
        let kind =
            |(index, heading): (usize, &String)| if index == column { Column::Other } else { Column::named(heading) };
        let columns = if header.is_some() { headings.iter().enumerate().map(kind).collect() } else { Vec::new() };
        let is_export = EXPORT_HEADINGS.iter().all(|name| headings.iter().any(|heading| heading == name));
        Ok(Self {
            separator: sample.separator,
            column,
            first_line,
            has_known_header,
            columns,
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
    fn best_of(start: &[u8], encoding: &'static Encoding) -> Self {
        let split = |separator| {
            let rows = Records::new(start, encoding, separator).map_while(Result::ok).take(SAMPLE_ROWS).collect();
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
        let has_no_address = |row: &&Record| !row.cells().any(|cell| is_address(cell) || is_one_word_with(cell, '@'));
        let top = || self.rows.iter().take(MAX_TITLE_ROWS);
        let known = top().filter(has_no_address).filter(|row| row.cells().any(is_known));
        let unknown = top().take_while(has_no_address).filter(|row| !row.cells().any(is_misspelled));
        // Of equals the first wins, since joined files repeat their header, and a bad row looks like one.
        let narrowness = |row: &&Record| std::cmp::Reverse(row.width());
        known.min_by_key(narrowness).or_else(|| unknown.min_by_key(narrowness))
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
    columns.retain(|&column| !is_sender_heading(heading_of(column)));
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
        (_, []) => Err(ImportError::NoSuchColumn { wanted: quoted(wanted), columns: describe(0..width, header) }),
        _ => Err(ImportError::AmbiguousColumn(describe(named.into_iter(), header))),
    }
}

fn describe(columns: impl Iterator<Item = usize>, header: Option<&Record>) -> Vec<String> {
    let name = |column: usize| match header.map_or("", |header| header.cell(column)) {
        "" => format!("column {}", column + 1),
        name => format!("column {} ({})", column + 1, quoted(name)),
    };
    columns.take(MAX_NAMED_COLUMNS).map(name).collect()
}

fn is_named(cell: &str, wanted: &str) -> bool {
    cell.contains(char::is_alphabetic) && heading(cell) == heading(wanted)
}

/// `anna@gmail` or `anna.gmail.com`, unlike a title that mentions an address, or the heading `user.email`.
fn is_misspelled(cell: &str) -> bool {
    let is_dotted = is_one_word_with(cell.trim_end_matches('.'), '.') && cell.contains(char::is_alphabetic);
    is_one_word_with(cell, '@') || (is_dotted && !cell.to_lowercase().ends_with("mail"))
}

fn is_one_word_with(cell: &str, sign: char) -> bool {
    cell.contains(sign) && !cell.contains(' ')
}
