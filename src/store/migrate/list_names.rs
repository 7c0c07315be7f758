//! The part of the upgrade from format 0001 that merges lists whose names differ only in case.

use std::collections::BTreeMap;

use crate::store::Result;
use crate::store::sql::{row, sql};
use crate::store::transaction::Tx;

const STEP: usize = 5000;

pub(super) async fn fold_list_names(tx: &mut Tx) -> Result<()> {
    let mut after = 0;
    while let Some(names) = next_with_capitals(tx, "suppressions", "scope", &mut after).await? {
        for (name, ids) in names {
            move_to_list(tx, &ids, &name.to_lowercase()).await?;
        }
    }
    after = 0;
    while let Some(names) = next_with_capitals(tx, "emails", "list", &mut after).await? {
        let rows: Vec<_> =
            names.iter().flat_map(|(name, ids)| ids.iter().map(|&id| (id, name.to_lowercase()))).collect();
        let update = "WITH v (email_id, list_key) AS ({rows}) UPDATE emails SET list_key = v.list_key FROM v WHERE id = v.email_id";
        tx.run_rows(update, &rows, |(id, key), values| row!(values; *id, key)).await?;
    }
    Ok(())
}

/// The ids of the next rows, by name. `None` at the table's end.
async fn next_with_capitals(
    tx: &mut Tx,
    table: &str,
    column: &str,
    after: &mut i64,
) -> Result<Option<BTreeMap<String, Vec<i64>>>> {
    let query = format!("SELECT id, {column} FROM {table} WHERE id > ? AND {column} <> '' ORDER BY id LIMIT {STEP}");
    let rows: Vec<(i64, String)> = tx.all(sql!(query, *after), |row| Ok((row.read()?, row.read()?))).await?;
    let Some((last, _)) = rows.last() else { return Ok(None) };
    *after = *last;
    let mut names = BTreeMap::<String, Vec<i64>>::new();
    for (id, name) in rows.into_iter().filter(|(_, name)| *name != name.to_lowercase()) {
        names.entry(name).or_default().push(id);
    }
    Ok(Some(names))
}

/// An address that has left both lists keeps one entry, which never lapses.
async fn move_to_list(tx: &mut Tx, entries: &[i64], list: &str) -> Result<()> {
    let pairs = "WITH v (id, list) AS ({rows}), pairs AS (
                         SELECT s.id AS moved, t.id AS kept FROM v CROSS JOIN suppressions s CROSS JOIN suppressions t
                         WHERE s.id = v.id AND t.project_id = s.project_id AND t.address_key = s.address_key
                             AND t.scope = v.list AND t.id <> s.id
                     )";
    for statement in [
        &format!("{pairs} UPDATE suppressions SET expires_at = NULL WHERE id IN (SELECT kept FROM pairs)"),
        &format!("{pairs} DELETE FROM suppressions WHERE id IN (SELECT moved FROM pairs)"),
        "WITH v (id, list) AS ({rows}) UPDATE suppressions AS s SET scope = v.list FROM v WHERE s.id = v.id",
    ] {
        tx.run_rows(statement, entries, |&id, values| row!(values; id, list)).await?;
    }
    Ok(())
}
