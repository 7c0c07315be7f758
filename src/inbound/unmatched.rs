//! Who gets to see mail that made no event. It often returns an email whole, so no project is shown what may be
//! another's, and none gets back an address that it has erased.

use std::collections::{BTreeMap, HashSet};

use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::report::{Report, addresses_in};

use crate::error::Result;
use crate::service::Service;
use crate::store::reports::{KEPT_BYTES, NewReport};

const WITHHELD: &[u8] = b"Subject: Withheld\r\n\r\n\
    Several projects send from this domain, and this report does not show whose email it is about.\r\n";

/// An address of ours.
pub(super) struct ReportAddress<'a> {
    pub address: &'a str,
    /// Whose copy the address was made for.
    pub token: Option<RecipientId>,
    /// Those that have proved to own its domain.
    pub projects: Vec<ProjectId>,
}

enum Ownership {
    Project(ProjectId),
    /// Its email has been erased, or one of that email's recipients.
    Erased,
    Unknown,
}

pub async fn keep(service: &Service, destinations: &[ReportAddress<'_>], report: &Report, raw: &[u8]) -> Result<()> {
    let content = &raw[..raw.len().min(KEPT_BYTES)];
    let text = format!("{}\n{}", report.references.join("\n"), String::from_utf8_lossy(content));
    let tokens = &service.store.keyring.tokens;
    let copy = destinations.iter().find_map(|destination| destination.token).or_else(|| tokens.find_mail_token(&text));
    let email = copy.map(|copy| copy.email).or_else(|| tokens.find_message_token(&text));

    let mut new = NewReport {
        subject: &report.subject,
        verdict: report.summary().judgement.verdict.into(),
        content,
        named: HashSet::new(),
    };
    let mut readers = BTreeMap::new();
    match owner_of(service, email).await? {
        Ownership::Project(project) => readers.extend(destinations.first().map(|first| (project, first.address))),
        Ownership::Erased => {}
        Ownership::Unknown => {
            for destination in destinations.iter().rev() {
                readers.extend(destination.projects.iter().map(|&project| (project, destination.address)));
            }
            // A letter that is about no email, such as a provider's confirmation, is for all who have the domain.
            let is_about_an_email = email.is_some() || !report.findings.is_empty();
            if is_about_an_email && readers.len() > 1 {
                (new.subject, new.content) = ("", WITHHELD);
            } else if is_about_an_email {
                new.named.extend(addresses_in(&text).map(|address| address.key()));
            }
        }
    }
    for (project, address) in readers {
        service.store.keep_unmatched_report(project, address, &new).await?;
    }
    Ok(())
}

async fn owner_of(service: &Service, email: Option<EmailId>) -> Result<Ownership> {
    let Some(id) = email else { return Ok(Ownership::Unknown) };
    Ok(match service.store.email(id).await? {
        Some(_) if service.store.is_partly_erased(id).await? => Ownership::Erased,
        Some(found) => Ownership::Project(found.email.project),
        // Nothing else removes an email before its time.
        None if service.clock.now() < id.created_at() + service.config.retention => Ownership::Erased,
        None => Ownership::Unknown,
    })
}
