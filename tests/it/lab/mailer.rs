//! An SMTP client that says exactly what the test tells it to.

use std::net::SocketAddr;

use encodify::base64::STANDARD;
use synapsea::net::tls::Trust;
use synapsea::smtp::Stream;
use synapsea::smtp::client::encrypt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Client(BufReader<Box<dyn Stream>>);

impl Client {
    pub fn over(stream: impl Stream) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    pub async fn connect(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap())
    }

    /// Sends `text`, and reads one whole reply.
    pub async fn ask(&mut self, text: impl AsRef<[u8]>) -> String {
        self.0.write_all(text.as_ref()).await.unwrap();
        self.0.flush().await.unwrap();
        let mut reply = String::new();
        while reply.lines().last().is_none_or(|line| &line[3..4] == "-") {
            assert_ne!(self.0.read_line(&mut reply).await.unwrap(), 0, "closed after {reply:?}");
        }
        reply
    }

    pub async fn expect(&mut self, dialogue: &[(&str, &str)]) {
        for (text, start) in dialogue {
            let reply = self.ask(text).await;
            assert!(reply.starts_with(start), "{text:?}: {reply:?}");
        }
    }

    pub async fn encrypted(self) -> Self {
        let config = Trust::load(None).unwrap().any_certificate;
        Self::over(encrypt(self.0.into_inner(), &config, "mail.shop.test").await.unwrap())
    }

    /// Hears the greeting, and gives the reply to the login.
    pub async fn log_in(&mut self, key: &str) -> String {
        self.expect(&[("", "220"), ("EHLO app.shop.test\r\n", "250")]).await;
        self.ask(format!("AUTH PLAIN {}\r\n", STANDARD.encode(format!("\0app\0{key}")))).await
    }

    /// Gives the reply to a message, which must not have a line that starts with a dot.
    pub async fn submit(&mut self, recipients: &[&str], message: impl AsRef<[u8]>) -> String {
        self.expect(&[("MAIL FROM:<app@localhost>\r\n", "250")]).await;
        for recipient in recipients {
            self.expect(&[(&format!("RCPT TO:<{recipient}>\r\n"), "250")]).await;
        }
        self.expect(&[("DATA\r\n", "354")]).await;
        self.ask([message.as_ref(), b"\r\n.\r\n"].concat()).await
    }
}
