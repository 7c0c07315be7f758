//! The application of the chaos run, which repeats each request until a node answers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::STALL;
use super::audit::Order;
use crate::lab::api::{Api, email, text};

/// It is behind a load balancer that knows only which node is frozen.
pub struct Shop {
    pub nodes: Vec<Api>,
    pub frozen: AtomicUsize,
    pub orders: Vec<Order>,
    /// Holds the senders back, so that every fault meets traffic.
    pub allowance: Semaphore,
    pub next: AtomicUsize,
    /// The number of each accepted order, with its email's id.
    pub accepted: Mutex<Vec<(usize, String)>>,
    /// Each rejected recipient is sent to once more: the new email's id, and the address.
    pub resent: Mutex<Vec<(String, String)>>,
}

impl Shop {
    async fn insist(&self, method: &str, path: &str, idempotency_key: &str, body: Bytes) -> Value {
        self.insist_with(&self.nodes[0].key, method, path, idempotency_key, body).await
    }

    /// Asks one node after another until one answers.
    async fn insist_with(&self, key: &str, method: &str, path: &str, idempotency_key: &str, body: Bytes) -> Value {
        let began = Instant::now();
        while began.elapsed() < STALL {
            let index = fastrand::usize(..self.nodes.len());
            if index == self.frozen.load(Relaxed) {
                continue;
            }
            let bearer = format!("Bearer {key}");
            let headers = [("authorization", &*bearer), ("idempotency-key", idempotency_key)];
            let request = self.nodes[index].try_fetch(method, path, &headers, body.clone());
            // No short timeout: on a busy machine the repeats would crowd out the answers.
            let is_frozen = async {
                while index != self.frozen.load(Relaxed) {
                    sleep(Duration::from_millis(200)).await;
                }
            };
            let answer = tokio::select! {
                answer = request => answer,
                () = is_frozen => None,
            };
            match answer {
                Some(answer) if answer.status == 200 => return answer.json(),
                Some(answer) => assert_eq!(answer.status, 503, "{path}: {}", answer.text()),
                None => {}
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("no node answered {method} {path}");
    }

    pub async fn get(&self, path: &str) -> Value {
        self.insist("GET", &format!("/v1{path}"), "", Bytes::new()).await
    }

    pub async fn resend(&self, email: &str, to: &str) {
        let (path, body) = (format!("/v1/emails/{email}/resend"), json!({"to": to}).to_string());
        let receipt = self.insist("POST", &path, to, body.into()).await;
        self.resent.lock().push((text(&receipt["id"]).into(), to.into()));
    }

    /// Pauses the project for a moment again and again, until every order has been accepted. Counts the pauses.
    pub async fn keep_pausing(self: Arc<Self>, admin_key: String, mut random: Rng) -> usize {
        let (path, mut pauses) = (format!("/v1/projects/{}", text(&self.get("/project").await["id"])), 0);
        while self.accepted.lock().len() < self.orders.len() {
            for (status, lasts) in [("paused", random.u64(50..500)), ("active", random.u64(500..5000))] {
                self.insist_with(&admin_key, "PATCH", &path, "", json!({"status": status}).to_string().into()).await;
                sleep(Duration::from_millis(lasts)).await;
            }
            pauses += 1;
        }
        pauses
    }

    pub async fn keep_sending(self: Arc<Self>) {
        loop {
            self.allowance.acquire().await.unwrap().forget();
            let number = self.next.fetch_add(1, Relaxed);
            let Some(order) = self.orders.get(number) else { return };
            let to = Vec::from_iter(order.iter().map(|(address, _)| address.as_str()));
            let (key, body) = (number.to_string(), email(to, json!({})).to_string());
            let receipt = self.insist("POST", "/v1/emails", &key, body.into()).await;
            self.accepted.lock().push((number, text(&receipt["id"]).into()));
        }
    }
}
