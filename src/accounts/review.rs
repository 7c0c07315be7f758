//! Pausing a project whose rates pass its `pause_above`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::id::ProjectId;
use synapsea_core::measure::{Counts, Measure};

use crate::error::Result;
use crate::grant::{Actor, Grant};
use crate::sending::alerts::{self, Alert};
use crate::service::Service;
use crate::stats;
use crate::store::projects::Project;
use crate::store::stats::Period;

const BETWEEN_REVIEWS: Duration = Duration::from_secs(1);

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
    // Mail is counted when it was accepted, so what was scheduled, deferred or reported late needs a longer period.
    let earlier = service.store.acceptances_of_late_trouble(id, last_day.since).await?;
    let mut passed = None;
    for since in [last_day.since].into_iter().chain(earlier) {
        let period = Period { since: since.max(controls.resumed_at.unwrap_or_default()), ..last_day };
        let counts =
            stats::without_simulated(service, Grant::of_synapsea(id), period).await?.remove(&id).unwrap_or_default();
        if let Some(reason) = rates.passed_by(&counts) {
            passed = Some((reason, counts));
            break;
        }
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
