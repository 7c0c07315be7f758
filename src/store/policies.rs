//! MTA-STS policies. They are stored so that a restart is no chance to strip TLS.

use synapsea_core::address::DomainName;

use super::sql::sql;
use super::{Result, Store};
use synapsea_core::mta_sts::StoredPolicy;

impl Store {
    pub async fn policy(&self, domain: &DomainName) -> Result<Option<StoredPolicy>> {
        let query =
            sql!("SELECT policy_id, policy, fetched_at FROM mta_sts_policies WHERE domain = ?", domain.as_str());
        self.database
            .first(query, |row| Ok(StoredPolicy { id: row.read()?, text: row.read()?, fetched_at: row.read()? }))
            .await
    }

    pub async fn keep_policy(&self, domain: &DomainName, policy: &StoredPolicy) -> Result<()> {
        let upsert = "INSERT INTO mta_sts_policies (domain, policy_id, policy, fetched_at) VALUES (?, ?, ?, ?)
            ON CONFLICT (domain) DO UPDATE
            SET policy_id = excluded.policy_id, policy = excluded.policy, fetched_at = excluded.fetched_at";
        self.database.write(sql!(upsert, domain.as_str(), &policy.id, &policy.text, policy.fetched_at)).await?;
        Ok(())
    }
}
