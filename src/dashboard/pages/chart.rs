//! Column charts of the rolled-up counts, laid out here so that a page draws them with no script.

use jiff::Timestamp;
use synapsea_core::event::EventType;

use crate::store::counts::Count;

/// What one colour of a chart counts.
#[derive(Clone, Copy)]
pub enum Measure {
    All(EventType),
    People(EventType),
    Machines(EventType),
}

impl Measure {
    /// Names both its colour and its phrase.
    pub fn name(self) -> &'static str {
        match self {
            Self::All(kind) => kind.word(),
            Self::People(_) => "people",
            Self::Machines(_) => "machines",
        }
    }

    pub fn total<'a, Key: 'a>(self, counts: impl IntoIterator<Item = &'a Count<Key>>) -> i64 {
        let is_counted = |count: &&Count<Key>| match self {
            Self::All(kind) => count.kind == kind,
            Self::People(kind) => count.kind == kind && count.detail.is_empty(),
            Self::Machines(kind) => count.kind == kind && !count.detail.is_empty(),
        };
        counts.into_iter().filter(is_counted).map(|count| count.count).sum()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Stacked,
    /// Each bar stands in front of the one before, of which it is a part.
    Layered,
}

pub struct Chart {
    pub title: &'static str,
    /// Each measure's name and total.
    pub legend: Vec<(&'static str, i64)>,
    /// The value at the top line. It is even, so the middle line has a whole one too.
    pub ceiling: i64,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub at: Timestamp,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: &'static str,
    pub count: i64,
    /// These two are in percent of the chart's height, from its top.
    pub top: f64,
    pub height: f64,
}

impl Chart {
    /// `times` labels the steps that `counts` are numbered by.
    pub fn new(
        title: &'static str,
        layout: Layout,
        measures: &[Measure],
        times: &[Timestamp],
        counts: &[Count<usize>],
    ) -> Self {
        // For each step and measure: the count, and the value that its bar reaches.
        let column = |step| {
            let with_reach = |below: &mut i64, measure: &Measure| {
                let count = measure.total(counts.iter().filter(|count| count.key == step));
                *below = count + if layout == Layout::Stacked { *below } else { 0 };
                Some((measure.name(), count, *below))
            };
            measures.iter().scan(0, with_reach).collect::<Vec<_>>()
        };
        let values: Vec<_> = (0..times.len()).map(column).collect();
        let ceiling = ceiling(values.iter().flatten().map(|&(.., reach)| reach).max().unwrap_or_default());
        let percent = |value: i64| 100.0 * value as f64 / ceiling as f64;
        let bar = |(name, count, reach)| Bar { name, count, top: 100.0 - percent(reach), height: percent(count) };
        let columns =
            times.iter().zip(values).map(|(&at, bars)| Column { at, bars: bars.into_iter().map(bar).collect() });
        let legend = measures.iter().map(|measure| (measure.name(), measure.total(counts))).collect();
        Self { title, legend, ceiling, columns: columns.collect() }
    }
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
