//! Where a route's connections come from.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};

use super::Transport;
use super::pool::PoolKey;
use crate::smtp::within;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A local address, with the name by which it greets.
#[derive(Debug, Clone)]
pub struct Source {
    pub ip: IpAddr,
    pub hostname: String,
}

impl Source {
    /// Routes are the same on every node, and their addresses are not.
    pub fn is_on_this_host(&self) -> bool {
        UdpSocket::bind((self.ip, 0)).is_ok()
    }
}

#[derive(Debug, Default)]
pub struct Egress {
    /// No two share a connection, so it changes with the route's login.
    pub id: i64,
    /// Without any, the settings' address and name are used.
    pub sources: Vec<Source>,
    /// Whether its connections are limited, so that idle ones count too.
    pub is_limited: bool,
    pub turns: AtomicUsize,
}

/// One attempt's place in its route's round of sources.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub egress: &'a Egress,
    turn: usize,
}

impl Egress {
    pub(super) fn next_origin(&self) -> Origin<'_> {
        let turn = self.turns.fetch_add(1, Ordering::Relaxed).checked_rem(self.sources.len()).unwrap_or_default();
        Origin { egress: self, turn }
    }
}

impl<'a> Origin<'a> {
    pub fn pool_key(self, host: &str, is_verified: bool) -> PoolKey {
        PoolKey { egress: self.egress.id, turn: self.turn, host: host.to_owned(), is_verified }
    }

    /// The source whose turn it is, or the next that can reach `remote` from this host.
    fn source_for(self, remote: IpAddr) -> io::Result<&'a Source> {
        let (earlier, from_turn) = self.egress.sources.split_at(self.turn);
        let mut local = from_turn.iter().chain(earlier).filter(|source| source.is_on_this_host()).peekable();
        if local.peek().is_none() {
            return Err(io::Error::new(ErrorKind::AddrNotAvailable, "this host has none of the route's sources"));
        }
        let source = local.find(|source| source.ip.is_ipv4() == remote.is_ipv4());
        source.ok_or_else(|| io::Error::other("the route has no source for this version of IP"))
    }
}

impl Transport {
    /// Also gives the name to greet with.
    pub(super) async fn connect<'a>(&'a self, origin: Origin<'a>, to: SocketAddr) -> io::Result<(TcpStream, &'a str)> {
        let settings = &self.0.settings;
        let (ip, hostname) = if origin.egress.sources.is_empty() {
            (settings.source_ip.filter(|ip| ip.is_ipv4() == to.is_ipv4()), &settings.hostname)
        } else {
            let source = origin.source_for(to.ip())?;
            (Some(source.ip), &source.hostname)
        };
        // So a route has no more connections than it has had attempts at once.
        if origin.egress.is_limited
            && let Some(idle) = self.0.pool.take_any(origin.egress.id)
        {
            idle.quit().await;
        }
        let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if let Some(ip) = ip {
            let explain =
                |error| io::Error::new(ErrorKind::AddrNotAvailable, format!("cannot send from {ip}: {error}"));
            socket.bind((ip, 0).into()).map_err(explain)?;
        }
        socket.set_nodelay(true)?;
        // Without an address of our own for the other side's version of IP, the fault is not that of a source.
        let connected = within(CONNECT_TIMEOUT, socket.connect(to)).await.map_err(|error| match error.kind() {
            ErrorKind::AddrNotAvailable => io::Error::other(error),
            _ => error,
        });
        Ok((connected?, hostname))
    }
}
