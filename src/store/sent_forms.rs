//! The dashboard's forms that have been sent lately, so that a repeat is not carried out again.

use std::time::Duration;

use super::sql::sql;
use super::{Database, Result};

const REMEMBERED_FOR: Duration = Duration::from_hours(24);

pub enum SentForm {
    New,
    UnderWay,
    /// With the page that it led to.
    Done(String),
}

impl Database {
    pub async fn begin_form(&self, hash: &[u8]) -> Result<SentForm> {
        let (mut tx, now) = (self.begin().await?, self.clock.now());
        let known = tx.first(sql!("SELECT led_to FROM sent_forms WHERE hash = ?", hash), |row| row.optional()).await?;
        if let Some(led_to) = known {
            return Ok(led_to.map_or(SentForm::UnderWay, SentForm::Done));
        }
        tx.run(sql!("DELETE FROM sent_forms WHERE sent_at < ?", now - REMEMBERED_FOR)).await?;
        tx.run(sql!("INSERT INTO sent_forms (hash, sent_at) VALUES (?, ?)", hash, now)).await?;
        tx.commit().await.map(|()| SentForm::New)
    }

    /// One that has led nowhere was refused, and may be sent again.
    pub async fn end_form(&self, hash: &[u8], led_to: Option<&str>) -> Result<()> {
        let statement = match led_to {
            Some(page) => sql!("UPDATE sent_forms SET led_to = ? WHERE hash = ?", page, hash),
            None => sql!("DELETE FROM sent_forms WHERE hash = ?", hash),
        };
        self.write(statement).await?;
        Ok(())
    }
}
