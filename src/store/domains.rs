//! Sending domains, with their DKIM keys and their own names.

use jiff::Timestamp;
use synapsea_core::address::{DomainName, registrable_domain};
use synapsea_core::id::{DomainId, ProjectId};

use super::audit::{Actor, Change};
use super::directory_changes::Section;
use super::sql::{Sql, sql, words};
use super::{Database, Error, Result, Store};
use crate::net::records::DkimKey;

pub const DEFAULT_RETURN_PATH_LABEL: &str = "bounces";

pub struct Domain {
    pub id: DomainId,
    pub project: ProjectId,
    pub name: DomainName,
    pub key: DkimKey,
    /// It takes over once a check finds it.
    pub next_key: Option<DkimKey>,
    /// The selector that signed before this one, and until when.
    pub retired: Option<(String, Timestamp)>,
    pub return_path_label: String,
    pub tracking_label: Option<String>,
    pub tracking_dns: TrackingDns,
    pub verified: bool,
    /// It has been verified, and then lost its DKIM record.
    pub(super) has_lost_its_key: bool,
    pub open_tracking: bool,
    pub click_tracking: bool,
    pub sealed_private_key: Vec<u8>,
}

impl Domain {
    /// Where its DKIM record is published.
    pub fn dkim_name(&self) -> String {
        self.key.name_in(&self.name)
    }

    /// Of its return paths and complaint addresses.
    pub fn return_path_domain(&self) -> String {
        format!("{}.{}", self.return_path_label, self.name)
    }

    pub fn tracking_host(&self) -> Option<String> {
        self.tracking_label.as_ref().map(|label| format!("{label}.{}", self.name))
    }

    /// If this one has never been verified: another project's domain under the same registered name, a verified one
    /// first. Whoever runs that zone would let this project send as them by publishing its DKIM record.
    pub fn rival<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        if self.verified || self.has_lost_its_key {
            return None;
        }
        let zone = registrable_domain(self.name.as_str())?;
        let is_in_zone =
            |name: &str| name.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let rivals = all.filter(|other| other.project != self.project && is_in_zone(other.name.as_str()));
        rivals.min_by_key(|other| (!other.verified, other.id))
    }
}

/// Of a domain, or of one of its records.
pub fn status(is_verified: bool) -> &'static str {
    if is_verified { "verified" } else { "pending" }
}

/// How far the checks have found a tracking host ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TrackingDns {
    Pending,
    /// Its CNAME is in place, and its domain is verified.
    Pointed,
    /// It has also answered with a valid certificate.
    Secured,
}

words!(TrackingDns);

pub struct NewKey {
    pub public: DkimKey,
    pub private_der: Vec<u8>,
}

#[derive(PartialEq, Eq)]
pub struct Tracking {
    pub opens: bool,
    pub clicks: bool,
    pub label: Option<String>,
}

impl Database {
    /// Of one project, or of all.
    pub async fn domains(&self, project: Option<ProjectId>) -> Result<Vec<Domain>> {
        let query = sql!(
            "SELECT id, project_id, name, selector, public_key, next_selector, next_public_key, retired_selector,
                    retired_at, return_path_label, tracking_label, tracking_dns, verified, key_missing_since,
                    open_tracking, click_tracking, sealed_private_key FROM domains"
        );
        let domains = self.all(query.maybe("WHERE project_id = ?", project), |row| {
            Ok(Domain {
                id: row.read()?,
                project: row.read()?,
                name: DomainName::parse(&row.read::<String>()?).map_err(|_| Error::unreadable("a domain name"))?,
                key: DkimKey { selector: row.read()?, public_key: row.read()? },
                next_key: row
                    .optional()?
                    .zip(row.optional()?)
                    .map(|(selector, public_key)| DkimKey { selector, public_key }),
                retired: row.optional()?.zip(row.optional()?),
                return_path_label: row.read()?,
                tracking_label: row.optional()?,
                tracking_dns: row.read()?,
                verified: row.read()?,
                has_lost_its_key: row.optional::<Timestamp>()?.is_some(),
                open_tracking: row.read()?,
                click_tracking: row.read()?,
                sealed_private_key: row.read()?,
            })
        });
        domains.await
    }

