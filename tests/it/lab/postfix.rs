//! Debian's Postfix, in a folder of its own. It listens on loopback, asks no DNS, and passes all mail to one port.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::eventually;
use super::process::free_port;

const QUEUES: &str = "active bounce corrupt defer deferred flush hold incoming private public saved trace";
const SERVICES: &str = "\
cleanup   unix        n - n -    0 cleanup
qmgr      unix        n - n 300  1 qmgr
tlsmgr    unix        - - n 900? 1 tlsmgr
rewrite   unix        - - n -    - trivial-rewrite
bounce    unix        - - n -    0 bounce
defer     unix        - - n -    0 bounce
trace     unix        - - n -    0 bounce
flush     unix        n - n 900? 0 flush
proxymap  unix        - - n -    - proxymap
smtp      unix        - - n -    - smtp
relay     unix        - - n -    - smtp
error     unix        - - n -    - error
retry     unix        - - n -    - error
scache    unix        - - n -    1 scache
tlsproxy  unix        - - n -    0 tlsproxy
postlog   unix-dgram  n - n -    1 postlogd
";

pub struct Postfix {
    pub port: u16,
    master: Child,
    folder: TempDir,
}

impl Postfix {
    /// `settings` are lines of `main.cf`. Mail with no route of its own goes to `next_hop` on loopback.
    pub async fn start(next_hop: u16, settings: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let (path, home) = (|name: &str| folder.path().join(name), folder.path().display());
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        let own: Vec<_> =
            QUEUES.split(' ').map(|queue| path(&format!("spool/{queue}"))).chain([path("data")]).collect();
        for folder in own.iter().chain([&path("spool/pid")]) {
            fs::create_dir_all(folder).unwrap();
        }
        assert!(Command::new("chown").arg("postfix").args(own).status().unwrap().success(), "Postfix needs root");

        let main = format!(
            "compatibility_level = 3.6\nqueue_directory = {home}/spool\ndata_directory = {home}/data\n\
             maillog_file = {home}/log\nmaillog_file_prefixes = {home}\nmyhostname = postfix.lab.test\n\
             inet_interfaces = 127.0.0.1\ninet_protocols = ipv4\nmynetworks = 127.0.0.0/8\nmydestination =\n\
             alias_maps =\nlocal_recipient_maps =\nsmtp_dns_support_level = disabled\nsmtpd_peername_lookup = no\n\
             relayhost = [127.0.0.1]:{next_hop}\nin_flow_delay = 0\n{settings}\n"
        );
        let services = format!("127.0.0.1:{port} inet n - n - - smtpd\n{SERVICES}");
        for (name, text) in [("main.cf", main), ("master.cf", services)] {
            fs::write(path(name), text).unwrap();
            // Postfix waits for a file that has just been changed to settle.
            File::open(path(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        // It leaves by itself after two minutes, should the tests be killed.
        let mut master = Command::new("/usr/lib/postfix/sbin/master");
        let master = master.args(["-e", "120", "-c"]).arg(folder.path()).stdin(Stdio::null()).spawn().unwrap();
        let postfix = Self { port, master, folder };
        eventually("Postfix", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        postfix
    }
}

impl Drop for Postfix {
    fn drop(&mut self) {
        // On this signal it takes its children with it.
        let _ = (kill_process(Pid::from_child(&self.master), Signal::TERM), self.master.wait());
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
    }
}
