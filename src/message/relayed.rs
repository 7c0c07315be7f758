//! What differs in the headers of a copy that goes through a relay.

use std::collections::BTreeMap;

use synapsea_core::address::Address;
use synapsea_core::hosted::{Dialect, headers};

use super::header::{Field, parse_mailboxes};

#[derive(Clone, Copy)]
pub struct RelayStamp<'a> {
    pub dialect: Option<&'static Dialect>,
    /// The route's own.
    pub headers: &'a BTreeMap<String, String>,
    /// Names the copy in the relay's events.
    pub token: &'a str,
    pub recipient: &'a Address,
}

impl RelayStamp<'_> {
    /// The fields that stand in place of the caller's. Ours come first, since relays echo only the start.
    pub(super) fn replace(&self, callers: &[Field]) -> Vec<Field> {
        let (steering, mut ordinary): (Vec<&Field>, Vec<&Field>) =
            callers.iter().partition(|field| headers::is_steering(field.name()));
        let steering = steering.into_iter().map(|field| (field.name(), field.value()));
        let for_relay = headers::for_relay(steering, self.headers, self.dialect, self.token);
        let mut fields: Vec<Field> = for_relay.iter().filter_map(|(name, value)| Field::ascii(name, value)).collect();

        if self.dialect.is_some_and(|dialect| dialect.reads_recipients_from_headers) {
            let shown: Vec<&Field> = ordinary.extract_if(.., |field| field.is("To") || field.is("Cc")).collect();
            fields.push(self.only_recipient(&shown));
        }
        fields.extend(ordinary.into_iter().cloned());
        fields
    }

    /// Under the name that the caller has given them, if any.
    fn only_recipient(&self, shown: &[&Field]) -> Field {
        let is_recipient = |text: &str| Address::parse(text).is_ok_and(|address| address.key() == self.recipient.key());
        let mut mailboxes = shown.iter().flat_map(|field| parse_mailboxes(&field.value()));
        let name = mailboxes.find(|(_, address)| is_recipient(address)).and_then(|(name, _)| name);
        Field::mailboxes("To", [(name.as_deref(), self.recipient.on_the_wire())])
    }
}
