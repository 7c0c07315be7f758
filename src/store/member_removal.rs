//! Taking a member's access away, with what would outlive it: their keys, and alerts to their address.

use synapsea_core::address::Address;
use synapsea_core::id::{KeyId, MemberId, ProjectId};

use super::audit::{Actor, Change};
use super::members::{Member, Role};
use super::sql::sql;
use super::transaction::Tx;
use super::{Result, Store};

impl Member {
    /// What a removal from this project reaches: it alone, or for an owner everything.
    pub fn reach(&self, project: ProjectId) -> Option<ProjectId> {
        Some(project).filter(|_| self.role != Role::Owner)
    }
}

impl Store {
    /// An owner, or someone who has no other project, loses the account. Nothing happens unless `by` is still an owner,
    /// so two owners cannot remove each other.
    pub async fn remove_member(
        &self,
        by: MemberId,
        member: &Member,
        project: ProjectId,
        kept_keys: &[KeyId],
    ) -> Result<()> {
        let (database, actor) = (&self.database, Actor::Member(by));
        let mut tx = database.begin().await?;
        if tx
            .first(sql!("SELECT 1 FROM members WHERE id = ? AND role = ?", by, Role::Owner), |_| Ok(()))
            .await?
            .is_none()
        {
            return Ok(());
        }
        tx.run(database.audit(actor, Change::MemberRemoved.of(project, member.id, &member.email))).await?;
        database.revoke_keys_made_by(&mut tx, actor, &member.email, member.reach(project), kept_keys).await?;
        self.clear_alert_address(&mut tx, actor, &member.email, member.reach(project)).await?;

        tx.run(sql!("DELETE FROM memberships WHERE member_id = ? AND project_id = ?", member.id, project)).await?;
        let delete = "DELETE FROM members WHERE id = ? AND id NOT IN (SELECT member_id FROM memberships)";
        if tx.run(sql!(delete, member.id)).await? > 0 {
            tx.run(sql!("DELETE FROM sessions WHERE member_id = ?", member.id)).await?;
            tx.run(sql!("DELETE FROM invitations WHERE invited_by = ?", member.id)).await?;
        }
        self.commit_directory_change(tx, None).await
    }

    async fn clear_alert_address(&self, tx: &mut Tx, by: Actor, key: &str, project: Option<ProjectId>) -> Result<()> {
        let query = sql!("SELECT id, name, alert_email FROM projects WHERE alert_email IS NOT NULL");
        let projects: Vec<(ProjectId, String, String)> =
            tx.all(query.maybe("AND id = ?", project), |row| Ok((row.read()?, row.read()?, row.read()?))).await?;
        for (id, name, address) in projects {
            if Address::parse(&address).is_ok_and(|address| address.key() == key) {
                tx.run(sql!("UPDATE projects SET alert_email = NULL WHERE id = ?", id)).await?;
                let entry = Change::ProjectUpdated.of(id, id, &name).in_fields(vec!["alert_email".into()]);
                tx.run(self.database.audit(by, entry)).await?;
            }
        }
        Ok(())
    }
}
