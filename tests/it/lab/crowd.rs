//! Any number of recipient domains, healthy and broken. The letters that begin a domain's name choose its fate.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::rdata::{MX, SOA};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use super::dns::DnsServer;
use super::eventually;
use super::process::free_port;

const TTL: u32 = 300;
const SLOW_DNS: Duration = Duration::from_secs(2);
/// The hosts of one behaviour are spread over this many addresses.
const ADDRESSES: u8 = 8;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Fate {
    /// A healthy MX of its own.
    Ok,
    /// The MX of the provider `big.test`.
    Big,
    /// An MX that never greets.
    Hang,
    /// An MX that greets, and then says nothing.
    Stall,
    /// An MX under `big.test` that never greets.
    Squat,
    /// DNS never answers.
    Dead,
    /// DNS answers late, and then all is well.
    Slow,
    /// DNS answers SERVFAIL.
    Fail,
}

/// The third number of a host's address.
#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Healthy = 1,
    Silent = 2,
    Stalling = 3,
}

#[derive(Default)]
struct Seen {
    arrivals: Mutex<HashMap<String, Instant>>,
    copies: AtomicUsize,
    hanging: AtomicUsize,
}

pub struct Crowd {
    dns: String,
    mx_port: String,
    seen: Arc<Seen>,
    _tasks: JoinSet<()>,
}

impl Crowd {
    /// `others` answers for the names that have no fate.
    pub async fn start(others: &DnsServer) -> Self {
        let (socket, port) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), free_port());
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 8 << 20).unwrap();
        let (dns, seen, mut tasks) = (socket.local_addr().unwrap().to_string(), Arc::<Seen>::default(), JoinSet::new());
        tasks.spawn(serve_dns(Arc::new(socket), others.resolver()));
        for behaviour in [Behaviour::Healthy, Behaviour::Silent, Behaviour::Stalling] {
            for host in 1..=ADDRESSES {
                let address = SocketAddr::from(([127, 0, behaviour as u8, host], port));
                let socket = TcpSocket::new_v4().unwrap();
                socket.set_reuseaddr(true).unwrap();
                socket.bind(address).unwrap();
                let (listener, seen) = (socket.listen(4096).unwrap(), seen.clone());
                tasks.spawn(async move {
                    while let Ok((stream, _)) = listener.accept().await {
                        tokio::spawn(serve_smtp(stream, behaviour, seen.clone()));
                    }
                });
            }
        }
        Self { dns, mx_port: port.to_string(), seen, _tasks: tasks }
    }

    pub fn settings(&self) -> [(&str, &str); 2] {
        [("DNS_SERVERS", &self.dns), ("MX_PORT", &self.mx_port)]
    }

    /// How many messages have been taken, repeats included.
    pub fn copies(&self) -> usize {
        self.seen.copies.load(Ordering::Relaxed)
    }

    /// How many connections are being kept waiting.
    pub fn hanging(&self) -> usize {
        self.seen.hanging.load(Ordering::Relaxed)
    }

    pub fn arrival(&self, address: &str) -> Option<Instant> {
        self.seen.arrivals.lock().get(address).copied()
    }

    pub async fn wait(&self, address: &str) {
        eventually(address, async || self.arrival(address)).await;
    }
}

async fn serve_dns(socket: Arc<UdpSocket>, others: impl Fn(Message) -> Message) {
    let mut packet = [0; 1024];
    while let Ok((length, client)) = socket.recv_from(&mut packet).await {
        let Ok(query) = Message::from_vec(&packet[..length]) else { continue };
        let name = query.queries[0].name().to_ascii().to_lowercase();
        let domain = name.rsplit('.').nth(2).unwrap_or_default();
        let fate: Option<Fate> = domain.trim_end_matches(|letter: char| letter.is_ascii_digit()).parse().ok();
        let answer = match fate {
            Some(Fate::Dead) => continue,
            Some(fate) => answer(query, &name, fate),
            None => others(query),
        };
        let (answer, socket) = (answer.to_vec().unwrap(), socket.clone());
        if fate == Some(Fate::Slow) {
            tokio::spawn(async move {
                tokio::time::sleep(SLOW_DNS).await;
                socket.send_to(&answer, client).await
            });
        } else {
            let _ = socket.send_to(&answer, client).await;
        }
    }
}

