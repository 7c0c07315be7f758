//! Sending domains, their DKIM keys and their latest DNS check.

use std::collections::HashMap;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::{DomainId, ProjectId};

use super::directory_changes::Section;
use super::sql::{Row, sql};
use super::{Database, Error, Result, Store};
use crate::net::records::CheckedRecord;

pub struct Domain {
    pub id: DomainId,
    pub project: ProjectId,
    pub name: DomainName,
    pub selector: String,
    pub public_key: String,
    pub verified: bool,
    /// It has been verified, and then lost its DKIM record.
    has_lost_its_key: bool,
    pub open_tracking: bool,
    pub click_tracking: bool,
    pub sealed_private_key: Vec<u8>,
}

impl Domain {
    /// Where its DKIM record is published.
    pub fn dkim_name(&self) -> String {
        format!("{}._domainkey.{}", self.selector, self.name)
    }

    /// If this one has never been verified: another project's domain under the same registered name, a verified one
    /// first. Whoever runs that zone would let this project send as them by publishing its DKIM record.
    pub fn rival<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        if self.verified || self.has_lost_its_key {
            return None;
        }
        let zone = psl::domain_str(self.name.as_str())?;
        let is_in_zone =
            |name: &str| name.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let rivals = all.filter(|other| other.project != self.project && is_in_zone(other.name.as_str()));
        rivals.min_by_key(|other| (!other.verified, other.id))
    }
}

pub struct LastCheck {
    pub at: Timestamp,
    pub records: Vec<CheckedRecord>,
    pub key_missing_since: Option<Timestamp>,
}

/// What decides when a domain is checked next.
pub struct CheckTimes {
    pub checked_at: Option<Timestamp>,
    pub key_missing_since: Option<Timestamp>,
}

impl Database {
    /// Of one project, or of all.
    pub async fn domains(&self, project: Option<ProjectId>) -> Result<Vec<Domain>> {
        let query = sql!(
            "SELECT id, project_id, name, selector, public_key, verified, key_missing_since, open_tracking,
                click_tracking, sealed_private_key FROM domains"
        );
        let domains = self.all(query.maybe("WHERE project_id = ?", project), |row| {
            Ok(Domain {
                id: row.read()?,
                project: row.read()?,
                name: DomainName::parse(&row.read::<String>()?).map_err(|_| Error::unreadable("a domain name"))?,
                selector: row.read()?,
                public_key: row.read()?,
                verified: row.read()?,
                has_lost_its_key: row.optional::<Timestamp>()?.is_some(),
                open_tracking: row.read()?,
                click_tracking: row.read()?,
                sealed_private_key: row.read()?,
            })
        });
        domains.await
    }
}

impl Store {
    /// `None` if the project has this domain already.
    pub async fn add_domain(
        &self,
        project: ProjectId,
        name: &DomainName,
        selector: &str,
        public_key: &str,
        private_key: &[u8],
    ) -> Result<Option<DomainId>> {
        let id = DomainId(self.database.new_id());
        let sealed = self.keyring.seal(id.0, private_key)?;
        let insert = "INSERT INTO domains (id, project_id, name, selector, public_key, sealed_private_key, verified,
            open_tracking, click_tracking) VALUES (?, ?, ?, ?, ?, ?, 0, 1, 1) ON CONFLICT (project_id, name) DO NOTHING";
        let insert = sql!(insert, id, project, name.as_str(), selector, public_key, sealed.as_slice());
        Ok(self.change_directory(project, Section::Domains, [insert]).await?.then_some(id))
    }

    pub async fn set_domain_tracking(
        &self,
        domain: &Domain,
        opens: Option<bool>,
        clicks: Option<bool>,
    ) -> Result<bool> {
        let update = "UPDATE domains SET open_tracking = COALESCE(?, open_tracking),
            click_tracking = COALESCE(?, click_tracking) WHERE id = ?";
        self.change_directory(domain.project, Section::Domains, [sql!(update, opens, clicks, domain.id)]).await
    }

    pub async fn remove_domain(&self, domain: &Domain) -> Result<bool> {
        self.change_directory(domain.project, Section::Domains, [sql!("DELETE FROM domains WHERE id = ?", domain.id)])
            .await
    }

    pub async fn record_domain_check(&self, domain: &Domain, check: &LastCheck, verified: bool) -> Result<()> {
        let update = "UPDATE domains SET checks = ?, checked_at = ?, key_missing_since = ? WHERE id = ?";
        let json = serde_json::to_string(&check.records)?;
        self.database.write(sql!(update, json, check.at, check.key_missing_since, domain.id)).await?;
        if verified == domain.verified {
            return Ok(());
        }
        let update = sql!("UPDATE domains SET verified = ? WHERE id = ?", verified, domain.id);
        self.change_directory(domain.project, Section::Domains, [update]).await?;
        if verified && domain.has_lost_its_key {
            self.hasten_mail_from(domain).await?;
        }
        Ok(())
    }

    /// Its mail may have been put off for hours while it was not verified.
    async fn hasten_mail_from(&self, domain: &Domain) -> Result<()> {
        let update = "UPDATE mail_queue SET due_at = ? WHERE project_id = ? AND attempts > 0 AND due_at > ?
            AND (SELECT sender_domain FROM emails WHERE id = email_id) = ?";
        let now = self.database.clock.now();
        self.database.write(sql!(update, now, domain.project, now, domain.name.as_str())).await?;
        self.survey_everything().await
    }

    pub async fn last_domain_check(&self, id: DomainId) -> Result<Option<LastCheck>> {
        let query = "SELECT checked_at, checks, key_missing_since FROM domains WHERE id = ? AND checks IS NOT NULL";
        let read =
            |row: &mut Row| Ok(LastCheck { at: row.read()?, records: row.json()?, key_missing_since: row.optional()? });
        self.database.first(sql!(query, id), read).await
    }

    /// Of one project's domains, or of all.
    pub async fn domain_check_times(&self, project: Option<ProjectId>) -> Result<HashMap<DomainId, CheckTimes>> {
        let query =
            sql!("SELECT id, checked_at, key_missing_since FROM domains").maybe("WHERE project_id = ?", project);
        let times = self.database.all(query, |row| {
            Ok((row.read()?, CheckTimes { checked_at: row.optional()?, key_missing_since: row.optional()? }))
        });
        Ok(times.await?.into_iter().collect())
    }
}
