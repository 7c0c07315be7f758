//! CSV that no spreadsheet runs as a formula, and that reads back to the same text.

/// Without the byte order mark, Excel reads the file in the system's legacy charset.
pub fn header(headings: &[&str], separator: u8) -> String {
    format!("\u{feff}{}\r\n", headings.join(&char::from(separator).to_string()))
}

pub fn write_rows(rows: impl Iterator<Item: AsRef<[String]>>, separator: u8) -> std::io::Result<Vec<u8>> {
    let mut writer =
        csv::WriterBuilder::new().delimiter(separator).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for cells in rows {
        writer.write_record(cells.as_ref().iter().map(|cell| guarded(cell, separator)))?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// Where a spreadsheet may start a new cell inside ours: its locale may have the other separator, and then it takes no
/// notice of our quotes.
fn breaks(separator: u8) -> [char; 4] {
    [if separator == b';' { ',' } else { ';' }, '\t', '\r', '\n']
}

fn guarded(cell: &str, separator: u8) -> String {
    let guard = |piece: &str| if piece.starts_with(['=', '+', '-', '@', '\'', '"', '\t', '\r']) { "'" } else { "" };
    cell.split_inclusive(breaks(separator)).flat_map(|piece| [guard(piece), piece]).collect()
}

pub(crate) fn unguarded(cell: &str, separator: u8) -> String {
    cell.split_inclusive(breaks(separator)).map(|piece| piece.strip_prefix('\'').unwrap_or(piece)).collect()
}
