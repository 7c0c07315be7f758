//! Adding the logged changes to the counts, and keeping the number of keys bounded.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use synapsea_core::address::SIMULATOR_DOMAIN;
use synapsea_core::id::ProjectId;
use synapsea_core::measure::Counts;

use super::tally::{Cell, Tally};
use super::{Dimension, OTHER, for_each_column};
use crate::store::periods::{DAY_MS, MINUTE_MS, QUARTER_MS, floor};
use crate::store::sql::{row, sql};
use crate::store::transaction::Tx;
use crate::store::{Result, Store};

const BETWEEN_FOLDS: Duration = Duration::from_secs(1);
/// How many rows of the log one transaction takes on.
const STEP: usize = 1000;
/// For one project, dimension and day. No row is ever removed, so a key that came too late stays with the others.
pub(super) const MOST_KEYS: usize = 1000;
const DAY_MINUTES: i64 = DAY_MS / MINUTE_MS;

impl Store {
    pub async fn keep_folding_stats(&self) {
        loop {
            self.database.clock.sleep(BETWEEN_FOLDS).await;
            if let Err(error) = self.fold_stats().await {
                tracing::debug!(%error, "the statistics cannot be brought up to date now");
            }
        }
    }

    pub(in crate::store) async fn fold_stats(&self) -> Result<()> {
        // Looking first keeps an idle node from writing.
        let mut has_more = self.database.first(sql!("SELECT id FROM stats_log LIMIT 1"), |_| Ok(())).await?.is_some();
        while has_more {
            has_more = self.fold_some_stats().await?;
        }
        Ok(())
    }

