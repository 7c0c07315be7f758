//! Why an open or a click looks automatic: by its user agent, or by being one of a burst.
//!
//! Speed and source address prove nothing: people click login links within seconds, and privacy relays carry people's
//! traffic too. A provider's image proxy fetches when its user reads, so it counts as a person.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Machine {
    /// Apple Mail Privacy Protection loads images in the background, whether or not the mail is read.
    ApplePrivacy,
    /// Gmail loads images on arrival while its user has a session open.
    GmailPrefetch,
    /// A security gateway, a link preview, a crawler or a script.
    Scanner,
    /// Many of an email's links were fetched at once. This takes several clicks to see, so no user agent yields it.
    Burst,
}

/// Nobody opens this many different links of one email within the window.
pub const BURST_LINKS: usize = 3;
pub const BURST_WINDOW: Duration = Duration::from_secs(1);

const IMAGE_PROXIES: &[&str] = &["googleimageproxy", "yahoomailproxy", "yandeximageresizer", "mail.ru_bot/img"];

#[rustfmt::skip]
const SCANNERS: &[&str] = &[
    // Mail security products.
    "barracuda", "proofpoint", "mimecast", "symantec", "trendmicro", "forcepoint", "sophos", "ironport", "safelinks",
    // Link previews and crawlers. A bare "bot" would also match Cubot phones.
    "bot/", "bot-", "bot;", "+http", "telegrambot", "crawler", "spider", "scanner", "facebookexternalhit", "bingpreview",
    "skypeuripreview", "existence discovery",
    // HTTP libraries and browsers that nobody looks at.
    "python-", "aiohttp", "ahc/", "curl/", "wget/", "go-http-client", "apache-httpclient", "java/", "java-http-client",
    "libwww-perl", "node-fetch", "axios/", "headlesschrome", "phantomjs",
];

/// All that Apple's privacy proxy says about itself.
const BARE_MOZILLA: &str = "mozilla/5.0";

impl Machine {
    /// `None` means a person, as far as anyone can tell.
    pub fn of_open(user_agent: Option<&str>) -> Option<Self> {
        let agent = folded(user_agent);
        if mentions(&agent, IMAGE_PROXIES) {
            None
        } else if agent == BARE_MOZILLA {
            Some(Self::ApplePrivacy)
        } else if agent.contains("chrome/42.0.2311.135") && agent.ends_with("edge/12.246 mozilla/5.0") {
            Some(Self::GmailPrefetch)
        } else {
            is_scanner(&agent).then_some(Self::Scanner)
        }
    }

    /// Apple's proxy follows no links, and no browser is that terse, so here its user agent is a scanner's disguise.
    pub fn of_click(user_agent: Option<&str>) -> Option<Self> {
        Self::of_open(user_agent).map(|machine| if machine == Self::ApplePrivacy { Self::Scanner } else { machine })
    }
}

/// For each of one recipient's clicks, oldest first and with its link, whether it is part of a burst.
pub fn bursts(clicks: &[(Timestamp, &str)]) -> Vec<bool> {
    let mut is_in_a_burst = vec![false; clicks.len()];
    let (mut links_in_window, mut first, mut marked) = (HashMap::<&str, usize>::new(), 0, 0);
    for (index, &(time, link)) in clicks.iter().enumerate() {
        *links_in_window.entry(link).or_default() += 1;
        while clicks[first].0 + BURST_WINDOW <= time {
            let left = links_in_window.entry(clicks[first].1).or_insert(1);
            *left -= 1;
            if *left == 0 {
                links_in_window.remove(clicks[first].1);
            }
            first += 1;
        }
        if links_in_window.len() >= BURST_LINKS {
            is_in_a_burst[first.max(marked)..=index].fill(true);
            marked = index;
        }
    }
    is_in_a_burst
}

fn folded(user_agent: Option<&str>) -> String {
    user_agent.unwrap_or_default().trim().to_ascii_lowercase()
}

/// Every browser and mail client names itself; Microsoft's Safe Links does not.
fn is_scanner(agent: &str) -> bool {
    agent.is_empty() || mentions(agent, SCANNERS)
}

fn mentions(agent: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| agent.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn browsers_mail_clients_and_image_proxies_are_people() {
        for agent in [
            "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
            "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 Chrome/120.0 Mobile Safari/537.36",
            "Mozilla/4.0 (compatible; ms-office; MSOffice 16)",
            "Mozilla/5.0 (Windows NT 5.1; rv:11.0) Gecko Firefox/11.0 (via ggpht.com GoogleImageProxy)",
            "YahooMailProxy; https://help.yahoo.com/",
            "Mozilla/5.0 (compatible; YandexImageResizer/2.0; +http://yandex.com/bots)",
            "Mozilla/5.0 (compatible; Linux x86_64; Mail.RU_Bot/Img/2.0; +http://go.mail.ru/help/robots)",
        ] {
            assert_eq!((Machine::of_open(Some(agent)), Machine::of_click(Some(agent))), (None, None), "{agent}");
        }
    }

    #[test]
    fn a_burst_is_three_links_within_a_second() {
        let clicks = [(0, "a"), (1200, "a"), (1300, "a"), (1400, "b"), (2100, "c"), (2350, "d"), (3200, "a")];
        let clicks = clicks.map(|(time, link)| (Timestamp::from_millisecond(time).unwrap(), link));
        assert_eq!(bursts(&clicks), [false, true, true, true, true, true, false]);
    }

    #[test]
    fn prefetches_are_named() {
        let gmail = "Mozilla/5.0 (Windows NT 10.0) Chrome/42.0.2311.135 Safari/537.36 Edge/12.246 Mozilla/5.0";
        assert_eq!(Machine::of_open(Some(gmail)), Some(Machine::GmailPrefetch));
        assert_eq!(Machine::of_open(Some("Mozilla/5.0")), "apple_privacy".parse().ok());
        assert_eq!(Machine::of_click(Some("Mozilla/5.0")), Some(Machine::Scanner));
    }

    #[test]
    fn gateways_scripts_and_nameless_clients_are_scanners() {
        for agent in [None, Some(" "), Some("Barracuda Sentinel (EE)"), Some("python-requests/2.32"), Some("AHC/2.1")] {
            assert_eq!([Machine::of_open(agent), Machine::of_click(agent)], [Some(Machine::Scanner); 2], "{agent:?}");
        }
    }
}
