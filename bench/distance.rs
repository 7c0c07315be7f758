//! A distance on loopback: a proxy that holds every answer back for a round trip.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// It has threads of its own, since the runtime's timers are no finer than a millisecond.
pub async fn put_far_away(target: u16, front: SocketAddr, round_trip: Duration) -> AbortOnDropHandle<()> {
    let listener = TcpListener::bind(front).await.unwrap();
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let client = client.into_std().unwrap();
            thread::spawn(move || carry(client, target, round_trip));
        }
    }))
}

fn carry(client: TcpStream, target: u16, round_trip: Duration) -> io::Result<()> {
    // TCP's own handshake.
    thread::sleep(round_trip);
    let server = TcpStream::connect(("127.0.0.1", target))?;
    client.set_nonblocking(false)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut client, mut server, (sender, answers)) = (&client, &server, mpsc::channel::<(Instant, Vec<u8>)>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut client, &mut server);
            server.shutdown(Shutdown::Both)
        });
        scope.spawn(move || {
            for (due, bytes) in answers {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                client.write_all(&bytes)?;
            }
            client.shutdown(Shutdown::Both)
        });
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = server.read(&mut buffer) {
            let _ = sender.send((Instant::now() + round_trip, buffer[..length].to_vec()));
        }
        drop(sender);
    });
    Ok(())
}
