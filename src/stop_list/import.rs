//! Adds the addresses of a file. It is read through once before anything is stored, so an ambiguous or unreadable
//! file changes nothing. Entries that are there stay as they are, so an import can always be repeated.

use std::io::Seek;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use synapsea_core::address::Address;
use synapsea_core::id::ProjectId;
use synapsea_core::import::export::Exported;
use synapsea_core::import::{ImportError, Row, read};
use tokio::runtime::Handle;

use super::Upload;
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::sending::labels::check_list;
use crate::service::Service;
use crate::store::suppressions::{NewEntry, Origin, Scope};

/// The entries of one transaction. Mail waits behind it, so it is small.
const STEP: usize = 512;
const MAX_NAMED_SKIPS: usize = 1000;
const MAX_REASON: usize = 100;
const MAX_REPLY: usize = 2048;

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Imported {
    pub added: u64,
    /// Rows whose address was on the stop-list already, or higher up in the file.
    pub already_listed: u64,
    /// All the rows that could not be used.
    pub skipped_count: u64,
    /// The first 1,000 of them.
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Skipped {
    /// Counted from 1.
    pub line: u64,
    pub reason: String,
}

impl Imported {
    fn skip(&mut self, line: u64, reason: String) {
        self.skipped_count += 1;
        if self.skipped.len() < MAX_NAMED_SKIPS {
            self.skipped.push(Skipped { line, reason });
        }
    }
}

/// Once begun it runs to the end, even if its caller hangs up. Only a shutdown or a failing database stops it.
pub async fn import(service: Arc<Service>, grant: Grant, upload: Upload, column: Option<String>) -> Result<Imported> {
    let project = grant.may(Action::Manage)?;
    tokio::task::spawn_blocking(move || add_rows(&service, project, &upload, super::filled(&column))).await?
}

fn add_rows(service: &Service, project: ProjectId, upload: &Upload, column: Option<&str>) -> Result<Imported> {
    let rows = || -> Result<_> {
        (&upload.file).rewind().map_err(Error::ours)?;
        let rows = read(&upload.file, column).map_err(refusal)?;
        Ok(rows.map(|row| if service.stopping.is_cancelled() { Err(Error::Unavailable) } else { row.map_err(refusal) }))
    };
    for row in rows()? {
        row?;
    }

    let (mut imported, mut entries, now) = (Imported::default(), Vec::new(), service.clock.now());
    let mut rows = rows()?.peekable();
    while let Some(row) = rows.next() {
        match row? {
            Row::Address { line, address, exported } => match entry(project, address, exported, now) {
                Ok(entry) => entries.push(entry),
                Err(reason) => imported.skip(line, reason),
            },
            Row::Skipped { line, reason } => imported.skip(line, reason),
        }
        if entries.len() == STEP || rows.peek().is_none() {
            let added = Handle::current().block_on(service.store.suppress(&entries))?;
            imported.added += added;
            imported.already_listed += entries.len() as u64 - added;
            entries.clear();
        }
    }
    tracing::info!(%project, added = imported.added, skipped = imported.skipped_count, "imported a stop-list");
    Ok(imported)
}

fn refusal(error: ImportError) -> Error {
    match error {
        ImportError::Io(error) => Error::ours(error),
        error => Error::invalid("file", format!("was not imported: {error}")),
    }
}

/// The entry that a row asks for, or why it cannot have one. Only our own export says more than the address.
fn entry(
    project: ProjectId,
    address: Address,
    exported: Option<Box<Exported>>,
    now: Timestamp,
) -> std::result::Result<NewEntry, String> {
    if address.is_simulated() {
        return Err("the simulator's addresses are never stop-listed".into());
    }
    let Exported { origin, list, expires_at, email_id, reason, reply } = exported.map(|it| *it).unwrap_or_default();
    let scope = Scope::from(list.unwrap_or_default());
    if let Scope::List(name) = &scope {
        check_list(name).map_err(|invalid| invalid.to_string())?;
    }
    let origin = match (origin.and_then(|word| word.to_lowercase().parse().ok()), &scope) {
        (_, Scope::List(_)) => Origin::Unsubscribe,
        (Some(Origin::Unsubscribe), _) => return Err("an unsubscribe needs the name of its `list`".into()),
        (origin, _) => origin.unwrap_or(Origin::Manual),
    };
    let expires_at = expires_at.map(|text| match text.parse::<Timestamp>() {
        Ok(time) if time > now => Ok(time),
        Ok(_) => Err("the entry has lapsed".to_owned()),
        Err(_) => Err(format!("`expires_at` has {}; write a time such as 2026-04-24T10:15:32Z", quoted(&text))),
    });
    let cut = |text: String, limit| text[..text.floor_char_boundary(limit)].to_owned();
    Ok(NewEntry {
        email: email_id.and_then(|id| id.parse().ok()),
        reason: reason.map(|reason| cut(reason, MAX_REASON)),
        reply: reply.map(|reply| cut(reply, MAX_REPLY)),
        expires_at: expires_at.transpose()?,
        ..NewEntry::new(project, address, origin, scope)
    })
}
