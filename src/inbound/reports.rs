//! The port for bounces and complaints. A report counts only if it carries one of our tokens, never for the address
//! that it names, and its sender hears 250 only once its consequences are committed.

use std::sync::Arc;

use synapsea_core::address::Address;
use synapsea_core::report::{self, Report};
use synapsea_core::verdict::Verdict;
use tokio::sync::{Mutex, Semaphore};

use super::findings::{self, Reported};
use super::unmatched::{self, ReportAddress};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::smtp::server::{Envelope, Handler, Refusal};
use crate::store::domains::Domain;
use crate::store::emails::{Email, EmailWithRecipients, Recipient};

const FEEDBACK: &str = "fbl";
const POSTMASTER: &str = "postmaster";
/// The names without a token at each bounce domain. Providers write to the last two (RFC 2142) to confirm an enrolment.
const ROLES: [&str; 3] = [FEEDBACK, "abuse", POSTMASTER];
const PARSERS: usize = 2;

/// The address that never changes, for enrolling a domain in feedback loops.
pub fn feedback_address(domain: &Domain) -> String {
    format!("{FEEDBACK}@{}", domain.return_path_domain())
}

pub struct ReportHandler {
    service: Arc<Service>,
    parsers: Semaphore,
    /// Anyone can write to a role address, so that mail takes turns and cannot crowd the database.
    strangers: Mutex<()>,
}

impl Handler for ReportHandler {
    type Login = ();
    /// A bounce may return the largest email whole.
    const MAX_SIZE: usize = 40 * 1024 * 1024;
    const MAX_RECIPIENTS: usize = 10;
    const NEEDS_LOGIN: bool = false;

    async fn login(&self, _: &str) -> std::result::Result<(), Refusal> {
        Err(Refusal::new(503, "5.5.1", "This port takes no logins"))
    }

    async fn recipient(&self, address: &str) -> std::result::Result<(), Refusal> {
        if self.destination(address).is_some() {
            Ok(())
        } else if self.is_the_hosts_postmaster(address) {
            match self.service.store.operators_project().await {
                Ok(Some(_)) => Ok(()),
                Ok(None) => Err(Refusal::new(451, "4.3.5", "No project is set up to take the postmaster's mail")),
                Err(error) => Err(Refusal::new(451, "4.3.0", Error::from(error).to_string())),
            }
        } else {
            Err(Refusal::new(550, "5.7.1", "Only reports about our own mail are taken here"))
        }
    }

    async fn message(&self, _: Option<()>, envelope: Envelope, data: Vec<u8>) -> std::result::Result<String, Refusal> {
        match self.receive(&envelope, data).await {
            Ok(()) => Ok("Received".into()),
            Err(error) => Err(Refusal::new(451, "4.3.0", error.to_string())),
        }
    }
}

impl ReportHandler {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, parsers: Semaphore::new(PARSERS), strangers: Mutex::default() }
    }

    /// RFC 5321 §4.5.1: every server takes mail for this name, with or without its own domain.
    fn is_the_hosts_postmaster(&self, address: &str) -> bool {
        let hostname = self.service.network.hostname.as_str();
        let (name, domain) = address.split_once('@').unwrap_or((address, hostname));
        name.eq_ignore_ascii_case(POSTMASTER) && domain.eq_ignore_ascii_case(hostname)
    }

    fn destination<'a>(&self, address: &'a str) -> Option<ReportAddress<'a>> {
        let (store, parsed) = (&self.service.store, Address::parse(address).ok()?);
        let (label, name) = parsed.domain().as_str().split_once('.').filter(|(_, name)| name.contains('.'))?;
        let owners = store.directory().domains_named(name).into_iter();
        let owners = owners.filter(|domain| domain.verified && domain.return_path_label == label);
        let projects: Vec<_> = owners.map(|domain| domain.project).collect();
        // A token is proof enough: mail sent before its domain was removed may still bounce.
        let token = store.keyring.tokens.find_mail_token(parsed.local_part());
        let is_role = !projects.is_empty() && ROLES.iter().any(|role| role.eq_ignore_ascii_case(parsed.local_part()));
        (token.is_some() || is_role).then_some(ReportAddress { address, token, projects })
    }

    async fn receive(&self, envelope: &Envelope, data: Vec<u8>) -> Result<()> {
        let (report, data) = {
            let _turn = self.parsers.acquire().await;
            tokio::task::spawn_blocking(move || (report::parse(&data), data)).await?
        };
        let mut unmatched = Vec::new();
        for address in &envelope.recipients {
            let destination = match self.destination(address) {
                Some(destination) => destination,
                None if self.is_the_hosts_postmaster(address) => {
                    let projects = Vec::from_iter(self.service.store.operators_project().await?);
                    ReportAddress { address, token: None, projects }
                }
                None => continue,
            };
            if !self.apply(&destination, &report).await? {
                unmatched.push(destination);
            }
        }
        if !unmatched.is_empty() {
            let _turn = self.strangers.lock().await;
            unmatched::keep(&self.service, &unmatched, &report, &data).await?;
        }
        Ok(())
    }

    /// `false` if the message is one for a person to look at.
    async fn apply(&self, destination: &ReportAddress<'_>, report: &Report) -> Result<bool> {
        let Some((email, recipient)) = self.subject_of(destination, report).await? else { return Ok(false) };
        let Ok(address) = Address::parse(&recipient.address) else { return Ok(false) };
        // At a return path this is an auto-reply. At a role address it may be a letter that quotes our mail.
        let Some(finding) = report.about(&address) else { return Ok(destination.token.is_some()) };
        tracing::debug!(email = %email.id, verdict = ?finding.judgement.verdict, rule = finding.judgement.rule, "report");
        // A mail server warns of a delay at its own whim, and may do so many times.
        if finding.judgement.verdict == Verdict::Deferred {
            return Ok(true);
        }
        let copy = Reported {
            id: recipient.id,
            address: &address,
            project: email.project,
            sender_domain: &email.sender_domain,
        };
        let source = format!("a report that was judged by the rule {}", finding.judgement.rule);
        match findings::outcome(&self.service, copy, finding, &source, self.service.clock.now()).await {
            Some(outcome) => Ok(self.service.store.record(outcome).await?),
            None => Ok(true),
        }
    }

    /// The copy that a report is about, if a token names one and its email is still kept.
    async fn subject_of(&self, destination: &ReportAddress<'_>, report: &Report) -> Result<Option<(Email, Recipient)>> {
        let (store, references) = (&self.service.store, report.references.join("\n"));
        let tokens = &store.keyring.tokens;
        let copy = destination.token.or_else(|| tokens.find_mail_token(&references));
        let Some(id) = copy.map(|copy| copy.email).or_else(|| tokens.find_message_token(&references)) else {
            return Ok(None);
        };
        let Some(EmailWithRecipients { email, mut recipients }) = store.email(id).await? else { return Ok(None) };
        match copy {
            Some(copy) => recipients.retain(|recipient| recipient.id == copy),
            // All the copies share the Message-ID, so with several it would let one recipient speak for another.
            None if recipients.len() > 1 || store.is_partly_erased(id).await? => return Ok(None),
            None => recipients.retain(|recipient| {
                Address::parse(&recipient.address).is_ok_and(|address| !report.names_another_than(&address))
            }),
        }
        Ok(<[_; 1]>::try_from(recipients).ok().map(|[recipient]| (email, recipient)))
    }
}
