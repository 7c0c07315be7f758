//! A receiver's check of a signature, against the key in the lab's DNS.

use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use mail_auth::{AuthenticatedMessage, DkimResult, MessageAuthenticator};

use super::Lab;
use super::mx::Mail;

impl Lab {
    pub async fn dkim_passes(&self, mail: &Mail) -> bool {
        let mut server = NameServerConfig::udp(self.dns.address().ip());
        server.connections[0].port = self.dns.address().port();
        let verifier = MessageAuthenticator::new(ResolverConfig::from_name_servers(vec![server]), <_>::default());
        let message = AuthenticatedMessage::parse(&mail.raw).unwrap();
        matches!(&verifier.unwrap().verify_dkim(&message).await[..], [only] if *only.result() == DkimResult::Pass)
    }
}
