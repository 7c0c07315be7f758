//! The sending side of SMTP. Every refusal comes back with its stage and the server's own words.

use std::fmt::Write;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use encodify::base64::STANDARD;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use synapsea_core::reply::{SmtpReply, Stage};
use tokio_rustls::TlsConnector;

use super::dots;
use super::wire::{BLOCK, Stream, Wire, within};

// RFC 5321 §4.5.3.2.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const GO_AHEAD_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const FINAL_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// For words that no outcome waits on.
const PARTING_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY: usize = 64 * 1024;
/// Servers limit the messages of one connection, and slow down a client that collects refusals.
const MAX_MESSAGES: u32 = 500;
const MAX_REFUSALS_IN_A_ROW: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub code: u16,
    /// Every line as it came, joined with `\n`.
    pub text: String,
}

impl Reply {
    pub fn quote(&self, host: &str) -> SmtpReply {
        SmtpReply::quote(&self.text, Some(host))
    }

    fn expect(self, class: u16, stage: Stage) -> Result<Self, SmtpError> {
        match self.code / 100 {
            found if found == class => Ok(self),
            4 | 5 => Err(SmtpError::Refused(stage, self)),
            _ => Err(out_of_protocol(&self.text).into()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SmtpError {
    /// A 4xx or 5xx reply.
    #[error("{}", .1.text)]
    Refused(Stage, Reply),
    #[error(transparent)]
    Broken(#[from] io::Error),
    #[error("the message was withdrawn before its end")]
    Withdrawn,
}

fn out_of_protocol(text: &str) -> io::Error {
    let start = &text[..text.floor_char_boundary(100)];
    io::Error::new(ErrorKind::InvalidData, format!("the server's answer does not follow SMTP: {start:?}"))
}

/// The extensions that a server named in its answer to EHLO.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Offers {
    pub starttls: bool,
    pub smtputf8: bool,
    pub dsn: bool,
    pipelining: bool,
    size: bool,
    eight_bit: bool,
    auth_plain: bool,
    auth_login: bool,
}

impl Offers {
    fn read(reply: &Reply) -> Self {
        let mut offers = Self::default();
        for line in reply.text.to_ascii_uppercase().lines().skip(1) {
            // `AUTH=LOGIN` is a draft's spelling that old servers still use.
            match line.get(4..).unwrap_or_default().trim().split([' ', '=']).collect::<Vec<_>>()[..] {
                ["STARTTLS", ..] => offers.starttls = true,
                ["SMTPUTF8", ..] => offers.smtputf8 = true,
                ["DSN", ..] => offers.dsn = true,
                ["PIPELINING", ..] => offers.pipelining = true,
                ["SIZE", ..] => offers.size = true,
                ["8BITMIME", ..] => offers.eight_bit = true,
                ["AUTH", ref mechanisms @ ..] => {
                    offers.auth_plain |= mechanisms.contains(&"PLAIN");
                    offers.auth_login |= mechanisms.contains(&"LOGIN");
                }
                _ => {}
            }
        }
        offers
    }
}

/// One message for one recipient. The addresses hold no control characters.
pub struct Transaction<'a> {
    pub sender: &'a str,
    pub recipient: &'a str,
    /// Asks for delivery reports under this envelope id, where the server offers them (RFC 3461).
    pub report_as: Option<&'a str>,
    pub message: &'a [Bytes],
    /// Asked before each block, the final dot included. Once it says no, the server never gets the whole message.
    pub should_continue: &'a (dyn Fn() -> bool + Sync),
}

impl Transaction<'_> {
    fn needs_smtputf8(&self) -> bool {
        !self.sender.is_ascii() || !self.recipient.is_ascii()
    }

    fn has_eight_bit_headers(&self) -> bool {
        let mut last_four = 0;
        let mut headers = self.message.iter().flatten().take_while(|&&byte| {
            last_four = last_four << 8 | u32::from(byte);
            last_four != u32::from_be_bytes(*b"\r\n\r\n")
        });
        headers.any(|byte| !byte.is_ascii())
    }

    fn commands(&self, offers: Offers) -> (String, String) {
        let (mut mail, mut rcpt) = (format!("MAIL FROM:<{}>", self.sender), format!("RCPT TO:<{}>", self.recipient));
        if offers.size {
            let _ = write!(mail, " SIZE={}", self.message.iter().map(Bytes::len).sum::<usize>());
        }
        // Without the extension, 8-bit content is sent all the same: servers pass it, and recoding would break DKIM.
        let is_eight_bit = !self.message.iter().all(|chunk| chunk.is_ascii());
        if offers.eight_bit && is_eight_bit {
            mail += " BODY=8BITMIME";
        }
        if offers.smtputf8 && (self.needs_smtputf8() || is_eight_bit && self.has_eight_bit_headers()) {
            mail += " SMTPUTF8";
        }
        if let Some(id) = self.report_as.filter(|_| offers.dsn) {
            let _ = write!(mail, " RET=HDRS ENVID={}", xtext(id));
            rcpt += " NOTIFY=SUCCESS,FAILURE,DELAY";
            if self.recipient.is_ascii() {
                let _ = write!(rcpt, " ORCPT=rfc822;{}", xtext(self.recipient));
            }
        }
        (mail, rcpt)
    }
}

/// RFC 3461 §4.
fn xtext(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'+' && byte != b'=';
    text.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("+{byte:02X}") }).collect()
}

