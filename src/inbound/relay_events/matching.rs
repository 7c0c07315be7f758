//! Which copy each event is about: by our token, or else by the relay's id. Never by the address alone.
//!
//! An event can overtake the relay's own answer to the message, so a post waits a moment for attempts under way.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use synapsea_core::hosted::RelayReport;
use synapsea_core::id::RecipientId;
use synapsea_core::verdict::Reason;

use crate::routing::Route;
use crate::service::Service;
use crate::store::Result;
use crate::store::relayed::RelayedCopy;

/// Unisender Go gives a post 3 s.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Matches {
    /// In the order in which things happened.
    pub found: Vec<(RelayedCopy, RelayReport)>,
    /// Some event may yet prove to be about a copy of ours.
    pub is_incomplete: bool,
}

enum Standing<'a> {
    Ours(&'a RelayedCopy),
    /// About the account's other mail, or a copy that another route has carried.
    Foreign,
    /// It depends on an attempt that is under way, be it that of this copy.
    Unsettled(Option<&'a RelayedCopy>),
}

struct Candidates {
    by_id: HashMap<RecipientId, RelayedCopy>,
    /// The latest for each id and address.
    by_relay_id: HashMap<(String, String), RelayedCopy>,
}

pub async fn find(service: &Service, route: &Route, reports: Vec<RelayReport>) -> Result<Matches> {
    let copy_of = |report: &RelayReport| service.store.keyring.tokens.find_mail_token(report.token.as_ref()?);
    let mut pending: Vec<_> = reports.into_iter().map(|report| (copy_of(&report), report)).collect();
    let (mut matches, mut leased, deadline) = (Matches::default(), None, Instant::now() + LONGEST_WAIT);
    while !pending.is_empty() {
        let (candidates, is_last_look) = (Candidates::of(service, route, &pending).await?, Instant::now() >= deadline);
        for (id, report) in std::mem::take(&mut pending) {
            match candidates.standing(route, id, &report, leased.as_ref()) {
                Standing::Ours(copy) => matches.found.push((copy.clone(), report)),
                Standing::Foreign => {}
                Standing::Unsettled(_) if !is_last_look => pending.push((id, report)),
                Standing::Unsettled(Some(copy)) if proves_carriage(&report) => {
                    matches.found.push((copy.clone(), report));
                }
                Standing::Unsettled(_) => matches.is_incomplete = true,
            }
        }
        if leased.is_some() && !pending.is_empty() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        // Read before the next look, so that an attempt that ends in between is seen by one or the other.
        let needs_addresses = pending.iter().any(|(id, _)| id.is_none());
        leased = Some(if needs_addresses { service.store.leased_addresses().await? } else { HashSet::new() });
    }
    matches.found.sort_by_key(|(_, report)| report.at);
    Ok(matches)
}

/// A relay may also report as dropped a message that it refused, and that is still ours to send.
fn proves_carriage(report: &RelayReport) -> bool {
    report.judgement().reason != Some(Reason::RelayDropped)
}

impl Candidates {
    async fn of(service: &Service, route: &Route, reports: &[(Option<RecipientId>, RelayReport)]) -> Result<Self> {
        let ids: Vec<RecipientId> = reports.iter().filter_map(|(id, _)| *id).collect();
        let without_token = reports.iter().filter(|(id, _)| id.is_none());
        let relay_ids: HashSet<&str> = without_token.filter_map(|(_, report)| report.relay_id.as_deref()).collect();
        let named = service.store.copies_named_by_relay(&route.name, &Vec::from_iter(relay_ids)).await?;
        let keyed = |copy: RelayedCopy| Some(((copy.relay_id.clone()?, copy.address_key.clone()), copy));
        Ok(Self {
            by_id: service.store.copies(&ids).await?.into_iter().map(|copy| (copy.id, copy)).collect(),
            by_relay_id: named.into_iter().filter_map(keyed).collect(),
        })
    }

    /// `leased` has the addresses with a job under way, once those have been asked for.
    fn standing(
        &self,
        route: &Route,
        id: Option<RecipientId>,
        report: &RelayReport,
        leased: Option<&HashSet<String>>,
    ) -> Standing<'_> {
        let Some(id) = id else {
            let Some(key) = report.relay_id.clone().zip(report.address_key.clone()) else { return Standing::Foreign };
            return match self.by_relay_id.get(&key) {
                Some(copy) => Standing::Ours(copy),
                None if leased.is_none_or(|addresses| addresses.contains(&key.1)) => Standing::Unsettled(None),
                None => Standing::Foreign,
            };
        };
        let is_about_it = |copy: &&RelayedCopy| report.address_key.as_ref().is_none_or(|key| *key == copy.address_key);
        match self.by_id.get(&id).filter(is_about_it) {
            Some(copy) if copy.is_sent && copy.route.as_deref() == Some(&route.name) => Standing::Ours(copy),
            Some(copy) if copy.is_leased => Standing::Unsettled(Some(copy)),
            // The relay's answer was lost, or the node that had it.
            Some(copy) if !copy.is_sent && proves_carriage(report) => Standing::Ours(copy),
            _ => Standing::Foreign,
        }
    }
}
