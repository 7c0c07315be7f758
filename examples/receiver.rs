//! A webhook receiver over `synapsea-core`, which checks the signature in constant time and reads the event.
//!
//! ```sh
//! SYNAPSEA_WEBHOOK_SECRET=whsec_… PORT=3000 cargo run --example receiver
//! ```

use std::collections::{HashMap, HashSet};
use std::env;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use jiff::Timestamp;
use synapsea_core::event::Event;
use synapsea_core::id::{EmailId, EventId};
use synapsea_core::signature::{SIGNATURE_HEADER, Secret, TIMESTAMP_HEADER};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

const MAX_BODY: usize = 64 * 1024;

/// In your application these are two tables, changed in one transaction before you answer.
#[derive(Default)]
struct Records {
    seen: HashSet<EventId>,
    latest: HashMap<(EmailId, String), Event>,
}

impl Records {
    /// Keeps each recipient's newest event, however often and in whatever order events come.
    fn record(&mut self, event: &Event) -> &'static str {
        if !self.seen.insert(event.id) {
            return "repeat";
        }
        let mut outcome = "late";
        for address in &event.data.to {
            let recipient = (event.data.email_id, address.clone());
            if self.latest.get(&recipient).is_none_or(|known| event.data.sequence > known.data.sequence) {
                self.latest.insert(recipient, event.clone());
                outcome = "applied";
            }
        }
        outcome
    }
}

struct Receiver {
    secret: Secret,
    records: Mutex<Records>,
}

/// Takes the bytes as they came: JSON that was parsed and written again has another signature.
async fn receive(State(receiver): State<Arc<Receiver>>, headers: HeaderMap, body: Bytes) -> (StatusCode, String) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // This also refuses a timestamp that is more than 5 minutes off.
    match receiver.secret.verify(header(TIMESTAMP_HEADER), header(SIGNATURE_HEADER), &body, Timestamp::now()) {
        Ok(event) => {
            let outcome = receiver.records.lock().await.record(&event);
            println!("{outcome} {} {}", event.id, event.kind);
            (StatusCode::OK, outcome.into())
        }
        // During a rotation, a 401 makes Synapsea try the other secret at once.
        Err(problem) => (StatusCode::UNAUTHORIZED, problem.to_string()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let secret = env::var("SYNAPSEA_WEBHOOK_SECRET").or(Err("set SYNAPSEA_WEBHOOK_SECRET"))?.parse()?;
    let port: u16 = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let receiver = Arc::new(Receiver { secret, records: Mutex::default() });
    let app = post(receive).layer(DefaultBodyLimit::max(MAX_BODY)).with_state(receiver);
    Ok(axum::serve(TcpListener::bind(("127.0.0.1", port)).await?, app.into_make_service()).await?)
}
