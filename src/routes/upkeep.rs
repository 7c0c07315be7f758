//! Brings routes back: a resting one once it passes a trial, and one at its daily limit once that has room.
//!
//! Mail that has another route never waits to find out whether a resting one is well.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::trial::{self, TrialFailure};
use crate::routing::{Route, Routing, Trial};
use crate::service::Service;
use crate::transport::Blame;

const ROUND: Duration = Duration::from_millis(500);
/// The queue looks at all its lanes after a change, and a route may change many times a second.
const BETWEEN_CHANGES: Duration = Duration::from_millis(50);

pub async fn keep_up(service: Arc<Service>) {
    let mut trials = JoinSet::new();
    loop {
        tokio::select! {
            () = service.live_routing.changed.notified() => {
                service.store.mail.all_limits_changed();
                tokio::time::sleep(BETWEEN_CHANGES).await;
            }
            () = service.clock.sleep(ROUND) => {}
        }
        let routing = service.routing();
        for route in routing.routes.iter().filter(|route| routing.has_a_stand_in_for(route)) {
            if let Some(trial) = route.take_trial(service.clock.instant()) {
                trials.spawn(try_again(service.clone(), route.clone(), trial));
            }
        }
        while trials.try_join_next().is_some() {}
        look_at_daily_limits(&service, &routing).await;
    }
}

async fn try_again(service: Arc<Service>, route: Arc<Route>, trial: Trial) {
    match trial::run(&service.network, &route, &trial.sender, None).await {
        Err(TrialFailure { blame: Blame::Route, .. }) => route.note_failed_trial(service.clock.instant()),
        Ok(_) if trial.is_proof => trial::note_well(&service, &route).await,
        _ => {
            route.end_rest();
            service.live_routing.changed.notify_one();
        }
    }
}

/// A new day makes room, and so does a copy that was counted and then not carried, on whichever node.
async fn look_at_daily_limits(service: &Service, routing: &Routing) {
    let at_their_limits: Vec<_> = routing.routes.iter().filter(|route| route.has_met_its_daily_limit()).collect();
    if at_their_limits.is_empty() {
        return;
    }
    // A database that cannot be read is logged elsewhere, and asked again in the next round.
    let Ok(health) = service.store.route_health().await else { return };
    for route in at_their_limits {
        let carried = health.get(&*route.name).map_or(0, |health| health.sent_today);
        if route.settings.daily_limit.is_none_or(|limit| carried < i64::from(limit)) {
            route.forget_daily_limit();
            service.live_routing.changed.notify_one();
        }
    }
}
