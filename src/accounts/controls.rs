//! A project's controls: checking a change of them, and pausing a project whose rates pass its `pause_above`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::id::ProjectId;
use synapsea_core::measure::{Counts, Measure};

use crate::error::{Error, Result, quoted};
use crate::grant::{Actor, Grant};
use crate::sending::alerts::{self, Alert};
use crate::service::Service;
use crate::stats;
use crate::store::controls::{Controls, PauseAbove, PauseReason};
use crate::store::projects::Project;
use crate::store::stats::Period;

const MAX_ALLOWED_RECIPIENTS: usize = 1000;
const BETWEEN_REVIEWS: Duration = Duration::from_secs(1);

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

/// Each node looks at the projects whose outcomes it has recorded, and spends at most a tenth of its time on that.
pub async fn keep_reviewing(service: Arc<Service>) {
    loop {
        let began = Instant::now();
        for project in service.store.take_projects_to_review() {
            if review(&service, project).await.is_err() {
                service.store.ask_for_review([project]);
            }
        }
        service.clock.sleep(BETWEEN_REVIEWS.max(began.elapsed() * 9)).await;
    }
}

async fn review(service: &Service, id: ProjectId) -> Result<()> {
    let Some(controls) = service.store.directory().controls(id) else { return Ok(()) };
    let Some(rates) = controls.pause_above.filter(|_| controls.pause.is_none()) else { return Ok(()) };
    let last_day = Period::of_the_last_day(service.clock.now());
    // Mail is counted on the day that it was accepted, so what was scheduled further ahead needs a longer period.
    let scheduled_since = service.store.oldest_scheduled_trouble(id, last_day.since).await?;
    let mut passed = None;
    for since in scheduled_since.into_iter().chain([last_day.since]) {
        let period = Period { since: since.max(controls.resumed_at.unwrap_or_default()), ..last_day };
        let counts =
            stats::without_simulated(service, Grant::of_synapsea(id), period).await?.remove(&id).unwrap_or_default();
        passed = rates.passed_by(&counts).map(|reason| (reason, counts)).or(passed);
    }
    let Some((reason, counts)) = passed else { return Ok(()) };

    let mut is_ours = false;
    let pause = |project: &mut Project| {
        // An owner or another node may have changed them since the counts were read.
        is_ours = project.controls == *controls;
        project.controls.pause = if is_ours { Some(reason) } else { project.controls.pause };
        Result::Ok(())
    };
    if let Some(project) = service.store.change_project(Actor::Synapsea, id, pause).await?.filter(|_| is_ours) {
        let email = alerts::send(service, id, alert(&project, &counts, service.clock.now())).await?;
        tracing::warn!(project = %id, %reason, email, "a project was paused");
    }
    Ok(())
}

fn alert(project: &Project, counts: &Counts, now: Timestamp) -> Alert {
    Alert {
        key: format!("synapsea alert: paused at {now}"),
        subject: format!("The mail of {} is paused", project.name),
        text: format!(
            "Of {} recent recipients, {} have bounced and {} have complained. That is more than this project is allowed.\n\n\
             New mail is still accepted. It waits until an owner of this Synapsea resumes the project.\n",
            counts.get(Measure::Attempted),
            counts.get(Measure::Bounced),
            counts.get(Measure::Complained),
        ),
    }
}
