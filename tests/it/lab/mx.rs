//! A scripted mail server that shares no SMTP code with the product. It takes everything unless told otherwise.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use encodify::base64::STANDARD;
use parking_lot::Mutex;
use synapsea::net::tls::TlsAcceptor;
use synapsea::smtp::Stream;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::eventually;

/// As a scripted reply: close the connection without a word.
pub const HANG_UP: &str = "hang up";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mail {
    pub return_path: String,
    pub recipient: String,
    pub raw: Vec<u8>,
    pub is_encrypted: bool,
    /// The client's address, and its name in EHLO.
    pub client: String,
    pub accepted_at: Option<Instant>,
}

/// Where the server can be made to wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    BeforeGoAhead,
    /// With the whole message in hand.
    BeforeAnswering,
}

impl Mail {
    /// The first of this name, unfolded.
    pub fn header(&self, name: &str) -> Option<String> {
        let parsed = self.parsed();
        let (_, value) = parsed.headers_raw().find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        Some(value.replace("\r\n", "").trim().to_owned())
    }

    pub fn parsed(&self) -> mail_parser::Message<'_> {
        mail_parser::MessageParser::new().parse(&self.raw).unwrap()
    }
}

#[derive(Clone, Default)]
pub enum Tls {
    #[default]
    None,
    Offered(TlsAcceptor),
    Implicit(TlsAcceptor),
    /// Offers STARTTLS, then answers the handshake with nonsense.
    Broken,
}

#[derive(Clone)]
pub struct Options {
    pub address: SocketAddr,
    pub greeting: &'static str,
    /// With `login`, this should name the AUTH mechanisms.
    pub extensions: &'static [&'static str],
    pub tls: Tls,
    /// The user name and password that are demanded.
    pub login: Option<(&'static str, &'static str)>,
    /// Closes each connection without a word after its first message.
    pub is_one_shot: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: ([127, 0, 0, 1], 0).into(),
            greeting: "220 mx.lab.test",
            extensions: &["PIPELINING", "8BITMIME", "SIZE", "DSN"],
            tls: Tls::None,
            login: None,
            is_one_shot: false,
        }
    }
}

#[derive(Default)]
struct State {
    scripts: HashMap<(String, String), Vec<String>>,
    inbox: Vec<Mail>,
    commands: Vec<String>,
    connections: usize,
    open: usize,
    most_open: usize,
    pause: Option<Pause>,
    paused: usize,
    delay: Duration,
}

impl State {
    fn reply(&mut self, step: &str, address: &str) -> String {
        let own = (step.to_owned(), address.to_lowercase());
        let key = if self.scripts.contains_key(&own) { own } else { (step.to_owned(), "*".into()) };
        match self.scripts.get_mut(&key) {
            Some(replies) if replies.len() > 1 => replies.remove(0),
            Some(replies) => replies[0].clone(),
            None => "250 2.0.0 OK".to_owned(),
        }
    }
}

pub struct Mx {
    port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

impl Mx {
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn with_starttls(acceptor: TlsAcceptor) -> Self {
        Self::start_with(Options { tls: Tls::Offered(acceptor), ..Options::default() }).await
    }

    /// A relay.
    pub async fn with_auth(user: &'static str, password: &'static str, tls: Tls) -> Self {
        let extensions = &["PIPELINING", "8BITMIME", "DSN", "AUTH PLAIN LOGIN"];
        Self::start_with(Options { tls, extensions, login: Some((user, password)), ..Options::default() }).await
    }

    pub async fn start_with(options: Options) -> Self {
        Self::start_sharing(options, Arc::default()).await
    }

    /// Another port to the same mailboxes and scripts, with its own replies to MAIL.
    pub async fn twin(&self) -> Self {
        Self::start_sharing(Options::default(), self.state.clone()).await
    }

