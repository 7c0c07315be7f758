//! How the largest receiving providers treat a project's mail.

use synapsea_core::measure::Measure;
use synapsea_core::verdict::Reason;

use super::figures::Figures;
use crate::store::stats::{Key, Summary};

const SHOWN: usize = 12;
const TOP_REASONS: usize = 3;

pub struct Provider<'a> {
    pub name: String,
    pub figures: Figures<'a>,
    /// Why its recipients were refused or are kept waiting; the most frequent first.
    pub reasons: Vec<(Reason, i64)>,
}

pub fn table<'a>(all: &Figures<'a>, providers: &Summary, refusals: &Summary) -> Vec<Provider<'a>> {
    let mut table = Vec::new();
    for (key, group) in &providers.groups {
        if let Key::Name(name) = key {
            let figures = all.part(group.counts, Some(vec![("provider", name.clone())]));
            table.push(Provider { name: name.clone(), figures, reasons: top_reasons(name, refusals) });
        }
        if table.len() == SHOWN {
            break;
        }
    }
    table
}

fn top_reasons(provider: &str, refusals: &Summary) -> Vec<(Reason, i64)> {
    let reasons = refusals.groups.iter().filter_map(|(key, group)| {
        let Key::Name(key) = key else { return None };
        let (reason, _) = key.split_once(' ').filter(|(_, name)| *name == provider)?;
        Some((reason.parse().ok()?, group.counts.get(Measure::Recipients)))
    });
    reasons.take(TOP_REASONS).collect()
}
