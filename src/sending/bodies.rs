//! Large bodies in memory: one for all the recipients of an email, and only so many megabytes at a time.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use synapsea_core::id::EmailId;
use tokio::sync::OnceCell;

use super::courier::Setback;
use crate::fair::{Budget, Flow, Permit};
use crate::message::Body;
use crate::store::Store;
use crate::store::emails::Email;

const BUDGET: usize = 64 << 20;

type Slot = OnceCell<(Arc<Body>, Permit)>;

pub struct LargeBodies {
    in_use: Mutex<HashMap<EmailId, Weak<Slot>>>,
    shared: Budget,
    /// For text and HTML, which are encoded anew in each copy. Apart from `shared`, so that neither waits for itself.
    own: Budget,
}

/// Keeps the body in memory and room for one copy of it.
pub struct Loan {
    pub body: Arc<Body>,
    _slot: Arc<Slot>,
    _room: Permit,
}

impl LargeBodies {
    pub fn new() -> Self {
        Self { in_use: Mutex::default(), shared: Budget::new(BUDGET), own: Budget::new(BUDGET) }
    }

    pub async fn borrow(&self, store: &Store, email: &Email) -> Result<Loan, Setback> {
        let slot = self.slot(email.id);
        let load = || async {
            let room = self.shared.take(Flow::urgent(email.project), email.size).await;
            let stored = store.body(email.id).await?.ok_or(Setback::Broken("the body is missing".into()))?;
            let body = tokio::task::spawn_blocking(move || Body::from_stored(&stored)).await??;
            Ok::<_, Setback>((Arc::new(body), room))
        };
        let body = slot.get_or_try_init(load).await?.0.clone();
        let attached: usize = body.attachments().map(|file| file.size / 3 * 4).sum();
        Ok(Loan {
            _room: self.own.take(Flow::urgent(email.project), email.size.saturating_sub(attached)).await,
            body,
            _slot: slot,
        })
    }

    fn slot(&self, email: EmailId) -> Arc<Slot> {
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, slot| slot.strong_count() > 0);
        let slot = in_use.get(&email).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(email, Arc::downgrade(&slot));
        slot
    }
}