/// The TLS handshake, on a new connection or after STARTTLS.
pub async fn encrypt<S: Stream>(stream: S, config: &Arc<ClientConfig>, host: &str) -> io::Result<impl Stream + use<S>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Box::pin(within(HANDSHAKE_TIMEOUT, TlsConnector::from(config.clone()).connect(name, stream))).await
}

pub struct Connection {
    wire: Wire,
    pub offers: Offers,
    messages: u32,
    refusals_in_a_row: u32,
    /// Whether the server is still there, and every command has had its reply.
    is_in_step: bool,
}

impl Connection {
    /// Waits for the greeting and introduces us as `hostname`.
    pub async fn open(stream: impl Stream, hostname: &str) -> Result<Self, SmtpError> {
        let mut connection = Self::over(stream);
        connection.reply(REPLY_TIMEOUT).await?.expect(2, Stage::Connect)?;
        connection.hello(hostname).await
    }

    fn over(stream: impl Stream) -> Self {
        Self { wire: Wire::new(stream), offers: Offers::default(), messages: 0, refusals_in_a_row: 0, is_in_step: true }
    }

    async fn hello(mut self, hostname: &str) -> Result<Self, SmtpError> {
        match self.command(&format!("EHLO {hostname}"), 2).await {
            Ok(reply) => self.offers = Offers::read(&reply),
            // RFC 5321 §3.2. If HELO fails too, the first refusal is the one that gives the reason.
            Err(refusal @ SmtpError::Refused(_, Reply { code: 500.., .. })) => {
                self.command(&format!("HELO {hostname}"), 2).await.map_err(|_| refusal)?;
            }
            Err(failure) => return Err(failure),
        }
        Ok(self)
    }

    pub async fn start_tls(
        mut self,
        config: &Arc<ClientConfig>,
        host: &str,
        hostname: &str,
    ) -> Result<Self, SmtpError> {
        self.command("STARTTLS", 2).await?;
        Self::over(encrypt(self.wire.into_stream(), config, host).await?).hello(hostname).await
    }

    /// RFC 4954.
    pub async fn log_in(&mut self, user: &str, password: &str) -> Result<(), SmtpError> {
        if self.offers.auth_plain {
            self.command(&format!("AUTH PLAIN {}", STANDARD.encode(format!("\0{user}\0{password}"))), 2).await?;
        } else if self.offers.auth_login {
            self.command("AUTH LOGIN", 3).await?;
            self.command(&STANDARD.encode(user), 3).await?;
            self.command(&STANDARD.encode(password), 2).await?;
        } else {
            return Err(io::Error::other("the server offers neither AUTH PLAIN nor AUTH LOGIN").into());
        }
        Ok(())
    }

    /// Asks whether the server would take a message between these two, and sends none.
    pub async fn try_envelope(&mut self, sender: &str, recipient: &str) -> Result<(), SmtpError> {
        let mail = Transaction { sender, recipient, report_as: None, message: &[], should_continue: &|| false };
        let (from, to) = mail.commands(Offers { size: false, ..self.offers });
        for (command, stage) in [(from, Stage::Mail), (to, Stage::Rcpt)] {
            self.wire.queue_line(&command);
            self.wire.flush().await?;
            self.reply(REPLY_TIMEOUT).await?.expect(2, stage)?;
        }
        Ok(())
    }

    /// Runs a transaction up to and with the final dot. [`Self::final_reply`] comes next.
    pub async fn transmit(&mut self, mail: &Transaction<'_>) -> Result<(), SmtpError> {
        let result = self.transact(mail).await;
        self.messages += 1;
        result.inspect_err(|failure| self.note(failure))
    }

