//! Checking a change of a project's controls.

use std::collections::BTreeSet;

use jiff::Timestamp;
use synapsea_core::address::{Address, DomainName};

use crate::error::{Error, Result, quoted};
use crate::store::controls::{Controls, PauseAbove, PauseReason};

const MAX_ALLOWED_RECIPIENTS: usize = 1000;

/// What is `None` stays as it is.
#[derive(Default, PartialEq)]
pub struct ControlChanges {
    pub is_paused: Option<bool>,
    pub daily_limit: Option<Option<u32>>,
    pub pause_above: Option<Option<PauseAbove>>,
    pub allowed_recipients: Option<Option<Vec<String>>>,
    pub may_send_essential: Option<bool>,
}

impl ControlChanges {
    pub(super) fn apply(self, controls: &mut Controls, now: Timestamp) -> Result<()> {
        match (self.is_paused, controls.pause) {
            (Some(true), None) => controls.pause = Some(PauseReason::Manual),
            (Some(false), Some(_)) => (controls.pause, controls.resumed_at) = (None, Some(now)),
            _ => {}
        }
        if let Some(rates) = self.pause_above {
            controls.pause_above = rates.map(check_rates).transpose()?;
        }
        if let Some(allowed) = self.allowed_recipients {
            controls.allowed_recipients = allowed.as_deref().map(read_allowed).transpose()?;
        }
        controls.daily_limit = self.daily_limit.unwrap_or(controls.daily_limit);
        controls.may_send_essential = self.may_send_essential.unwrap_or(controls.may_send_essential);
        Ok(())
    }
}

fn check_rates(rates: PauseAbove) -> Result<PauseAbove> {
    for (name, rate) in [("bounce_rate", rates.bounce_rate), ("complaint_rate", rates.complaint_rate)] {
        if rate.is_some_and(|rate| !(0.0..=1.0).contains(&rate)) {
            return Err(Error::invalid(format!("pause_above.{name}"), "must be from 0 to 1: 5% is 0.05"));
        }
    }
    if rates.bounce_rate.or(rates.complaint_rate).is_none() {
        return Err(Error::invalid("pause_above", "must have `bounce_rate` or `complaint_rate`; null turns it off"));
    }
    Ok(rates)
}

fn read_allowed(entries: &[String]) -> Result<BTreeSet<String>> {
    if entries.len() > MAX_ALLOWED_RECIPIENTS {
        return Err(Error::invalid("allowed_recipients", format!("may have at most {MAX_ALLOWED_RECIPIENTS} entries")));
    }
    let read = |entry: &String| {
        let key = match entry.trim().strip_prefix('@') {
            Some(domain) => DomainName::parse(domain).map(|domain| format!("@{}", domain.as_str())).ok(),
            None => Address::parse(entry.trim()).map(|address| address.key()).ok(),
        };
        let problem = || format!("has {}; write an address, or a domain as @example.com", quoted(entry));
        key.ok_or_else(|| Error::invalid("allowed_recipients", problem()))
    };
    entries.iter().map(read).collect()
}
