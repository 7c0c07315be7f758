//! The dashboard's members, their sessions and their invitations. Only the hash of a session or a link is kept.

use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::{InvitationId, MemberId, ProjectId};

use super::NO_PROJECT;
use super::audit::{Actor, Change};
use super::sql::{Row, sql, words};
use super::transaction::Tx;
use super::{Database, Result};
use crate::keyring::{random_text, sha256};

pub const SESSION_LASTS: Duration = Duration::from_hours(30 * 24);
const INVITATION_LASTS: Duration = Duration::from_hours(7 * 24);
const GUESSES_COUNT_FOR: Duration = Duration::from_mins(15);
/// The limit for an account is the highest, so that one stranger cannot lock its member out.
const GUESSES_BY_CLIENT_AT_ACCOUNT: i64 = 5;
const GUESSES_BY_CLIENT: i64 = 30;
const GUESSES_AT_ACCOUNT: i64 = 50;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Does everything within the projects that they were invited to, except inviting and removing people.
    Member,
    /// Finds emails and reads their outcomes, but not what they say.
    Support,
    Owner,
}

words!(Role);

#[derive(Clone)]
pub struct Member {
    pub id: MemberId,
    /// An [`Address::key`](synapsea_core::address::Address::key).
    pub email: String,
    /// In the project that they were read for. Without one, everyone but an owner is a member.
    pub role: Role,
    pub password_hash: Option<String>,
}

pub struct Session {
    pub member: Member,
    pub sealed_notice: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct Invitation {
    pub id: InvitationId,
    /// `None` in the link that makes the first owner.
    pub project: Option<ProjectId>,
    pub role: Role,
    pub expires_at: Timestamp,
    /// Whom its maker says it is for.
    pub invitee: String,
    /// The address of its maker.
    pub invited_by: String,
}

/// Who takes up an invitation.
pub enum Joiner<'a> {
    Known(MemberId),
    New { email: &'a str, password_hash: &'a str },
}

const MEMBERS: &str = "SELECT id, email, role, password_hash FROM members";
const INVITATIONS: &str = "SELECT id, project_id, role, expires_at, invitee,
    COALESCE((SELECT email FROM members m WHERE m.id = invited_by), '') FROM invitations WHERE expires_at > ?";

fn member(row: &mut Row) -> Result<Member> {
    Ok(Member { id: row.read()?, email: row.read()?, role: row.read()?, password_hash: row.optional()? })
}

fn invitation(row: &mut Row) -> Result<Invitation> {
    Ok(Invitation {
        id: row.read()?,
        project: row.optional()?,
        role: row.read()?,
        expires_at: row.read()?,
        invitee: row.read()?,
        invited_by: row.read()?,
    })
}

fn hash(token: &str) -> Vec<u8> {
    sha256(token.as_bytes())
}

