//! Which route a copy takes in one attempt, and whether a failure sends it on to the next.
//!
//! A copy moves only if the route cannot have taken it, so moving never makes a second one.

use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::verdict::{Reason, Verdict};

use crate::routing::{Choice, Route, Routing, Rule};
use crate::store::itinerary::{Detour, DetourCause, Itinerary};
use crate::transport::{Blame, SmtpResult};

/// Of a reply that is kept as the reason for a detour.
const MAX_DETAIL: usize = 500;

pub struct Failover<'a> {
    pub routing: &'a Routing,
    pub rule: &'a Rule,
    pub itinerary: Itinerary,
}

impl<'a> Failover<'a> {
    /// The routes that the copy may take, whatever their condition.
    pub fn candidates(&self) -> Vec<Arc<str>> {
        // Pausing a route, or taking it out of the rule, is how an operator lets such a copy go.
        let has_had_it =
            |name: &&Arc<str>| self.itinerary.unanswered_by.as_deref() == Some(name) && self.is_enabled(name);
        if let Some(name) = self.rule.routes.iter().find(has_had_it) {
            return vec![name.clone()];
        }
        self.rule.routes.iter().filter(|name| !self.itinerary.has_left(name, DetourCause::Blocked)).cloned().collect()
    }

    fn is_enabled(&self, name: &str) -> bool {
        self.routing.route(name).is_some_and(|route| !route.settings.is_paused)
    }

    /// The first that is ready, of those that have not failed the copy in this attempt. `except` is left out too.
    fn untried(&self, except: &str, now: Timestamp) -> Option<&'a Arc<Route>> {
        let candidates = self.candidates();
        let is_untried = |name: &&str| *name != except && !self.itinerary.has_left(name, DetourCause::Failed);
        match self.routing.choose(candidates.iter().map(|name| &**name).filter(is_untried), now) {
            Choice::Ready(route) => Some(route),
            Choice::Resting(_) | Choice::None => None,
        }
    }

    pub fn choose(&mut self, now: Timestamp) -> Choice<'a> {
        // The rules have changed, and left it only routes that it is blocked on.
        if self.candidates().is_empty() {
            self.itinerary.is_under_way = false;
        }
        match self.untried("", now) {
            Some(route) => Choice::Ready(route),
            None => self.routing.choose(self.candidates().iter().map(|name| &**name), now),
        }
    }

    pub fn has_a_stand_in_for(&self, route: &Route, now: Timestamp) -> bool {
        self.rule.routes.len() > 1 && self.untried(&route.name, now).is_some()
    }

    /// Notes why the routes before this one are passed over.
    pub fn set_out(&mut self, route: &Route, now: Timestamp) {
        let Itinerary { detours, is_under_way, .. } = &mut self.itinerary;
        detours.retain(|detour| {
            *is_under_way
                && *detour.route != *route.name
                && matches!(detour.cause, DetourCause::Failed | DetourCause::Blocked)
        });
        let earlier = self.rule.routes.iter().take_while(|name| **name != route.name);
        for passed in earlier.filter_map(|name| self.routing.route(name)) {
            if let Some(cause) =
                passed.obstacle(now).filter(|_| detours.iter().all(|known| *known.route != *passed.name))
            {
                // What the relay said was about other mail, which may be another project's.
                detours.push(Detour { route: passed.name.to_string(), cause, detail: None });
            }
        }
        detours.sort_by_key(|detour| self.rule.routes.iter().position(|name| **name == *detour.route));
    }

    /// Takes in what came of the route. `true` if the copy goes on to another; otherwise the attempt is over.
    pub fn moves_on(&mut self, route: &Route, result: &SmtpResult, now: Timestamp) -> bool {
        let is_blocked = self.rule.reroute_blocked && result.judgement.reason == Some(Reason::Blocklist);
        let has_another = || self.candidates().iter().any(|name| *name != route.name && self.is_enabled(name));
        let cause = if result.may_have_been_taken() {
            None
        } else if is_blocked && has_another() {
            Some(DetourCause::Blocked)
        } else {
            (result.blame != Blame::Recipient && self.has_a_stand_in_for(route, now)).then_some(DetourCause::Failed)
        };
        if result.may_have_been_taken() && result.judgement.verdict != Verdict::Delivered {
            self.itinerary.unanswered_by = Some(route.name.to_string());
        }
        self.itinerary.is_under_way = cause.is_some();
        let Some(cause) = cause else { return false };
        let mut detail = result.explanation();
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL));
        self.itinerary.detours.push(Detour { route: route.name.to_string(), cause, detail: Some(detail) });
        true
    }
}
