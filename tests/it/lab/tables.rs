//! A look into the lab's database, for what no route shows.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{FromSql, Value};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row as _};

use super::{Lab, eventually};

pub struct Row(pub Vec<Value>);

impl Row {
    pub fn get<T: FromSql>(&self, column: usize) -> T {
        T::column_result((&self.0[column]).into()).unwrap()
    }

    /// It keeps integers and texts.
    fn of_postgres(row: &PgRow) -> Self {
        let value = |column| {
            let number = row.try_get::<i64, _>(column).or_else(|_| row.try_get::<i32, _>(column).map(i64::from));
            number.map(Value::Integer).or_else(|_| row.try_get(column).map(Value::Text)).unwrap_or(Value::Null)
        };
        Self((0..row.len()).map(value).collect())
    }
}

pub fn run_on_sqlite(file: &Path, script: &str) -> rusqlite::Result<Vec<Row>> {
    let (connection, mut rows) = (rusqlite::Connection::open(file)?, Vec::new());
    let mut statements = rusqlite::Batch::new(&connection, script);
    while let Some(mut statement) = statements.next()? {
        let columns = statement.column_count();
        let found =
            statement.raw_query().map(|row| (0..columns).map(|column| row.get(column)).collect::<Result<_, _>>());
        rows.extend(found.map(|values| Ok(Row(values))).collect::<Vec<_>>()?);
    }
    Ok(rows)
}

impl Lab {
    pub async fn sql(&self, script: &str) -> Vec<Row> {
        let Some(url) = &self.database_url else {
            let (file, script) = (self.folder.path().join("data/synapsea.db"), script.to_owned());
            return tokio::task::spawn_blocking(move || run_on_sqlite(&file, &script)).await.unwrap().unwrap();
        };
        let mut connection = PgConnection::connect(url).await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(script)).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows.iter().map(Row::of_postgres).collect()
    }

    pub async fn number(&self, query: &str) -> i64 {
        self.sql(query).await[0].get(0)
    }

    /// The lane and due time of each row in the mail queue.
    pub async fn queued_mail(&self) -> Vec<(String, Timestamp)> {
        let rows = self.sql("SELECT lane, due_at FROM mail_queue").await;
        rows.iter().map(|row| (row.get(0), Timestamp::from_millisecond(row.get(1)).unwrap())).collect()
    }

    pub async fn tables(&self) -> Vec<String> {
        let query = match self.database_url {
            Some(_) => "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'public'",
            None => "SELECT name FROM sqlite_schema WHERE type = 'table'",
        };
        let names = self.sql(query).await.into_iter().map(|row| row.get::<String>(0));
        names.filter(|name| !name.starts_with('_')).collect()
    }

    /// In any column.
    pub async fn has_number_in(&self, table: &str, number: i64) -> bool {
        let rows = self.sql(&format!("SELECT * FROM {table}")).await;
        rows.iter().any(|row| row.0.contains(&Value::Integer(number)))
    }

    pub async fn wait_for_rows(&self, expected: &[(&str, i64)]) {
        eventually(&format!("{expected:?}"), async || {
            tokio::time::sleep(Duration::from_millis(40)).await;
            let rows = self.rows().await;
            expected.iter().all(|&(table, count)| rows[table] == count).then_some(())
        })
        .await;
    }

    /// How many rows each table has. Of events, it counts those about emails.
    pub async fn rows(&self) -> BTreeMap<String, i64> {
        let counts = self.tables().await.into_iter().map(|name| {
            let condition = if name == "events" { "WHERE email_id <> 0" } else { "" };
            format!("SELECT '{name}', COUNT(*) FROM {name} {condition}")
        });
        self.sql(&Vec::from_iter(counts).join(" UNION ALL ")).await.iter().map(|row| (row.get(0), row.get(1))).collect()
    }
}
