//! When a route's trouble is worth a line in the log: at most one warning in five minutes, however often it fails and
//! recovers in between.

use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    /// Or it still goes on.
    Began,
    Ended,
}

#[derive(Default)]
pub struct Warnings {
    warned_at: Option<Instant>,
    /// The log's last word on the route is a warning.
    is_open: bool,
}

impl Warnings {
    pub fn note(&mut self, has_failed: bool, now: Instant) -> Option<News> {
        if !has_failed {
            return std::mem::take(&mut self.is_open).then_some(News::Ended);
        }
        if self.warned_at.is_some_and(|then| now < then + QUIET) {
            return None;
        }
        (self.warned_at, self.is_open) = (Some(now), true);
        Some(News::Began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relay_that_fails_on_and_off_does_not_flood_the_log() {
        let (mut warnings, start) = (Warnings::default(), Instant::now());
        let mut note = |fails, minute| warnings.note(fails, start + Duration::from_mins(minute));
        assert_eq!([note(false, 0), note(true, 0), note(true, 1)], [None, Some(News::Began), None]);
        assert_eq!([note(false, 2), note(true, 3), note(false, 4)], [Some(News::Ended), None, None]);
        assert_eq!([note(true, 5), note(true, 9), note(true, 10)], [Some(News::Began), None, Some(News::Began)]);
    }
}
