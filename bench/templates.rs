//! What a template costs a send.

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::load::receipt;
use crate::rig::{Rig, median};
use crate::row;

/// The plain email is what the template renders to, and the two take turns.
pub async fn run() {
    let rig = Rig::start(Lab::on_sqlite().await, 1).await;
    let rows = "<p>{{name}}, order {{order}}</p>{{#each items}}<p>{{title}}: {{price}}</p>{{/each}}";
    let html = text(&receipt("")["html"]).replacen("<p>", "<p>{{name}} ", 20) + rows;
    let template = json!({"name": "Receipt", "alias": "receipt", "from": "Shop <orders@shop.test>", "subject": "Order {{order}}", "html": html});
    rig.server.post("/templates", template).await;
    rig.server.post("/templates/receipt/publish", json!({})).await;
    let variables =
        json!({"name": "Anna", "order": 48151, "items": vec![json!({"title": "Green tea", "price": "7.50"}); 5]});
    let rendered = rig.server.post("/templates/receipt/preview", json!({"variables": variables})).await;

    let plain = json!({"from": "Shop <orders@shop.test>", "to": "u#@a.test", "subject": rendered["subject"], "html": rendered["html"]});
    let from_template = json!({"to": "u#@a.test", "template": {"id": "receipt", "variables": variables}});
    let mut ratios = Vec::new();
    for _ in 0..5 {
        ratios.push(rig.mail_rate_of(&plain).await / rig.mail_rate_of(&from_template).await);
    }
    row(
        "the time for a send from a 10 KB template, against a plain one; median of five",
        format!("{:.2} ×", median(ratios)),
    );
}
