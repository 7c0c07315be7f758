//! Whether the relay is failing us, and when that is worth a line in the log: at most one warning in five minutes,
//! however often it fails and recovers in between.

use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    /// Or it still goes on.
    Began,
    Ended,
}

#[derive(Default)]
pub struct Trouble {
    pub current: Option<String>,
    warned_at: Option<Instant>,
    /// The log's last word on the relay is a warning.
    is_warning_open: bool,
}

impl Trouble {
    /// Takes in an attempt: what went wrong, or `None` if the relay took the message.
    pub fn note(&mut self, trouble: Option<String>, now: Instant) -> Option<News> {
        self.current = trouble;
        if self.current.is_none() {
            return std::mem::take(&mut self.is_warning_open).then_some(News::Ended);
        }
        if self.warned_at.is_some_and(|then| now < then + QUIET) {
            return None;
        }
        (self.warned_at, self.is_warning_open) = (Some(now), true);
        Some(News::Began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relay_that_fails_on_and_off_does_not_flood_the_log() {
        let (mut trouble, start) = (Trouble::default(), Instant::now());
        let mut note = |fails: bool, minute| trouble.note(fails.then(String::new), start + Duration::from_mins(minute));
        assert_eq!([note(false, 0), note(true, 0), note(true, 1)], [None, Some(News::Began), None]);
        assert_eq!([note(false, 2), note(true, 3), note(false, 4)], [Some(News::Ended), None, None]);
        assert_eq!([note(true, 5), note(true, 9), note(true, 10)], [Some(News::Began), None, Some(News::Began)]);
    }
}
