//! Writes a workbook's sheet out as CSV, row for row, so that both are read by the same rules.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, Reader, Sheets};
use parking_lot::Mutex;
use synapsea_core::import::ImportError;

use crate::error::{Error, Result, quoted};

/// A workbook is read whole into memory.
const MAX_PACKED: u64 = 32 << 20;
const MAX_UNPACKED: u64 = 256 << 20;
/// A stray cell far to the right would make every row that wide.
const MAX_COLUMNS: u32 = 256;
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

const ZIP: &[u8] = b"PK\x03\x04";
const OLD_OFFICE: &[u8] = b"\xd0\xcf\x11\xe0";

type Workbook<'a> = Sheets<io::Cursor<&'a [u8]>>;

pub(super) fn is_one(mut file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(4).read_to_end(&mut start)?;
    Ok(start == ZIP || start == OLD_OFFICE)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Import(ImportError::UnreadableWorkbook(cause.to_string()))
}

fn too_large() -> Error {
    Error::Import(ImportError::WorkbookTooLarge { packed_mb: MAX_PACKED >> 20, unpacked_mb: MAX_UNPACKED >> 20 })
}

/// Replaces the file's content. Without `sheet`, only one sheet may hold addresses.
pub(super) fn convert(mut file: &File, sheet: Option<&str>) -> Result<()> {
    let _turn = ONE_AT_A_TIME.lock();
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| BufReader::new(file).take(MAX_PACKED + 1).read_to_end(&mut bytes))
        .map_err(Error::ours)?;
    if bytes.len() as u64 > MAX_PACKED
        || (bytes.starts_with(ZIP) && unpacks_past_the_limit(&bytes).map_err(unreadable)?)
    {
        return Err(too_large());
    }
    let csv =
        catch_unwind(AssertUnwindSafe(|| chosen_sheet(&bytes, sheet))).map_err(|_| unreadable("it is damaged"))??;
    file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(&csv)).map_err(Error::ours)
}

/// The sizes that an archive states may be false.
fn unpacks_past_the_limit(bytes: &[u8]) -> io::Result<bool> {
    let (mut archive, mut size) = (zip::ZipArchive::new(io::Cursor::new(bytes))?, 0);
    for index in 0..archive.len() {
        size += io::copy(&mut archive.by_index(index)?.take(MAX_UNPACKED + 1 - size), &mut io::sink())?;
        if size > MAX_UNPACKED {
            return Ok(true);
        }
    }
    Ok(false)
}

fn chosen_sheet(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<u8>> {
    let mut workbook = calamine::open_workbook_auto_from_rs(io::Cursor::new(bytes)).map_err(unreadable)?;
    let names = workbook.sheet_names();
    let listed = |names: &[String]| names.iter().take(20).map(|name| quoted(name)).collect();
    if let Some(wanted) = wanted {
        let name = names.iter().find(|name| name.trim().to_lowercase() == wanted.to_lowercase());
        let unknown = || Error::Import(ImportError::NoSuchSheet { wanted: quoted(wanted), sheets: listed(&names) });
        return as_csv(&mut workbook, name.ok_or_else(unknown)?);
    }
    let (mut found, mut with_addresses) = (Vec::new(), Vec::new());
    for name in names {
        let csv = as_csv(&mut workbook, &name)?;
        if csv.contains(&b'@') {
            found = csv;
            with_addresses.push(name);
        }
    }
    if with_addresses.len() > 1 {
        return Err(Error::Import(ImportError::SeveralSheets(listed(&with_addresses))));
    }
    Ok(found)
}

fn as_csv(workbook: &mut Workbook<'_>, name: &str) -> Result<Vec<u8>> {
    let mut table = Table { csv: "\u{feff}".into(), row: 0, column: 0 };
    if let Sheets::Xlsx(workbook) = workbook {
        // Cell by cell, since a sheet's range takes memory for every empty cell inside it.
        let mut cells = match workbook.worksheet_cells_reader(name) {
            Err(calamine::XlsxError::NotAWorksheet(_)) => return Ok(Vec::new()),
            cells => cells.map_err(unreadable)?,
        };
        while let Some(cell) = cells.next_cell().map_err(unreadable)? {
            table.put(cell.get_position(), &cell.get_value().clone().into())?;
        }
    } else {
        let range = workbook.worksheet_range(name).map_err(unreadable)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            table.put((top + row as u32, left + column as u32), value)?;
        }
    }
    Ok(table.csv)
}

struct Table {
    csv: Vec<u8>,
    /// Where the next byte goes.
    row: u32,
    column: u32,
}

impl Table {
    fn put(&mut self, (row, column): (u32, u32), value: &Data) -> Result<()> {
        if *value == Data::Empty || column >= MAX_COLUMNS {
            return Ok(());
        }
        if row > self.row {
            self.csv.extend(std::iter::repeat_n(b'\n', (row - self.row) as usize));
            (self.row, self.column) = (row, 0);
        }
        let text = match value {
            Data::DateTime(time) => {
                let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
            other => other.to_string().replace(['\r', '\n'], " ").replace('"', "\"\""),
        };
        self.csv.extend(std::iter::repeat_n(b',', column.saturating_sub(self.column) as usize));
        self.csv.extend(format!("\"{text}\"").bytes());
        self.column = column;
        if self.csv.len() as u64 > MAX_UNPACKED { Err(too_large()) } else { Ok(()) }
    }
}
