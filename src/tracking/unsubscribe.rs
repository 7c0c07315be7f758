//! One-click unsubscribe (RFC 8058). Scanners follow links, so a GET only asks; a POST is answered after the commit.

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Response;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::token::Unsubscribe;

use super::Tracker;
use super::page::ReaderPage;
use crate::service::Service;
use crate::store::suppressions::{EntryFilter, NewEntry, Origin, Scope};
use crate::store::{self, Fact, Outcome, Paging};

pub async fn ask(State(tracker): State<Tracker>, Path(token): Path<String>, headers: HeaderMap) -> Response {
    let request = tracker.service.store.keyring.tokens.read_unsubscribe(&token);
    request.as_ref().map_or(ReaderPage::BrokenLink, ReaderPage::Question).render(&headers)
}

/// The body plays no part: providers send it in several encodings, and the token is the proof.
pub async fn confirm(State(tracker): State<Tracker>, Path(token): Path<String>, headers: HeaderMap) -> Response {
    let request = tracker.service.store.keyring.tokens.read_unsubscribe(&token);
    let address = request.as_ref().and_then(|request| Address::parse(&request.address).ok());
    let Some((request, address)) = request.zip(address) else { return ReaderPage::BrokenLink.render(&headers) };
    match unsubscribe(&tracker.service, &request, address).await {
        Ok(()) => ReaderPage::Unsubscribed(&request).render(&headers),
        Err(error) => {
            tracing::warn!(%error, "could not store an unsubscribe");
            ReaderPage::TryAgain.render(&headers)
        }
    }
}

async fn unsubscribe(service: &Service, request: &Unsubscribe, address: Address) -> store::Result<()> {
    let (store, scope) = (&service.store, Scope::from(request.list.clone()));
    let same =
        EntryFilter { origin: Some(Origin::Unsubscribe), scope: Some(scope.clone()), ..EntryFilter::of(&address) };
    // A replay costs a read, and never a commit.
    if !store.suppressions(request.project, &same, Paging::newest(1)).await?.items.is_empty() {
        return Ok(());
    }
    let entry = NewEntry::new(request.project, address, Origin::Unsubscribe, scope);
    let stop = Some(NewEntry { email: Some(request.recipient.email), ..entry });
    let fact = Fact::new(EventType::Unsubscribed, service.clock.now(), Details::default());
    store.record(Outcome { stop, ..Outcome::new(request.recipient, vec![fact]) }).await?;
    Ok(())
}
