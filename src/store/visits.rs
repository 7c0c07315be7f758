//! Opens and clicks.

use jiff::Timestamp;
use synapsea_core::id::RecipientId;

use super::batch::Write;
use super::batch::clicks::latest_release;
use super::sql::sql;
use super::{Fact, Outcome, Result, Store};

impl Store {
    /// Returns after the commit, however long the database is away.
    pub async fn record_visit(&self, recipient: RecipientId, fact: Fact, may_be_in_a_burst: bool) -> Result<()> {
        let write = if may_be_in_a_burst {
            Write::HoldClick(recipient, Box::new(fact))
        } else {
            Write::Outcome(Box::new(Outcome::new(recipient, vec![fact])))
        };
        self.write(write, true).await?;
        Ok(())
    }

    /// When the next held click, of any node, is to become an event.
    pub async fn next_click_release(&self) -> Result<Option<Timestamp>> {
        let query = sql!("SELECT (SELECT MIN(due_at) FROM held_clicks), (SELECT MAX(due_at) FROM held_clicks)");
        let range = self.database.first(query, |row| Ok(row.optional()?.zip(row.optional::<Timestamp>()?))).await?;
        let now = self.database.clock.now();
        Ok(range.flatten().map(|(first, last)| if last > latest_release(now) { now } else { first }))
    }

    pub async fn release_clicks(&self) -> Result<()> {
        self.write(Write::ReleaseClicks, false).await?;
        Ok(())
    }
}
