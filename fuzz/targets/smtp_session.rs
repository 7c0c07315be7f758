//! Whatever a client says, the session ends, and nothing is taken without a login or past a limit.

#![no_main]

use std::io::Cursor;
use std::net::Ipv4Addr;

use synapsea::smtp::server::{Envelope, Handler, Refusal, Server};

struct Port;

impl Handler for Port {
    type Login = ();
    const MAX_SIZE: usize = 256;
    const MAX_RECIPIENTS: usize = 2;
    const NEEDS_LOGIN: bool = true;

    async fn login(&self, password: &str) -> Result<(), Refusal> {
        (password == "key").then_some(()).ok_or(Refusal::new(454, "4.7.0", password))
    }

    async fn recipient(&self, address: &str) -> Result<(), Refusal> {
        address.ends_with(".test").then_some(()).ok_or(Refusal::new(550, "5.7.1", address))
    }

    async fn message(&self, login: Option<()>, envelope: Envelope, data: Vec<u8>) -> Result<String, Refusal> {
        assert!(login.is_some() && data.len() <= Self::MAX_SIZE);
        assert!((1..=Self::MAX_RECIPIENTS).contains(&envelope.recipients.len()));
        Ok(envelope.sender)
    }
}

libfuzzer_sys::fuzz_target!(|said: &[u8]| {
    let server = Server { hostname: "mail.shop.test".into(), tls: None, implicit_tls: false, trusted: Vec::new(), handler: Port };
    let client = tokio::io::join(Cursor::new(said.to_vec()), tokio::io::sink());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(server.converse(client, Ipv4Addr::LOCALHOST.into()));
});
