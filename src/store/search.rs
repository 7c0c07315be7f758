//! Finding emails. The narrowest filter chooses an index, and the others are tried on each email that it gives.

use std::collections::HashSet;

use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::measure::Measure;
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;

use super::emails::EmailWithRecipients;
use super::sql::{Sql, row, sql};
use super::stats::Dimension;
use super::{Backend, Page, Paging, Result, Store};

/// The most emails that one page tries a filter without an index on.
const MOST_SCANNED: usize = 25_000;
/// The measures of the index `recipients_in_trouble`.
const TROUBLE: u32 = Measure::Bounced.bits()
    | Measure::Rejected.bits()
    | Measure::Expired.bits()
    | Measure::NotSent.bits()
    | Measure::Complained.bits();

/// What is said of a recipient must all hold for the same one.
#[derive(Debug, Clone, Default)]
pub struct EmailFilter {
    pub id: Option<EmailId>,
    /// One that the sender chose.
    pub message_id: Option<String>,
    /// A recipient's [`Address::key`](synapsea_core::address::Address::key).
    pub address_key: Option<String>,
    pub tag: Option<String>,
    pub status: Option<Status>,
    pub counted_as: Option<Measure>,
    /// The groups of a report that the recipient is in.
    pub groups: Vec<(Dimension, String)>,
    /// The spellings of a part of the address or the subject.
    pub part: Vec<String>,
}

pub struct Found {
    pub page: Page<EmailWithRecipients>,
    /// Those of their recipients that the filter is true of.
    pub matches: HashSet<RecipientId>,
    /// The last email that was tried, if the page was given up before it was full.
    pub stopped_at: Option<EmailId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Index {
    Id,
    MessageId,
    Address,
    Tag,
    Trouble,
    Status,
    Project,
}

impl EmailFilter {
    pub fn is_about_recipients(&self) -> bool {
        self.address_key.is_some() || self.status.is_some() || self.counted_as.is_some()
    }

    fn needs_a_scan(&self) -> bool {
        self.counted_as.is_some() || !self.groups.is_empty() || !self.part.is_empty()
    }

    /// A query for the ids in an index, and the name of their column.
    fn ids_in(&self, index: Index, project: ProjectId, backend: Backend) -> (Sql, &'static str) {
        let emails = |table: &str| sql!(format!("SELECT x.id FROM {table} WHERE x.project_id = ?"), project);
        let recipients = |name| {
            let table = backend.through("recipients x", name);
            sql!(format!("SELECT DISTINCT x.email_id FROM {table} WHERE x.project_id = ?"), project)
        };
        let query = match index {
            Index::Id | Index::Project => return (emails("emails x").maybe("AND x.id = ?", self.id), "x.id"),
            Index::MessageId => {
                let query = emails(&backend.through("emails x", "emails_by_message_id"));
                return (
                    query.maybe("AND has_own_message_id = 1 AND message_id = ?", self.message_id.as_ref()),
                    "x.id",
                );
            }
            Index::Tag => {
                let tag = self.tag.as_ref();
                sql!("SELECT x.email_id FROM email_tags x WHERE x.project_id = ? AND x.tag = ?", project, tag)
            }
            Index::Address => {
                recipients("recipients_by_address").maybe("AND address_key = ?", self.address_key.as_ref())
            }
            Index::Status => recipients("recipients_by_status").maybe("AND status = ?", self.status),
            Index::Trouble => {
                recipients("recipients_in_trouble").then(&format!("AND ((measures & {TROUBLE}) <> 0 OR measures = 0)"))
            }
        };
        (query, "x.email_id")
    }