    pub async fn final_reply(&mut self) -> Result<Reply, SmtpError> {
        let result =
            self.reply(FINAL_TIMEOUT).await.map_err(SmtpError::from).and_then(|reply| reply.expect(2, Stage::Data));
        match &result {
            Ok(_) => self.refusals_in_a_row = 0,
            Err(failure) => self.note(failure),
        }
        result
    }

    fn note(&mut self, failure: &SmtpError) {
        match failure {
            SmtpError::Refused(..) => self.refusals_in_a_row += 1,
            SmtpError::Broken(_) | SmtpError::Withdrawn => self.is_in_step = false,
        }
    }

    async fn transact(&mut self, mail: &Transaction<'_>) -> Result<(), SmtpError> {
        self.announce(mail).await?;
        match self.write_message(mail).await {
            Err(SmtpError::Broken(error)) => {
                self.is_in_step = false;
                // A server that hangs up on a large message has often said why.
                Err(match self.reply(PARTING_TIMEOUT).await {
                    Ok(reply) if reply.code >= 400 => SmtpError::Refused(Stage::Data, reply),
                    _ => error.into(),
                })
            }
            written => written,
        }
    }

    /// Everything up to the 354, in one round trip where the server allows it (RFC 2920).
    async fn announce(&mut self, mail: &Transaction<'_>) -> Result<(), SmtpError> {
        let (from, to) = mail.commands(self.offers);
        let steps = [
            ("RSET", 2, Stage::Connect, REPLY_TIMEOUT),
            (&from, 2, Stage::Mail, REPLY_TIMEOUT),
            (&to, 2, Stage::Rcpt, REPLY_TIMEOUT),
            ("DATA", 3, Stage::Data, GO_AHEAD_TIMEOUT),
        ];
        // Only a refusal can have left a transaction open.
        let steps = &steps[usize::from(self.refusals_in_a_row == 0)..];
        for group in steps.chunks(if self.offers.pipelining { steps.len() } else { 1 }) {
            for (command, ..) in group {
                self.wire.queue_line(command);
            }
            self.wire.flush().await?;
            for (index, &(_, class, stage, limit)) in group.iter().enumerate() {
                if let Err(failure) = self.reply(limit).await?.expect(class, stage) {
                    self.skip_replies(group.len() - index - 1).await;
                    return Err(failure);
                }
            }
        }
        Ok(())
    }

    /// Reads the replies to commands that were pipelined behind a refused one.
    async fn skip_replies(&mut self, count: usize) {
        for _ in 0..count {
            // After a 354 the server awaits a message that must not be sent; hanging up withdraws it.
            self.is_in_step = self.is_in_step && self.reply(PARTING_TIMEOUT).await.is_ok_and(|reply| reply.code != 354);
        }
    }

    async fn write_message(&mut self, mail: &Transaction<'_>) -> Result<(), SmtpError> {
        for piece in dots::stuff(mail.message).flat_map(|piece| piece.chunks(BLOCK)) {
            if !(mail.should_continue)() {
                return Err(SmtpError::Withdrawn);
            }
            self.wire.write(piece).await?;
        }
        Ok(self.wire.flush().await?)
    }

    pub fn is_reusable(&self) -> bool {
        self.is_in_step
            && self.wire.input.buffer().is_empty()
            && self.messages < MAX_MESSAGES
            && self.refusals_in_a_row < MAX_REFUSALS_IN_A_ROW
    }

    /// A courtesy: whatever goes wrong here, nothing depends on it.
    pub async fn quit(mut self) {
        if self.is_in_step {
            let parting = async {
                let _ = self.command("QUIT", 2).await;
                self.wire.close().await
            };
            let _ = within(PARTING_TIMEOUT, parting).await;
        }
    }

    async fn command(&mut self, line: &str, class: u16) -> Result<Reply, SmtpError> {
        self.wire.queue_line(line);
        self.wire.flush().await?;
        self.reply(REPLY_TIMEOUT).await?.expect(class, Stage::Connect)
    }

    async fn reply(&mut self, limit: Duration) -> io::Result<Reply> {
        let reply = within(limit, read_reply(&mut self.wire)).await?;
        // RFC 5321 §3.8: the server is closing the connection.
        self.is_in_step &= reply.code != 421;
        Ok(reply)
    }
}

