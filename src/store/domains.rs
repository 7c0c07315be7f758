//! Sending domains, their DKIM keys and their latest DNS check.

use std::collections::HashMap;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::event::{EventType, StateChange};
use synapsea_core::id::{DomainId, ProjectId};

use super::audit::{Actor, Change};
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

/// Of a domain, or of one of its records.
pub fn status(is_verified: bool) -> &'static str {
    if is_verified { "verified" } else { "pending" }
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
        by: Actor,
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
        let audit = self.database.audit(by, Change::DomainCreated.of(project, id, name.as_str()));
        Ok(self.change_directory(project, Section::Domains, [insert, audit]).await?.then_some(id))
    }

    pub async fn set_domain_tracking(
        &self,
        by: Actor,
        domain: &Domain,
        opens: Option<bool>,
        clicks: Option<bool>,
    ) -> Result<()> {
        let settings =
            [("open_tracking", opens, domain.open_tracking), ("click_tracking", clicks, domain.click_tracking)];
        let changed = settings.into_iter().filter(|&(_, new, old)| new == Some(!old));
        let fields: Vec<String> = changed.map(|(name, ..)| name.to_owned()).collect();
        if fields.is_empty() {
            return Ok(());
        }
        let update = "UPDATE domains SET open_tracking = COALESCE(?, open_tracking), click_tracking = COALESCE(?, click_tracking) WHERE id = ?";
        let entry = Change::DomainUpdated.of(domain.project, domain.id, domain.name.as_str()).in_fields(fields);
        let statements = [sql!(update, opens, clicks, domain.id), self.database.audit(by, entry)];
        self.change_directory(domain.project, Section::Domains, statements).await?;
        Ok(())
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

    pub async fn record_domain_check(&self, domain: &Domain, check: &LastCheck, verified: bool) -> Result<()> {
        let update = "UPDATE domains SET checks = ?, checked_at = ?, key_missing_since = ? WHERE id = ?";
        let json = serde_json::to_string(&check.records)?;
        let mut tx = self.database.begin().await?;
        tx.run(sql!(update, json, check.at, check.key_missing_since, domain.id)).await?;
        // Another node may have found the same a moment ago.
        let update =
            sql!("UPDATE domains SET verified = ? WHERE id = ? AND verified <> ?", verified, domain.id, verified);
        if verified == domain.verified || tx.run(update).await? == 0 {
            return tx.commit().await;
        }
        let data = StateChange::new(domain.project, domain.id, domain.name.as_str(), status(verified));
        let event = self.write_state_event(&mut tx, EventType::DomainUpdated, data).await?;
        tx.directory_changed(domain.project, Section::Domains).await?;
        self.commit_directory_change(tx, Some(event)).await?;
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
