//! One client's conversation with the server. No input makes it hold unbounded memory or time.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::pin::Pin;
use std::time::Duration;

use encodify::base64::{Padding, STANDARD};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::command::Command;
use super::{Envelope, Handler, Port, Refusal, reply_text};
use crate::fair::{Flow, Permit};
use crate::net::pace::Patience;
use crate::smtp::dots::Unstuffer;
use crate::smtp::wire::{Stream, Wire, within};

/// RFC 5321 §4.5.3.2.7.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a message may stall.
const DATA_PATIENCE: Duration = Duration::from_secs(3 * 60);
const HANDLER_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// A client that is silent for this long after a lone dot, whatever its line ends, is waiting for the answer.
const DOUBT: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(2);
// Both are counted since the last accepted message.
const MAX_ERRORS: u32 = 20;
const MAX_COMMANDS: u32 = 2000;
/// An oversized message is read this much further, so that its sender gets to hear the refusal.
const MAX_EXCESS: usize = 64 * 1024 * 1024;

/// Why a command did not succeed.
enum Stop {
    /// The conversation goes on, unless the code is 421.
    Refuse(Refusal),
    /// The last words.
    Close(Refusal),
    Gone,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        if refusal.code() == 421 { Self::Close(refusal) } else { Self::Refuse(refusal) }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::TimedOut => Self::Close(Refusal::new(421, "4.4.2", "Timed out waiting for you")),
            ErrorKind::InvalidData => Self::Close(Refusal::new(500, "5.5.2", "Line too long")),
            _ => Self::Gone,
        }
    }
}

fn refuse<T>(code: u16, enhanced: &'static str, text: impl Into<String>) -> Result<T, Stop> {
    Err(Refusal::new(code, enhanced, text).into())
}

#[derive(PartialEq, Eq)]
enum Next {
    Command,
    Handshake,
    Close,
}

pub async fn run<H: Handler>(port: &Port<H>, stream: impl Stream, peer: IpAddr, shutdown: CancellationToken) {
    let mut session = Session::new(port, Wire::new(stream), peer, shutdown);
    let greeting = format!("220 {} ESMTP Synapsea", port.server.hostname);
    if !port.server.implicit_tls {
        session.wire.queue_line(&greeting);
    }
    if port.server.implicit_tls || session.converse().await == Next::Handshake {
        let Some(encrypted) = session.encrypt().await else { return };
        session = encrypted;
        if port.server.implicit_tls {
            session.wire.queue_line(&greeting);
        }
        session.converse().await;
    }
    // Closing on unread input would reset the connection and take our last reply with it.
    let linger = async {
        session.wire.close().await?;
        tokio::io::copy_buf(&mut session.wire.input, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, linger).await;
}

struct Session<'a, H: Handler> {
    port: &'a Port<H>,
    wire: Wire,
    peer: IpAddr,
    shutdown: CancellationToken,
    is_encrypted: bool,
    /// After a message whose end was in doubt. What follows may be its text, and must not pass for commands.
    may_only_quit: bool,
    login: Option<H::Login>,
    envelope: Option<Envelope>,
    errors: u32,
    commands: u32,
    /// A stranger must get to the next message by then; idle commands do not put it off.
    deadline: Instant,
}

impl<'a, H: Handler> Session<'a, H> {
    fn new(port: &'a Port<H>, wire: Wire, peer: IpAddr, shutdown: CancellationToken) -> Self {
        Self {
            port,
            wire,
            peer,
            shutdown,
            is_encrypted: false,
            may_only_quit: false,
            login: None,
            envelope: None,
            errors: 0,
            commands: 0,
            deadline: Instant::now() + IDLE_TIMEOUT,
        }
    }

    /// RFC 3207 §4.2: nothing said before the handshake counts after it.
    async fn encrypt(self) -> Option<Self> {
        let Self { port, wire, peer, shutdown, .. } = self;
        let handshake = Box::pin(within(HANDSHAKE_TIMEOUT, port.server.tls.as_ref()?.accept(wire.into_stream())));
        let stream = shutdown.run_until_cancelled(handshake).await?;
        let stream = stream.inspect_err(|error| tracing::debug!(%peer, "an SMTP handshake failed: {error}")).ok()?;
        Some(Self { is_encrypted: true, ..Self::new(port, Wire::new(stream), peer, shutdown) })
    }

    async fn converse(&mut self) -> Next {
        loop {
            match self.step().await {
                Ok(Next::Command) => {}
                Ok(next) => return next,
                Err(Stop::Refuse(refusal)) => {
                    self.errors += u32::from(refusal.code() >= 500);
                    self.wire.queue_line(&refusal.to_string());
                }
                Err(Stop::Close(refusal)) => {
                    self.wire.queue_line(&refusal.to_string());
                    return Next::Close;
                }
                Err(Stop::Gone) => return Next::Close,
            }
        }
    }

