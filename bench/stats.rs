//! Statistics and searches over a month of mail to many providers.

use std::time::Duration;

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::{email, text};
use crate::lab::person::Person;
use crate::peers::until;
use crate::row;
use crate::scale::slowest;

const EMAILS: u32 = 1_000_000;
const MONTH: Duration = Duration::from_hours(29 * 24);

/// The node runs in this process, so that its clock can be moved, and in development mode, which simulates any domain.
pub async fn run(database: &str, lab: Lab) {
    let (node, start, mut random) = (lab.node(&[("DEV", "true")]).await, lab.clock.now(), fastrand::Rng::with_seed(1));
    for hundred in 0..EMAILS / 100 {
        let one = |n| {
            // A few providers get most of the mail, and 20,000 get the rest.
            let domain = 20_000_f64.powf(random.f64()) as u32;
            let to = if n == 0 { "bounced@simulator.test".into() } else { format!("u{hundred}.{n}@d{domain}.test") };
            email(to, json!({"subject": format!("Заказ №{hundred}-{n} оплачен"), "tags": [format!("kind{}", n % 20)]}))
        };
        node.post("/emails/batch", (0..100).map(one).collect()).await;
        until("the batch", async || node.list("/emails?status=queued&limit=1").await.is_empty()).await;
        lab.clock.advance(MONTH / (EMAILS / 100));
    }
    let get = async |path: &str| drop(node.get(path).await);
    get("/stats").await;

    let period =
        format!("since={}&until={}", start + Duration::from_secs(40_000), lab.clock.now() - Duration::from_hours(7));
    let groupings = ["day&time_zone=Asia/Kolkata", "tag", "domain", "provider", "route"];
    let summaries = groupings.into_iter().map(|by| format!("/stats?group_by={by}&{period}"));
    row(&format!("{database}: the slowest statistics of a million emails"), slowest(summaries, get).await);

    let oldest = node.list(&format!("/emails?limit=1&until={}", start + Duration::from_mins(1))).await.remove(0);
    let whole =
        [&oldest["id"], &oldest["to"][0], &oldest["message_id"]].map(|wanted| text(wanted).replace(['<', '>'], ""));
    let search = |wanted| format!("/emails?search={wanted}");
    row(
        &format!("{database}: a search by id, address or Message-ID"),
        slowest(whole.into_iter().map(search), get).await,
    );
    let parts = ["nobody@d1.test", "%D0%B7%D0%B0%D0%BA%D0%B0%D0%B7%D1%8B"].map(String::from);
    row(
        &format!("{database}: a page of a search that finds nothing"),
        slowest(parts.into_iter().map(search), get).await,
    );

    let owner = Person::developer(&node).await;
    let pages =
        ["?period=day", "?period=month", "/statistics", "/statistics?group_by=provider", "/emails?counted_as=bounced"];
    let open = async |path: &str| drop(owner.page(path).await);
    row(
        &format!("{database}: the slowest page with statistics"),
        slowest(pages.into_iter().map(String::from), open).await,
    );
}