    pub(super) async fn tracking_hosts(&self, project: Option<ProjectId>) -> Result<Vec<(ProjectId, String)>> {
        let query = sql!("SELECT project_id, name FROM tracking_hosts").maybe("WHERE project_id = ?", project);
        self.all(query, |row| Ok((row.read()?, row.read()?))).await
    }
}

impl Store {
    /// `None` if the project has this domain already.
    pub async fn add_domain(
        &self,
        by: Actor,
        project: ProjectId,
        name: &DomainName,
        key: &NewKey,
        return_path_label: &str,
        tracking: &Tracking,
    ) -> Result<Option<DomainId>> {
        let id = DomainId(self.database.new_id());
        let sealed = self.keyring.seal(id.0, &key.private_der)?;
        let insert = "INSERT INTO domains (id, project_id, name, selector, public_key, sealed_private_key, verified,
                return_path_label, open_tracking, click_tracking, tracking_label)
            VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?) ON CONFLICT (project_id, name) DO NOTHING";
        let insert =
            sql!(insert, id, project, name.as_str(), &key.public.selector, &key.public.public_key, sealed.as_slice());
        let insert =
            insert.bind(return_path_label).bind(tracking.opens).bind(tracking.clicks).bind(tracking.label.as_ref());
        let audit = self.database.audit(by, Change::DomainCreated.of(project, id, name.as_str()));
        Ok(self.change_directory(project, Section::Domains, [insert, audit]).await?.then_some(id))
    }

    pub async fn set_domain_tracking(&self, by: Actor, domain: &Domain, tracking: &Tracking) -> Result<()> {
        let (mut statements, mut fields) = (Vec::new(), Vec::new());
        for (column, new, old) in [
            ("open_tracking", tracking.opens, domain.open_tracking),
            ("click_tracking", tracking.clicks, domain.click_tracking),
        ] {
            if new != old {
                statements.push(sql!(format!("UPDATE domains SET {column} = ? WHERE id = ?"), new, domain.id));
                fields.push(column.to_owned());
            }
        }
        if tracking.label != domain.tracking_label {
            let update = "UPDATE domains SET tracking_label = ?, tracking_dns = ? WHERE id = ?";
            statements.push(sql!(update, tracking.label.as_ref(), TrackingDns::Pending, domain.id));
            fields.push("tracking_subdomain".to_owned());
        }
        if !fields.is_empty() {
            statements.push(self.audit_update(by, domain, fields));
            self.change_directory(domain.project, Section::Domains, statements).await?;
        }
        Ok(())
    }

    /// One that is waiting already stays, since it may have been published.
    pub async fn set_next_dkim_key(&self, by: Actor, domain: &Domain, key: &NewKey) -> Result<()> {
        let sealed = self.keyring.seal(domain.id.0, &key.private_der)?;
        let update = "UPDATE domains SET next_selector = ?, next_public_key = ?, sealed_next_key = ?
            WHERE id = ? AND next_selector IS NULL";
        let update = sql!(update, &key.public.selector, &key.public.public_key, sealed.as_slice(), domain.id);
        let audit = self.audit_update(by, domain, vec!["dkim".to_owned()]);
        self.change_directory(domain.project, Section::Domains, [update, audit]).await?;
        Ok(())
    }

    fn audit_update(&self, by: Actor, domain: &Domain, fields: Vec<String>) -> Sql {
        self.database
            .audit(by, Change::DomainUpdated.of(domain.project, domain.id, domain.name.as_str()).in_fields(fields))
    }

    pub async fn remove_domain(&self, by: Actor, domain: &Domain) -> Result<bool> {
        let audit = self.database.audit(by, Change::DomainDeleted.of(domain.project, domain.id, domain.name.as_str()));
        self.change_directory(
            domain.project,
            Section::Domains,
            [sql!("DELETE FROM domains WHERE id = ?", domain.id), audit],
        )
        .await
    }
}
