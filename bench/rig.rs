//! The product between its two sinks.

use std::time::Instant;

use serde_json::{Value, json};

use crate::lab::api::Api;
use crate::lab::process::Server;
use crate::lab::{Lab, Settings};
use crate::load::{receipt, wrk};
use crate::peers::{MailSink, WebSink, until};

pub struct Rig {
    pub server: Server,
    pub mail: MailSink,
    pub web: WebSink,
    pub lab: Lab,
}

impl Rig {
    pub async fn start(lab: Lab, endpoints: usize) -> Self {
        Self::start_with(lab, endpoints, &[]).await
    }

    pub async fn start_with(lab: Lab, endpoints: usize, settings: Settings<'_>) -> Self {
        let (mail, web) = (MailSink::start().await, WebSink::start().await);
        let server = lab.server(&[settings, &[("MX_PORT", &mail.port.to_string())]].concat()).await;
        server.add_domain(&lab.dns, "shop.test").await;
        add_endpoints(&server, &web.url, endpoints).await;
        Self { server, mail, web, lab }
    }

    pub async fn mail_rate(&self) -> f64 {
        self.mail_rate_of(&receipt("u#@a.test")).await
    }

    /// Loads the API for some seconds. The clock stops when every email and its two webhooks have reached the sinks.
    pub async fn mail_rate_of(&self, email: &Value) -> f64 {
        let (mail_before, posts_before, began) = (self.mail.received(), self.web.received().await, Instant::now());
        let sent = self.load(&email.to_string()).await;
        until("the webhooks", async || self.web.received().await - posts_before >= 2 * sent).await;
        let rate = sent as f64 / began.elapsed().as_secs_f64();
        // wrk does not count the requests that were in flight at its end, so there may be a few more.
        let is_even = async || self.web.received().await - posts_before == 2 * (self.mail.received() - mail_before);
        until("exactly two webhooks for each email", is_even).await;
        assert!((sent..=sent + 20).contains(&(self.mail.received() - mail_before)), "emails were lost or repeated");
        rate
    }

    pub async fn load(&self, body: &str) -> usize {
        wrk(&format!("{}/v1/emails", self.server.url), &self.server.key, body, 5).await
    }
}

pub async fn add_endpoints(api: &Api, url: &str, count: usize) {
    for n in 0..count {
        api.post("/webhooks", json!({"endpoint": format!("{url}/{n}")})).await;
    }
}

/// The deliveries that wait, at all of a project's endpoints.
pub async fn backlog(api: &Api) -> u64 {
    api.list("/webhooks?limit=100").await.iter().map(|hook| hook["health"]["backlog"].as_u64().unwrap()).sum()
}

pub async fn median_of_three(mut measure: impl AsyncFnMut() -> f64) -> f64 {
    median([measure().await, measure().await, measure().await])
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