    async fn step(&mut self) -> Result<Next, Stop> {
        self.commands += 1;
        if self.errors >= MAX_ERRORS || self.commands > MAX_COMMANDS {
            return refuse(421, "4.7.0", "Too many errors or commands without a message");
        }
        let line = self.read_line().await?;
        // A computer's or a person's name may be in any charset. An address that is not UTF-8 is refused later.
        let line = String::from_utf8_lossy(&line);
        let command = Command::parse(&line);
        if self.may_only_quit && command != Ok(Command::Quit) {
            return refuse(421, "4.5.2", "The last message did not end with <CR><LF>.<CR><LF>; connect again");
        }
        match command? {
            Command::Ehlo => self.hello(true),
            Command::Helo => self.hello(false),
            Command::StartTls if self.can_start_tls() => {
                self.wire.queue_line("220 2.0.0 Ready for TLS");
                self.wire.flush().await?;
                return Ok(Next::Handshake);
            }
            Command::StartTls => return refuse(502, "5.5.1", "STARTTLS is not available"),
            Command::Auth { mechanism, response } => self.authenticate(mechanism, response).await?,
            Command::Mail { sender, size } => self.mail(sender, size)?,
            Command::Rcpt(address) => self.recipient(address).await?,
            Command::Data => self.data().await?,
            Command::Rset => {
                self.envelope = None;
                self.wire.queue_line("250 2.0.0 OK");
            }
            Command::Noop => self.wire.queue_line("250 2.0.0 OK"),
            Command::Vrfy => self.wire.queue_line("252 2.5.0 Addresses are not disclosed"),
            Command::Quit => {
                self.wire.queue_line("221 2.0.0 Bye");
                return Ok(Next::Close);
            }
            Command::Http => return refuse(421, "4.7.0", "This port speaks SMTP, not HTTP"),
        }
        Ok(Next::Command)
    }

    async fn read_line(&mut self) -> Result<Vec<u8>, Stop> {
        // RFC 2920 §3.2: replies are held back only while more commands are waiting.
        if !self.wire.has_unread_line() {
            self.wire.flush().await?;
        }
        let deadline = if self.login.is_some() { Instant::now() + IDLE_TIMEOUT } else { self.deadline };
        match self.shutdown.run_until_cancelled(timeout_at(deadline, self.wire.read_line())).await {
            Some(line) => Ok(line.map_err(io::Error::from)??),
            None => refuse(421, "4.3.2", "Shutting down, try again shortly"),
        }
    }

    fn can_start_tls(&self) -> bool {
        self.port.server.tls.is_some() && !self.is_encrypted
    }

    fn is_safe_for_passwords(&self) -> bool {
        let peer = self.peer.to_canonical();
        self.is_encrypted || peer.is_loopback() || self.port.server.trusted.iter().any(|range| range.contains(&peer))
    }

    fn hello(&mut self, is_extended: bool) {
        self.envelope = None;
        let hostname = &self.port.server.hostname;
        if !is_extended {
            return self.wire.queue_line(&format!("250 {hostname}"));
        }
        self.wire.queue_line(&format!("250-{hostname}"));
        if self.can_start_tls() {
            self.wire.queue_line("250-STARTTLS");
        }
        if H::NEEDS_LOGIN && self.is_safe_for_passwords() {
            self.wire.queue_line("250-AUTH PLAIN LOGIN");
        }
        self.wire.queue_line(&format!("250-SIZE {}", H::MAX_SIZE));
        for line in ["250-8BITMIME", "250-SMTPUTF8", "250-PIPELINING", "250 ENHANCEDSTATUSCODES"] {
            self.wire.queue_line(line);
        }
    }

    /// RFC 4954. The user name is read and ignored.
    async fn authenticate(&mut self, mechanism: &str, initial: Option<&str>) -> Result<(), Stop> {
        if !H::NEEDS_LOGIN {
            return refuse(502, "5.5.1", "This port takes no logins");
        }
        if !self.is_safe_for_passwords() {
            return refuse(
                538,
                "5.7.11",
                "A login from another host needs TLS, or SYNAPSEA_SUBMISSION_TRUSTED_NETWORKS",
            );
        }
        if self.login.is_some() {
            return refuse(503, "5.5.1", "You are logged in already");
        }
        let password = match mechanism.to_ascii_uppercase().as_str() {
            "PLAIN" => self.response("", initial).await?.splitn(3, '\0').nth(2).unwrap_or_default().to_owned(),
            "LOGIN" => {
                self.response("Username:", initial).await?;
                self.response("Password:", None).await?
            }
            _ => return refuse(504, "5.5.4", "Use AUTH PLAIN or AUTH LOGIN"),
        };
        self.login = Some(ask(self.port.log_in(self.peer, &password)).await?);
        self.wire.queue_line("235 2.7.0 Logged in");
        Ok(())
    }

