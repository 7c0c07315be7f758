//! A summary's numbers as pages show them: each with its rate, its warning, and a link to the recipients behind it.

use synapsea_core::measure::{Counts, Measure};
use url::form_urlencoded;

use crate::dashboard::ui::Ui;
use crate::store::stats::Dimension;

/// Below this many recipients, one bounce would look like a trend.
const LEAST_TO_JUDGE: i64 = 100;
/// In hundredths of a percent. Senders are commonly put under review at 5% of bounces, and Gmail and Yahoo allow 0.3%
/// of complaints; the warning comes while there is still time to act.
const BOUNCE_WARNING: i64 = 300;
const COMPLAINT_WARNING: i64 = 10;

/// The fields by which the list of emails shows a summary's group.
pub const GROUP_FILTERS: [(&str, Dimension); 4] = [
    ("first_tag", Dimension::Tag),
    ("from_domain", Dimension::Domain),
    ("provider", Dimension::Provider),
    ("route", Dimension::Route),
];

pub fn is_high(counts: &Counts, measure: Measure) -> bool {
    let limit = match measure {
        Measure::Bounced => BOUNCE_WARNING,
        Measure::Complained => COMPLAINT_WARNING,
        _ => return false,
    };
    let attempted = counts.get(Measure::Attempted);
    attempted >= LEAST_TO_JUDGE && counts.get(measure) * 10_000 >= attempted * limit
}

/// The worse of the two rates, in thousandths of its warning level. Few recipients count as if they were enough to
/// judge, so that one bounce in two does not lead a list.
pub fn concern(counts: &Counts) -> i64 {
    let attempted = counts.get(Measure::Attempted).max(LEAST_TO_JUDGE);
    let share = |measure, warning| counts.get(measure) * 10_000_000 / (attempted * warning);
    share(Measure::Bounced, BOUNCE_WARNING).max(share(Measure::Complained, COMPLAINT_WARNING))
}

/// Some recipients, and the filters that list them.
pub struct Figures<'a> {
    pub ui: &'a Ui,
    pub counts: Counts,
    /// `None` if no filter can tell them from others.
    pub filters: Option<Vec<(&'static str, String)>>,
}

pub struct Figure {
    pub count: i64,
    /// Of those attempted, unless it is no part of them.
    pub rate: Option<String>,
    pub is_high: bool,
    /// A path in the project.
    pub page: Option<String>,
}

impl Figures<'_> {
    pub fn attempted(&self) -> i64 {
        self.counts.get(Measure::Attempted)
    }

    pub fn get(&self, measure: Measure) -> Figure {
        let count = self.counts.get(measure);
        let has_a_rate =
            !matches!(measure, Measure::Recipients | Measure::Attempted | Measure::Pending | Measure::NotSent);
        let page = self.filters.as_ref().map(|filters| {
            let mut query = form_urlencoded::Serializer::new(String::new());
            format!("/emails?{}", query.append_pair("counted_as", measure.into()).extend_pairs(filters).finish())
        });
        let rate = has_a_rate.then(|| self.ui.percent(count, self.attempted()));
        Figure { count, rate, is_high: is_high(&self.counts, measure), page }
    }

    /// `sent` and `expired` are named only where there are any.
    pub fn outcomes(&self) -> Vec<Measure> {
        use Measure::{Attempted, Bounced, Complained, Delivered, Expired, Rejected, Sent};
        let all = [Attempted, Delivered, Sent, Bounced, Rejected, Expired, Complained].into_iter();
        all.filter(|&measure| !matches!(measure, Sent | Expired) || self.counts.get(measure) > 0).collect()
    }

    /// A group among these recipients, which `filters` pick out.
    pub fn part(&self, counts: Counts, more: Option<Vec<(&'static str, String)>>) -> Self {
        let filters = self.filters.clone().zip(more).map(|(mut filters, more)| {
            filters.retain(|(name, _)| more.iter().all(|(other, _)| other != name));
            [filters, more].concat()
        });
        Self { ui: self.ui, counts, filters }
    }
}
