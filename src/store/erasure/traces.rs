//! Where an address stands outside the history of its emails.

use std::collections::HashSet;

use synapsea_core::address::{Address, registrable_domain};
use synapsea_core::id::{ProjectId, ReportId};

use super::names;
use crate::store::batch::accept::{Receipt, hidden_name};
use crate::store::sql::{row, sql};
use crate::store::transaction::Tx;
use crate::store::{Result, Store};

const KEYS_AT_ONCE: usize = 2000;

/// Whether free text, such as a report or an idempotency key, holds the address.
fn mentions(text: &str, address: &Address) -> bool {
    let text = text.to_lowercase();
    text.contains(&address.key()) || text.contains(&address.as_str().to_lowercase())
}

impl Store {
    fn digest_of(&self, address_key: &str) -> Vec<u8> {
        self.keyring.digest(&format!("erased address {address_key}"))
    }

    pub(in crate::store) async fn has_erased_any(
        &self,
        tx: &mut Tx,
        project: ProjectId,
        address_keys: &HashSet<String>,
    ) -> Result<bool> {
        let digests: Vec<_> = address_keys.iter().map(|key| self.digest_of(key)).collect();
        let query = "WITH v (project_id, digest) AS ({rows})
            SELECT 1 FROM v CROSS JOIN erased_addresses a
            WHERE a.project_id = v.project_id AND a.digest = v.digest";
        let found = tx.all_rows(query, &digests, |digest, values| row!(values; project, digest.as_slice()), |_| Ok(()));
        Ok(!found.await?.is_empty())
    }

    pub(super) async fn erase_evidence(&self, project: ProjectId, address: &Address) -> Result<()> {
        // First, so that no report slips in behind the search.
        let note = "INSERT INTO erased_addresses (project_id, digest, erased_at) VALUES (?, ?, ?)
            ON CONFLICT (project_id, digest) DO UPDATE SET erased_at = excluded.erased_at";
        let digest = self.digest_of(&address.key());
        self.database.write(sql!(note, project, digest.as_slice(), self.database.clock.now())).await?;

        let reports = sql!("SELECT id, content, subject FROM unmatched_reports WHERE project_id = ?", project);
        let naming = self.database.all(reports, |row| {
            let (id, content, subject): (ReportId, Vec<u8>, String) = (row.read()?, row.read()?, row.read()?);
            Ok((mentions(&String::from_utf8_lossy(&content), address) || mentions(&subject, address)).then_some(id))
        });
        let naming = Vec::from_iter(naming.await?.into_iter().flatten());
        let mut tx = self.database.begin().await?;
        tx.run_rows("DELETE FROM unmatched_reports WHERE id IN ({rows})", &naming, |&id, values| row!(values; id))
            .await?;
        let update = "UPDATE suppressions SET email_id = NULL, reply = NULL WHERE project_id = ? AND address_key = ?";
        tx.run(sql!(update, project, address.key())).await?;
        tx.commit().await
    }

    /// A key goes on turning repeats away, under a name that hides what it was.
    pub(super) async fn erase_from_idempotency_keys(&self, project: ProjectId, address: &Address) -> Result<()> {
        let find = "SELECT name, receipts FROM idempotency_keys
            WHERE project_id = ? AND name > ? AND (name LIKE '%@%' OR receipts LIKE '%@%') ORDER BY name LIMIT ?";
        let (key, mut after) = (address.key(), String::new());
        loop {
            let found = self.database.all(sql!(find, project, &after, KEYS_AT_ONCE), |row| {
                Ok((row.read::<String>()?, row.json::<Vec<Receipt>>()?))
            });
            let found = found.await?;
            let is_the_end = found.len() < KEYS_AT_ONCE;
            for (name, mut receipts) in found {
                let mut removed = 0;
                for receipt in &mut receipts {
                    removed += receipt.suppressed.extract_if(.., |text| names(text, &key)).count();
                }
                let new_name = if mentions(&name, address) { hidden_name(&name) } else { name.clone() };
                if removed > 0 || new_name != name {
                    self.rewrite_idempotency_key(project, &name, &new_name, &receipts).await?;
                }
                after = name;
            }
            if is_the_end {
                return Ok(());
            }
        }
    }

    async fn rewrite_idempotency_key(
        &self,
        project: ProjectId,
        name: &str,
        new: &str,
        receipts: &[Receipt],
    ) -> Result<()> {
        let mut tx = self.database.begin().await?;
        // An earlier use of the key, now lapsed, may have been hidden too.
        let lapsed = "DELETE FROM idempotency_keys WHERE project_id = ? AND name = ? AND name <> ?";
        tx.run(sql!(lapsed, project, new, name)).await?;
        let update = "UPDATE idempotency_keys SET name = ?, receipts = ? WHERE project_id = ? AND name = ?";
        tx.run(sql!(update, new, serde_json::to_string(receipts)?, project, name)).await?;
        tx.commit().await
    }

    /// A domain that no other recipient has may be the person's own. The searches for one read many rows only if it is.
    pub(super) async fn erase_own_domain(&self, project: ProjectId, address: &Address) -> Result<()> {
        let domain = address.domain().as_str();
        for name in HashSet::from([domain, registrable_domain(domain).unwrap_or(domain)]) {
            self.forget_provider(project, name).await?;
        }
        // A policy protects every project's mail, so any recipient keeps it.
        let is_unused = "SELECT 1 FROM mta_sts_policies WHERE domain = ?
            AND NOT EXISTS (SELECT 1 FROM recipients WHERE address_key LIKE ?)";
        if self.database.first(sql!(is_unused, domain, format!("%@{domain}")), |_| Ok(())).await?.is_some() {
            self.database.write(sql!("DELETE FROM mta_sts_policies WHERE domain = ?", domain)).await?;
        }
        Ok(())
    }
}
