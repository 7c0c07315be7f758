//! A name server whose zone the test edits. Unless the test says otherwise, nothing it says may be cached.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::rdata::{CNAME, MX, PTR, SOA, TXT};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Zone {
    records: HashMap<Name, Vec<RData>>,
    failing: HashSet<(Name, RecordType)>,
    ttl: u32,
}

pub struct DnsServer {
    address: SocketAddr,
    zone: Arc<Mutex<Zone>>,
    _task: AbortOnDropHandle<()>,
}

fn full(name: &str) -> Name {
    Name::from_ascii(format!("{}.", name.trim_end_matches('.'))).unwrap()
}

impl DnsServer {
    pub async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, zone) = (socket.local_addr().unwrap(), Arc::<Mutex<Zone>>::default());
        let served = zone.clone();
        let task = tokio::spawn(async move {
            let mut packet = [0; 4096];
            while let Ok((length, client)) = socket.recv_from(&mut packet).await {
                let Ok(query) = Message::from_vec(&packet[..length]) else { continue };
                let answer = served.lock().answer(query).to_vec().unwrap();
                let _ = socket.send_to(&answer, client).await;
            }
        });
        Self { address, zone, _task: AbortOnDropHandle::new(task) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers as this server does, for another one to pass questions on to.
    pub fn resolver(&self) -> impl Fn(Message) -> Message + use<> {
        let zone = self.zone.clone();
        move |query| zone.lock().answer(query)
    }

    /// `kind` is A, AAAA, MX (with a value like `10 host`), TXT, CNAME or PTR.
    pub fn add(&self, name: &str, kind: &str, value: &str) {
        let data = match kind {
            "A" => RData::A(value.parse().unwrap()),
            "AAAA" => RData::AAAA(value.parse().unwrap()),
            "MX" => {
                let (preference, host) = value.split_once(' ').unwrap();
                RData::MX(MX::new(preference.parse().unwrap(), full(host)))
            }
            "TXT" => RData::TXT(TXT::try_new(value.as_bytes().chunks(255)).unwrap()),
            "CNAME" => RData::CNAME(CNAME(full(value))),
            "PTR" => RData::PTR(PTR(full(value))),
            _ => panic!("no support for {kind} records"),
        };
        let mut zone = self.zone.lock();
        let records = zone.records.entry(full(name)).or_default();
        if !records.contains(&data) {
            records.push(data);
        }
    }

    pub fn set_ttl(&self, seconds: u32) {
        self.zone.lock().ttl = seconds;
    }

    /// Removes the name with all its records.
    pub fn remove(&self, name: &str) {
        self.zone.lock().records.remove(&full(name));
    }

    /// Answers this question with SERVFAIL until it is mended.
    pub fn fail(&self, name: &str, kind: &str) {
        self.zone.lock().failing.insert((full(name), kind.parse().unwrap()));
    }

    pub fn mend(&self, name: &str, kind: &str) {
        self.zone.lock().failing.remove(&(full(name), kind.parse().unwrap()));
    }
}

impl Zone {
    fn answer(&self, query: Message) -> Message {
        let (mut name, kind) = (query.queries[0].name().clone(), query.queries[0].query_type());
        let mut answer = query.into_response();
        answer.metadata.recursion_available = true;
        if self.failing.contains(&(name.clone(), kind)) {
            answer.metadata.response_code = ResponseCode::ServFail;
            return answer;
        }
        if let Some([alias @ RData::CNAME(target)]) = self.records.get(&name).map(Vec::as_slice) {
            answer.add_answer(Record::from_rdata(name, self.ttl, alias.clone()));
            name = target.0.clone();
        }
        match self.records.get(&name) {
            Some(records) => {
                let wanted = records.iter().filter(|data| data.record_type() == kind);
                answer.add_answers(wanted.map(|data| Record::from_rdata(name.clone(), self.ttl, data.clone())));
            }
            None => {
                // RFC 2308 §5: only with this may a denial be cached.
                let zone = SOA::new(full("test"), full("test"), 1, 0, 0, 0, self.ttl);
                answer.add_authority(Record::from_rdata(full("test"), self.ttl, RData::SOA(zone)));
                answer.metadata.response_code = ResponseCode::NXDomain;
            }
        }
        answer
    }
}
