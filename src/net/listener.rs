//! The accept loop of every port: bounded in connections, overall and per client, and in the time it takes to stop.

use std::collections::HashMap;
use std::io::Write;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;

use super::guard::is_public;

/// How long open connections may take to finish once shutdown has begun.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub struct ConnectionLimits {
    pub connections: usize,
    /// Applies to public addresses only: a private one is usually a proxy that speaks for everybody.
    pub per_client: usize,
    /// What a connection over a limit is told before it is closed.
    pub refusal: &'static str,
}

/// What limits count by. One IPv6 subscriber owns a whole /64.
pub fn client_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) if !ip.is_loopback() => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

/// Runs `session` for each connection until `shutdown`, then lets the open ones finish.
pub async fn accept<F>(
    listener: TcpListener,
    limits: ConnectionLimits,
    shutdown: &CancellationToken,
    session: impl Fn(TcpStream, SocketAddr) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let mut sessions = JoinSet::new();
    let mut census = ConnectionCounts::default();
    loop {
        tokio::select! {
            biased;
            () = shutdown.cancelled() => break,
            Some(ended) = sessions.join_next_with_id() => {
                census.leave(ended.map_or_else(|panic| panic.id(), |(id, ())| id));
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) if census.has_room(peer.ip(), limits) => {
                    // This fails only on a connection that is already dead, which its session will notice.
                    let _ = stream.set_nodelay(true);
                    census.enter(sessions.spawn(session(stream, peer)).id(), peer.ip());
                }
                Ok((stream, _)) => {
                    // A new socket's buffer is empty, so the write does not wait.
                    let _ = stream.into_std().and_then(|mut stream| stream.write(limits.refusal.as_bytes()));
                }
                Err(error) => {
                    // Usually the process is out of file descriptors, and trying again at once would spin.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    if tokio::time::timeout(GRACE, async { while sessions.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("closing {} connections that did not finish in time", sessions.len());
    }
}

#[derive(Default)]
struct ConnectionCounts {
    sessions: HashMap<task::Id, IpAddr>,
    clients: HashMap<IpAddr, usize>,
}

impl ConnectionCounts {
    fn has_room(&self, ip: IpAddr, limits: ConnectionLimits) -> bool {
        let open = self.clients.get(&client_of(ip)).copied().unwrap_or(0);
        self.sessions.len() < limits.connections && (open < limits.per_client || !is_public(ip))
    }

    fn enter(&mut self, session: task::Id, ip: IpAddr) {
        self.sessions.insert(session, client_of(ip));
        *self.clients.entry(client_of(ip)).or_default() += 1;
    }

    fn leave(&mut self, session: task::Id) {
        if let Some(client) = self.sessions.remove(&session)
            && let Some(open @ 2..) = self.clients.remove(&client)
        {
            self.clients.insert(client, open - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_public_client_cannot_take_every_connection() {
        let limits = ConnectionLimits { connections: 4, per_client: 2, refusal: "" };
        let ip = |text: &str| text.parse::<IpAddr>().unwrap();
        let ids = [(); 4].map(|()| tokio::spawn(async {}).id());
        let mut census = ConnectionCounts::default();
        census.enter(ids[0], ip("2a02:6b8::1"));
        census.enter(ids[1], ip("2a02:6b8::2"));
        assert!(!census.has_room(ip("2a02:6b8::3"), limits));
        assert!(census.has_room(ip("2a02:6b8:1::1"), limits));

        census.leave(ids[0]);
        census.enter(ids[2], ip("10.0.0.1"));
        census.enter(ids[3], ip("10.0.0.1"));
        assert!(census.has_room(ip("2a02:6b8::3"), limits) && census.has_room(ip("10.0.0.1"), limits));
        census.enter(ids[0], ip("10.0.0.1"));
        assert!(!census.has_room(ip("10.0.0.2"), limits));
    }
}
