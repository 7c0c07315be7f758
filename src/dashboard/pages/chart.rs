//! Column charts of a summary, laid out here so that a page draws them with no script.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use synapsea_core::measure::{Counts, Measure};

use crate::store::stats::{Key, Step, Summary};

/// Past this, a column stands for several days.
const MOST_COLUMNS: usize = 62;
const MOST_TICKS: usize = 7;

/// A summary by time, with a place for each step, empty ones too.
pub struct Series {
    /// How a column's time is spelled.
    pub style: &'static str,
    total: Counts,
    columns: Vec<(Timestamp, Counts)>,
}

impl Series {
    /// From the step that `first` lies in, through that of `last`.
    pub fn new(summary: &Summary, step: Step, zone: &TimeZone, first: Timestamp, last: Timestamp) -> Self {
        let (first, last) = (zone.to_datetime(first), zone.to_datetime(last));
        let (style, start, length) = match step {
            Step::Hour => ("hour", first.date().at(first.hour(), 0, 0, 0), 1.hour()),
            Step::Day => {
                let days = first.date().duration_until(last.date()).as_hours() / 24;
                ("day", first.start_of_day(), (days.max(0) / MOST_COLUMNS as i64 + 1).days())
            }
        };
        let starts = start.series(length).take_while(|&start| start <= last);
        let mut columns: BTreeMap<DateTime, Counts> = starts.map(|start| (start, Counts::default())).collect();
        for (key, group) in &summary.groups {
            if let Key::Time(time) = key
                && let Some((_, counts)) = columns.range_mut(..=time).next_back()
            {
                *counts += group.counts;
            }
        }
        let columns = columns.into_iter().filter_map(|(start, counts)| Some((zone.to_timestamp(start).ok()?, counts)));
        Self { style, total: summary.total.counts, columns: columns.collect() }
    }

    /// Every recipient, by outcome.
    pub fn outcomes(&self) -> Chart {
        use Measure::{Bounced, Delivered, Expired, NotSent, Pending, Rejected, Sent};
        self.chart("chart-outcomes", &[Delivered, Sent, Pending, Bounced, Rejected, Expired, NotSent])
    }

    /// The measures are stacked.
    pub fn chart(&self, title: &'static str, measures: &[Measure]) -> Chart {
        let height = |counts: &Counts| measures.iter().map(|&measure| counts.get(measure)).sum();
        let ceiling = ceiling(self.columns.iter().map(|(_, counts)| height(counts)).max().unwrap_or_default());
        let percent = |value: i64| 100.0 * value as f64 / ceiling as f64;
        // The first is always named, so that an empty chart still says what it is of.
        let is_shown = |measure: &Measure| *measure == measures[0] || self.total.get(*measure) > 0;
        let shown: Vec<Measure> = measures.iter().copied().filter(is_shown).collect();

        let (mut columns, between_ticks) = (Vec::new(), self.columns.len().div_ceil(MOST_TICKS));
        for (index, &(at, counts)) in self.columns.iter().enumerate() {
            let (mut bars, mut reach) = (Vec::new(), 0);
            for &measure in &shown {
                let count = counts.get(measure);
                reach += count;
                bars.push(Bar { measure, count, top: 100.0 - percent(reach), height: percent(count) });
            }
            let (has_tick, is_late) = (index % between_ticks == between_ticks / 2, index >= self.columns.len() / 2);
            columns.push(Column { at, bars, has_tick, is_late });
        }
        let legend = shown.into_iter().map(|measure| (measure, self.total.get(measure))).collect();
        Chart { title, style: self.style, legend, ceiling, columns }
    }
}

pub struct Chart {
    pub title: &'static str,
    pub style: &'static str,
    pub legend: Vec<(Measure, i64)>,
    /// The value at the top line. It is even, so the middle line has a whole one too.
    pub ceiling: i64,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub at: Timestamp,
    pub bars: Vec<Bar>,
    pub has_tick: bool,
    /// In the right half, so that its tip opens to the left.
    pub is_late: bool,
}

pub struct Bar {
    pub measure: Measure,
    pub count: i64,
    /// These two are in percent of the chart's height, from its top.
    pub top: f64,
    pub height: f64,
}

/// The next round number.
fn ceiling(highest: i64) -> i64 {
    let unit = 10_i64.pow(highest.max(1).ilog10());
    let round = [10, 12, 16, 20, 30, 40, 50, 60, 80, 100].map(|tenths| unit * tenths / 10);
    round.into_iter().find(|&round| round >= highest && round % 2 == 0).unwrap_or(highest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_line_is_round_even_and_not_far_above_the_highest_bar() {
        assert_eq!([0, 1, 3, 9, 10, 11, 47, 1234, 80_001].map(ceiling), [2, 2, 4, 10, 10, 12, 50, 1600, 100_000]);
    }
}
