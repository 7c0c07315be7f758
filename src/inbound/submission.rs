//! The port that applications send through. The password is an API key, and a message takes the same way as one from
//! the API: the 250 comes once it is on disk, a 5xx means that nothing was stored, and our own faults are a 451.

use std::collections::HashSet;
use std::sync::Arc;

use synapsea_core::address::{Address, DomainName, Mailbox};
use synapsea_core::id::ProjectId;

use crate::error::{Error, quoted};
use crate::fair::Flow;
use crate::grant::Grant;
use crate::keyring::sha256;
use crate::message::submitted::{self, Submitted};
use crate::message::{self, Invalid};
use crate::sending::copy::address_in;
use crate::sending::{self, Order, Tracking};
use crate::service::Service;
use crate::smtp::server::{Envelope, Handler, Refusal};
use crate::store::emails::Addressing;
use crate::store::keys::Permission;
use crate::store::{Idempotency, NewEmail, Receipt};

/// A larger message is read off the async threads.
const SMALL: usize = 64 * 1024;

pub struct SubmissionHandler(pub Arc<Service>);

impl Handler for SubmissionHandler {
    /// The key itself. It is looked up again for each message, so that revoking it ends its open sessions' use too.
    type Login = (Arc<str>, ProjectId);
    const MAX_SIZE: usize = message::MAX_SIZE;
    const MAX_RECIPIENTS: usize = sending::MAX_RECIPIENTS;
    const NEEDS_LOGIN: bool = true;

    async fn login(&self, password: &str) -> Result<Self::Login, Refusal> {
        let key = password.trim();
        match self.0.store.authenticate(key).await {
            Ok(Some(known)) if known.permission == Permission::Admin => {
                Err(Refusal::new(535, "5.7.8", "An admin key belongs to no project; send with a project's key"))
            }
            Ok(Some(known)) => Ok((key.into(), known.project)),
            Ok(None) => Err(unknown_key()),
            // RFC 4954 §6 has its own code for this.
            Err(error) => Err(Refusal::new(454, "4.7.0", Error::from(error).to_string())),
        }
    }

    fn project_of(login: Option<&Self::Login>) -> ProjectId {
        login.map_or(ProjectId(0), |&(_, project)| project)
    }

    async fn recipient(&self, address: &str) -> Result<(), Refusal> {
        recipient(address)?;
        Ok(())
    }

    async fn message(&self, login: Option<Self::Login>, envelope: Envelope, data: Vec<u8>) -> Result<String, Refusal> {
        let service = &self.0;
        let (key, _) = login.ok_or_else(unknown_key)?;
        let key = service.store.authenticate(&key).await.map_err(Error::from)?;
        let key = key.ok_or_else(unknown_key)?;
        let (grant, project) = (Grant::of_key(&key), key.project);
        let too_fast = |_| Refusal::new(451, "4.7.1", "This key is over SYNAPSEA_API_RATE_LIMIT; try again later");
        service.admit(key.id).map_err(too_fast)?;
        let recipients = envelope.recipients.iter().map(|address| recipient(address)).collect::<Result<_, _>>()?;

        let (is_small, shared) = (data.len() <= SMALL, service.clone());
        let work = move || prepare(&shared, grant, &envelope.sender, recipients, data);
        let (new, idempotency) =
            if is_small { work() } else { service.compute(Flow::urgent(project), work).await.map_err(Error::from)? }?;
        if new.needs_verified_domain {
            self.check_sender(project, &new.email.sender_domain).await?;
        }
        match sending::accept(service, project, vec![new], idempotency).await?.pop().ok_or(Error::KeyReused)? {
            // In Postfix's words, the only ones in which PHPMailer finds the id.
            Receipt { id, reason: None, .. } => Ok(format!("Ok: queued as {id}")),
            Receipt { id, reason: Some(reason), .. } => Ok(format!("Not sent ({reason}), stored as {id}")),
        }
    }
}

