//! Other people's programs: the sinks that count, and the Postfix that we are compared with.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::lab::api::Api;
use crate::lab::eventually;
use crate::lab::postfix::Postfix;
use crate::lab::process::{Running, free_port};

/// Runs a program to its end, and gives its output.
pub async fn output_of(program: &str, arguments: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace());
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub async fn until(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !is_done().await {
        assert!(began.elapsed() < Duration::from_mins(10), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn listening(port: u16) {
    eventually("a port", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
}

/// Postfix's `smtp-sink`.
pub struct MailSink {
    pub port: u16,
    process: Running,
}

impl MailSink {
    pub async fn start() -> Self {
        let port = free_port();
        let process = Running::spawn(Command::new("smtp-sink").args([
            "-c",
            "-u",
            "nobody",
            &format!("127.0.0.1:{port}"),
            "1024",
        ]));
        listening(port).await;
        Self { port, process }
    }

    pub fn received(&self) -> usize {
        let counters = self.process.output();
        counters.rsplit_once("mesg=").and_then(|(_, count)| count.trim().parse().ok()).unwrap_or(0)
    }

    /// The rate at which 10 KB messages given to `port` by `smtp-source` arrive here.
    pub async fn rate_through(&self, port: u16, messages: usize) -> f64 {
        let (began, wanted) = (Instant::now(), self.received() + messages);
        let load =
            format!("-d -s 20 -l 10240 -m {messages} -M app.test -f orders@shop.test -t anna@a.test 127.0.0.1:{port}");
        output_of("smtp-source", &load).await;
        until("the messages", async || self.received() >= wanted).await;
        messages as f64 / began.elapsed().as_secs_f64()
    }
}

/// An nginx that answers 200 to everything.
pub struct WebSink {
    pub url: String,
    status: Api,
    looks: AtomicUsize,
    _process: Running,
    _folder: TempDir,
}

impl WebSink {
    pub async fn start() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let file = folder.path().join("nginx.conf");
        let server = format!(
            "listen 127.0.0.1:{port} backlog=4096; location / {{ return 200; }} location = /status {{ stub_status; }}"
        );
        let process = format!(
            "daemon off; master_process off; pid {}.pid; events {{ worker_connections 8192; }}",
            file.display()
        );
        fs::write(
            &file,
            format!("{process} http {{ access_log off; keepalive_requests 100000000; server {{ {server} }} }}"),
        )
        .unwrap();
        let process = Running::spawn(Command::new("nginx").args(["-e", "stderr", "-c"]).arg(file));
        listening(port).await;
        let url = format!("http://127.0.0.1:{port}");
        Self {
            status: Api::new(url.clone(), String::new()),
            url,
            looks: AtomicUsize::new(0),
            _process: process,
            _folder: folder,
        }
    }

    pub async fn received(&self) -> usize {
        let status = self.status.fetch("GET", "/status", &[], "").await.text();
        let requests: usize =
            status.lines().nth(2).and_then(|line| line.split_whitespace().last()).unwrap().parse().unwrap();
        requests - self.looks.fetch_add(1, Ordering::Relaxed) - 1
    }
}

/// Postfix with its connections cached, and OpenDKIM to sign with RSA-2048.
pub struct SigningPostfix {
    postfix: Postfix,
    _signer: Running,
    _folder: TempDir,
}

impl SigningPostfix {
    pub async fn start(next_hop: u16, settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let home = folder.path().display();
        output_of("openssl", &format!("genrsa -out {home}/key.pem 2048")).await;
        let signing = format!("Mode s\nDomain shop.test\nSelector bench\nKeyFile {home}/key.pem\nRequireSafeKeys no\n");
        fs::write(folder.path().join("dkim.conf"), format!("{signing}Nameservers 127.0.0.1\n")).unwrap();
        let socket = format!("{home}/milter");
        let signer = Running::spawn(Command::new("opendkim").args([
            "-f",
            "-p",
            &format!("local:{socket}"),
            "-x",
            &format!("{home}/dkim.conf"),
        ]));
        eventually("OpenDKIM", async || fs::set_permissions(&socket, fs::Permissions::from_mode(0o777)).ok()).await;
        let tuning =
            "max_use = 10000\ninitial_destination_concurrency = 20\nsmtp_connection_cache_destinations = static:all";
        let postfix = Postfix::start(next_hop, &format!("smtpd_milters = unix:{socket}\n{tuning}\n{settings}")).await;
        Self { postfix, _signer: signer, _folder: folder }
    }

    pub fn port(&self) -> u16 {
        self.postfix.port
    }
}

pub async fn postfix_rate() -> f64 {
    let sink = MailSink::start().await;
    let postfix = SigningPostfix::start(sink.port, "").await;
    sink.rate_through(postfix.port(), 3000).await
}
