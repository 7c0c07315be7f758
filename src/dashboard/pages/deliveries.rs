//! One delivery: the request exactly as it was sent, each attempt's answer, and the way to send it again.

use std::ops::Deref;
use std::sync::Arc;

use askama::Template;
use synapsea_core::event::{Event, StateChange};
use synapsea_core::id::{DeliveryId, ProjectId};

use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::store::deliveries::{Attempt, Delivery, DeliveryStatus};
use crate::store::endpoints::Endpoint;
use crate::webhooks::{deliveries, request};

/// A delivery with what its body says.
pub struct Shown {
    delivery: Delivery,
    /// The recipients, or the name of what has changed.
    pub about: String,
    pub is_test: bool,
    /// An endpoint may have the events of all projects.
    project: Option<ProjectId>,
}

impl From<Delivery> for Shown {
    fn from(delivery: Delivery) -> Self {
        let (about, is_test, project) = if delivery.kind.is_about_an_email() {
            let data = serde_json::from_str::<Event>(&delivery.body).ok().map(|event| event.data);
            data.map(|data| (data.to.join(", "), data.details.test, data.project_id)).unwrap_or_default()
        } else {
            let data = serde_json::from_str::<Event<StateChange>>(&delivery.body).ok().map(|event| event.data);
            data.map(|data| (data.name, data.test, Some(data.project_id))).unwrap_or_default()
        };
        Self { delivery, about, is_test, project }
    }
}

impl Delivery {
    /// Its status, which tells a delivery that has failed before from one that only waits its turn.
    pub(super) fn standing(&self) -> String {
        let is_retrying =
            self.status == DeliveryStatus::Pending && self.history.last().is_some_and(|last| last.error.is_some());
        if is_retrying { "retrying".to_owned() } else { self.status.to_string() }
    }
}

/// An attempt's error, unless its status code says it all.
fn error_beyond_status(attempt: &Attempt) -> Option<&str> {
    attempt.error.as_deref().filter(|_| attempt.status_code.is_none_or(|code| code < 400))
}

impl Deref for Shown {
    type Target = Delivery;

    fn deref(&self) -> &Delivery {
        &self.delivery
    }
}

#[derive(Template)]
#[template(path = "dashboard/delivery.html")]
struct DeliveryPage<'a> {
    ui: &'a Ui,
    endpoint: Arc<Endpoint>,
    delivery: Shown,
}

impl DeliveryPage<'_> {
    fn headers(&self, attempt: &Attempt) -> Vec<(String, String)> {
        request::shown_headers(&self.endpoint, self.delivery.id.event, attempt)
    }

    /// Signed as of now: a receiver refuses the timestamp of an attempt that is more than a few minutes old.
    fn curl(&self) -> String {
        let (Delivery { id, body, .. }, secrets) = (&*self.delivery, self.endpoint.secrets.live(self.ui.now()));
        let attempt = request::sign(id.event, body.as_bytes(), self.ui.now().as_second(), secrets[0], &secrets);
        let headers = self
            .headers(&attempt)
            .into_iter()
            .map(|(name, value)| format!("-H {}", quote(&format!("{name}: {value}"))));
        let start = format!("curl -i --globoff {}", quote(&self.endpoint.url.to_string()));
        [start]
            .into_iter()
            .chain(headers)
            .chain([format!("--data-raw {}", quote(body))])
            .collect::<Vec<_>>()
            .join(" \\\n  ")
    }
}

/// One word of a POSIX shell, whatever is in it.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// JSON for people: indented, with its escaped letters spelled out, and with its keys and numbers as they were.
pub(super) fn readable(json: &str) -> String {
    let (mut out, mut depth, mut rest) = (String::new(), 0_usize, json);
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        let mut break_line = |out: &mut String, change| {
            depth = depth.saturating_add_signed(change);
            out.extend(["\n", &"  ".repeat(depth.min(16))]);
        };
        match next {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let Some(Ok(text)) = strings.next() else { return json.to_owned() };
                length = strings.byte_offset();
                out.push_str(&serde_json::Value::from(text).to_string());
            }
            '{' | '[' if rest[1..].starts_with(['}', ']']) => {
                length = 2;
                out.push_str(&rest[..2]);
            }
            '{' | '[' | ',' => {
                out.push(next);
                break_line(&mut out, isize::from(next != ','));
            }
            '}' | ']' => {
                break_line(&mut out, -1);
                out.push(next);
            }
            ':' => out.push_str(": "),
            _ => out.extend(Some(next).filter(|next| !next.is_whitespace())),
        }
        rest = &rest[length..];
    }
    out
}

pub async fn show(ui: Ui) -> Result {
    let (endpoint, delivery) = deliveries::find(&ui.service, ui.grant, ui.id("delivery")?).await?;
    let body = request::shown_body(&endpoint, &delivery);
    let mut delivery = Shown::from(delivery);
    delivery.delivery.body = body;
    render(&DeliveryPage { ui: &ui, endpoint, delivery })
}

pub async fn retry(ui: Ui) -> Result {
    let id: DeliveryId = ui.id("delivery")?;
    let endpoint = deliveries::retry(&ui.service, ui.grant, id).await?;
    ui.done(&format!("/deliveries/{id}"), ui.t(if endpoint.paused { "retry-waits" } else { "retry-queued" })).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readable_json_keeps_order_and_numbers_and_spells_out_letters() {
        let json = r#"{"z":12345678901234567890123,"a":["\u0451, \"{x}\"",{}], "b":1.10}"#;
        let expected =
            "{\n  \"z\": 12345678901234567890123,\n  \"a\": [\n    \"ё, \\\"{x}\\\"\",\n    {}\n  ],\n  \"b\": 1.10\n}";
        assert_eq!(readable(json), expected);
    }
}
