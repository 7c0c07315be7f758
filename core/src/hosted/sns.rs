//! The envelope in which Amazon SNS posts. Every customer's topic is validly signed, so the topic is checked too.

use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey,
};
use encodify::base64::STANDARD as BASE64;
use serde_json::Value;

use crate::json::Lenient;

/// In the order in which they are signed.
const SIGNED: [&str; 8] = ["Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];

/// The one host that speaks for `arn:aws:sns:<region>:<account>:<name>`. `None` if that is no topic's ARN.
pub fn host_of(topic: &str) -> Option<String> {
    let ["arn", partition, "sns", region, account, name] = topic.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    // Customers can own other names under amazonaws.com: `sns.s3-us-west-2.amazonaws.com` would be a bucket's.
    let is_word = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let parts: Vec<&str> = region.split('-').collect();
    let (number, words) = parts.split_last()?;
    let is_region = words.len() >= 2 && words.iter().all(is_word) && number.bytes().all(|byte| byte.is_ascii_digit());
    let domain = if partition == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
    (is_region && !account.is_empty() && !name.is_empty()).then(|| format!("sns.{region}.{domain}"))
}

pub struct Envelope<'a>(&'a Value);

impl<'a> Envelope<'a> {
    /// `None` for a bare event, as a subscription with raw delivery posts them.
    pub fn of(post: &'a Value) -> Option<Self> {
        post["TopicArn"].is_string().then_some(Self(post))
    }

    pub fn topic(&self) -> &'a str {
        self.0["TopicArn"].text()
    }

    pub fn asks_for_confirmation(&self) -> bool {
        self.0["Type"] == "SubscriptionConfirmation"
    }

    /// Null if it holds none, like the sentence that SES sends to try a topic.
    pub fn event(&self) -> Value {
        serde_json::from_str(self.0["Message"].text()).unwrap_or_default()
    }

    /// `None` unless it is at the topic's own host.
    pub fn confirmation_url(&self) -> Option<&'a str> {
        self.own_url("SubscribeURL")
    }

    /// `None` unless it is at the topic's own host.
    pub fn certificate_url(&self) -> Option<&'a str> {
        self.own_url("SigningCertURL").filter(|url| url.ends_with(".pem") && !url.contains(['?', '#']))
    }

    fn own_url(&self, field: &str) -> Option<&'a str> {
        let (url, start) = (self.0[field].text(), format!("https://{}/", host_of(self.topic())?));
        (url.starts_with(&start) && url.len() <= 2048).then_some(url)
    }

    /// `key` is the certificate's SubjectPublicKeyInfo.
    pub fn is_signed_by(&self, key: &[u8]) -> bool {
        let algorithm = match self.0["SignatureVersion"].text() {
            "1" => &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            "2" => &RSA_PKCS1_2048_8192_SHA256,
            _ => return false,
        };
        let signature = BASE64.decode(self.0["Signature"].text()).unwrap_or_default();
        UnparsedPublicKey::new(algorithm, key).verify(self.signed_text().as_bytes(), &signature).is_ok()
    }

    fn signed_text(&self) -> String {
        SIGNED.iter().filter_map(|&name| Some(format!("{name}\n{}\n", self.0[name].as_str()?))).collect()
    }
}