    async fn response(&mut self, prompt: &str, initial: Option<&str>) -> Result<String, Stop> {
        let encoded = match initial {
            Some("=") => Vec::new(),
            Some(initial) => initial.into(),
            None => {
                self.wire.queue_line(&format!("334 {}", STANDARD.encode(prompt)));
                self.read_line().await?
            }
        };
        match STANDARD.with_padding(Padding::Optional).decode(encoded.trim_ascii()) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(_) => refuse(501, "5.5.2", "The login was cancelled or is not base64"),
        }
    }

    fn mail(&mut self, sender: &str, size: usize) -> Result<(), Stop> {
        if H::NEEDS_LOGIN && self.login.is_none() {
            let how = if self.is_safe_for_passwords() { "" } else { " over TLS or from a trusted network" };
            return refuse(530, "5.7.0", format!("Log in first{how}, with an API key as the password"));
        }
        if self.envelope.is_some() {
            return refuse(503, "5.5.1", "A message is already under way; send RSET first");
        }
        if size > H::MAX_SIZE {
            return Err(Self::too_large().into());
        }
        self.envelope = Some(Envelope { sender: sender.to_owned(), recipients: Vec::new() });
        self.wire.queue_line("250 2.1.0 OK");
        Ok(())
    }

    async fn recipient(&mut self, address: &str) -> Result<(), Stop> {
        let Some(envelope) = &mut self.envelope else { return refuse(503, "5.5.1", "Send MAIL first") };
        if envelope.recipients.len() >= H::MAX_RECIPIENTS {
            // RFC 5321 §4.5.3.1.10: a 452 makes the client send the rest in another transaction.
            return refuse(452, "4.5.3", format!("A message can have {} recipients", H::MAX_RECIPIENTS));
        }
        ask(self.port.server.handler.recipient(address)).await?;
        envelope.recipients.push(address.to_owned());
        self.wire.queue_line("250 2.1.5 OK");
        Ok(())
    }

    async fn data(&mut self) -> Result<(), Stop> {
        let Some(envelope) = self.envelope.take_if(|envelope| !envelope.recipients.is_empty()) else {
            return refuse(554, "5.5.1", "No valid recipients");
        };
        self.wire.queue_line("354 End the message with <CR><LF>.<CR><LF>");
        self.wire.flush().await?;
        let started = Instant::now();
        let message = self.read_message().await;
        self.deadline += started.elapsed();
        let (data, _memory) = message?;
        let text = ask(self.port.server.handler.message(self.login.clone(), envelope, data)).await?;
        (self.errors, self.commands, self.deadline) = (0, 0, Instant::now() + IDLE_TIMEOUT);
        self.wire.queue_line(&format!("250 2.0.0 {}", reply_text(&text)));
        Ok(self.wire.flush().await?)
    }

    /// A message that cannot be kept is still read to its end, or its lines would be taken for commands.
    async fn read_message(&mut self) -> Result<(Vec<u8>, Permit), Stop> {
        let flow = Flow::urgent(H::project_of(self.login.as_ref()));
        let (mut data, mut held, mut length) = (Vec::new(), Ok(self.port.memory.open(flow)), 0);
        let (mut unstuffer, mut patience) = (Unstuffer::new(self.wire.had_bare_lf), Patience::new(DATA_PATIENCE));
        let input = &mut self.wire.input;
        while !unstuffer.has_ended() {
            let arrival = poll_fn(|cx| {
                let poll = Pin::new(&mut *input).poll_fill_buf(cx).map_ok(<[u8]>::len);
                patience.watch(cx, poll, |&bytes| bytes)
            });
            let arrived = match unstuffer.doubtful_end() {
                None => arrival.await?,
                Some(end) => match timeout(DOUBT, arrival).await {
                    Ok(arrived) => arrived?,
                    Err(_) => {
                        data.truncate(end);
                        self.may_only_quit = true;
                        break;
                    }
                },
            };
            if arrived == 0 {
                return Err(Stop::Gone);
            }
            let before = data.len();
            let taken = unstuffer.feed(input.buffer(), &mut data);
            input.consume(taken);
            let added = data.len() - before;
            length += added;
            if length > H::MAX_SIZE + MAX_EXCESS {
                return Err(Stop::Close(Self::too_large()));
            }
            if length > H::MAX_SIZE {
                held = Err(Self::too_large());
            } else if held.as_mut().is_ok_and(|permit| !permit.try_grow(added)) {
                held = Err(Refusal::new(452, "4.3.1", "Too much mail is arriving at once, try again shortly"));
            }
            if held.is_err() {
                data = Vec::new();
            }
        }
        Ok((data, held?))
    }

    fn too_large() -> Refusal {
        Refusal::new(552, "5.3.4", format!("The message is over the limit of {} bytes", H::MAX_SIZE))
    }
}

async fn ask<T>(handler: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    let late = |_| Refusal::new(451, "4.3.0", "The server is overloaded, try again later");
    timeout(HANDLER_TIMEOUT, handler).await.map_err(late)?
}
