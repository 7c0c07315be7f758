//! What the application, the MX and the endpoints saw, held against each other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use synapsea_core::event::EventTypes;
use synapsea_core::id::DeliveryId;

use super::{STALL, Shop};
use crate::lab::api::{Api, Hook, text};
use crate::lab::endpoint::Answer;
use crate::lab::mx::Mx;

/// The recipients of one email, each with the event that must be its last.
pub type Order = Vec<(String, &'static str)>;

/// A repeat could not be avoided if the answer to the copy before it came just as a node was killed or frozen, or if a
/// node had it under way as it was thawed. No fault of the database alone excuses one.
#[derive(Default)]
pub struct Excuses {
    losses: Vec<Instant>,
    thaws: Vec<Instant>,
}

impl Excuses {
    /// The longest that an answer may take to be committed on a busy machine.
    pub const UNRECORDED: Duration = Duration::from_secs(3);
    /// What a node had written when it stopped is read a little later.
    const UNREAD: Duration = Duration::from_secs(1);

    pub fn note_loss_of_a_node(&mut self) {
        self.losses.push(Instant::now());
    }

    pub fn note_thaw(&mut self) {
        self.thaws.push(Instant::now());
    }

    /// `copies` are the times at which one message was accepted.
    fn avoidable_repeats(&self, copies: &[Instant]) -> usize {
        let was_lost =
            |answer| self.losses.iter().any(|&loss| (loss - Self::UNRECORDED..loss + Self::UNREAD).contains(&answer));
        let was_thawed =
            |copy| self.thaws.iter().any(|&thaw| (thaw - Self::UNREAD..thaw + Self::UNREAD).contains(&copy));
        copies.windows(2).filter(|pair| !was_lost(pair[0]) && !was_thawed(pair[0]) && !was_thawed(pair[1])).count()
    }
}

#[derive(Debug, PartialEq)]
struct Event {
    id: String,
    kind: String,
    email: String,
    to: String,
    sequence: u64,
    route: String,
}

impl Event {
    fn read(event: &Value) -> Self {
        let (data, own) = (&event["data"], |value| text(value).to_owned());
        let (email, to, sequence) = (own(&data["email_id"]), own(&data["to"][0]), data["sequence"].as_u64().unwrap());
        Self { id: own(&event["id"]), kind: own(&event["type"]), email, to, sequence, route: own(&data["route"]) }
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
        let (mut awaited, mut resent) = (shop.orders.iter().map(Vec::len).sum::<usize>(), HashSet::new());
        while awaited > 0 {
            let events = feed.read_on(&shop, 1).await;
            awaited = awaited.saturating_sub(events.iter().filter(|event| event.is_final()).count());
            for event in events.iter().filter(|event| event.kind == "email.rejected") {
                if resent.insert(event.to.clone()) {
                    shop.resend(&event.email, &event.to).await;
                    awaited += 1;
                }
            }
            moved = if events.is_empty() { moved } else { Instant::now() };
            assert!(moved.elapsed() < STALL, "{awaited} recipients have no outcome");
        }
        feed
    }

    pub async fn audit(&self, shop: &Shop, mx: &Mx, excuses: &Excuses) -> String {
        let mut afresh = Self::default();
        while !afresh.read_on(shop, 0).await.is_empty() {}
        assert!(afresh.0 == self.0, "the live reader saw {} events of {}", self.0.len(), afresh.0.len());

        let (mut stories, mut copies) = (HashMap::<_, Vec<&Event>>::new(), HashMap::<_, Vec<Instant>>::new());
        for event in &self.0 {
            stories.entry((&event.email, &event.to)).or_default().push(event);
        }
        for mail in mx.inbox() {
            copies.entry(mail.recipient).or_default().extend(mail.accepted_at);
        }
        let (accepted, resent, mut expected) = (shop.accepted.lock().clone(), shop.resent.lock().clone(), Vec::new());
        for (number, email) in &accepted {
            expected.extend(shop.orders[*number].iter().map(|(address, ending)| (email, address, *ending)));
        }
        expected.extend(resent.iter().map(|(email, address)| (email, address, "email.rejected")));
        for &(email, address, ending) in &expected {
            let story = stories.get(&(email, address)).unwrap_or_else(|| panic!("{address} has no events"));
            let endings = Vec::from_iter(story.iter().filter(|event| event.is_final()).map(|event| &event.kind));
            assert_eq!(endings, [ending], "{story:#?}");
            assert!(story.iter().zip(1..).all(|(event, sequence)| event.sequence == sequence), "{story:#?}");
            assert_eq!(copies.contains_key(address), ending == "email.delivered", "{story:#?}");
        }
        let (recipients, resends) = (expected.len(), resent.len());
        assert_eq!((accepted.len(), stories.len()), (shop.orders.len(), recipients));
        let (emails, events) = (accepted.len(), self.0.len());
        let repeats: usize = copies.values().map(|times| times.len() - 1).sum();
        let avoidable: usize = copies.values().map(|times| excuses.avoidable_repeats(times)).sum();
        assert_eq!(avoidable, 0, "of {repeats} repeated messages");
        let relayed = self.0.iter().filter(|event| event.kind == "email.delivered" && event.route == "flaky").count();
        format!(
            "  {emails} emails and {resends} resends, {recipients} recipients with one outcome each, {events} events\n  \
            MX: {} delivered, {relayed} of them by the relay, {repeats} repeats, {avoidable} of them avoidable\n",
            copies.len()
        )
    }
}

pub struct Endpoint {
    name: &'static str,
    hook: Hook,
    /// When each event was answered with 200.
    taken: Arc<Mutex<HashMap<String, Vec<Instant>>>>,
}

impl Endpoint {
    /// With `random` it fails now and then, and for some events always.
    pub async fn add(api: &Api, random: Option<Rng>) -> Self {
        let hook = api
            .hook(json!({"events": Vec::from_iter(EventTypes::ALL.iter().filter(|kind| kind.is_about_an_email()))}))
            .await;
        let name = if random.is_some() { "flaky" } else { "steady" };
        let (taken, random) = (Arc::<Mutex<HashMap<String, Vec<Instant>>>>::default(), random.map(Mutex::new));
        let tally = taken.clone();
        hook.answer_with(move |post| match random.as_ref().map(|random| random.lock().u16(..2000)) {
            Some(_) if memchr::memmem::find(&post.body, b"77.0@").is_some() => Answer::Status(400),
            Some(0) => Answer::Hang,
            Some(1..40) => Answer::Close,
            Some(40..200) => Answer::Status(500),
            _ => {
                tally.lock().entry(post.header("webhook-id").into()).or_default().push(Instant::now());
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

    pub async fn audit(&self, shop: &Shop, feed: &Feed, excuses: &Excuses) -> String {
        let (mut failed, mut after) = (HashSet::new(), String::new());
        loop {
            let page = shop.get(&format!("{}/deliveries?status=failed&limit=100{after}", self.hook.path)).await;
            let page = page["data"].as_array().unwrap();
            failed.extend(page.iter().map(|delivery| text(&delivery["event_id"]).to_owned()));
            let Some(last) = page.last() else { break };
            after = format!("&after={}", text(&last["id"]));
        }
        let taken = self.taken.lock().clone();
        for event in &feed.0 {
            assert!(taken.contains_key(&event.id) || failed.contains(&event.id), "lost: {event:?}");
        }
        let only_failed = failed.iter().filter(|&event| !taken.contains_key(event)).count();
        assert_eq!(taken.len() + only_failed, feed.0.len(), "an event was posted that is not in the feed");
        let (mut repeats, mut avoidable) = (0, 0);
        for (event, times) in &taken {
            repeats += times.len() - 1;
            let unexcused = excuses.avoidable_repeats(times);
            if unexcused > 0 {
                avoidable += unexcused.saturating_sub(self.timeouts(shop, event).await);
            }
        }
        assert_eq!(avoidable, 0, "of {repeats} repeats at the {} endpoint", self.name);
        format!(
            "  {} endpoint: {} received, {only_failed} shown as failed, {repeats} repeats, {avoidable} of them avoidable\n",
            self.name,
            taken.len()
        )
    }

    /// On a busy machine an answer can come too late to be heard.
    async fn timeouts(&self, shop: &Shop, event: &str) -> usize {
        let id = DeliveryId {
            event: event.parse().unwrap(),
            endpoint: self.hook.path.trim_start_matches("/webhooks/").parse().unwrap(),
        };
        let delivery = shop.get(&format!("{}/deliveries/{id}", self.hook.path)).await;
        delivery["history"].to_string().matches("timed out").count()
    }
}
