//! A web server that records every request and answers as the test says; with 200 unless told otherwise.

use std::sync::Arc;

use aws_lc_rs::hmac;
use bytes::Bytes;
use data_encoding::{BASE64, HEXLOWER};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use synapsea::net::tls::TlsAcceptor;
use synapsea::smtp::Stream;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::eventually;

#[derive(Debug, Clone)]
pub struct Post {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Post {
    pub fn event(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn timestamp(&self) -> i64 {
        self.header("x-synapsea-timestamp").parse().unwrap()
    }

    /// Checks `X-Synapsea-Signature` as a receiver would, with none of the product's code.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        let signed = [format!("{}.", self.timestamp()).as_bytes(), &self.body].concat();
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), &signed);
        self.header("x-synapsea-signature") == format!("v1={}", HEXLOWER.encode(mac.as_ref()))
    }

    /// The same by the rules of Standard Webhooks.
    pub fn has_standard_signature(&self, secret: &str) -> bool {
        let key = BASE64.decode(secret.trim_start_matches("whsec_").as_bytes()).unwrap();
        let prefix = format!("{}.{}.", self.header("webhook-id"), self.header("webhook-timestamp"));
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &[prefix.as_bytes(), &self.body].concat());
        self.header("webhook-signature").split(' ').any(|one| one == format!("v1,{}", BASE64.encode(mac.as_ref())))
    }
}

#[derive(Debug, Clone)]
pub enum Answer {
    Status(u16),
    /// As `text/plain`.
    Body(u16, String),
    /// Never answers.
    Hang,
    /// Closes the connection without an answer.
    Close,
}

type Script = Arc<dyn Fn(&Post) -> Answer + Send + Sync>;

struct State {
    script: Script,
    posts: Vec<Post>,
    connections: usize,
}

pub struct Receiver {
    scheme: &'static str,
    port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

impl Receiver {
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    pub async fn with_tls(acceptor: TlsAcceptor) -> Self {
        Self::listen(Some(acceptor)).await
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (scheme, port) = (if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap().port());
        let state = State { script: Arc::new(|_| Answer::Status(200)), posts: Vec::new(), connections: 0 };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), shared.clone());
                state.lock().connections += 1;
                connections.spawn(async move {
                    let stream: Box<dyn Stream> = match tls {
                        Some(tls) => Box::new(tls.accept(stream).await?),
                        None => Box::new(stream),
                    };
                    let service = service_fn(move |request| answer(request, state.clone()));
                    anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
                });
            }
        });
        Self { scheme, port, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self) -> String {
        self.url_at("127.0.0.1")
    }

    /// Under a name that the test's DNS points at loopback.
    pub fn url_at(&self, host: &str) -> String {
        format!("{}://{host}:{}/hook", self.scheme, self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The request being answered is already among [`Self::posts`].
    pub fn answer_with(&self, script: impl Fn(&Post) -> Answer + Send + Sync + 'static) {
        self.state.lock().script = Arc::new(script);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().posts.clone()
    }

    pub fn count(&self) -> usize {
        self.state.lock().posts.len()
    }

    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }

    /// The type of each event received, repeats included.
    pub fn types(&self) -> Vec<String> {
        self.posts().iter().map(|post| post.event()["type"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits for at least `count` requests, and gives them all.
    pub async fn wait_for_posts(&self, count: usize) -> Vec<Post> {
        eventually(&format!("{count} requests"), async || (self.state.lock().posts.len() >= count).then_some(())).await;
        self.posts()
    }

    /// The first event of this type that has `to` among its recipients.
    pub async fn wait(&self, kind: &str, to: &str) -> Value {
        let is_wanted = |event: &Value| {
            event["type"] == kind && event["data"]["to"].as_array().is_some_and(|all| all.contains(&to.into()))
        };
        eventually(&format!("{kind} for {to}"), async || self.posts().iter().map(Post::event).find(is_wanted)).await
    }
}

async fn answer(request: Request<Incoming>, state: Arc<Mutex<State>>) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let post = Post { path: head.uri.to_string(), headers: head.headers, body: body.collect().await?.to_bytes() };
    state.lock().posts.push(post.clone());
    let script = state.lock().script.clone();
    let (status, text) = match script(&post) {
        Answer::Status(status) => (status, String::new()),
        Answer::Body(status, text) => (status, text),
        Answer::Hang => std::future::pending().await,
        Answer::Close => anyhow::bail!("told to close"),
    };
    // The location gives a client that wrongly follows a 3xx somewhere to go.
    let response = Response::builder().status(status).header("content-type", "text/plain").header("location", "/moved");
    Ok(response.body(text.into())?)
}
