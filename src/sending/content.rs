//! One recipient's message as the transport asks for it, and how far it has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use synapsea_core::address::Address;
use tokio::sync::Notify;

use super::bodies::{Bodies, Reservation};
use super::internal_error::InternalError;
use super::{copy, lanes};
use crate::routing::Route;
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::mail_queue::MailJob;
use crate::transport::Content;

/// Up to this size a copy is signed on the spot. With threads of its own for that, the writer runs more often, and for
/// smaller commits.
const SIGNED_IN_PLACE: usize = 256 * 1024;

pub struct CopyContent<'a> {
    pub service: &'a Arc<Service>,
    pub bodies: &'a Bodies,
    pub job: &'a MailJob,
    pub email: &'a Arc<Email>,
    pub address: &'a Address,
    pub route: &'a Arc<Route>,
    /// The stored body, if it was read with the email.
    pub body: Option<&'a [u8]>,
    pub transmission: Transmission,
}

#[derive(Default)]
pub struct Transmission {
    /// Why the message could not be made.
    pub error: Mutex<Option<InternalError>>,
    /// Whether a server has begun to take it.
    pub is_under_way: AtomicBool,
    pub transmitted: Notify,
    /// How long the message took to make, with the wait for memory. It is locked meanwhile.
    pub making: tokio::sync::Mutex<Duration>,
}

pub struct Message {
    chunks: Vec<Bytes>,
    reservation: Reservation,
}

impl AsRef<[Bytes]> for Message {
    fn as_ref(&self) -> &[Bytes] {
        &self.chunks
    }
}

impl CopyContent<'_> {
    async fn make(&self) -> Result<Message, InternalError> {
        let (flow, recipient) = (self.job.flow, self.job.recipient);
        let (body, reservation) = self.bodies.reserve(self.service, flow, self.email, self.body).await?;
        if self.email.size <= SIGNED_IN_PLACE {
            let chunks =
                copy::make(self.service, self.email, recipient, self.address.as_str(), Some(self.route), &body);
            return Ok(Message { chunks, reservation });
        }
        let (service, email, address) = (self.service.clone(), self.email.clone(), self.address.clone());
        let route = self.route.clone();
        let make = move || copy::make(&service, &email, recipient, address.as_str(), Some(&route), &body);
        Ok(Message { chunks: self.service.compute(flow, make).await?, reservation })
    }
}

impl Content for CopyContent<'_> {
    type Message = Message;

    async fn message(&self) -> Option<Message> {
        let (mut making, began) = (self.transmission.making.lock().await, Instant::now());
        let message = self.make().await;
        *making += began.elapsed();
        message.map_err(|error| *self.transmission.error.lock() = Some(error)).ok()
    }

    fn is_memory_wanted(&self, message: &Message) -> bool {
        message.reservation.is_wanted()
    }

    /// The copy may have expired or been cancelled, or its project paused, while a server kept it waiting. After a pause of this process,
    /// another node may have sent it.
    fn should_continue(&self) -> bool {
        let (store, job) = (&self.service.store, self.job);
        let has_expired = || self.email.expires_at().is_some_and(|expiry| self.service.clock.now() >= expiry);
        let was_under_way = self.transmission.is_under_way.swap(true, Ordering::Relaxed);
        let may_begin = || !has_expired() && !lanes::is_held_by_a_pause(self.service, self.email);
        (was_under_way || may_begin()) && store.holds(job.owner) && store.handovers.begin(job.recipient)
    }

    fn transmitted(&self) {
        self.transmission.transmitted.notify_one();
    }
}
