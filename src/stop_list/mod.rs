//! Work on the whole stop-list, for the API and the dashboard. Its memory does not grow with the list, and it writes
//! in small transactions, so that sending goes on meanwhile.

mod export;
mod import;
mod sheet;
mod upload;
pub mod workbook;

use jiff::Timestamp;
use synapsea_core::address::{Address, DomainName};

pub use self::export::{Separator, export};
pub use self::import::{ImportOptions, Imported, Origins, Skipped, import};
pub use self::upload::Upload;
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::sending::labels::check_list;
use crate::service::Service;
use crate::store::suppressions::{Entry, EntryFilter, NewEntry, Origin, Scope};
use crate::store::{Page, Paging};

pub const SIMULATED: &str = "is one of the simulator's addresses, which are never stop-listed";

/// Conditions as a person typed them. A blank one is none.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// The start of an address, or `@` and a domain.
    pub text: Option<String>,
    /// `anna.ru` then finds both the domain and the start of an address, and nothing typed is an error.
    pub is_loose: bool,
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
            Some(text) if self.is_loose => {
                (filter.prefix, filter.or_domain) = (Some(key_prefix(text)), domain("search", text).ok());
            }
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
pub async fn find(service: &Service, grant: Grant, search: &Search, paging: Paging) -> Result<Page<Entry>> {
    let project = grant.may(Action::Manage)?;
    Ok(service.store.suppressions(project, &search.filter()?, search.within(paging)).await?)
}

/// The same with the unsubscribes among them, for those who help people.
pub async fn find_all(service: &Service, grant: Grant, search: &Search, paging: Paging) -> Result<Page<Entry>> {
    let filter = EntryFilter { with_unsubscribes: true, ..search.filter()? };
    Ok(service.store.suppressions(grant.may(Action::Assist)?, &filter, search.within(paging)).await?)
}

/// Stops all mail to the address. `false` if that was so already.
pub async fn add(service: &Service, grant: Grant, address: Address) -> Result<bool> {
    let project = grant.may(Action::Manage)?;
    if address.is_simulated() {
        return Err(Error::invalid("email", SIMULATED));
    }
    Ok(service.store.suppress(&[NewEntry::new(project, address, Origin::Manual, Scope::All)]).await? > 0)
}

/// `list` is a name, or `*` for all list mail.
pub async fn unsubscribe(service: &Service, grant: Grant, address: Address, list: String) -> Result<Entry> {
    let project = grant.may(Action::Manage)?;
    if address.is_simulated() {
        return Err(Error::invalid("email", SIMULATED));
    }
    if list != "*" {
        check_list(&list)?;
    }
    let scope = Scope::from(list);
    let filter = EntryFilter { scope: Some(scope.clone()), with_unsubscribes: true, ..EntryFilter::of(&address) };
    service.store.suppress(&[NewEntry::new(project, address, Origin::Unsubscribe, scope)]).await?;
    service.store.suppressions(project, &filter, Paging::newest(1)).await?.items.pop().ok_or(Error::Overtaken)
}

/// Removes the entries of the one address that `filter` names, and counts them.
pub async fn lift(service: &Service, grant: Grant, filter: &EntryFilter) -> Result<u64> {
    Ok(service.store.unsuppress(grant.actor, grant.may(Action::Assist)?, filter, None, None).await?)
}

/// Removes all that [`find`] finds, and counts it. A slip must not empty the list, so it takes a domain or a time.
pub async fn remove(service: &Service, grant: Grant, search: &Search) -> Result<u64> {
    let (project, filter) = (grant.may(Action::Manage)?, search.filter()?);
    if filter.domain.is_none() && search.since.or(search.until).is_none() {
        return Err(Error::invalid("domain", "or a time (`since`, `until`) must say which entries to remove"));
    }
    let removed = service.store.unsuppress(grant.actor, project, &filter, search.since, search.until).await?;
    tracing::info!(%project, removed, domain = filter.domain, "removed stop-list entries in bulk");
    Ok(removed)
}