fn answer(query: Message, name: &str, fate: Fate) -> Message {
    let (asked, kind) = (query.queries[0].name().clone(), query.queries[0].query_type());
    let mut answer = query.into_response();
    answer.metadata.recursion_available = true;
    let data = match (fate, kind) {
        (Fate::Fail, _) => {
            answer.metadata.response_code = ResponseCode::ServFail;
            return answer;
        }
        (Fate::Big, RecordType::MX) => RData::MX(MX::new(10, Name::from_ascii("mx.big.test.").unwrap())),
        (Fate::Squat, RecordType::MX) => RData::MX(MX::new(10, Name::from_ascii("squat.big.test.").unwrap())),
        (_, RecordType::MX) => RData::MX(MX::new(10, Name::from_ascii(format!("mx.{name}")).unwrap())),
        (_, RecordType::A) => {
            let behaviour = match fate {
                Fate::Stall => Behaviour::Stalling,
                _ if fate == Fate::Hang || name.starts_with("squat.") => Behaviour::Silent,
                _ => Behaviour::Healthy,
            };
            let host = name.bytes().fold(0, u8::wrapping_add) % ADDRESSES + 1;
            RData::A(Ipv4Addr::new(127, 0, behaviour as u8, host).into())
        }
        _ => {
            let zone = Name::from_ascii("test.").unwrap();
            let soa = SOA::new(zone.clone(), zone.clone(), 1, 0, 0, 0, TTL);
            answer.add_authority(Record::from_rdata(zone, TTL, RData::SOA(soa)));
            return answer;
        }
    };
    answer.add_answer(Record::from_rdata(asked, TTL, data));
    answer
}

async fn serve_smtp(stream: TcpStream, behaviour: Behaviour, seen: Arc<Seen>) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut line, mut recipient) = (BufReader::new(stream), Vec::new(), String::new());
    if behaviour != Behaviour::Silent {
        stream.write_all(b"220 mx\r\n").await?;
    }
    if behaviour == Behaviour::Stalling {
        stream.read_until(b'\n', &mut line).await?;
        stream.write_all(b"250 mx\r\n").await?;
    }
    if behaviour != Behaviour::Healthy {
        seen.hanging.fetch_add(1, Ordering::Relaxed);
        let _ = tokio::io::copy_buf(&mut stream, &mut tokio::io::sink()).await;
        seen.hanging.fetch_sub(1, Ordering::Relaxed);
        return Ok(());
    }
    let mut is_in_data = false;
    loop {
        line.clear();
        if stream.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let reply: &[u8] = match line.as_slice() {
            b".\r\n" if is_in_data => {
                is_in_data = false;
                seen.arrivals.lock().entry(std::mem::take(&mut recipient)).or_insert_with(Instant::now);
                seen.copies.fetch_add(1, Ordering::Relaxed);
                b"250 2.0.0 Taken\r\n"
            }
            _ if is_in_data => continue,
            b"DATA\r\n" => {
                is_in_data = true;
                b"354 Go on\r\n"
            }
            b"QUIT\r\n" => return stream.write_all(b"221 Bye\r\n").await,
            [b'E', b'H', b'L', b'O', ..] => b"250-mx\r\n250-PIPELINING\r\n250 8BITMIME\r\n",
            [b'R', b'C', b'P', b'T', ..] => {
                recipient = String::from_utf8_lossy(&line).split(['<', '>']).nth(1).unwrap_or_default().to_owned();
                b"250 OK\r\n"
            }
            _ => b"250 OK\r\n",
        };
        stream.write_all(reply).await?;
    }
}
