//! Adds the addresses of a file. It is read through once before anything is stored, so an ambiguous or unreadable
//! file changes nothing. Entries that are there stay as they are, so an import can always be repeated.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io::Seek;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use synapsea_core::id::ProjectId;
use synapsea_core::import::{Cause, ImportError, Listing, Row, Skip, read};
use tokio::runtime::Handle;

use super::{Upload, filled, workbook};
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::sending::labels::check_list;
use crate::service::Service;
use crate::store::suppressions::{NewEntry, Origin, Scope};

/// The entries of one transaction. Mail waits behind it, so it is small.
const STEP: usize = 512;
const MAX_NAMED_SKIPS: usize = 100_000;
const MAX_REASON: usize = 100;
const MAX_REPLY: usize = 2048;

#[derive(Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// The heading of the address column, or its number from 1, where the file leaves a doubt.
    pub column: Option<String>,
    /// The same for a workbook's sheet, by its name.
    pub sheet: Option<String>,
    /// For rows that give no known cause: `manual`, or with `list` `unsubscribe`, if it is left out.
    #[param(inline)]
    pub origin: Option<Origin>,
    /// For unsubscribes that name no list; without it they stop all list mail.
    pub list: Option<String>,
    /// Store nothing, and tell what would happen.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Imported {
    pub added: u64,
    /// Rows whose address was on the stop-list already, or higher up in the file.
    pub already_listed: u64,
    /// What the rows of both kinds were read as.
    pub origins: Origins,
    /// All the rows that could not be used, or are no ground for listing.
    pub skipped_count: u64,
    /// The first 100,000 of them.
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Origins {
    pub bounce: u64,
    pub complaint: u64,
    pub manual: u64,
    pub unsubscribe: u64,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Skipped {
    /// The row's number in a spreadsheet, from 1.
    pub line: u64,
    /// Its first 200 characters.
    pub text: String,
    #[serde(serialize_with = "in_words")]
    #[schema(value_type = String)]
    pub reason: Skip,
}

fn in_words<S: Serializer>(skip: &Skip, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_str(skip)
}

impl Imported {
    fn skip(&mut self, skipped: Skipped) {
        self.skipped_count += 1;
        if self.skipped.len() < MAX_NAMED_SKIPS {
            self.skipped.push(skipped);
        }
    }

    fn count(&mut self, origin: Origin) {
        *match origin {
            Origin::Bounce => &mut self.origins.bounce,
            Origin::Complaint => &mut self.origins.complaint,
            Origin::Manual => &mut self.origins.manual,
            Origin::Unsubscribe => &mut self.origins.unsubscribe,
        } += 1;
    }
}

/// Once begun it runs to the end, even if its caller hangs up. Only a shutdown or a failing database stops it.
pub async fn import(service: Arc<Service>, grant: Grant, upload: Upload, options: ImportOptions) -> Result<Imported> {
    let project = grant.may(Action::Manage)?;
    if let Some(list) = filled(&options.list).filter(|&list| list != "*") {
        check_list(list)?;
    }
    tokio::task::spawn_blocking(move || add_rows(&service, project, &upload, &options)).await?
}

fn add_rows(service: &Service, project: ProjectId, upload: &Upload, options: &ImportOptions) -> Result<Imported> {
    if workbook::is_one(&upload.file).map_err(Error::ours)? {
        workbook::convert(&service.config.program, &upload.file, filled(&options.sheet))?;
    }
    let rows = || -> Result<_> {
        (&upload.file).rewind().map_err(Error::ours)?;
        let rows = read(&upload.file, filled(&options.column)).map_err(refusal)?;
        Ok(rows.map(|row| if service.stopping.is_cancelled() { Err(Error::Unavailable) } else { row.map_err(refusal) }))
    };
    if !options.dry_run {
        for row in rows()? {
            row?;
        }
    }

    let (mut imported, mut entries, now) = (Imported::default(), Vec::new(), service.clock.now());
    let (mut rows, mut seen) = (rows()?.peekable(), HashSet::new());
    while let Some(row) = rows.next() {
        let Row { line, text, listing } = row?;
        match listing.and_then(|listing| entry(project, listing, options, now)) {
            Ok(entry) => {
                imported.count(entry.origin);
                entries.push(entry);
            }
            Err(reason) => imported.skip(Skipped { line, text, reason }),
        }
        if entries.len() == STEP || rows.peek().is_none() {
            let count = entries.len() as u64;
            let added = if options.dry_run {
                entries.retain(|entry| seen.insert(seen.hasher().hash_one((entry.address.key(), &entry.scope))));
                Handle::current().block_on(service.store.count_unlisted(&entries))?
            } else {
                Handle::current().block_on(service.store.suppress(&entries))?
            };
            imported.added += added;
            imported.already_listed += count - added;
            entries.clear();
        }
    }
    if !options.dry_run {
        tracing::info!(%project, added = imported.added, skipped = imported.skipped_count, "imported a stop-list");
    }
    Ok(imported)
}

fn refusal(error: ImportError) -> Error {
    match error {
        ImportError::Io(error) => Error::ours(error),
        error => Error::Import(error),
    }
}

/// The entry that a row asks for, or why it cannot have one.
fn entry(
    project: ProjectId,
    listing: Listing,
    options: &ImportOptions,
    now: Timestamp,
) -> std::result::Result<NewEntry, Skip> {
    let Listing { address, cause, list, date, reason, evidence, expires_at, email_id } = listing;
    if address.is_simulated() {
        return Err(Skip::Simulated);
    }
    let usual_list = filled(&options.list);
    let origin = match cause {
        Some(Cause::Bounce) => Origin::Bounce,
        Some(Cause::Complaint) => Origin::Complaint,
        Some(Cause::Unsubscribe) => Origin::Unsubscribe,
        Some(_) => Origin::Manual,
        None => options.origin.or(usual_list.map(|_| Origin::Unsubscribe)).unwrap_or(Origin::Manual),
    };
    let scope = match (origin, list.as_deref()) {
        (Origin::Unsubscribe, own) => Scope::from(own.or(usual_list).unwrap_or("*").to_owned()),
        (_, Some("*")) => Scope::AllLists,
        _ => Scope::All,
    };
    if let Scope::List(name) = &scope {
        check_list(name).map_err(|invalid| Skip::BadList { problem: invalid.to_string() })?;
    }
    let expires_at = expires_at.map(|text| match text.parse::<Timestamp>() {
        Ok(time) if time > now => Ok(time),
        Ok(_) => Err(Skip::Lapsed),
        Err(_) => Err(Skip::BadExpiry { text: quoted(&text) }),
    });
    let cut = |text: String, limit| text[..text.floor_char_boundary(limit)].to_owned();
    Ok(NewEntry {
        email: email_id.and_then(|id| id.parse().ok()),
        reason: reason.map(|reason| cut(reason, MAX_REASON)),
        reply: evidence.map(|evidence| cut(evidence, MAX_REPLY)),
        listed_at: date.filter(|&date| date < now),
        expires_at: expires_at.transpose()?,
        ..NewEntry::new(project, address, origin, scope)
    })
}
