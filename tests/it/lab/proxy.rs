//! A TCP proxy before the database, which can cut a connection at a commit and be pointed at another server.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// The server never hears of the commit.
    BeforeCommit,
    /// The server commits, and its answer is lost.
    AfterCommit,
}

struct State {
    target: u16,
    cut: Option<Cut>,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(State { target, cut: None })));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(pass_on(client, shared.clone()));
            }
        });
        Self { port, state, _task: AbortOnDropHandle::new(task) }
    }

    /// For new connections.
    pub fn point_at(&self, target: u16) {
        self.state.lock().target = target;
    }

    /// Applies to the writer's next batch, if the connection is not encrypted.
    pub fn cut(&self, cut: Cut) {
        self.state.lock().cut = Some(cut);
    }

    pub fn has_cut(&self) -> bool {
        self.state.lock().cut.is_none()
    }
}

async fn pass_on(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let target = state.lock().target;
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut question, mut answer, mut is_about_mail) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    let holds = |bytes: &[u8], words: &str| memchr::memmem::find(bytes, words.as_bytes()).is_some();
    loop {
        tokio::select! {
            length = client.read(&mut question) => {
                let bytes = &question[..length?];
                is_about_mail |= holds(bytes, "@a.test");
                let is_commit = holds(bytes, "COMMIT\0");
                let cut = if is_commit && is_about_mail { state.lock().cut.take() } else { None };
                is_about_mail &= !is_commit;
                if bytes.is_empty() || cut == Some(Cut::BeforeCommit) {
                    return Ok(());
                }
                server.write_all(bytes).await?;
                if cut == Some(Cut::AfterCommit) {
                    return server.read(&mut answer).await.map(drop);
                }
            }
            length = server.read(&mut answer) => {
                let bytes = &answer[..length?];
                if bytes.is_empty() {
                    return Ok(());
                }
                client.write_all(bytes).await?;
            }
        }
    }
}
