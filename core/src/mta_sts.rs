//! MTA-STS policies (RFC 8461).

use std::time::Duration;

use jiff::Timestamp;

/// In seconds; §3.2.
pub const MAX_AGE: u64 = 31_557_600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Enforce,
    Testing,
    None,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    /// From the TXT record that announced it.
    pub id: String,
    pub mode: Mode,
    /// Host names in lower case, each maybe starting with `*.`.
    pub mx: Vec<String>,
    pub max_age: Duration,
}

impl Policy {
    /// §3.2: unknown fields are ignored, and of a repeated one the first counts.
    pub fn parse(id: &str, text: &str) -> Option<Self> {
        let values = |name| {
            let fields = text.lines().filter_map(|line| line.split_once(':'));
            fields.filter(move |field| field.0.trim() == name).map(|field| field.1.trim())
        };
        let policy = Self {
            id: id.to_owned(),
            mode: values("mode").next()?.parse().ok()?,
            mx: values("mx").map(|host| host.trim_end_matches('.').to_ascii_lowercase()).collect(),
            max_age: Duration::from_secs(values("max_age").next()?.parse::<u64>().ok()?.min(MAX_AGE)),
        };
        let is_whole = values("version").next()? == "STSv1" && (policy.mode == Mode::None || !policy.mx.is_empty());
        (is_whole && !text.contains('\0')).then_some(policy)
    }

    /// §4.1: a star stands for exactly one label.
    pub fn allows(&self, host: &str) -> bool {
        self.mx.iter().any(|pattern| match pattern.strip_prefix("*.") {
            Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest == parent),
            None => pattern == host,
        })
    }
}

/// A policy as it is kept between deliveries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredPolicy {
    pub id: String,
    pub text: String,
    pub fetched_at: Timestamp,
}

impl StoredPolicy {
    pub fn policy(&self) -> Option<Policy> {
        Policy::parse(&self.id, &self.text)
    }

    pub fn is_younger(&self, now: Timestamp, limit: impl FnOnce(Duration) -> Duration) -> bool {
        self.policy().is_some_and(|policy| now.max(self.fetched_at) < self.fetched_at + limit(policy.max_age))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_exactly_one_label() {
        let text =
            "version: STSv1\r\nmode: enforce\nmode: none\nx: y\nmx: *.A.test\nmx:mx.b.test\nmax_age: 9999999999\n";
        let policy = Policy::parse("1", text).unwrap();
        assert_eq!((policy.mode, policy.max_age.as_secs()), (Mode::Enforce, MAX_AGE));
        let hosts = ["mx.a.test", "mx.b.test", "a.test", "x.mx.a.test", "mx.xa.test"];
        assert_eq!(hosts.map(|host| policy.allows(host)), [true, true, false, false, false]);
    }

    #[test]
    fn a_policy_with_a_part_missing_is_none() {
        let lines = ["version: STSv1\n", "mode: enforce\n", "mx: a.test\n", "max_age: 60\n"];
        assert!(Policy::parse("1", &lines.concat()).is_some());
        for line in lines {
            assert_eq!(Policy::parse("1", &lines.concat().replace(line, "")), None);
        }
    }
}
