//! The lines in which mail waits. A lane says only where a job stands: every job chooses its way anew as it starts.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use synapsea_core::id::ProjectId;

use super::sql::{Bind, FromColumn, Values};
use super::values::Value;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MailLane {
    /// For mail whose way is still to be found.
    Lookup,
    /// The same, after a deferral.
    Retry,
    /// For the mail of a paused project.
    Paused {
        project: ProjectId,
    },
    Simulator {
        domain: Arc<str>,
    },
    Relay {
        route: Arc<str>,
    },
    Site {
        route: Arc<str>,
        site: Arc<str>,
    },
    /// Anyone can put a dead host under a provider's name, so mail waits here until the site's address has answered.
    NewAddress {
        route: Arc<str>,
        site: Arc<str>,
        address: IpAddr,
    },
    /// In place of the sites of a provider that has a rate.
    Provider {
        route: Arc<str>,
        provider: Arc<str>,
    },
    /// For mail whose only open routes are failing. Commas part the names of all its routes.
    Stalled {
        rules_revision: i64,
        routes: Arc<str>,
    },
    /// The same for mail whose routes are all paused or at their daily limits.
    Held {
        rules_revision: i64,
        routes: Arc<str>,
    },
}

impl MailLane {
    /// Whether its jobs go to one place.
    pub fn is_destination(&self) -> bool {
        !matches!(self, Self::Lookup | Self::Retry)
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split('/').collect::<Vec<_>>()[..] {
            ["lookup"] => Self::Lookup,
            ["retry"] => Self::Retry,
            ["paused", project] => Self::Paused { project: project.parse().ok()? },
            ["simulator", domain] => Self::Simulator { domain: domain.into() },
            ["relay", route] => Self::Relay { route: route.into() },
            ["site", route, site] => Self::Site { route: route.into(), site: unescaped(site) },
            ["site", route, site, address] => {
                Self::NewAddress { route: route.into(), site: unescaped(site), address: address.parse().ok()? }
            }
            ["provider", route, provider] => Self::Provider { route: route.into(), provider: unescaped(provider) },
            ["stalled", revision, routes] => {
                Self::Stalled { rules_revision: revision.parse().ok()?, routes: routes.into() }
            }
            ["held", revision, routes] => Self::Held { rules_revision: revision.parse().ok()?, routes: routes.into() },
            _ => return None,
        })
    }
}

/// As it is stored. It reads back as the same lane, or its rows could never be claimed.
impl fmt::Display for MailLane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lookup => write!(f, "lookup"),
            Self::Retry => write!(f, "retry"),
            Self::Paused { project } => write!(f, "paused/{project}"),
            Self::Simulator { domain } => write!(f, "simulator/{domain}"),
            Self::Relay { route } => write!(f, "relay/{route}"),
            Self::Site { route, site } => write!(f, "site/{route}/{}", escaped(site)),
            Self::NewAddress { route, site, address } => write!(f, "site/{route}/{}/{address}", escaped(site)),
            Self::Provider { route, provider } => write!(f, "provider/{route}/{}", escaped(provider)),
            Self::Stalled { rules_revision, routes } => write!(f, "stalled/{rules_revision}/{routes}"),
            Self::Held { rules_revision, routes } => write!(f, "held/{rules_revision}/{routes}"),
        }
    }
}

/// These names come from strangers' MX records.
fn escaped(name: &str) -> impl fmt::Display {
    const SPECIAL: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b'/').add(b'%');
    percent_encoding::utf8_percent_encode(name, SPECIAL)
}

fn unescaped(text: &str) -> Arc<str> {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

impl Bind for &MailLane {
    fn bind_optional(value: Option<Self>, values: &mut Values) {
        String::bind_optional(value.map(MailLane::to_string), values);
    }
}

impl FromColumn for MailLane {
    fn from_value(value: Value<'_>) -> Option<Self> {
        Self::parse(value.text()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_reads_back_whatever_a_stranger_calls_their_hosts() {
        let (route, name) = (Arc::<str>::from("main"), Arc::<str>::from("a/b%2F.test \0я.test"));
        for lane in [
            MailLane::Lookup,
            MailLane::Retry,
            MailLane::Simulator { domain: "a.test".into() },
            MailLane::Relay { route: route.clone() },
            MailLane::Site { route: route.clone(), site: name.clone() },
            MailLane::NewAddress { route: route.clone(), site: name.clone(), address: "2001:db8::1".parse().unwrap() },
            MailLane::Provider { route, provider: name },
            MailLane::Stalled { rules_revision: 7, routes: "main,spare".into() },
            MailLane::Held { rules_revision: 7, routes: "main,spare".into() },
        ] {
            assert_eq!(MailLane::parse(&lane.to_string()), Some(lane));
        }
    }
}
