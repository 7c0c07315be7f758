//! A mail server that writes back: bounces and complaints, over SMTP to a node's inbound port.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Gives the first refusal, or else the reply to the message.
pub async fn report(inbound: SocketAddr, to: &str, message: &str) -> String {
    let message = message.replace("\r\n", "\n").replace('\n', "\r\n");
    let dialogue = format!("HELO mx.lab.test\r\nMAIL FROM:<>\r\nRCPT TO:<{to}>\r\nDATA\r\n{message}\r\n.\r\nQUIT\r\n");
    let mut stream = TcpStream::connect(inbound).await.unwrap();
    stream.write_all(dialogue.as_bytes()).await.unwrap();
    let mut replies = Vec::new();
    // A server that has had enough of a refused message's lines may reset the connection.
    let _ = stream.read_to_end(&mut replies).await;
    let replies = String::from_utf8(replies).unwrap();
    let refusal = replies.lines().find(|reply| reply.starts_with(['4', '5']));
    refusal.or(replies.lines().nth(5)).unwrap().to_owned()
}

fn multipart(kind: &str, fields: &str, quoted: &str) -> String {
    format!(
        "From: MAILER-DAEMON@a.test\nSubject: Report\nContent-Type: multipart/report; report-type={kind}; boundary=b\n\n\
         --b\nContent-Type: text/plain\n\nA report.\n--b\nContent-Type: message/{kind}\n\n{fields}\n\n\
         --b\nContent-Type: text/rfc822-headers\n\n{quoted}\n\n--b--\n"
    )
}

/// A status notification that quotes these headers of the original. `reply` has both its codes.
pub fn dsn(recipient: &str, action: &str, reply: &str, quoted: &str) -> String {
    let status = reply.split(' ').nth(1).unwrap();
    let fields = format!(
        "Reporting-MTA: dns; mx.lab.test\n\nFinal-Recipient: rfc822; {recipient}\nAction: {action}\n\
         Status: {status}\nDiagnostic-Code: smtp; {reply}"
    );
    multipart("delivery-status", &fields, quoted)
}

pub fn feedback(kind: &str, quoted: &str) -> String {
    multipart("feedback-report", &format!("Feedback-Type: {kind}\nUser-Agent: lab/1\nVersion: 1"), quoted)
}
