//! Synapsea's own export: CSV that no spreadsheet runs as a formula, and that reads back to the same text.

pub const HEADER: &str = "email,origin,list,created_at,expires_at,email_id,reason,reply\r\n";

/// What a row of an export says beside its address. An empty cell is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Exported {
    pub origin: Option<String>,
    pub list: Option<String>,
    pub expires_at: Option<String>,
    pub email_id: Option<String>,
    pub reason: Option<String>,
    pub reply: Option<String>,
}

/// Each row has its cells in the order of [`HEADER`].
pub fn write_rows(rows: impl Iterator<Item = [String; 8]>) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for cells in rows {
        writer.write_record(cells.map(|cell| guarded(&cell)))?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// Where a spreadsheet may start a new cell inside ours: in many locales it splits at semicolons, and then it takes
/// no notice of our quotes.
const BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

fn guarded(cell: &str) -> String {
    let guard = |piece: &str| if piece.starts_with(['=', '+', '-', '@', '\'', '"', '\t', '\r']) { "'" } else { "" };
    cell.split_inclusive(BREAKS).flat_map(|piece| [guard(piece), piece]).collect()
}

pub(super) fn unguarded(cell: &str) -> String {
    cell.split_inclusive(BREAKS).map(|piece| piece.strip_prefix('\'').unwrap_or(piece)).collect()
}
