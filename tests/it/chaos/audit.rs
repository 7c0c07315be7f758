//! What the application, the MX and the endpoints saw, held against each other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{STALL, Shop};
use crate::lab::api::{Api, Hook, every_type, text};
use crate::lab::endpoint::Answer;
use crate::lab::mx::Mx;

/// The recipients of one email, each with the event that must be its last.
pub type Order = Vec<(String, &'static str)>;

#[derive(Debug, PartialEq)]
struct Event {
    id: String,
    kind: String,
    email: String,
    to: String,
    sequence: u64,
}

impl Event {
    fn read(event: &Value) -> Self {
        let (data, own) = (&event["data"], |value| text(value).to_owned());
        let (email, to, sequence) = (own(&data["email_id"]), own(&data["to"][0]), data["sequence"].as_u64().unwrap());
        Self { id: own(&event["id"]), kind: own(&event["type"]), email, to, sequence }
    }

    fn is_final(&self) -> bool {
        !["email.sent", "email.deferred"].contains(&self.kind.as_str())
    }
}

#[derive(Default)]
pub struct Feed(Vec<Event>);

impl Feed {
    /// Reads the next page, and gives what was on it.
    async fn read_on(&mut self, shop: &Shop, wait: u8) -> &[Event] {
        let after = self.0.last().map(|event| format!("&after={}", event.id)).unwrap_or_default();
        let (known, page) = (self.0.len(), shop.get(&format!("/events?limit=100&wait={wait}{after}")).await);
        self.0.extend(page["data"].as_array().unwrap().iter().map(Event::read));
        &self.0[known..]
    }

    /// Reads through all the faults, until there are as many outcomes as recipients.
    pub async fn follow(shop: Arc<Shop>) -> Self {
        let (mut feed, mut moved) = (Self::default(), Instant::now());
        let mut awaited: usize = shop.orders.iter().map(Vec::len).sum();
        while awaited > 0 {
            let events = feed.read_on(&shop, 1).await;
            awaited = awaited.saturating_sub(events.iter().filter(|event| event.is_final()).count());
            moved = if events.is_empty() { moved } else { Instant::now() };
            assert!(moved.elapsed() < STALL, "{awaited} recipients have no outcome");
        }
        feed
    }

    pub async fn audit(&self, shop: &Shop, mx: &Mx) -> String {
        let mut afresh = Self::default();
        while !afresh.read_on(shop, 0).await.is_empty() {}
        assert!(afresh.0 == self.0, "the live reader saw {} events of {}", self.0.len(), afresh.0.len());

        let (mut stories, mut copies) = (HashMap::<_, Vec<&Event>>::new(), HashMap::<_, usize>::new());
        self.0.iter().for_each(|event| stories.entry((&event.email, &event.to)).or_default().push(event));
        mx.inbox().into_iter().for_each(|mail| *copies.entry(mail.recipient).or_default() += 1);
        let (accepted, mut recipients) = (shop.accepted.lock().clone(), 0);
        for (number, email) in &accepted {
            for (address, ending) in &shop.orders[*number] {
                let story = stories.get(&(email, address)).unwrap_or_else(|| panic!("{address} has no events"));
                let endings = Vec::from_iter(story.iter().filter(|event| event.is_final()).map(|event| &event.kind));
                assert_eq!(endings, [ending], "{story:#?}");
                assert!(story.iter().zip(1..).all(|(event, sequence)| event.sequence == sequence), "{story:#?}");
                assert_eq!(copies.contains_key(address), *ending == "email.delivered", "{story:#?}");
                recipients += 1;
            }
        }
        assert_eq!((accepted.len(), stories.len()), (shop.orders.len(), recipients));
        let (emails, events, repeats) = (accepted.len(), self.0.len(), copies.values().sum::<usize>() - copies.len());
        format!(
            "  {emails} emails, {recipients} recipients with one outcome each, {events} events\n  \
            MX: {} delivered, {repeats} repeats\n",
            copies.len()
        )
    }
}

pub struct Endpoint {
    name: &'static str,
    hook: Hook,
    /// How often each event was answered with 200.
    taken: Arc<Mutex<HashMap<String, usize>>>,
}

impl Endpoint {
    /// With `random` it fails now and then, and for some events always.
    pub async fn add(api: &Api, random: Option<Rng>) -> Self {
        let hook = api.hook(every_type()).await;
        let name = if random.is_some() { "flaky" } else { "steady" };
        let (taken, random) = (Arc::<Mutex<HashMap<String, usize>>>::default(), random.map(Mutex::new));
        let tally = taken.clone();
        hook.answer_with(move |post| match random.as_ref().map(|random| random.lock().u16(..2000)) {
            Some(_) if memchr::memmem::find(&post.body, b"77.0@").is_some() => Answer::Status(400),
            Some(0) => Answer::Hang,
            Some(1..40) => Answer::Close,
            Some(40..200) => Answer::Status(500),
            _ => {
                *tally.lock().entry(post.headers["webhook-id"].to_str().unwrap().into()).or_default() += 1;
                Answer::Status(200)
            }
        });
        Self { name, hook, taken }
    }

    /// Waits until nothing is pending. `false` if the deliveries stall.
    pub async fn drain(&self, shop: &Shop) -> bool {
        let (pending, mut moved) =
            (format!("{}/deliveries?status=pending&limit=1", self.hook.path), (0, Instant::now()));
        while shop.get(&pending).await["data"] != json!([]) && moved.1.elapsed() < STALL {
            let taken = self.taken.lock().len();
            moved = if taken == moved.0 { moved } else { (taken, Instant::now()) };
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        moved.1.elapsed() < STALL
    }

    pub async fn audit(&self, shop: &Shop, feed: &Feed) -> String {
        let (mut failed, mut after) = (HashSet::new(), String::new());
        loop {
            let page = shop.get(&format!("{}/deliveries?status=failed&limit=100{after}", self.hook.path)).await;
            let page = page["data"].as_array().unwrap();
            failed.extend(page.iter().map(|delivery| text(&delivery["event_id"]).to_owned()));
            let Some(last) = page.last() else { break };
            after = format!("&after={}", text(&last["id"]));
        }
        let taken = self.taken.lock();
        for event in &feed.0 {
            assert!(taken.contains_key(&event.id) || failed.contains(&event.id), "lost: {event:?}");
        }
        let only_failed = failed.iter().filter(|&event| !taken.contains_key(event)).count();
        assert_eq!(taken.len() + only_failed, feed.0.len(), "an event was posted that is not in the feed");
        let repeats = taken.values().sum::<usize>() - taken.len();
        format!(
            "  {} endpoint: {} received, {only_failed} shown as failed, {repeats} repeats\n",
            self.name,
            taken.len()
        )
    }
}
