//! Which mail takes which routes.

use std::sync::Arc;

use synapsea_core::address::DomainName;
use synapsea_core::id::ProjectId;

use crate::error::quoted;
use crate::message::Invalid;
use crate::store::routes::StoredRule;

#[derive(Debug, Clone, Default)]
pub struct Rule {
    project: Option<ProjectId>,
    from_domain: Option<DomainName>,
    to_domain: Option<DomainName>,
    to_provider: Option<DomainName>,
    list: Option<bool>,
    /// In order of preference.
    pub routes: Vec<Arc<str>>,
    pub reroute_blocked: bool,
}

/// What a rule can ask about one recipient's copy.
#[derive(Clone, Copy)]
pub struct Mail<'a> {
    pub project: ProjectId,
    pub from_domain: &'a str,
    pub to_domain: &'a DomainName,
    pub has_list: bool,
}

impl Rule {
    pub fn new(stored: &StoredRule) -> Result<Self, Invalid> {
        let domain = |field, text: &Option<String>| {
            let parse = |text: &str| {
                let refuse = |problem| Invalid::new(field, format!("is {}, which {problem}", quoted(text)));
                DomainName::parse(text.trim().trim_end_matches('.')).map_err(refuse)
            };
            text.as_deref().map(parse).transpose()
        };
        Ok(Self {
            project: stored.project,
            from_domain: domain("from_domain", &stored.from_domain)?,
            to_domain: domain("to_domain", &stored.to_domain)?,
            to_provider: domain("to_provider", &stored.to_provider)?,
            list: stored.list,
            routes: stored.routes.iter().map(|name| name.as_str().into()).collect(),
            reroute_blocked: stored.reroute_blocked,
        })
    }

    pub(super) fn only(route: &str) -> Self {
        Self { routes: vec![route.into()], ..Self::default() }
    }

    pub(super) fn covers_sender(&self, project: ProjectId, domain: &str) -> bool {
        self.project.is_none_or(|own| own == project)
            && self.from_domain.as_ref().is_none_or(|own| own.as_str() == domain)
    }

    /// Whether it matches all the mail of the senders that it covers.
    pub(super) fn asks_only_for_the_sender(&self) -> bool {
        self.to_domain.is_none() && self.to_provider.is_none() && self.list.is_none()
    }

    pub fn matches_everything(&self) -> bool {
        self.project.is_none() && self.from_domain.is_none() && self.asks_only_for_the_sender()
    }

    /// The error is a domain whose provider is needed. A rule may name a provider by any domain that it serves.
    pub(super) fn matches(
        &self,
        mail: Mail<'_>,
        provider_of: impl Fn(&DomainName) -> Option<Arc<str>>,
    ) -> Result<bool, DomainName> {
        let fits = self.covers_sender(mail.project, mail.from_domain)
            && self.list.is_none_or(|list| list == mail.has_list)
            && self.to_domain.as_ref().is_none_or(|own| own == mail.to_domain);
        let Some(named) = self.to_provider.as_ref().filter(|named| fits && *named != mail.to_domain) else {
            return Ok(fits);
        };
        let provider_of = |domain: &DomainName| provider_of(domain).ok_or_else(|| domain.clone());
        let provider = provider_of(mail.to_domain)?;
        Ok(*provider == *named.as_str() || provider == provider_of(named)?)
    }
}
