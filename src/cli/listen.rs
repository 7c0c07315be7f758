//! `synapsea listen`: shows the event feed and forwards it to a local URL as real webhooks, with no tunnel.
//!
//! The feed's cursor carries it over a lost connection, and a local server that is down is waited for, so every event
//! is forwarded, and in order. Events go to stdout; local answers and trouble go to stderr.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Uri;
use jiff::Timestamp;
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::EventId;
use synapsea_core::signature::Secret;
use tokio::sync::mpsc;

use super::client::{Client, RequestError, Server};
use super::event_line::{EventLine, printable};
use super::trigger::event_type;
use crate::keyring::sha256;
use crate::net::http_client::HttpError;
use crate::webhooks::{endpoints, request};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How far the log may run ahead of the local server. Past it, events wait in the feed.
const MAX_WAITING: usize = 1000;
/// Long enough to stop at a breakpoint.
const LOCAL_TIMEOUT: Duration = Duration::from_mins(5);
const REAL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Arguments {
    /// POST each event here, signed, such as localhost:3000/webhooks/mail
    #[arg(long, value_name = "URL", value_parser = local_url)]
    forward_to: Option<Uri>,
    /// Only these types [default: show all, and forward the usual eight]
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = event_type)]
    events: Vec<EventType>,
    /// Add this header to forwarded requests
    #[arg(long, value_name = "NAME: VALUE", value_parser = header, requires = "forward_to")]
    header: Vec<(String, String)>,
    /// Start after this event, and not from now
    #[arg(long, value_name = "EVENT_ID", value_parser = |text: &str| text.parse::<EventId>().map_err(|e| format!("it {e}")))]
    after: Option<EventId>,
    /// Print each event's JSON in place of a summary
    #[arg(long)]
    json: bool,
    /// Print the signing secret and exit
    #[arg(long)]
    print_secret: bool,
    #[command(flatten)]
    server: Server,
}

fn local_url(text: &str) -> Result<Uri, &'static str> {
    // A URL parser would read a bare port as an IP address.
    let url = match text.trim_start_matches(':') {
        _ if text.contains("://") => text.to_owned(),
        rest if rest.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok()) => {
            format!("http://localhost:{rest}")
        }
        _ => format!("http://{text}"),
    };
    (url.parse::<url::Url>().ok())
        .filter(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
        .and_then(|url| url.as_str().parse().ok())
        .ok_or("write an http(s) URL with no password, such as http://localhost:3000/webhooks/mail")
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write a name and a value, such as 'Authorization: Bearer abc'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    // Made from the key, so it is the same at every run with nothing stored, and tells nothing of the key.
    let secret = Secret::from_bytes(&sha256(format!("synapsea listen {}", arguments.server.key()?).as_bytes()));
    if arguments.print_secret {
        return Ok(writeln!(stdout(), "{}", secret.reveal())?);
    }
    let headers = endpoints::check_headers(arguments.header.iter().cloned().collect(), &BTreeMap::new())?;
    let client = Client::new(&arguments.server)?;
    let now = client.now().await?;
    let forwarding = arguments.forward_to.as_ref().map(|url| format!(", forwarding to {url}")).unwrap_or_default();
    let ready = format!("Listening to {}{forwarding}\nThe signing secret is {}", client.url, secret.reveal());
    // With --json, stdout is for a program to read.
    if arguments.json {
        eprintln!("{ready}");
    } else {
        writeln!(stdout(), "{ready}")?;
    }

    let (outbox, mut waiting) = mpsc::channel(MAX_WAITING);
    let forward_all = async {
        while let Some((url, id, body)) = waiting.recv().await {
            forward(&client, url, &headers, &secret, id, body).await?;
        }
        Ok(())
    };
    tokio::try_join!(follow(&client, &arguments, arguments.after.unwrap_or(now), outbox), forward_all)?;
    Ok(())
}

/// Ends only when the server refuses us, or nobody reads the output any more.
async fn follow<'a>(
    client: &Client,
    arguments: &'a Arguments,
    mut cursor: EventId,
    outbox: mpsc::Sender<(&'a Uri, EventId, Bytes)>,
) -> anyhow::Result<()> {
    let named = (!arguments.events.is_empty()).then(|| EventTypes::from_iter(arguments.events.iter().copied()));
    let filter =
        named.map(|types| format!("&type={}", types.iter().map(EventType::name).collect::<Vec<_>>().join(",")));
    loop {
        let page = match client.events(&format!("after={cursor}{}", filter.as_deref().unwrap_or_default())).await {
            Err(failure @ RequestError::Unreachable { .. }) => {
                eprintln!("{failure}; reconnecting");
                reconnect(client).await?;
                continue;
            }
            page => page?,
        };
        for body in &page.data {
            let event = EventLine::read(body)?;
            if arguments.json { writeln!(stdout(), "{body}") } else { writeln!(stdout(), "{event}") }?;
            let Some(url) = &arguments.forward_to else { continue };
            if event.kind.parse().is_ok_and(|kind| named.unwrap_or(EventTypes::DEFAULT).contains(kind)) {
                outbox
                    .send((url, event.id, Bytes::from(body.get().to_owned())))
                    .await
                    .map_err(|_| anyhow::anyhow!("forwarding has stopped"))?;
            } else {
                eprintln!("{:9}  {}  is not forwarded unless --events names its type", "", event.id);
            }
        }
        cursor = page.cursor;
    }
}

async fn reconnect(client: &Client) -> Result<(), RequestError> {
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        match client.now().await {
            Err(RequestError::Unreachable { .. }) => pause = (pause * 2).min(LONGEST_PAUSE),
            answer => return answer.map(|_| eprintln!("Connected again")),
        }
    }
}

/// Any answer ends it, since the developer is watching: `--after` replays what the receiver got wrong.
async fn forward(
    client: &Client,
    url: &Uri,
    headers: &BTreeMap<String, String>,
    secret: &Secret,
    id: EventId,
    body: Bytes,
) -> anyhow::Result<()> {
    let mut has_complained = false;
    let outcome = loop {
        let signed = request::sign(id, &body, Timestamp::now().as_second(), secret, &[secret]);
        let began = Instant::now();
        match client.http.send(request::build(url, headers, id, &signed, body.clone())?, LOCAL_TIMEOUT, 1024).await {
            Err(HttpError::Refused) => {
                if !std::mem::replace(&mut has_complained, true) {
                    eprintln!("Nothing listens at {url}; events wait until something does");
                }
                tokio::time::sleep(FIRST_PAUSE).await;
            }
            Err(error) => break error.to_string(),
            Ok(answer) => {
                let (took, text) = (began.elapsed(), printable(&String::from_utf8_lossy(&answer.body), 200));
                let late = if took > REAL_TIMEOUT { ", too late for a real webhook" } else { "" };
                let status = request::error_of(&answer).unwrap_or_else(|| format!("answered {}", answer.status));
                break format!("{status} in {} ms{late}  {text}", took.as_millis());
            }
        }
    };
    eprintln!("{:9}  {id}  -> {}", "", outcome.trim_end());
    Ok(())
}
