//! What this node has lately seen of a route. Each node finds out for itself, since their networks may differ.

use std::time::{Duration, Instant};

use super::warnings::{News, Warnings};

/// The wait for the next trial is a quarter of the trouble's age, within these bounds. Providers lock an account that
/// keeps failing its login.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Condition {
    /// Until it carries a copy again.
    pub in_trouble_since: Option<Instant>,
    /// While it is set, mail that has another route takes that.
    pub rest: Option<Rest>,
    /// The day on which it reached its daily limit.
    pub used_up_on: Option<jiff::civil::Date>,
    warnings: Warnings,
}

pub(super) struct Rest {
    trial: Trial,
    next_trial: Instant,
}

/// A login with no message, by which a resting route shows that it may be used again.
#[derive(Debug, Clone)]
pub struct Trial {
    /// That of the copy which failed.
    pub sender: String,
    /// `false` if the trouble showed only with a whole message, so that only the next one can prove it over.
    pub is_proof: bool,
}

impl Condition {
    /// With a `trial` the whole route is to blame, and rests. Without, it has shown that it answers.
    pub fn note_trouble(&mut self, trial: Option<Trial>, now: Instant) -> Option<News> {
        let since = *self.in_trouble_since.get_or_insert(now);
        self.rest = trial.map(|trial| Rest { trial, next_trial: now + wait_after(now - since) });
        self.warnings.note(true, now)
    }

    pub fn note_success(&mut self, now: Instant) -> Option<News> {
        (self.in_trouble_since, self.rest) = (None, None);
        self.warnings.note(false, now)
    }

    /// The trial that is due, if any. No other is until this one has had its time.
    pub fn take_trial(&mut self, now: Instant) -> Option<Trial> {
        let rest = self.rest.as_mut().filter(|rest| rest.next_trial <= now)?;
        rest.next_trial = now + LONGEST_WAIT;
        Some(rest.trial.clone())
    }

    pub fn note_failed_trial(&mut self, now: Instant) {
        if let (Some(since), Some(rest)) = (self.in_trouble_since, &mut self.rest) {
            rest.next_trial = now + wait_after(now - since);
        }
    }
}

fn wait_after(age: Duration) -> Duration {
    (age / 4).clamp(SHORTEST_WAIT, LONGEST_WAIT)
}
