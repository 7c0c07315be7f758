//! The real binary, for what only a process shows: its output, its exit code, and being killed.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use super::api::Api;
use super::{Lab, Settings, eventually};

/// A port below the kernel's ephemeral range, so that no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 2000 + (std::process::id() % 40) as u16 * 250;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Any program, with its output and errors in one file. Dropping it kills it.
pub struct Running {
    child: Child,
    output: NamedTempFile,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        Self { child: command.stdin(Stdio::null()).stdout(file()).stderr(file()).spawn().unwrap(), output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// For a program that was started in a process group of its own.
    pub fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("a process to end", async || self.child.try_wait().unwrap()).await
    }

    pub fn kill(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `synapsea` with these settings as its whole environment. `PROGRAM` among them names another build.
pub fn synapsea(settings: &BTreeMap<String, String>, arguments: &[&str]) -> Command {
    let mut command = Command::new(settings.get("PROGRAM").map_or(env!("CARGO_BIN_EXE_synapsea"), String::as_str));
    command.args(arguments).env_clear().envs(settings.iter().map(|(name, value)| (format!("SYNAPSEA_{name}"), value)));
    command
}

/// Runs a command to its end: whether it succeeded, and all that it wrote.
pub async fn run(mut command: Command) -> (bool, String) {
    let mut running = Running::spawn(&mut command);
    (running.exit().await.success(), running.output())
}

async fn create_key(settings: &BTreeMap<String, String>, options: &[&str]) -> String {
    let (_, output) = run(synapsea(settings, &[&["keys", "create"], options].concat())).await;
    output.lines().find(|line| line.starts_with("syn_")).unwrap_or_else(|| panic!("no key in: {output}")).to_owned()
}

/// `synapsea serve`, on the real clock.
pub struct Server {
    pub settings: BTreeMap<String, String>,
    pub process: Running,
    pub api: Api,
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Lab {
    pub async fn server(&self, changes: Settings<'_>) -> Server {
        let address = format!("127.0.0.1:{}", free_port());
        let settings = self.settings(&[&[("HTTP_LISTEN", &*address)], changes].concat());
        let key = create_key(&settings, &[]).await;
        let api = Api::new(format!("http://{}", settings["HTTP_LISTEN"]), key);
        let mut server = Server { process: Running::spawn(&mut synapsea(&settings, &["serve"])), settings, api };
        server.ready().await;
        server
    }
}

impl Server {
    pub async fn admin(&self) -> Api {
        self.with_key(&create_key(&self.settings, &["--admin"]).await)
    }

    /// Makes a project on the command line, and gives its API.
    pub async fn project(&self, name: &str) -> Api {
        self.with_key(&create_key(&self.settings, &["--project", name]).await)
    }

    /// `kill -9`, unless it has ended already, and a new start.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Running::spawn(&mut synapsea(&self.settings, &["serve"]));
        self.ready().await;
    }

    async fn ready(&mut self) {
        eventually("/healthz", async || {
            assert!(self.process.child.try_wait().unwrap().is_none(), "{}", self.process.output());
            self.api.try_fetch("GET", "/healthz", &[], Bytes::new()).await
        })
        .await;
    }
}
