//! One recipient's message as the transport asks for it, and how far it has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use synapsea_core::address::Address;
use tokio::sync::Notify;

use super::attempt::Setback;
use super::bodies::{Bodies, Loan};
use super::copy;
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::mail_queue::MailJob;
use crate::transport::Source;

/// Up to this size a copy is signed on the spot. With threads of its own for that, the writer runs more often, and for
/// smaller commits.
const SIGNED_IN_PLACE: usize = 256 * 1024;

pub struct Letter<'a> {
    pub service: &'a Arc<Service>,
    pub bodies: &'a Bodies,
    pub job: &'a MailJob,
    pub email: &'a Arc<Email>,
    pub address: &'a Address,
    /// The stored body, if it was read with the email.
    pub body: Option<&'a [u8]>,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    /// Why the message could not be made.
    pub setback: Mutex<Option<Setback>>,
    /// Whether a server has begun to take it.
    pub is_under_way: AtomicBool,
    pub transmitted: Notify,
}

pub struct Message {
    chunks: Vec<Bytes>,
    loan: Loan,
}

impl AsRef<[Bytes]> for Message {
    fn as_ref(&self) -> &[Bytes] {
        &self.chunks
    }
}

impl Letter<'_> {
    async fn make(&self) -> Result<Message, Setback> {
        let (flow, recipient) = (self.job.flow, self.job.recipient);
        let (body, loan) = self.bodies.borrow(self.service, flow, self.email, self.body).await?;
        if self.email.size <= SIGNED_IN_PLACE {
            let chunks = copy::make(self.service, self.email, recipient, self.address.as_str(), &body);
            return Ok(Message { chunks, loan });
        }
        let (service, email, address) = (self.service.clone(), self.email.clone(), self.address.clone());
        let make = move || copy::make(&service, &email, recipient, address.as_str(), &body);
        Ok(Message { chunks: self.service.compute(flow, make).await?, loan })
    }
}

impl Source for Letter<'_> {
    type Message = Message;

    async fn message(&self) -> Option<Message> {
        self.make().await.map_err(|setback| *self.progress.setback.lock() = Some(setback)).ok()
    }

    fn is_in_the_way(&self, message: &Message) -> bool {
        message.loan.is_wanted()
    }

    /// After a pause of this process, another node may have sent it.
    fn goes_on(&self) -> bool {
        self.progress.is_under_way.store(true, Ordering::Relaxed);
        self.service.store.holds(self.job.owner)
    }

    fn transmitted(&self) {
        self.progress.transmitted.notify_one();
    }
}
