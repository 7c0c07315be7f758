//! The memory for messages that are being sent. A large body is there once for all the recipients of its email.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use synapsea_core::id::EmailId;
use tokio::sync::OnceCell;

use super::internal_error::InternalError;
use crate::fair::{Budget, Flow, Permit};
use crate::message::Body;
use crate::service::Service;
use crate::store::emails::Email;

/// Up to this size a body is read for each copy.
const LARGE: usize = 2 << 20;
const FOR_ORDINARY_COPIES: usize = 32 << 20;
const FOR_LARGE_BODIES: usize = 64 << 20;
const FOR_LARGE_COPIES: usize = 64 << 20;

type Shared = OnceCell<(Arc<Body>, Permit)>;

/// The budgets are apart so that large mail never keeps ordinary mail waiting, and no task waits for itself.
pub struct Bodies {
    ordinary_copies: Budget,
    large_bodies: Budget,
    /// For the text and HTML of a large body, which are encoded anew in each copy.
    large_copies: Budget,
    in_use: Mutex<HashMap<EmailId, Weak<Shared>>>,
}

/// Room for one copy, with the body that it shares.
pub struct Reservation {
    copy: Permit,
    shared: Option<Arc<Shared>>,
}

impl Reservation {
    pub fn is_wanted(&self) -> bool {
        let shared = self.shared.as_ref().and_then(|shared| shared.get());
        self.copy.is_wanted() || shared.is_some_and(|(_, permit)| permit.is_wanted())
    }
}

impl Bodies {
    pub fn new() -> Self {
        Self {
            ordinary_copies: Budget::new(FOR_ORDINARY_COPIES),
            large_bodies: Budget::new(FOR_LARGE_BODIES),
            large_copies: Budget::new(FOR_LARGE_COPIES),
            in_use: Mutex::default(),
        }
    }

    /// `stored` is the body, if it has been read already.
    pub async fn reserve(
        &self,
        service: &Service,
        flow: Flow,
        email: &Email,
        stored: Option<&[u8]>,
    ) -> Result<(Arc<Body>, Reservation), InternalError> {
        if email.size > LARGE {
            return Box::pin(self.reserve_large(service, flow, email)).await;
        }
        let copy = self.ordinary_copies.take(flow, email.size).await;
        let body = match stored {
            Some(stored) => Body::from_stored(stored)?,
            None => Body::from_stored(&read(service, email).await?)?,
        };
        Ok((Arc::new(body), Reservation { copy, shared: None }))
    }

    async fn reserve_large(
        &self,
        service: &Service,
        flow: Flow,
        email: &Email,
    ) -> Result<(Arc<Body>, Reservation), InternalError> {
        let shared = self.shared(email.id);
        let load = || async {
            let permit = self.large_bodies.take(flow, email.size).await;
            let stored = read(service, email).await?;
            let body = service.compute(flow, move || Body::from_stored(&stored)).await??;
            Ok::<_, InternalError>((Arc::new(body), permit))
        };
        let body = shared.get_or_try_init(load).await?.0.clone();
        let attached: usize = body.attachments().map(|file| file.size / 3 * 4).sum();
        let copy = self.large_copies.take(flow, email.size.saturating_sub(attached)).await;
        Ok((body, Reservation { copy, shared: Some(shared) }))
    }

    fn shared(&self, email: EmailId) -> Arc<Shared> {
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, shared| shared.strong_count() > 0);
        let shared = in_use.get(&email).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(email, Arc::downgrade(&shared));
        shared
    }
}

async fn read(service: &Service, email: &Email) -> Result<Vec<u8>, InternalError> {
    service.store.body(email.id).await?.ok_or_else(|| InternalError::Broken("the body is missing".into()))
}
