//! Finding emails by whatever a support ticket holds.

use percent_encoding::percent_decode_str;
use synapsea_core::address::{DomainName, Mailbox};
use synapsea_core::id::{EmailId, ProjectId};

use super::labels;
use crate::error::Result;
use crate::grant::{Action, Grant};
use crate::service::Service;
use crate::store::Paging;
use crate::store::search::{EmailFilter, Found};

const MAX_SEARCH: usize = 2048;

/// Adds a search to the filter. It is for one email or address if the project has one that the text names whole, and
/// otherwise for a part of an address or a subject.
pub async fn narrow(service: &Service, grant: Grant, filter: &mut EmailFilter, text: &str) -> Result<()> {
    let project = grant.may(Action::Assist)?;
    labels::within("search", text.len(), MAX_SEARCH)?;
    let text = without_label(text.trim());
    if text.is_empty() {
        return Ok(());
    }
    let bare = text.trim_matches(|letter: char| letter.is_whitespace() || ",;.:'«»“”()[]".contains(letter));
    let address = [&text, bare, bare.trim_matches('"')].into_iter().find_map(|text| Mailbox::parse(text).ok());
    let address = address.map(|mailbox| mailbox.address);
    let message_id = bare.trim_matches(['<', '>']);

    let by_address =
        EmailFilter { address_key: address.as_ref().map(|address| address.key()), ..EmailFilter::default() };
    let by_message_id = EmailFilter { message_id: Some(format!("<{message_id}>")), ..EmailFilter::default() };
    if address.is_some() && filter.address_key.is_none() && finds_any(service, project, &by_address).await? {
        filter.address_key = by_address.address_key;
    } else if finds_any(service, project, &by_message_id).await? {
        filter.message_id = by_message_id.message_id;
    } else if let Some(id) = email_named(service, &text, message_id).await? {
        filter.id = Some(id);
    } else {
        filter.part =
            spellings(address.as_ref().filter(|_| text.contains('<')).map_or(&text, |address| address.as_str()));
    }
    Ok(())
}

pub async fn find(service: &Service, grant: Grant, filter: &EmailFilter, paging: Paging) -> Result<Found> {
    Ok(service.store.emails(grant.may(Action::Assist)?, filter, paging).await?)
}

async fn finds_any(service: &Service, project: ProjectId, filter: &EmailFilter) -> Result<bool> {
    Ok(!service.store.emails(project, filter, Paging::newest(1)).await?.page.items.is_empty())
}

/// By its id, by a Message-ID of ours, or by one that a hosted relay has put in its place.
async fn email_named(service: &Service, text: &str, message_id: &str) -> Result<Option<EmailId>> {
    let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let id = words.find_map(|word| word.parse().ok()).or_else(|| service.store.keyring.tokens.find_message_token(text));
    match (id, message_id.split_once('@')) {
        (None, Some((relay_id, _))) => Ok(service.store.email_with_relay_id(relay_id).await?),
        _ => Ok(id),
    }
}

/// Without the `mailto:` of a link, or the name of the header that it was copied from.
fn without_label(text: &str) -> String {
    match text.split_once(':').map(|(label, rest)| (label.trim_start_matches('<').to_ascii_lowercase(), rest)) {
        Some((label, link)) if label == "mailto" => {
            let address = link.split(['?', '>']).next().unwrap_or_default();
            percent_decode_str(address).decode_utf8_lossy().trim().to_owned()
        }
        Some((label, value)) if ["message-id", "to", "cc", "bcc", "subject"].contains(&&*label) => {
            value.trim().to_owned()
        }
        _ => text.to_owned(),
    }
}

/// An address is kept as it was given, with its domain in either form.
fn spellings(part: &str) -> Vec<String> {
    let start = part.rfind('@').map_or(0, |at| at + 1);
    let mut spellings = vec![part.to_owned()];
    if let Ok(domain) = DomainName::parse(&part[start..]) {
        let forms = [domain.as_str().to_owned(), domain.to_unicode()].map(|form| format!("{}{form}", &part[..start]));
        spellings.extend(forms.into_iter().filter(|form| form.to_lowercase() != part.to_lowercase()).take(1));
    }
    spellings
}
