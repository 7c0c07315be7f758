//! Work on the whole stop-list, for the API and the dashboard. Its memory does not grow with the list, and it writes
//! in small transactions, so that sending goes on meanwhile.

mod export;
mod import;
mod upload;

use jiff::Timestamp;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::id::ProjectId;

pub use self::export::export;
pub use self::import::{Imported, Skipped, import};
pub use self::upload::{MAX_UPLOAD, Upload};
use crate::error::{Error, Result, quoted};
use crate::service::Service;
use crate::store::suppressions::{Entry, EntryFilter, Origin};
use crate::store::{Page, Paging};

/// Conditions as a person typed them. A blank one is none.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// The start of an address, or `@` and a domain.
    pub text: Option<String>,
    pub domain: Option<String>,
    pub origin: Option<Origin>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Search {
    fn filter(&self) -> Result<EntryFilter> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since", "is later than `until`; swap them"));
        }
        let domain = |field, text: &str| match DomainName::parse(text.trim_start_matches('@')) {
            Ok(name) => Ok(name.to_string()),
            Err(problem) => Err(Error::invalid(field, format!("has {}, which {problem}", quoted(text)))),
        };
        let mut filter = EntryFilter { origin: self.origin, ..EntryFilter::default() };
        match filled(&self.text) {
            Some(text) if text.starts_with('@') => filter.domain = Some(domain("search", text)?),
            Some(text) => filter.prefix = Some(key_prefix(text)),
            None => {}
        }
        if let Some(text) = filled(&self.domain) {
            filter.domain = Some(domain("domain", text)?);
        }
        Ok(filter)
    }

    fn within(&self, paging: Paging) -> Paging {
        Paging { since: self.since, until: self.until, ..paging }
    }
}

/// Keys hold their domain in punycode, where the start of a name does not give the start of its code.
fn key_prefix(text: &str) -> String {
    match (Address::parse(text), text.rsplit_once('@')) {
        (Ok(whole), _) => whole.key(),
        (_, Some((local, domain))) if !domain.is_ascii() => format!("{}@", local.to_lowercase()),
        _ => text.to_lowercase(),
    }
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// Unsubscribes are found only by their origin.
pub async fn find(service: &Service, project: ProjectId, search: &Search, paging: Paging) -> Result<Page<Entry>> {
    Ok(service.store.suppressions(project, &search.filter()?, search.within(paging)).await?)
}

/// Removes all that [`find`] finds, and counts it. A slip must not empty the list, so it takes a domain or a time.
pub async fn remove(service: &Service, project: ProjectId, search: &Search) -> Result<u64> {
    let filter = search.filter()?;
    if filter.domain.is_none() && search.since.or(search.until).is_none() {
        return Err(Error::invalid("domain", "or a time (`since`, `until`) must say which entries to remove"));
    }
    let removed = service.store.unsuppress(project, &filter, search.since, search.until).await?;
    tracing::info!(%project, removed, domain = filter.domain, "removed stop-list entries in bulk");
    Ok(removed)
}
