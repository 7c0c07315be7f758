//! What an owner has allowed a project: whether its mail leaves, how much of it, and to whom.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use synapsea_core::address::Address;
use synapsea_core::event::EventType;
use synapsea_core::id::{self, EmailId, ProjectId};
use synapsea_core::measure::{Counts, Measure};

use super::periods::{DAY_MS, day_of};
use super::sql::sql;
use super::transaction::Tx;
use super::{Result, Store};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    pub pause: Option<PauseReason>,
    /// Mail from before it does not count towards `pause_above`.
    pub resumed_at: Option<Timestamp>,
    /// Recipients in a day (UTC).
    pub daily_limit: Option<u32>,
    pub pause_above: Option<PauseAbove>,
    /// Address keys, and domains in ASCII after an `@`.
    pub allowed_recipients: Option<BTreeSet<String>>,
    pub may_send_essential: bool,
}

impl Default for Controls {
    fn default() -> Self {
        Self {
            pause: None,
            resumed_at: None,
            daily_limit: None,
            pause_above: None,
            allowed_recipients: None,
            may_send_essential: true,
        }
    }
}

impl Controls {
    pub fn status(&self) -> &'static str {
        if self.pause.is_some() { "paused" } else { "active" }
    }

    pub fn allows(&self, address: &Address) -> bool {
        let Some(allowed) = &self.allowed_recipients else { return true };
        allowed.contains(&address.key()) || allowed.contains(&format!("@{}", address.domain().as_str()))
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PauseReason {
    Manual,
    BounceRate,
    ComplaintRate,
}

/// The rates of the last 24 hours that pause the project once they are passed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseAbove {
    #[schema(minimum = 0, maximum = 1, example = 0.05)]
    pub bounce_rate: Option<f64>,
    #[schema(minimum = 0, maximum = 1, example = 0.003)]
    pub complaint_rate: Option<f64>,
    /// The fewest attempted recipients that a rate is judged on.
    #[serde(default = "PauseAbove::usual_after")]
    #[schema(default = 100, format = Int64, maximum = 4294967295_u32)]
    pub after: u32,
}

impl PauseAbove {
    pub fn usual_after() -> u32 {
        100
    }

    pub fn passed_by(&self, counts: &Counts) -> Option<PauseReason> {
        let passes =
            |measure, limit: Option<f64>| counts.rate(measure).zip(limit).is_some_and(|(rate, limit)| rate > limit);
        if counts.get(Measure::Attempted) < i64::from(self.after) {
            None
        } else if passes(Measure::Bounced, self.bounce_rate) {
            Some(PauseReason::BounceRate)
        } else {
            passes(Measure::Complained, self.complaint_rate).then_some(PauseReason::ComplaintRate)
        }
    }
}

impl Tx {
    pub async fn accepted_today(&mut self, project: ProjectId, now: Timestamp) -> Result<i64> {
        let query = sql!("SELECT accepted FROM projects WHERE id = ? AND day = ?", project, day_of(now));
        Ok(self.first(query, |row| row.read()).await?.unwrap_or_default())
    }

    pub async fn set_accepted_today(&mut self, project: ProjectId, now: Timestamp, count: i64) -> Result<()> {
        self.run(sql!("UPDATE projects SET day = ?, accepted = ? WHERE id = ?", day_of(now), count, project)).await?;
        Ok(())
    }
}

impl Store {
    /// Counts recipients whose emails will be stored later. `false` if that would pass the limit.
    pub async fn count_in_advance(&self, project: ProjectId, recipients: u64, limit: u32) -> Result<bool> {
        let (mut tx, now) = (self.database.begin().await?, self.database.clock.now());
        let count = tx.accepted_today(project, now).await?.saturating_add_unsigned(recipients);
        if count > i64::from(limit) {
            return Ok(false);
        }
        tx.set_accepted_today(project, now, count).await?;
        tx.commit().await.map(|()| true)
    }

    /// When emails were accepted that are older than `since`, and have had a bounce or a complaint after it: the
    /// earliest of each day.
    pub async fn acceptances_of_late_trouble(&self, project: ProjectId, since: Timestamp) -> Result<Vec<Timestamp>> {
        let events = self.database.backend.through("events", "events_by_type");
        let query = format!(
            "SELECT MIN(email_id + 0) FROM {events} WHERE project_id = ? AND type IN (?, ?) AND id >= ? AND email_id + 0 < ?
             GROUP BY {} / {DAY_MS}",
            id::time_sql("email_id")
        );
        let first = id::first_at(since);
        let query = sql!(query, project, EventType::Bounced, EventType::Complained, first, first);
        self.database.all(query, |row| Ok(row.read::<EmailId>()?.created_at())).await
    }

    pub fn ask_for_review(&self, projects: impl IntoIterator<Item = ProjectId>) {
        self.to_review.lock().extend(projects);
    }

    pub fn take_projects_to_review(&self) -> Vec<ProjectId> {
        self.to_review.lock().drain().collect()
    }
}
