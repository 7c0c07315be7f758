//! The stop-list: addresses that are not sent to, each with the evidence that put it there.

use std::collections::HashSet;

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::id::{self, EmailId, ProjectId, SuppressionId};
use synapsea_core::verdict::Reason;

use super::audit::{Actor, Change};
use super::emails::Email;
use super::sql::{Bind, FromColumn, Row, Sql, Values, row, sql, words};
use super::transaction::Tx;
use super::values::Value;
use super::{Database, Page, Paging, Result, Store};

/// How many entries one transaction of a removal takes.
const REMOVAL_STEP: usize = 1000;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Bounce,
    Complaint,
    Manual,
    Unsubscribe,
}

words!(Origin);

/// The mail that an entry stops.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    AllLists,
    /// In lower case.
    List(String),
}

impl Scope {
    /// `""` for all mail, `*` for all list mail, or a list's name.
    pub fn as_str(&self) -> &str {
        match self {
            Self::All => "",
            Self::AllLists => "*",
            Self::List(name) => name,
        }
    }

    fn covers(&self, list: Option<&str>) -> bool {
        match self {
            Self::All => true,
            Self::AllLists => list.is_some(),
            Self::List(name) => list.is_some_and(|list| list.to_lowercase() == *name),
        }
    }
}

/// An entry, as far as sending needs it.
pub(super) struct Stop {
    pub scope: Scope,
    pub origin: Origin,
    /// The address has also bounced, or been blocked by hand.
    pub is_more_than_a_complaint: bool,
}

impl Stop {
    /// Why the email is not sent to this entry's address.
    pub fn reason_against(&self, email: &Email) -> Option<Reason> {
        let is_passed = email.essential && self.origin == Origin::Complaint && !self.is_more_than_a_complaint;
        let reason = if self.origin == Origin::Unsubscribe { Reason::Unsubscribed } else { Reason::Suppressed };
        (self.scope.covers(email.list.as_deref()) && !is_passed).then_some(reason)
    }
}

/// The same as a subquery about the recipient `r` of the email `e`. Its placeholders take the time, whether
/// the project may send essential mail, and the time again.
pub(super) const IS_STOPPED: &str = "SELECT 1 FROM suppressions s
    WHERE s.project_id = r.project_id AND s.address_key = r.address_key AND COALESCE(s.expires_at > ?, TRUE)
        AND (s.scope = '' OR s.scope = COALESCE(e.list_key, e.list) OR (s.scope = '*' AND e.list IS NOT NULL))
        AND (e.essential * ? = 0 OR s.origin || '' <> 'complaint' OR s.stops_essential_until > ?) LIMIT 1";

impl From<String> for Scope {
    fn from(text: String) -> Self {
        match text.as_str() {
            "" => Self::All,
            "*" => Self::AllLists,
            _ => Self::List(text.to_lowercase()),
        }
    }
}

impl FromColumn for Scope {
    fn from_value(value: Value<'_>) -> Option<Self> {
        String::from_value(value).map(Self::from)
    }
}

impl Bind for &Scope {
    fn bind_optional(scope: Option<Self>, values: &mut Values) {
        scope.map(Scope::as_str).bind(values);
    }
}

