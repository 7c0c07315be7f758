//! The non-empty rows of a CSV file with the numbers that a spreadsheet gives them, none longer than a megabyte.

use std::io::{self, Read};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::ImportError;
use crate::charset;

const MAX_ROW: u64 = 1024 * 1024;
const MAX_SHOWN: usize = 200;

pub(super) struct Record {
    pub line: u64,
    cells: csv::StringRecord,
}

impl Record {
    /// Without the spaces and invisible marks that pasting leaves around a value.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{1a}');
        self.cells.iter().map(move |cell| cell.trim_matches(is_padding))
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells().nth(column).unwrap_or_default()
    }

    /// The cells that are not empty.
    pub fn width(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub fn text(&self, separator: u8) -> String {
        let separator = char::from(separator);
        let cells = self.cells().flat_map(|cell| cell.chars().chain([separator]));
        cells.take(MAX_SHOWN).collect::<String>().trim_end_matches(separator).to_owned()
    }
}

/// The file's charset, unless it has a byte order mark. Its first letter that is not ASCII may be anywhere.
pub(super) fn encoding_of(mut file: impl Read) -> io::Result<&'static Encoding> {
    let (mut sample, mut block) = (Vec::new(), Vec::new());
    while sample.len() < charset::SAMPLE && file.by_ref().take(16 * 1024).read_to_end(&mut block)? > 0 {
        sample.extend(block.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()).flatten());
        block.clear();
    }
    Ok(charset::detect(&sample))
}

type Text<R> = io::Chain<LineFeeds<DecodeReaderBytes<R, Vec<u8>>>, &'static [u8]>;

pub(super) struct Records<R> {
    reader: csv::Reader<io::Take<Text<R>>>,
    /// Those that began inside a cell, and so are no rows.
    inner_lines: u64,
    has_failed: bool,
}

impl<R: Read> Records<R> {
    pub fn new(file: R, encoding: &'static Encoding, separator: u8) -> Self {
        let inner = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(file);
        let text = LineFeeds { inner, after_return: false }.chain(&b"\n"[..]);
        let reader =
            csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.take(0));
        Self { reader, inner_lines: 0, has_failed: false }
    }

    fn read(&mut self) -> Result<Option<Record>, ImportError> {
        let earliest = self.reader.position().line();
        let mut cells = csv::ByteRecord::new();
        self.reader.get_mut().set_limit(MAX_ROW);
        let is_found = self.reader.read_byte_record(&mut cells).map_err(io::Error::from)?;
        // The reader's own position of a row lies before the empty lines above it, so count back from its end.
        let breaks = cells.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let line = self.reader.position().line().saturating_sub(breaks + 1).max(earliest) - self.inner_lines;
        self.inner_lines += breaks;
        if self.reader.get_ref().limit() == 0 {
            return Err(ImportError::RowTooLong { line });
        }
        Ok(is_found.then(|| Record { line, cells: csv::StringRecord::from_byte_record_lossy(cells) }))
    }
}

impl<R: Read> Iterator for Records<R> {
    type Item = Result<Record, ImportError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.has_failed {
            let record = self.read().transpose()?;
            self.has_failed = record.is_err();
            if !record.as_ref().is_ok_and(|record| record.cells().all(str::is_empty)) {
                return Some(record);
            }
        }
        None
    }
}

/// Turns CRLF and a lone CR into LF, the only line end that the CSV reader counts reliably.
struct LineFeeds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.inner.read(buffer)?;
            let mut kept = 0;
            for index in 0..length {
                let byte = buffer[index];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