    /// Puts what is counted under a provider's name with the others, unless a recipient still has that provider.
    pub(in crate::store) async fn forget_provider(&self, project: ProjectId, name: &str) -> Result<()> {
        self.fold_stats().await?;
        let mut cells = Vec::new();
        for (dimension, pattern) in [(Dimension::Provider, name.to_owned()), (Dimension::Refusal, format!("% {name}"))]
        {
            let find =
                "SELECT start, key FROM stats WHERE project_id = ? AND dimension = ? AND minutes = ? AND key LIKE ?";
            let find = sql!(find, project, dimension as i64, DAY_MINUTES, pattern);
            cells.extend(self.database.all(find, |row| Ok(Cell(project, dimension, row.read()?, row.read()?))).await?);
        }
        // This reads many rows only if the name is a rare one.
        let is_in_use = sql!("SELECT 1 FROM recipients WHERE project_id = ? AND provider = ? LIMIT 1", project, name);
        if cells.is_empty() || self.database.first(is_in_use, |_| Ok(())).await?.is_some() {
            return Ok(());
        }
        let rename = "UPDATE stats SET key = ?
            WHERE project_id = ? AND dimension = ? AND minutes = ? AND start >= ? AND start < ? AND key = ?";
        for Cell(_, dimension, day, key) in cells.iter().filter(|Cell(.., key)| key.ends_with(name)) {
            let (mut tx, hidden) = (self.database.begin().await?, format!("{OTHER}{}", self.database.new_id()));
            for minutes in [QUARTER_MS / MINUTE_MS, DAY_MINUTES] {
                tx.run(sql!(rename, &hidden, project, *dimension as i64, minutes, *day, day + DAY_MS, key)).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}

/// `true` if the log has more.
pub(in crate::store) async fn fold_some(tx: &mut Tx) -> Result<bool> {
    let take = "DELETE FROM stats_log WHERE id IN (SELECT id FROM stats_log ORDER BY id LIMIT ?) RETURNING changes";
    let logged = tx.all(sql!(take, STEP), |row| row.json()).await?;
    let (has_more, mut tally) = (logged.len() == STEP, Tally::default());
    for changes in logged {
        tally.merge(changes);
    }
    add(tx, tally).await?;
    Ok(has_more)
}

async fn add(tx: &mut Tx, mut tally: Tally) -> Result<()> {
    tally.cells.retain(|_, counts| !counts.is_empty());
    let of_its_day = |Cell(project, dimension, quarter, key): &Cell| {
        Cell(*project, *dimension, floor(*quarter, DAY_MS), key.clone())
    };
    let crowded_out = crowded_out(tx, tally.cells.keys().map(of_its_day).collect()).await?;
    let mut rows = BTreeMap::<(i64, Cell), Counts>::new();
    for (mut cell, counts) in tally.cells {
        if crowded_out.contains(&of_its_day(&cell)) {
            cell.3 = OTHER.to_owned();
        }
        *rows.entry((DAY_MINUTES, of_its_day(&cell))).or_default() += counts;
        *rows.entry((QUARTER_MS / MINUTE_MS, cell)).or_default() += counts;
    }
    let upsert = format!(
        "INSERT INTO stats AS s (project_id, dimension, minutes, start, key, {}) {{rows}}
        ON CONFLICT (project_id, dimension, minutes, start, key) DO UPDATE SET {}",
        for_each_column(|measure| measure.to_string()),
        for_each_column(|measure| format!("{measure} = s.{measure} + excluded.{measure}")),
    );
    let rows = Vec::from_iter(rows);
    let upsert = tx.run_rows(&upsert, &rows, |((minutes, Cell(project, dimension, start, key)), counts), values| {
        row!(values; *project, *dimension as i64, *minutes, *start, key);
        for count in counts.0 {
            row!(values; count);
        }
    });
    upsert.await?;

    let upsert = "INSERT INTO event_totals AS t (project_id, type, count) {rows}
        ON CONFLICT (project_id, type) DO UPDATE SET count = t.count + excluded.count";
    let events = Vec::from_iter(tally.events);
    tx.run_rows(upsert, &events, |&((project, kind), count), values| row!(values; project, kind, count)).await?;
    Ok(())
}

/// Those of these cells of days that are new, and for which their day has no room.
async fn crowded_out(tx: &mut Tx, cells: BTreeSet<Cell>) -> Result<HashSet<Cell>> {
    // Rates that judge a project leave the simulator out, so it keeps its key.
    let may_be_crowded_out = |Cell(.., key): &Cell| !key.is_empty() && key != SIMULATOR_DOMAIN;
    let cells: Vec<(i64, Cell)> = (0..).zip(cells.into_iter().filter(may_be_crowded_out)).collect();
    let find_new = format!(
        "WITH v (number, project_id, dimension, start, key) AS ({{rows}})
        SELECT number FROM v WHERE (
            SELECT 1 FROM stats s WHERE s.project_id = v.project_id AND s.dimension = v.dimension
                AND s.minutes = {DAY_MINUTES} AND s.start = v.start AND s.key = v.key
        ) IS NULL"
    );
    let new = tx.all_rows(
        &find_new,
        &cells,
        |(number, Cell(project, dimension, day, key)), values| row!(values; *number, *project, *dimension as i64, *day, key),
        |row| row.read::<i64>(),
    );
    let new = HashSet::<i64>::from_iter(new.await?);
    let new: Vec<Cell> = cells.into_iter().filter(|(number, _)| new.contains(number)).map(|(_, cell)| cell).collect();

    let mut crowded_out = HashSet::new();
    for of_one_day in new.chunk_by(|one, other| (one.0, one.1, one.2) == (other.0, other.1, other.2)) {
        let Cell(project, dimension, day, _) = of_one_day[0];
        let count = "SELECT COUNT(*) FROM stats WHERE project_id = ? AND dimension = ? AND minutes = ? AND start = ?";
        let count = tx.first(sql!(count, project, dimension as i64, DAY_MINUTES, day), |row| row.read()).await?;
        crowded_out.extend(of_one_day.iter().skip(MOST_KEYS.saturating_sub(count.unwrap_or_default())).cloned());
    }
    Ok(crowded_out)
}
