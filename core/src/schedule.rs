//! Durations, rates and retry schedules as settings spell them.

use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    #[error("write a duration between 1ms and 100 years, such as 200ms, 15s, 2m or 4d")]
    Duration,
    #[error("write a count above zero and a period, such as 10/s, 500/m or 60/h")]
    Rate,
}

pub fn parse_duration(text: &str) -> Result<Duration, ScheduleError> {
    let allowed = Duration::from_millis(1)..=Duration::from_hours(100 * 365 * 24);
    (text.trim().parse::<Span>().ok())
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| allowed.contains(duration))
        .ok_or(ScheduleError::Duration)
}

/// The waits between attempts: `15s,30s,1m`. Never empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule(Vec<Duration>);

impl Schedule {
    /// The wait after `failures` failed attempts, or `None` once the retries are used up.
    pub fn wait_after(&self, failures: u32) -> Option<Duration> {
        self.0.get(failures.saturating_sub(1) as usize).copied()
    }

    /// The same, but the last wait repeats for ever.
    pub fn repeating_wait_after(&self, failures: u32) -> Duration {
        self.wait_after(failures).or(self.0.last().copied()).unwrap_or_default()
    }
}

impl FromStr for Schedule {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        text.split(',').map(parse_duration).collect::<Result<_, _>>().map(Self)
    }
}

/// Makes a wait up to 8% longer, so that what failed together does not return together. `chance` is in 0..1.
pub fn spread(wait: Duration, chance: f64) -> Duration {
    wait + wait.mul_f64(chance * 0.08)
}

/// So many in a period: `60/h`, `100/10s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    period: Duration,
}

impl Rate {
    pub fn period(self) -> Duration {
        self.period
    }

    /// The time between two, when they are evenly spaced.
    pub fn interval(self) -> Duration {
        self.period / self.count
    }
}

impl FromStr for Rate {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let (count, period) = text.trim().split_once('/').ok_or(ScheduleError::Rate)?;
        let period = parse_duration(period).or_else(|_| parse_duration(&format!("1{period}")));
        match (count.parse(), period) {
            (Ok(count @ 1..), Ok(period)) => Ok(Self { count, period }),
            _ => Err(ScheduleError::Rate),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_ends_or_repeats_its_last_wait() {
        let schedule: Schedule = "200ms, 2m,4d".parse().unwrap();
        assert_eq!(schedule.wait_after(1), Some(Duration::from_millis(200)));
        assert_eq!(schedule.wait_after(2), Some(Duration::from_mins(2)));
        assert_eq!(schedule.wait_after(4), None);
        assert_eq!(schedule.repeating_wait_after(9), Duration::from_hours(96));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "15", "0s", "-5s", "soon", "15s,", "999999d"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
        assert!("0/s".parse::<Rate>().is_err());
        assert_eq!("60/h".parse::<Rate>().unwrap().interval(), Duration::from_mins(1));
    }
}
