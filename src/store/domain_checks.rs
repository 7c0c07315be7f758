//! A domain's latest DNS check, and what follows from it.

use std::collections::HashMap;

use jiff::Timestamp;
use synapsea_core::event::{EventType, StateChange};
use synapsea_core::id::{DomainId, ProjectId};

use super::directory_changes::Section;
use super::domains::{Domain, TrackingDns, status};
use super::sql::{Row, sql};
use super::{Result, Store};
use crate::net::records::CheckedRecord;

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

pub struct Conclusions {
    pub verified: bool,
    pub has_found_next_key: bool,
    pub tracking_dns: TrackingDns,
}

impl Store {
    /// Each change is made only if another node has not made it, or a person another, since `domain` was read.
    pub async fn record_domain_check(&self, domain: &Domain, check: &LastCheck, found: &Conclusions) -> Result<()> {
        let update = "UPDATE domains SET checks = ?, checked_at = ?, key_missing_since = ? WHERE id = ?";
        let json = serde_json::to_string(&check.records)?;
        let (mut tx, mut changes) = (self.database.begin().await?, 0);
        if tx.run(sql!(update, json, check.at, check.key_missing_since, domain.id)).await? == 0 {
            return Ok(());
        }
        if let Some(key) = domain.next_key.as_ref().filter(|_| found.has_found_next_key) {
            let update = "UPDATE domains SET retired_selector = selector, retired_at = ?, selector = next_selector,
                    public_key = next_public_key, sealed_private_key = sealed_next_key,
                    next_selector = NULL, next_public_key = NULL, sealed_next_key = NULL
                WHERE id = ? AND next_selector = ?";
            changes += tx.run(sql!(update, check.at, domain.id, &key.selector)).await?;
        }
        if let Some(host) = domain.tracking_host() {
            let update =
                "UPDATE domains SET tracking_dns = ? WHERE id = ? AND tracking_label = ? AND tracking_dns <> ?";
            let (label, state) = (domain.tracking_label.as_ref(), found.tracking_dns);
            changes += tx.run(sql!(update, state, domain.id, label, state)).await?;
            if state != TrackingDns::Pending {
                let insert = "INSERT INTO tracking_hosts (project_id, name) VALUES (?, ?) ON CONFLICT DO NOTHING";
                changes += tx.run(sql!(insert, domain.project, host)).await?;
            }
        }
        let (verified, mut event) = (found.verified, None);
        let update =
            sql!("UPDATE domains SET verified = ? WHERE id = ? AND verified <> ?", verified, domain.id, verified);
        if verified != domain.verified && tx.run(update).await? > 0 {
            let data = StateChange::new(domain.project, domain.id, domain.name.as_str(), status(verified));
            event = Some(self.write_state_event(&mut tx, EventType::DomainUpdated, data).await?);
        }
        if changes == 0 && event.is_none() {
            return tx.commit().await;
        }
        tx.directory_changed(domain.project, Section::Domains).await?;
        self.commit_directory_change(tx, event).await?;
        if verified && !domain.verified && domain.has_lost_its_key {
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