    async fn start_sharing(options: Options, state: Arc<Mutex<State>>) -> Self {
        let listener = TcpListener::bind(options.address).await.unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), state.clone());
        let task = tokio::spawn(async move {
            let mut sessions = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                shared.lock().connections += 1;
                sessions.spawn(serve(stream, options.clone(), shared.clone()));
            }
        });
        Self { port, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// As a relay that wants no login.
    pub fn url(&self) -> String {
        format!("smtp://127.0.0.1:{}", self.port)
    }

    /// The replies to MAIL from this sender, or with `*` from any other, in turn; the last repeats.
    pub fn at_mail(&self, sender: &str, replies: &[&str]) {
        self.script(&format!("MAIL at {}", self.port), sender, replies);
    }

    /// The replies to RCPT for this address, in turn; the last repeats.
    pub fn at_rcpt(&self, address: &str, replies: &[&str]) {
        self.script("RCPT", address, replies);
    }

    /// The replies to whole messages for this address, in turn; the last repeats.
    pub fn at_data(&self, address: &str, replies: &[&str]) {
        self.script("DATA", address, replies);
    }

    fn script(&self, step: &str, address: &str, replies: &[&str]) {
        let replies = replies.iter().map(ToString::to_string).collect();
        self.state.lock().scripts.insert((step.to_owned(), address.to_lowercase()), replies);
    }

    pub fn pause(&self, at: Pause) {
        self.state.lock().pause = Some(at);
    }

    pub fn resume(&self) {
        self.state.lock().pause = None;
    }

    pub async fn wait_for_paused(&self, connections: usize) {
        eventually("connections to pause", async || (self.state.lock().paused >= connections).then_some(())).await;
    }

    /// How long it thinks about each whole message.
    pub fn answer_after(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// The messages that were answered with a 2xx.
    pub fn inbox(&self) -> Vec<Mail> {
        self.state.lock().inbox.clone()
    }

    pub fn taken(&self) -> usize {
        self.state.lock().inbox.len()
    }

    pub fn commands(&self) -> Vec<String> {
        self.state.lock().commands.clone()
    }

    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }

    pub fn most_connections_at_once(&self) -> usize {
        self.state.lock().most_open
    }

    pub async fn wait(&self, address: &str) -> Mail {
        let find = async || self.state.lock().inbox.iter().find(|mail| mail.recipient == address).cloned();
        eventually(&format!("mail to {address}"), find).await
    }
}

struct Line(BufReader<Box<dyn Stream>>);