    /// Adds the conditions on the email `e` and its recipient `r`.
    fn with_conditions(&self, query: Sql, backend: Backend) -> Sql {
        let has_tag = "AND (SELECT 1 FROM email_tags t WHERE t.email_id = e.id AND t.tag = ?) IS NOT NULL";
        let mut query = query
            .maybe(has_tag, self.tag.as_ref())
            .maybe("AND r.address_key = ?", self.address_key.as_ref())
            .maybe("AND (r.measures & ?) <> 0", self.counted_as.map(Measure::bits));
        query = match self.status {
            // With nobody else to send to, a stop-listed recipient's email fails.
            Some(Status::Suppressed) => (query.then("AND (r.status = ? OR r.reason IN (?, ?))"))
                .bind(Status::Suppressed)
                .bind(Reason::Suppressed)
                .bind(Reason::AllRecipientsSuppressed),
            status => query.maybe("AND r.status = ?", status),
        };
        for (dimension, key) in &self.groups {
            query = query.then(&format!("AND {} = ?", dimension.key_sql(backend))).bind(key);
        }
        if !self.part.is_empty() {
            query = query.then("AND (FALSE");
            for (operator, pattern) in self.part.iter().map(|part| backend.containing(part)) {
                query = query
                    .then(&format!("OR r.address {operator} ? OR e.subject {operator} ?"))
                    .bind(&pattern)
                    .bind(&pattern);
            }
            query = query.then(")");
        }
        query
    }
}

impl Store {
    pub async fn emails(&self, project: ProjectId, filter: &EmailFilter, paging: Paging) -> Result<Found> {
        let (database, backend) = (&self.database, self.database.backend);
        let index = self.narrowest_index(project, filter).await?;
        let (mut query, id) = filter.ids_in(index, project, backend);

        let mut edge: Option<EmailId> = None;
        if filter.needs_a_scan() {
            let next_two = Paging { limit: 1, ..paging }.restrict(filter.ids_in(index, project, backend).0, id);
            let ids = database.all(next_two.then("OFFSET ?").bind(MOST_SCANNED - 1), |row| row.read()).await?;
            edge = ids.first().copied().filter(|_| ids.len() == 2);
            query = query.maybe(&format!("AND {id} {} ?", if paging.before.is_some() { "<=" } else { ">=" }), edge);
        }
        // As a join, PostgreSQL might try all emails before it gives the first.
        let query = query.then(&format!(
            "AND (SELECT 1 FROM emails e CROSS JOIN recipients r WHERE e.id = {id} AND r.email_id = {id}"
        ));
        let query = filter.with_conditions(query, backend).then("LIMIT 1) IS NOT NULL");
        let ids = paging.page(database.all(paging.restrict(query, id), |row| row.read()).await?);

        let stopped_at = edge.filter(|_| !ids.has_more);
        let page = Page { items: self.emails_by_id(&ids.items).await?, has_more: ids.has_more || edge.is_some() };
        Ok(Found { page, matches: self.matches_among(&ids.items, filter).await?, stopped_at })
    }

    async fn narrowest_index(&self, project: ProjectId, filter: &EmailFilter) -> Result<Index> {
        let is_trouble = filter.status == Some(Status::Suppressed)
            || filter.counted_as.is_some_and(|measure| measure.bits() & !TROUBLE == 0);
        let by_outcome = if is_trouble { Some(Index::Trouble) } else { filter.status.map(|_| Index::Status) };
        let (by_tag, _) = filter.ids_in(Index::Tag, project, self.database.backend);
        Ok(match filter {
            EmailFilter { id: Some(_), .. } => Index::Id,
            EmailFilter { message_id: Some(_), .. } => Index::MessageId,
            EmailFilter { address_key: Some(_), .. } => Index::Address,
            EmailFilter { tag: Some(_), .. } if by_outcome.is_none() || self.database.finds_few(by_tag).await? => {
                Index::Tag
            }
            _ => by_outcome.unwrap_or(Index::Project),
        })
    }

    async fn matches_among(&self, ids: &[EmailId], filter: &EmailFilter) -> Result<HashSet<RecipientId>> {
        if ids.is_empty() {
            return Ok(HashSet::new());
        }
        let query = "WITH v (id) AS ({rows})
            SELECT r.email_id, r.position FROM v CROSS JOIN emails e CROSS JOIN recipients r
            WHERE e.id = v.id AND r.email_id = v.id";
        let query =
            filter.with_conditions(Sql::rows(query, ids, |&id, values| row!(values; id)), self.database.backend);
        let matches = self.database.all(query, |row| row.recipient());
        Ok(matches.await?.into_iter().collect())
    }

    /// The email of which a hosted relay knows a copy by this name, whatever its project.
    pub async fn email_with_relay_id(&self, relay_id: &str) -> Result<Option<EmailId>> {
        let query = sql!("SELECT email_id FROM recipients WHERE relay_id = ? LIMIT 1", relay_id);
        self.database.first(query, |row| row.read()).await
    }
}
