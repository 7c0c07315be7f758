//! Yandex Cloud Postbox. It has no webhooks: `examples/postbox.py` passes on what a Data Streams trigger gives it.

use serde_json::Value;

use super::dialect::{Dialect, Proof, Rewriting, TOKEN_HEADER};
use super::report::RelayReport;
use super::ses;
use crate::json::Lenient;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Yandex Cloud Postbox",
    runs: |host| host == "postbox.cloud.yandex.net",
    spf_include: "spf.postbox.yandexcloud.net",
    rewriting: Rewriting::Headers,
    reads_recipients_from_headers: false,
    headers: |token| vec![(TOKEN_HEADER, token.into())],
    answers_with_an_id: true,
    read,
    proof: Proof::Password,
};

fn read(post: &Value) -> Vec<RelayReport> {
    post["messages"].or(post).items().iter().flat_map(ses::read).collect()
}