impl Database {
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.all(sql!(MEMBERS).then("ORDER BY id"), member).await
    }

    pub async fn has_members(&self) -> Result<bool> {
        Ok(self.first(sql!(MEMBERS).then("LIMIT 1"), member).await?.is_some())
    }

    pub async fn member_named(&self, email: &str) -> Result<Option<Member>> {
        self.first(sql!(MEMBERS, email).then("WHERE email = ?"), member).await
    }

    /// The owners, and those who were invited to this project.
    pub async fn members_of(&self, project: ProjectId) -> Result<Vec<Member>> {
        let query = "SELECT id, email, COALESCE(p.role, m.role), password_hash
                     FROM members m LEFT JOIN memberships p ON p.member_id = m.id AND p.project_id = ?
                     WHERE m.role = ? OR p.role IS NOT NULL ORDER BY id";
        self.all(sql!(query, project, Role::Owner), member).await
    }

    /// `None` if the project is not open to the member.
    pub async fn role_in(&self, member: &Member, project: ProjectId) -> Result<Option<Role>> {
        if member.role == Role::Owner {
            return Ok(Some(Role::Owner));
        }
        let query = sql!("SELECT role FROM memberships WHERE member_id = ? AND project_id = ?", member.id, project);
        self.first(query, |row| row.read()).await
    }

    /// The owner of this name, made now without a password if there is none.
    pub async fn ensure_owner(&self, email: &str) -> Result<Option<Member>> {
        let insert = "INSERT INTO members (id, email, role) VALUES (?, ?, ?) ON CONFLICT (email) DO NOTHING";
        self.write(sql!(insert, self.new_id(), email, Role::Owner)).await?;
        self.member_named(email).await
    }

    /// Also ends the member's sessions and lifts the limit on their guesses.
    pub async fn set_password(&self, by: Actor, member: &Member, password_hash: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.run(sql!("UPDATE members SET password_hash = ? WHERE id = ?", password_hash, member.id)).await?;
        let entry = Change::MemberUpdated.of(NO_PROJECT, member.id, &member.email);
        tx.run(self.audit(by, entry.in_fields(vec!["password".into()]))).await?;
        tx.run(sql!("DELETE FROM sessions WHERE member_id = ?", member.id)).await?;
        tx.run(sql!("DELETE FROM password_guesses WHERE email = ?", &member.email)).await?;
        tx.commit().await
    }

    /// Counts a guess before it is checked, so that guesses made at once cannot pass the limit. `false` refuses it.
    pub async fn admit_guess(&self, email: &str, client: &str) -> Result<bool> {
        let (now, since) = (self.clock.now(), self.clock.now() - GUESSES_COUNT_FOR);
        let count = || {
            let query = "SELECT COUNT(*) FILTER (WHERE email = ? AND client = ?), COUNT(*) FILTER (WHERE client = ?),
                COUNT(*) FILTER (WHERE email = ?) FROM password_guesses WHERE at > ?";
            sql!(query, email, client, client, email, since)
        };
        let has_room = |row: &mut Row| {
            Ok(row.read::<i64>()? < GUESSES_BY_CLIENT_AT_ACCOUNT
                && row.read::<i64>()? < GUESSES_BY_CLIENT
                && row.read::<i64>()? < GUESSES_AT_ACCOUNT)
        };
        // A flood is refused by a reader, and so never holds up the mail's writer.
        if self.first(count(), has_room).await? != Some(true) {
            return Ok(false);
        }
        let mut tx = self.begin().await?;
        if tx.first(count(), has_room).await? != Some(true) {
            return Ok(false);
        }
        tx.run(sql!("DELETE FROM password_guesses WHERE at <= ?", since)).await?;
        tx.run(sql!("INSERT INTO password_guesses (email, client, at) VALUES (?, ?, ?)", email, client, now)).await?;
        tx.commit().await.map(|()| true)
    }

    pub async fn forget_guesses(&self, email: &str, client: &str) -> Result<()> {
        self.write(sql!("DELETE FROM password_guesses WHERE email = ? AND client = ?", email, client)).await?;
        Ok(())
    }

    /// Gives the new session's token.
    pub async fn start_session(&self, member: MemberId) -> Result<String> {
        let (token, now) = (random_text(), self.clock.now());
        let mut tx = self.begin().await?;
        tx.run(sql!("DELETE FROM sessions WHERE expires_at <= ?", now)).await?;
        let insert = "INSERT INTO sessions (hash, member_id, expires_at) VALUES (?, ?, ?)";
        tx.run(sql!(insert, hash(&token).as_slice(), member, now + SESSION_LASTS)).await?;
        tx.commit().await.map(|()| token)
    }

    pub async fn session(&self, token: &str) -> Result<Option<Session>> {
        let query = "SELECT m.id, m.email, m.role, m.password_hash, s.sealed_notice
            FROM sessions s JOIN members m ON m.id = s.member_id WHERE s.hash = ? AND s.expires_at > ?";
        let query = sql!(query, hash(token).as_slice(), self.clock.now());
        self.first(query, |row| Ok(Session { member: member(row)?, sealed_notice: row.optional()? })).await
    }

    pub async fn end_session(&self, token: &str) -> Result<()> {
        self.write(sql!("DELETE FROM sessions WHERE hash = ?", hash(token).as_slice())).await?;
        Ok(())
    }

    pub async fn leave_notice(&self, token: &str, sealed: &[u8]) -> Result<()> {
        let update = "UPDATE sessions SET sealed_notice = ? WHERE hash = ?";
        self.write(sql!(update, sealed, hash(token).as_slice())).await?;
        Ok(())
    }

    /// `true` for only one of the requests that have read this notice.
    pub async fn take_notice(&self, token: &str, sealed: &[u8]) -> Result<bool> {
        let update = "UPDATE sessions SET sealed_notice = NULL WHERE hash = ? AND sealed_notice = ?";
        Ok(self.write(sql!(update, hash(token).as_slice(), sealed)).await? > 0)
    }

    /// Gives the token of a new link: an invitation by a member to a project, or with `None` the first owner's.
    pub async fn invite(&self, role: Role, invitee: &str, by: Option<(MemberId, ProjectId)>) -> Result<String> {
        let (token, now, (member, project)) = (random_text(), self.clock.now(), by.unzip());
        let mut tx = self.begin().await?;
        tx.run(sql!("DELETE FROM invitations WHERE expires_at <= ?", now)).await?;
        let insert = "INSERT INTO invitations (id, hash, project_id, role, invited_by, expires_at, invitee)
            SELECT ?, ?, ?, ?, ?, ?, ? WHERE ? = 1 OR NOT EXISTS (SELECT 1 FROM members)";
        let (id, hash, expires_at) = (InvitationId(self.new_id()), hash(&token), now + INVITATION_LASTS);
        tx.run(sql!(insert, id, hash.as_slice(), project, role, member, expires_at, invitee, by.is_some())).await?;
        if let Some((member, project)) = by {
            tx.run(self.audit(Actor::Member(member), Change::InvitationCreated.of(project, id, role.into()))).await?;
        }
        tx.commit().await.map(|()| token)
    }

    pub async fn invitation(&self, token: &str) -> Result<Option<Invitation>> {
        self.first(sql!(INVITATIONS, self.clock.now(), hash(token).as_slice()).then("AND hash = ?"), invitation).await
    }

    /// An owner's is to every project.
    pub async fn invitations_to(&self, project: ProjectId) -> Result<Vec<Invitation>> {
        let query = sql!(INVITATIONS, self.clock.now(), project, Role::Owner);
        self.all(query.then("AND (project_id = ? OR role = ?) AND invited_by IS NOT NULL ORDER BY id"), invitation)
            .await
    }

    pub async fn revoke_invitation(&self, by: Actor, project: ProjectId, id: InvitationId) -> Result<bool> {
        let mut tx = self.begin().await?;
        let delete = sql!(
            "DELETE FROM invitations WHERE (project_id = ? OR role = ?) AND id = ? RETURNING role",
            project,
            Role::Owner,
            id
        );
        let Some(role) = tx.first(delete, |row| row.read::<Role>()).await? else { return Ok(false) };
        tx.run(self.audit(by, Change::InvitationRevoked.of(project, id, role.into()))).await?;
        tx.commit().await.map(|()| true)
    }

    /// Uses the link up. `None` if someone else has just done so, or has just taken the new member's address.
    pub async fn accept_invitation(&self, invitation: &Invitation, joiner: Joiner<'_>) -> Result<Option<MemberId>> {
        let mut tx = self.begin().await?;
        if tx.run(sql!("DELETE FROM invitations WHERE id = ?", invitation.id)).await? == 0 {
            return Ok(None);
        }
        let member = match joiner {
            Joiner::Known(id) => id,
            Joiner::New { email, password_hash } => {
                let id = MemberId(self.new_id());
                let insert = "INSERT INTO members (id, email, role, password_hash) VALUES (?, ?, ?, ?)
                    ON CONFLICT (email) DO NOTHING";
                if tx.run(sql!(insert, id, email, Role::Member, password_hash)).await? == 0 {
                    return Ok(None);
                }
                id
            }
        };
        grant(&mut tx, member, invitation).await?;
        // Their keys would show them what their new role does not.
        let demoted = sql!("SELECT email FROM members WHERE id = ? AND role <> ?", member, Role::Owner);
        if invitation.role == Role::Support
            && let Some(email) = tx.first(demoted, |row| row.read::<String>()).await?
        {
            self.revoke_keys_made_by(&mut tx, Actor::Member(member), &email, invitation.project, &[]).await?;
        }
        let entry = Change::MemberJoined.of(invitation.project.unwrap_or(NO_PROJECT), member, invitation.role.into());
        tx.run(self.audit(Actor::Member(member), entry)).await?;
        // Every start of every node has printed a link for the first owner.
        tx.run(sql!("DELETE FROM invitations WHERE invited_by IS NULL")).await?;
        tx.commit().await.map(|()| Some(member))
    }
}

/// An owner has no memberships.
async fn grant(tx: &mut Tx, member: MemberId, invitation: &Invitation) -> Result<u64> {
    if invitation.role == Role::Owner {
        tx.run(sql!("DELETE FROM memberships WHERE member_id = ?", member)).await?;
        return tx.run(sql!("UPDATE members SET role = ? WHERE id = ?", Role::Owner, member)).await;
    }
    let upsert =
        "INSERT INTO memberships (member_id, project_id, role) SELECT id, ?, ? FROM members WHERE id = ? AND role = ?
                  ON CONFLICT (member_id, project_id) DO UPDATE SET role = excluded.role";
    tx.run(sql!(upsert, invitation.project, invitation.role, member, Role::Member)).await
}
