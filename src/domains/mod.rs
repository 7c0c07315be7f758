//! Sending domains: their keys and their own names.

mod checks;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::DomainId;

pub use self::checks::{DnsFindings, awaits_records, expected, findings, keep_checking, spf_needs, without_key};
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::keyring::random_text;
use crate::message::dkim;
use crate::net::records::DkimKey;
use crate::service::Service;
use crate::store::domains::{DEFAULT_RETURN_PATH_LABEL, Domain, NewKey, Tracking};

const MAX_PER_PROJECT: usize = 1000;
/// A return path, with its token, must fit SMTP's 254 octets.
const MAX_NAME: usize = 200;
const MAX_NAME_WITH_A_LABEL: usize = 218;
/// Relays and forwarders hold mail for up to five days, and it is checked when it arrives.
const IN_TRANSIT: Duration = Duration::from_hours(7 * 24);

/// `None` leaves a setting as it is.
#[derive(Default)]
pub struct TrackingChanges {
    pub opens: Option<bool>,
    pub clicks: Option<bool>,
    /// Empty for none.
    pub subdomain: Option<String>,
}

impl TrackingChanges {
    fn applied_to(
        self,
        old: Tracking,
        service: &Service,
        name: &DomainName,
        return_path_label: &str,
    ) -> Result<Tracking> {
        const FIELD: &str = "tracking_subdomain";
        let label = match self.subdomain {
            Some(text) if text.trim().is_empty() => None,
            Some(text) => Some(label(FIELD, &text, name)?),
            None => old.label.clone(),
        };
        if let Some(label) = label.as_ref().filter(|_| label != old.label) {
            let host = format!("{label}.{name}");
            if label == return_path_label {
                return Err(Error::invalid(FIELD, "must differ from the label of the return path"));
            }
            let own = [
                Some(service.network.hostname.clone()),
                service.config.public_host(),
                service.config.spf_include.clone(),
            ];
            if own.contains(&Some(host.clone())) {
                return Err(Error::invalid(FIELD, format!("would be {host}, which is a name of this server itself")));
            }
        }
        Ok(Tracking { opens: self.opens.unwrap_or(old.opens), clicks: self.clicks.unwrap_or(old.clicks), label })
    }
}

/// One label to put before the domain. People often write the whole name, which is as clear.
fn label(field: &str, text: &str, domain: &DomainName) -> Result<String> {
    let (text, suffix) = (text.trim().trim_end_matches('.'), format!(".{domain}"));
    let mut names =
        [text.to_owned(), format!("{text}{suffix}")].into_iter().filter_map(|name| DomainName::parse(&name).ok());
    let label = names.find_map(|name| name.as_str().strip_suffix(&suffix).map(str::to_owned));
    match label.filter(|label| !label.contains(['.', '_'])) {
        Some(label) if label.len() + suffix.len() <= MAX_NAME_WITH_A_LABEL => Ok(label),
        Some(_) => {
            Err(Error::invalid(field, format!("and the domain must have at most {MAX_NAME_WITH_A_LABEL} characters")))
        }
        None => {
            Err(Error::invalid(field, format!("is {}; write one word of letters, digits and hyphens", quoted(text))))
        }
    }
}

pub async fn find(service: &Service, grant: Grant, id: DomainId) -> Result<Arc<Domain>> {
    let project = grant.may(Action::Manage)?;
    service.store.refresh_directory().await?.domain(project, id).ok_or(Error::NotFound("domain"))
}

pub async fn add(
    service: &Service,
    grant: Grant,
    name: &str,
    return_path: Option<&str>,
    tracking: TrackingChanges,
) -> Result<Arc<Domain>> {
    let project = grant.may(Action::Manage)?;
    let name = DomainName::parse(name.trim().trim_end_matches('.')).map_err(|problem| {
        Error::invalid("name", format!("is {}, which {problem}; write it like example.com", quoted(name)))
    })?;
    if name.as_str().len() > MAX_NAME {
        return Err(Error::invalid("name", format!("must have at most {MAX_NAME} characters")));
    }
    if service.store.directory().domains_of(project).len() >= MAX_PER_PROJECT {
        return Err(Error::Conflict(format!("a project can have {MAX_PER_PROJECT} domains; remove one first")));
    }
    let return_path = match return_path.filter(|text| !text.trim().is_empty()) {
        Some(text) => label("custom_return_path", text, &name)?,
        None => DEFAULT_RETURN_PATH_LABEL.to_owned(),
    };
    let tracking =
        tracking.applied_to(Tracking { opens: true, clicks: true, label: None }, service, &name, &return_path)?;
    let id = service.store.add_domain(grant.actor, project, &name, &new_key().await?, &return_path, &tracking).await?;
    find(service, grant, id.ok_or_else(|| Error::Conflict(format!("this project has the domain {name} already")))?)
        .await
}

async fn new_key() -> Result<NewKey> {
    let key = tokio::task::spawn_blocking(dkim::generate).await?.map_err(Error::ours)?;
    // A selector of its own, so that two projects or installations can send from one domain.
    let selector = format!("syn{}", &random_text()[..8]);
    Ok(NewKey { public: DkimKey { selector, public_key: key.public_key }, private_der: key.private_der })
}

pub async fn set_tracking(service: &Service, grant: Grant, id: DomainId, changes: TrackingChanges) -> Result<()> {
    let domain = find(service, grant, id).await?;
    let old =
        Tracking { opens: domain.open_tracking, clicks: domain.click_tracking, label: domain.tracking_label.clone() };
    let new = changes.applied_to(old, service, &domain.name, &domain.return_path_label)?;
    Ok(service.store.set_domain_tracking(grant.actor, &domain, &new).await?)
}

/// Adds a second key. The first signs until a check finds the second.
pub async fn rotate_dkim(service: &Service, grant: Grant, id: DomainId) -> Result<()> {
    let domain = find(service, grant, id).await?;
    if domain.next_key.is_none() {
        service.store.set_next_dkim_key(grant.actor, &domain, &new_key().await?).await?;
    }
    Ok(())
}

/// The name of the DKIM record that no longer signs, and from when no mail needs it.
pub fn retired_record(domain: &Domain) -> Option<(String, Timestamp)> {
    let (selector, retired_at) = domain.retired.as_ref()?;
    Some((format!("{selector}._domainkey.{}", domain.name), *retired_at + IN_TRANSIT))
}

/// Looks the records up now, and gives the domain as it is after that.
pub async fn check(service: &Service, grant: Grant, id: DomainId) -> Result<Arc<Domain>> {
    checks::check(service, &*find(service, grant, id).await?, Duration::ZERO).await?;
    find(service, grant, id).await
}

/// The same for a page that is only being watched, which takes no more away than the daily check would.
pub async fn check_in_passing(service: &Service, grant: Grant, id: DomainId) -> Result<Arc<Domain>> {
    checks::check(service, &*find(service, grant, id).await?, checks::GRACE).await?;
    find(service, grant, id).await
}

pub async fn remove(service: &Service, grant: Grant, id: DomainId) -> Result<()> {
    service.store.remove_domain(grant.actor, &*find(service, grant, id).await?).await?;
    Ok(())
}