impl SubmissionHandler {
    /// A domain that is the project's but not yet verified passes: as in the API, its mail is stored as failed.
    async fn check_sender(&self, project: ProjectId, domain: &str) -> Result<(), Refusal> {
        let store = &self.0.store;
        // Another node may have added it a moment ago.
        if store.directory().domain_named(project, domain).is_some()
            || store.refresh_directory().await.map_err(Error::from)?.domain_named(project, domain).is_some()
        {
            return Ok(());
        }
        let domain = DomainName::parse(domain).map_or_else(|_| domain.to_owned(), |name| name.to_unicode());
        let remedy = "add it in the dashboard or with POST /v1/domains, or change the From header";
        Err(Refusal::new(550, "5.7.1", format!("{domain} is not a domain of this key's project; {remedy}")))
    }
}

fn unknown_key() -> Refusal {
    Refusal::new(535, "5.7.8", "The password is not a live API key; `synapsea keys create` makes one")
}

fn recipient(text: &str) -> Result<Address, Refusal> {
    let refuse = |problem| Refusal::new(553, "5.1.3", format!("The address {} {problem}", quoted(text)));
    Ok(Mailbox::parse(text).map_err(refuse)?.address)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (code, enhanced) = match error {
            Error::Invalid(Invalid { too_large: true, .. }) => (552, "5.3.4"),
            Error::Invalid(_) => (554, "5.6.0"),
            Error::NotPermitted(_) => (550, "5.7.1"),
            Error::OverDailyLimit { .. } => (451, "4.7.1"),
            Error::Unavailable => (451, "4.3.0"),
            _ => (554, "5.5.0"),
        };
        Self::new(code, enhanced, error.to_string())
    }
}

fn prepare(
    service: &Service,
    grant: Grant,
    envelope_sender: &str,
    recipients: Vec<Address>,
    data: Vec<u8>,
) -> Result<(NewEmail, Option<Idempotency>), Error> {
    let mut submitted = submitted::read(&data, envelope_sender)?;
    drop(data);
    let key = submitted.idempotency_key.take();
    let order = order(submitted, recipients);
    let idempotency = key.map(|key| idempotency(&key, &order)).transpose()?;
    Ok((sending::prepare(service, grant, order)?, idempotency))
}

fn order(submitted: Submitted, recipients: Vec<Address>) -> Order {
    let Submitted {
        from,
        to,
        cc,
        reply_to,
        subject,
        message_id,
        tags,
        metadata,
        list,
        is_tracked,
        body,
        expires_in,
        essential,
        ..
    } = submitted;
    let shown: HashSet<String> = to.iter().chain(&cc).filter_map(|shown| Some(address_in(shown)?.key())).collect();
    let bcc = recipients.iter().filter(|address| !shown.contains(&address.key())).map(Address::to_string).collect();
    let Mailbox { name, address: sender } = from;
    Order {
        from: name.map_or_else(|| sender.to_string(), |name| format!("{name} <{sender}>")),
        sender,
        recipients,
        addressing: Addressing { to, cc, bcc, reply_to },
        subject,
        body,
        message_id,
        tags,
        metadata,
        list,
        track: Tracking { opens: is_tracked, clicks: is_tracked },
        scheduled_at: None,
        expires_in,
        essential,
        internal: false,
        template: None,
    }
}

/// A message to many comes in several transactions, all with one key. So each full one has the key to itself.
fn idempotency(key: &str, order: &Order) -> Result<Idempotency, Error> {
    let mut idempotency = sending::idempotency(key, &essence(order))?;
    if order.recipients.len() == sending::MAX_RECIPIENTS {
        let mut recipients: Vec<String> = order.recipients.iter().map(Address::key).collect();
        recipients.sort();
        idempotency.key += &data_encoding::HEXLOWER.encode(&sha256(recipients.join(",").as_bytes()));
    }
    Ok(idempotency)
}

/// What a repeat must keep. A mailer that builds the message again gives it a new date, id and boundaries.
fn essence(order: &Order) -> Vec<u8> {
    let Order { from, recipients, subject, body, tags, metadata, list, .. } = order;
    let recipients: Vec<String> = recipients.iter().map(Address::key).collect();
    let files: Vec<_> = body.attachments().map(|file| (&file.filename, sha256(&file.content()))).collect();
    let texts = [body.html(), body.text()].map(|text| text.map(|text| sha256(text.as_bytes())));
    serde_json::json!([from, recipients, subject, texts, files, tags, metadata, list]).to_string().into_bytes()
}