impl Line {
    fn over(stream: impl Stream) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    async fn say(&mut self, reply: &str) -> io::Result<()> {
        if reply != HANG_UP {
            self.0.write_all(format!("{reply}\r\n").as_bytes()).await?;
            self.0.flush().await?;
        }
        if reply == HANG_UP || reply.starts_with("421") { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }

    /// A line that does not end in CRLF ends the session, so the test that sent it fails.
    async fn hear(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await?;
        if line.ends_with(b"\r\n") { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    async fn hear_text(&mut self) -> io::Result<String> {
        Ok(String::from_utf8(self.hear().await?).unwrap().trim_end().to_owned())
    }

    async fn hear_message(&mut self) -> io::Result<Vec<u8>> {
        let mut message = Vec::new();
        loop {
            match &self.hear().await?[..] {
                b".\r\n" => return Ok(message),
                [b'.', line @ ..] | line => message.extend_from_slice(line),
            }
        }
    }

    async fn hear_login(&mut self, command: &str) -> io::Result<String> {
        let decode = |text: &str| String::from_utf8(STANDARD.decode(text).unwrap()).unwrap();
        if let Some(response) = command.strip_prefix("AUTH PLAIN ") {
            return Ok(decode(response));
        }
        let mut login = String::new();
        for prompt in ["334 VXNlcm5hbWU6", "334 UGFzc3dvcmQ6"] {
            self.say(prompt).await?;
            login = format!("{login}\0{}", decode(&self.hear_text().await?));
        }
        Ok(login)
    }
}

async fn wait_at(pause: Pause, state: &Mutex<State>) {
    state.lock().paused += 1;
    while state.lock().pause == Some(pause) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    state.lock().paused -= 1;
}

async fn serve(stream: TcpStream, options: Options, state: Arc<Mutex<State>>) {
    {
        let mut state = state.lock();
        state.open += 1;
        state.most_open = state.most_open.max(state.open);
    }
    let _ = converse(stream, options, state.clone()).await;
    state.lock().open -= 1;
}

async fn converse(stream: TcpStream, options: Options, state: Arc<Mutex<State>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (port, peer, mut client) = (stream.local_addr()?.port(), stream.peer_addr()?.ip(), String::new());
    let (mut line, mut is_encrypted) = match &options.tls {
        Tls::Implicit(acceptor) => (Line::over(acceptor.accept(stream).await?), true),
        _ => (Line::over(stream), false),
    };
    line.say(options.greeting).await?;
    let (mut is_welcome, mut mail) = (options.login.is_none(), None::<Mail>);
    loop {
        let command = line.hear_text().await?;
        state.lock().commands.push(command.clone());
        let address = command.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let reply = match (command.split(' ').next().unwrap(), &mut mail, &options.tls) {
            ("EHLO", _, tls) => {
                client = format!("{peer} {}", &command[5..]);
                let starttls = (!is_encrypted && !matches!(tls, Tls::None)).then_some(&"STARTTLS");
                let offers: String =
                    options.extensions.iter().chain(starttls).map(|x| format!("250-{x}\r\n")).collect();
                format!("250-mx.lab.test\r\n{offers}250 HELP")
            }
            ("STARTTLS", _, Tls::Offered(acceptor)) => {
                line.say("220 Go ahead").await?;
                (line, is_encrypted) = (Line::over(acceptor.accept(line.0.into_inner()).await?), true);
                continue;
            }
            ("STARTTLS", ..) => {
                line.say("220 Go ahead").await?;
                line.0.fill_buf().await?;
                return line.say("this is no handshake").await;
            }
            ("AUTH", ..) => {
                let expected = options.login.map(|(user, password)| format!("\0{user}\0{password}"));
                is_welcome = Some(line.hear_login(&command).await?) == expected;
                if is_welcome { "235 2.7.0 Welcome" } else { "535 5.7.8 Wrong user name or password" }.to_owned()
            }
            ("MAIL", ..) if !is_welcome => "530 5.7.0 Authentication required".to_owned(),
            ("MAIL", None, _) => {
                let reply = state.lock().reply(&format!("MAIL at {port}"), &address);
                mail = reply.starts_with('2').then(|| Mail { return_path: address, is_encrypted, ..Mail::default() });
                reply
            }
            ("RCPT", Some(mail), _) => {
                let reply = state.lock().reply("RCPT", &address);
                if reply.starts_with('2') {
                    mail.recipient = address;
                }
                reply
            }
            ("DATA", Some(envelope), _) if !envelope.recipient.is_empty() => {
                wait_at(Pause::BeforeGoAhead, &state).await;
                line.say("354 Go ahead").await?;
                let raw = line.hear_message().await?;
                let mail =
                    Mail { raw, client: client.clone(), accepted_at: Some(Instant::now()), ..mail.take().unwrap() };
                let reply = state.lock().reply("DATA", &mail.recipient);
                if reply.starts_with('2') {
                    state.lock().inbox.push(mail);
                }
                wait_at(Pause::BeforeAnswering, &state).await;
                let delay = state.lock().delay;
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                if options.is_one_shot {
                    return line.say(&reply).await;
                }
                reply
            }
            ("RSET", ..) => {
                mail = None;
                "250 2.0.0 OK".to_owned()
            }
            ("QUIT", ..) => return line.say("221 2.0.0 Bye").await,
            _ => "503 5.5.1 Bad sequence of commands".to_owned(),
        };
        line.say(&reply).await?;
    }
}
