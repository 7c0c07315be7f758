//! Whether others can reach us: reports on the inbound port, and readers at the public URL.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hyper::Request;
use hyper::header::LOCATION;
use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::token::Click;
use tokio::net::TcpStream;

use super::{Diagnosis, Topic};
use crate::config::Config;
use crate::keyring::Keyring;
use crate::net::http_client::HttpError;
use crate::sending::copy::CLICK_PATH;
use crate::service::Network;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Where the trial link leads. It is never followed.
const TARGET: &str = "https://simulator.test/doctor";

/// Only the outside can tell whether port 25 is open to it, so this judges the setting.
pub fn inbound(config: &Config) -> Diagnosis {
    let (topic, address) = (Topic("inbound port"), config.inbound_listen);
    if !address.ip().is_loopback() {
        topic.fine(format!("it is at {address}; port 25 of the host name must lead there"))
    } else {
        topic.warning(
            format!("it is at {address}, so bounces and complaints from other hosts do not arrive by themselves"),
            "set SYNAPSEA_INBOUND_LISTEN=0.0.0.0:25, unless a mail server or a proxy on this host passes them on",
        )
    }
}

/// Follows a tracked link of no email. Only this installation can read it, so no other site passes for ours.
pub async fn public_url(config: &Config, network: &Network, keyring: Option<&Keyring>) -> Diagnosis {
    let topic = Topic("public URL");
    let Some(base) = &config.public_url else {
        if config.storage.dev {
            return topic.fine("with --dev it is the server's own address");
        }
        let fix = "set SYNAPSEA_PUBLIC_URL to the https:// address at which recipients reach this server";
        return topic.warning("there is none, so nothing is tracked and mail with a `list` is refused", fix);
    };
    let recipient = RecipientId { email: EmailId(0), position: 0 };
    let click = Click { project: ProjectId(0), recipient, links: 1, url: TARGET.to_owned() };
    let token = keyring.map(|keyring| keyring.tokens.seal_click(&click)).unwrap_or_default();
    let answer = match Request::head(format!("{base}{CLICK_PATH}{token}")).body(Default::default()) {
        Ok(request) => network.http.send(request, TIMEOUT, 0).await,
        Err(error) => Err(HttpError::Other(error.to_string())),
    };
    let listener = config.tracking_listen.unwrap_or(config.http_listen);
    let problem = match answer {
        Ok(answer) if answer.headers.get(LOCATION).is_some_and(|location| location == TARGET) => {
            return if base.starts_with("https:") {
                topic.fine(format!("{base} leads to this installation"))
            } else {
                topic.warning(
                    format!("{base} leads to this installation, but one-click unsubscribing needs HTTPS"),
                    "serve it through a proxy with TLS, or with SYNAPSEA_HTTPS_LISTEN, and write it with https://",
                )
            };
        }
        Ok(answer) => format!("a tracked link is answered with {} and not with its redirect", answer.status),
        Err(HttpError::Forbidden(forbidden)) => {
            let fix = "publish a public address for it; if only this host sees a private one, add that to \
                       SYNAPSEA_ALLOW_NETWORKS";
            return topic.failure(format!("{base} is at {}, which recipients cannot reach", forbidden.0), fix);
        }
        Err(error @ (HttpError::NameNotFound(_) | HttpError::Dns(_))) => {
            return topic
                .failure(format!("{base}: {error}"), "publish an A record for it, or correct SYNAPSEA_PUBLIC_URL");
        }
        Err(error @ HttpError::Tls(..)) => {
            return topic
                .failure(format!("{base}: {error}"), "serve a valid certificate for this name, with its chain");
        }
        Err(error) => error.to_string(),
    };
    if keyring.is_some() && is_listening(listener).await {
        topic.failure(
            format!("{base}: {problem}"),
            format!("have your proxy pass {base}/t/ on to {listener} as /t/, or correct SYNAPSEA_PUBLIC_URL"),
        )
    } else {
        topic.warning(
            format!("{base} cannot be checked while no server runs at {listener}"),
            "start `synapsea serve` with these settings, and run this again",
        )
    }
}

async fn is_listening(mut listener: SocketAddr) -> bool {
    if listener.ip().is_unspecified() {
        listener.set_ip(if listener.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    tokio::time::timeout(TIMEOUT, TcpStream::connect(listener)).await.is_ok_and(|connected| connected.is_ok())
}
