//! A PostgreSQL server that one test has to itself, to stop and to freeze. It takes only TLS.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::Lab;
use super::certificates::Authority;
use super::process::free_port;

pub struct Cluster {
    pub port: u16,
    pub authority: Authority,
    folder: TempDir,
    frozen: Vec<Pid>,
}

/// PostgreSQL refuses to run as root.
fn owner() -> u32 {
    if geteuid().is_root() { fs::metadata("/var/lib/postgresql").unwrap().uid() } else { geteuid().as_raw() }
}

impl Lab {
    pub async fn with_own_cluster() -> (Self, Cluster) {
        let cluster = Cluster::create().await;
        let root = cluster.authority.root();
        let url = cluster.url(&format!("sslmode=verify-full&sslrootcert={}", root.display()));
        (Self { database_url: Some(url), ..Self::start().await }, cluster)
    }
}

impl Cluster {
    async fn create() -> Self {
        let (authority, folder) = (Authority::create(), TempDir::new().unwrap());
        let (cluster, certificate) = (folder.path().to_owned(), authority.issue("127.0.0.1"));
        let this = Self { port: free_port(), authority, folder, frozen: Vec::new() };
        chown(&cluster, Some(owner()), None).unwrap();
        this.run("initdb", &["-N", "-A", "trust", "-U", "postgres", "-E", "UTF8"]).await;
        for (name, source) in [("server.crt", &certificate.cert), ("server.key", &certificate.key)] {
            let file = cluster.join("db").join(name);
            fs::copy(source, &file).unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
            chown(&file, Some(owner()), None).unwrap();
        }
        fs::write(cluster.join("db/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n").unwrap();
        this.start().await;
        this
    }

    /// A stopped server with this one's data and certificate. This one must be stopped too.
    pub fn copy(&self) -> Self {
        let folder = TempDir::new().unwrap();
        let copied = Command::new("cp").arg("-a").arg(self.folder.path().join(".")).arg(folder.path()).status();
        assert!(copied.unwrap().success());
        Self { port: free_port(), authority: Authority::create(), folder, frozen: Vec::new() }
    }

    /// From its next start on, it is read-only.
    pub fn make_standby(&self) {
        fs::write(self.folder.path().join("db/standby.signal"), "").unwrap();
    }

    pub fn url(&self, query: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres?{query}", self.port)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql package is needed");
        let mut command =
            Command::new(versions.map(|entry| entry.unwrap().path()).max().unwrap().join("bin").join(program));
        command.args(["-D", "db"]).args(arguments).current_dir(self.folder.path()).uid(owner()).stdout(Stdio::null());
        command
    }

    async fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = self.command(program, arguments);
        let status = tokio::task::spawn_blocking(move || command.status()).await.unwrap().unwrap();
        assert!(status.success(), "{program}: {:?}", fs::read_to_string(self.folder.path().join("log")));
    }

    pub async fn start(&self) {
        let options = format!("-h 127.0.0.1 -p {} -k '' -c ssl=on", self.port);
        self.run("pg_ctl", &["-l", "log", "-o", &options, "start"]).await;
    }

    /// `mode` is `fast`, or `immediate` for a crash.
    pub async fn stop(&self, mode: &str) {
        self.run("pg_ctl", &["-m", mode, "stop"]).await;
    }

    /// Stops every process of the server where it is, with its connections open.
    pub async fn freeze(&mut self, lab: &Lab) {
        let workers = lab.sql("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()").await;
        let head = fs::read_to_string(self.folder.path().join("db/postmaster.pid")).unwrap();
        let head = head.lines().next().unwrap().parse().unwrap();
        let all = std::iter::once(head).chain(workers.iter().map(|row| row.get(0)));
        self.frozen = all.filter_map(Pid::from_raw).filter(|&pid| kill_process(pid, Signal::STOP).is_ok()).collect();
    }

    pub fn thaw(&mut self) {
        for pid in self.frozen.drain(..) {
            kill_process(pid, Signal::CONT).unwrap_or_default();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.thaw();
        let _ = self.command("pg_ctl", &["-m", "immediate", "stop"]).status();
    }
}