#[derive(Debug, Clone)]
pub struct NewEntry {
    pub project: ProjectId,
    pub address: Address,
    pub origin: Origin,
    pub scope: Scope,
    pub email: Option<EmailId>,
    pub reason: Option<String>,
    pub reply: Option<String>,
    /// When it was first made elsewhere.
    pub listed_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl NewEntry {
    pub fn new(project: ProjectId, address: Address, origin: Origin, scope: Scope) -> Self {
        Self {
            project,
            address,
            origin,
            scope,
            email: None,
            reason: None,
            reply: None,
            listed_at: None,
            expires_at: None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: SuppressionId,
    pub created_at: Timestamp,
    pub address: String,
    pub origin: Origin,
    pub scope: Scope,
    pub email: Option<EmailId>,
    pub reason: Option<String>,
    pub reply: Option<String>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default)]
pub struct EntryFilter {
    /// An [`Address::key`].
    pub address_key: Option<String>,
    /// The start of one.
    pub prefix: Option<String>,
    /// What `prefix` is as a domain, if entries at that are wanted too.
    pub or_domain: Option<String>,
    /// In lower-case ASCII.
    pub domain: Option<String>,
    /// Without it, every origin but unsubscribes.
    pub origin: Option<Origin>,
    /// Unsubscribes too, even without `origin`.
    pub with_unsubscribes: bool,
    pub scope: Option<Scope>,
}

impl EntryFilter {
    pub fn of(address: &Address) -> Self {
        Self { address_key: Some(address.key()), ..Self::default() }
    }

    /// Ends a query over `suppressions`.
    async fn restrict(&self, database: &Database, query: Sql, project: ProjectId, paging: Paging) -> Result<Sql> {
        let with_prefix = |query: Sql, column: &str| {
            (query.maybe(&format!("AND {column} >= ?"), self.prefix.as_ref())).maybe(
                &format!("AND {column} < ?"),
                self.prefix.as_ref().map(|prefix| format!("{prefix}{}", char::MAX)),
            )
        };
        // Few matches are found by address and then sorted; many are found sooner by going through the list in order.
        // `+ 0` and `|| ''` keep a column from choosing the index.
        let matches = with_prefix(sql!("SELECT 1 FROM suppressions WHERE project_id = ?", project), "address_key");
        let is_narrow = self.address_key.is_some() || (self.prefix.is_some() && database.finds_few(matches).await?);
        let (address, id) = if is_narrow { ("address_key", "id + 0") } else { ("address_key || ''", "id") };
        let table = match (&self.domain, self.origin) {
            (Some(_), _) if !is_narrow => database.backend.through("suppressions", "suppressions_by_domain"),
            (None, Some(_)) if !is_narrow => database.backend.through("suppressions", "suppressions_by_origin"),
            _ => "suppressions".to_owned(),
        };

        let now = database.clock.now();
        let query = query
            .then("FROM")
            .then(&table)
            .then("WHERE project_id = ? AND COALESCE(expires_at > ?, TRUE)")
            .bind(project)
            .bind(now);
        let hidden = (self.origin.is_none() && !self.with_unsubscribes).then_some(Origin::Unsubscribe);
        let query = (with_prefix(query, address).maybe("AND address_key = ?", self.address_key.as_ref()))
            .maybe("AND domain = ?", self.domain.as_ref())
            .maybe("AND origin = ?", self.origin)
            .maybe("AND origin <> ?", hidden)
            .maybe("AND scope = ?", self.scope.as_ref());
        // An imported entry is older than its id, so the ids only narrow the search.
        let mut query = query.maybe("AND COALESCE(listed_at >= ?, TRUE)", paging.since);
        if let Some(until) = paging.until {
            query = query.then("AND COALESCE(listed_at < ?, id < ?)").bind(until).bind(id::first_at(until));
        }
        Ok(Paging { until: None, ..paging }.restrict(query, id))
    }
}

/// Adds entries and counts the new ones. One that is there stays, unless it was going to lapse, or it is a bounce or an
/// unsubscribe and the new one is not: those get undone, and that must not lift a complaint or a block. The old evidence
/// stays unless the new entry is about an email of ours.
pub(super) async fn insert(database: &Database, tx: &mut Tx, entries: &[NewEntry]) -> Result<u64> {
    let mut rows: Vec<(i64, &NewEntry, String)> = (entries.iter())
        .filter(|entry| !entry.address.is_simulated())
        .map(|entry| (database.new_id(), entry, entry.address.key()))
        .collect();
    let mut seen = HashSet::new();
    rows.sort_by_key(|(_, entry, _)| {
        (entry.expires_at.is_some(), matches!(entry.origin, Origin::Bounce | Origin::Unsubscribe))
    });
    rows.retain(|&(_, entry, ref key)| seen.insert((entry.project, key.clone(), &entry.scope)));
    let upsert = "INSERT INTO suppressions AS s
            (id, project_id, address_key, scope, address, domain, origin, email_id, reason, reply, expires_at, listed_at) {rows}
        ON CONFLICT (project_id, address_key, scope) DO UPDATE
        SET id = CASE WHEN s.expires_at IS NULL THEN s.id ELSE excluded.id END,
            listed_at = CASE WHEN s.expires_at IS NULL THEN s.listed_at ELSE excluded.listed_at END,
            stops_essential_until = CASE WHEN s.origin IN ('bounce', 'manual')
                THEN COALESCE(s.expires_at, 9223372036854775807) ELSE s.stops_essential_until END,
            origin = excluded.origin, expires_at = excluded.expires_at, email_id = COALESCE(excluded.email_id, s.email_id),
            reason = CASE WHEN excluded.email_id IS NULL THEN COALESCE(s.reason, excluded.reason) ELSE excluded.reason END,
            reply = CASE WHEN excluded.email_id IS NULL THEN COALESCE(s.reply, excluded.reply) ELSE excluded.reply END
        WHERE (s.expires_at IS NOT NULL AND COALESCE(excluded.expires_at > s.expires_at, TRUE))
            OR (s.origin IN ('bounce', 'unsubscribe') AND excluded.origin IN ('complaint', 'manual') AND excluded.expires_at IS NULL)
        RETURNING id";
    let bind = |(id, entry, key): &(i64, &NewEntry, String), values: &mut Values| {
        row!(values; *id, entry.project, key, &entry.scope, entry.address.as_str(), entry.address.domain().as_str());
        row!(values; entry.origin, entry.email, entry.reason.as_ref(), entry.reply.as_ref(), entry.expires_at);
        row!(values; entry.listed_at);
    };
    let written: HashSet<i64> = HashSet::from_iter(tx.all_rows(upsert, &rows, bind, |row| row.read()).await?);
    rows.retain(|(id, ..)| written.contains(id));
    if rows.len() < entries.len() {
        note_behind_complaints(tx, entries).await?;
    }
    Ok(rows.len() as u64)
}

/// A complaint stays in the place of a later bounce or block, and essential mail must not pass it then.
async fn note_behind_complaints(tx: &mut Tx, entries: &[NewEntry]) -> Result<()> {
    let is_firm =
        |entry: &&NewEntry| matches!(entry.origin, Origin::Bounce | Origin::Manual) && entry.scope == Scope::All;
    let firm: Vec<&NewEntry> = entries.iter().filter(is_firm).collect();
    let update = "WITH v (project_id, address_key, until) AS ({rows})
        UPDATE suppressions AS s SET stops_essential_until = v.until FROM v
        WHERE s.project_id = v.project_id AND s.address_key = v.address_key AND s.scope = ''
            AND s.origin || '' = 'complaint' AND s.stops_essential_until < v.until";
    let update = tx.run_rows(update, &firm, |entry, values| {
        row!(values; entry.project, entry.address.key(), entry.expires_at.map_or(i64::MAX, Timestamp::as_millisecond));
    });
    update.await?;
    Ok(())
}

const COLUMNS: &str = "SELECT id, listed_at, address, origin, scope, email_id, reason, reply, expires_at";

fn read_entry(row: &mut Row) -> Result<Entry> {
    let id: SuppressionId = row.read()?;
    Ok(Entry {
        id,
        created_at: row.optional()?.unwrap_or(id.created_at()),
        address: row.read()?,
        origin: row.read()?,
        scope: row.read()?,
        email: row.optional()?,
        reason: row.optional()?,
        reply: row.optional()?,
        expires_at: row.optional()?,
    })
}

impl Store {
    /// Counts the entries that were new.
    pub async fn suppress(&self, entries: &[NewEntry]) -> Result<u64> {
        let mut tx = self.database.begin().await?;
        let added = insert(&self.database, &mut tx, entries).await?;
        tx.commit().await.map(|()| added)
    }

    /// How many of these, which all differ, [`Self::suppress`] would count.
    pub async fn count_unlisted(&self, entries: &[NewEntry]) -> Result<u64> {
        let query = "WITH v (project_id, address_key, scope, expires_at) AS ({rows})
            SELECT COUNT(*) FROM v CROSS JOIN suppressions s
            WHERE s.project_id = v.project_id AND s.address_key = v.address_key AND s.scope = v.scope
                AND (s.expires_at IS NULL OR s.expires_at >= v.expires_at)";
        let mut listed = 0;
        for chunk in self.database.backend.chunks(entries) {
            let query = Sql::rows(query, chunk, |entry, values| {
                row!(values; entry.project, entry.address.key(), &entry.scope, entry.expires_at);
            });
            listed += self.database.first(query, |row| row.read::<usize>()).await?.unwrap_or_default();
        }
        Ok((entries.len() - listed) as u64)
    }

    pub async fn suppressions(&self, project: ProjectId, filter: &EntryFilter, paging: Paging) -> Result<Page<Entry>> {
        let query = filter.restrict(&self.database, sql!(COLUMNS), project, paging).await?;
        let mut found = self.database.all(query, read_entry).await?;
        if filter.or_domain.is_some() {
            let at_the_domain = EntryFilter { prefix: None, domain: filter.or_domain.clone(), ..filter.clone() };
            let query = at_the_domain.restrict(&self.database, sql!(COLUMNS), project, paging).await?;
            found.extend(self.database.all(query, read_entry).await?);
            found.sort_by_key(|entry| if paging.before.is_some() { entry.id.0 } else { -entry.id.0 });
            found.dedup_by_key(|entry| entry.id);
        }
        Ok(paging.page(found))
    }

    pub async fn suppression(&self, project: ProjectId, id: SuppressionId) -> Result<Option<Entry>> {
        self.database
            .first(sql!(COLUMNS, id, project).then("FROM suppressions WHERE id = ? AND project_id + 0 = ?"), read_entry)
            .await
    }

    /// Removes every entry that matches and was made in the given time, and counts them.
    pub async fn unsuppress(
        &self,
        by: Actor,
        project: ProjectId,
        filter: &EntryFilter,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) -> Result<u64> {
        let (mut paging, mut total) = (Paging { since, until, ..Paging::newest(REMOVAL_STEP) }, 0);
        loop {
            let delete = sql!("DELETE FROM suppressions WHERE id IN (SELECT id");
            let delete = filter.restrict(&self.database, delete, project, paging).await?.then(") RETURNING id");
            let mut tx = self.database.begin().await?;
            let removed: Vec<i64> = tx.all(delete, |row| row.read()).await?;
            // One entry for the whole removal. It has no address, so that erasure need not find it.
            if let Some(&first) = removed.first().filter(|_| total == 0) {
                let entry = match filter.address_key {
                    Some(_) => Change::SuppressionRemoved.of(project, SuppressionId(first), ""),
                    None => Change::SuppressionsRemoved.of(project, project, ""),
                };
                tx.run(self.database.audit(by, entry)).await?;
            }
            tx.commit().await?;
            total += removed.len() as u64;
            if removed.len() < REMOVAL_STEP {
                return Ok(total);
            }
            paging.after = removed.into_iter().min();
        }
    }
}