async fn read_reply(wire: &mut Wire) -> io::Result<Reply> {
    let (mut text, mut length) = (String::new(), 0);
    while length < MAX_REPLY {
        let bytes = wire.read_line().await?;
        let line = String::from_utf8_lossy(&bytes);
        let code = line.get(..3).and_then(|digits| digits.parse().ok()).filter(|code| (200..600).contains(code));
        let code = code.ok_or_else(|| out_of_protocol(&line))?;
        // The last code counts. Postscreen begins a greeting, and ends it with a refusal.
        if !text.starts_with(&line[..3]) {
            text.clear();
        }
        text += &line;
        length += line.len() + 1;
        if bytes.get(3) != Some(&b'-') {
            return Ok(Reply { code, text });
        }
        text.push('\n');
    }
    Err(io::Error::new(ErrorKind::InvalidData, "the server's answer had no end"))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// Sends one message to a server that says `script`, whatever it hears.
    async fn send_to(script: impl Into<Vec<u8>>) -> (Result<Reply, SmtpError>, bool) {
        let mail = Transaction {
            sender: "a@a.test",
            recipient: "b@b.test",
            report_as: None,
            message: &[],
            should_continue: &|| true,
        };
        let mut transmitted = false;
        let result = async {
            let stream = tokio::io::join(Cursor::new(script.into()), tokio::io::sink());
            let mut connection = Connection::open(stream, "me.test").await?;
            connection.transmit(&mail).await?;
            transmitted = true;
            connection.final_reply().await
        };
        (result.await, transmitted)
    }

    #[tokio::test]
    async fn a_refusal_keeps_its_stage_and_every_line_even_if_the_server_then_hangs_up() {
        let (result, transmitted) = send_to("220\r\n250-x\r\n250 pipelining\r\n250 ok\r\n550-No\r\n550 one\r\n").await;
        assert!(matches!(result, Err(SmtpError::Refused(Stage::Rcpt, reply)) if reply.text == "550-No\n550 one"));
        assert!(!transmitted);
    }

    #[tokio::test]
    async fn lines_with_another_code_than_the_last_are_left_out() {
        let (result, _) = send_to("220-mx ESMTP\r\n521 5.7.1 Blocked\r\n").await;
        assert!(matches!(result, Err(SmtpError::Refused(Stage::Connect, reply)) if reply.text == "521 5.7.1 Blocked"));
    }

    #[tokio::test]
    async fn a_server_without_ehlo_and_crlf_is_still_served() {
        let (result, transmitted) = send_to("220 x\n502 what\n250 x\n250\n250\n354\n250 queued\n").await;
        assert!(result.unwrap().text == "250 queued" && transmitted);
    }

    #[tokio::test]
    async fn a_2xx_to_the_data_command_is_not_a_delivery() {
        assert!(matches!(
            send_to("220\r\n250\r\n250\r\n250\r\n250\r\n250\r\n").await,
            (Err(SmtpError::Broken(_)), false)
        ));
    }

    #[tokio::test]
    async fn no_answer_panics_and_an_endless_one_is_cut() {
        assert!(send_to("220-x\r\n".repeat(20_000)).await.0.unwrap_err().to_string().contains("no end"));
        let words: [&[u8]; 9] = [b"250", b"220 ", b"354", b"550", b"-", b"\r\n", b"\n", b"\xff", "я".as_bytes()];
        let mut random = fastrand::Rng::with_seed(25);
        for _ in 0..3000 {
            let script: Vec<_> = (0..random.usize(..30)).map(|_| words[random.usize(..words.len())]).collect();
            let (result, transmitted) = send_to(script.concat()).await;
            assert!(result.is_err() || transmitted);
        }
    }

    #[test]
    fn parameters_follow_the_offers_and_the_content() {
        let text = "250-x\n250-SIZE 1000\n250-8BITMIME\n250-DSN\n250 SMTPUTF8".to_owned();
        let offers = Offers::read(&Reply { code: 250, text });
        let message = [Bytes::from("To: b\r\n\r"), Bytes::from("\nя\r\n")];
        let mail = Transaction {
            sender: "a@a.test",
            recipient: "b+1@b.test",
            report_as: Some("e=1"),
            message: &message,
            should_continue: &|| true,
        };
        let (from, to) = mail.commands(offers);
        assert_eq!(from, "MAIL FROM:<a@a.test> SIZE=13 BODY=8BITMIME RET=HDRS ENVID=e+3D1");
        assert_eq!(to, "RCPT TO:<b+1@b.test> NOTIFY=SUCCESS,FAILURE,DELAY ORCPT=rfc822;b+2B1@b.test");
        assert_eq!(mail.commands(Offers::default()).0, "MAIL FROM:<a@a.test>");
        assert!(Transaction { message: &message[1..], ..mail }.commands(offers).0.contains(" SMTPUTF8"));
    }
}
