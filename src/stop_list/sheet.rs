//! Writes a workbook's sheet out as CSV, row for row, so that both are read by the same rules.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use calamine::{Data, Reader, Sheets};
use synapsea_core::import::ImportError;

use crate::error::quoted;

/// A workbook is read whole into memory.
const MAX_PACKED: u64 = 32 << 20;
const MAX_UNPACKED: u64 = 256 << 20;
/// A stray cell far to the right would make every row that wide.
const MAX_COLUMNS: u32 = 256;

pub(super) const ZIP: &[u8] = b"PK\x03\x04";

type Workbook<'a> = Sheets<io::Cursor<&'a [u8]>>;
type Result<T> = std::result::Result<T, ImportError>;

fn unreadable(cause: impl std::fmt::Display) -> ImportError {
    ImportError::UnreadableWorkbook(cause.to_string())
}

fn too_large() -> ImportError {
    ImportError::WorkbookTooLarge { packed_mb: MAX_PACKED >> 20, unpacked_mb: MAX_UNPACKED >> 20 }
}

/// Replaces the file's content. Without `sheet`, only one sheet may hold addresses.
pub(super) fn write_as_csv(mut file: &File, sheet: Option<&str>) -> Result<()> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_PACKED + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_PACKED
        || (bytes.starts_with(ZIP) && unpacks_past_the_limit(&bytes).map_err(unreadable)?)
    {
        return Err(too_large());
    }
    let csv = chosen_sheet(&bytes, sheet)?;
    file.set_len(0)?;
    file.rewind()?;
    Ok(file.write_all(&csv)?)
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
        let unknown = || ImportError::NoSuchSheet { wanted: quoted(wanted), sheets: listed(&names) };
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
        return Err(ImportError::SeveralSheets(listed(&with_addresses)));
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
