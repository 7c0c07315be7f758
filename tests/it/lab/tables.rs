//! A look into the lab's database, for what no route shows.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::{Lab, eventually};

impl Lab {
    async fn connection(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let file = format!("sqlite://{}/data/synapsea.db", self.folder.path().display());
        AnyConnection::connect(self.database_url.as_ref().unwrap_or(&file)).await.unwrap()
    }

    pub async fn sql(&self, statement: &str) -> Vec<AnyRow> {
        let mut connection = self.connection().await;
        let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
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
        let names = self.sql(query).await.into_iter().map(|row| row.get::<String, _>(0));
        names.filter(|name| !name.starts_with('_')).collect()
    }

    /// In any column.
    pub async fn has_number_in(&self, table: &str, number: i64) -> bool {
        let rows = self.sql(&format!("SELECT * FROM {table}")).await;
        rows.iter().any(|row| (0..row.len()).any(|column| row.try_get::<i64, _>(column).is_ok_and(|it| it == number)))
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
