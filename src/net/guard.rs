//! Keeps addresses chosen by strangers (endpoints, MX hosts, policy hosts) from reaching into private networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use url::{Host, Url};

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

/// The special-purpose ranges of RFC 6890, and multicast.
const SPECIAL_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),       // "this network"
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier-grade NAT
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local, where clouds keep their metadata
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarks
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, reserved and broadcast
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Holes in the global range: protocol assignments (Teredo among them) and documentation.
const SPECIAL_V6: [Ipv6Net; 3] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x3fff, 0, 20)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a public address; to allow it, add its range to SYNAPSEA_ALLOW_NETWORKS")]
pub struct Forbidden(pub IpAddr);

/// Lets through public addresses and the ranges that the operator has allowed.
#[derive(Debug, Clone)]
pub struct Guard {
    allowed: Arc<[IpNet]>,
}

impl Guard {
    pub fn new(allowed: Vec<IpNet>) -> Self {
        Self { allowed: allowed.into() }
    }

    pub fn check(&self, ip: IpAddr) -> Result<(), Forbidden> {
        let is_allowed = || self.allowed.iter().any(|range| range.contains(&ip) || range.contains(&ip.to_canonical()));
        if is_public(ip) || is_allowed() { Ok(()) } else { Err(Forbidden(ip)) }
    }

    /// Checks a literal address. A name passes here, and is checked each time it is resolved.
    pub fn check_url(&self, url: &Url) -> Result<(), Forbidden> {
        match url.host() {
            Some(Host::Ipv4(ip)) => self.check(ip.into()),
            Some(Host::Ipv6(ip)) => self.check(ip.into()),
            Some(Host::Domain(_)) | None => Ok(()),
        }
    }

    /// Drops the forbidden addresses of a name. It is an error only if that leaves none.
    pub fn filter(&self, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, Forbidden> {
        let first = addresses.first().copied();
        addresses.retain(|&ip| self.check(ip).is_ok());
        match first {
            Some(ip) if addresses.is_empty() => Err(Forbidden(ip)),
            _ => Ok(addresses),
        }
    }
}

pub fn is_public(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !SPECIAL_V4.iter().any(|range| range.contains(&ip)),
        IpAddr::V6(ip) => match ip.segments() {
            // IPv4-mapped (RFC 4291), NAT64 (RFC 6052) and 6to4 (RFC 3056) addresses lead to the IPv4 address inside.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            _ => GLOBAL_V6.contains(&ip) && !SPECIAL_V6.iter().any(|range| range.contains(&ip)),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(list: &str) -> Vec<IpAddr> {
        list.split_whitespace().map(|ip| ip.parse().unwrap()).collect()
    }

    #[test]
    fn special_ranges_are_refused_in_every_disguise() {
        let guard = Guard::new(vec![]);
        for ip in addresses(
            "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 169.254.169.254 172.31.255.255 192.168.0.1 198.19.0.1 \
             224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: \
             2001::1 2001:db8::1 fd00:ec2::254 fe80::1 ff02::1",
        ) {
            assert_eq!(guard.check(ip), Err(Forbidden(ip)));
        }
        for ip in addresses("1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 2a02:6b8::1 64:ff9b::101:101") {
            assert_eq!(guard.check(ip), Ok(()));
        }
    }

    #[test]
    fn an_allowed_range_opens_that_range_only() {
        let guard = Guard::new(vec!["10.0.5.0/24".parse().unwrap()]);
        assert_eq!(
            guard.filter(addresses("10.0.6.1 10.0.5.1 ::ffff:10.0.5.2")),
            Ok(addresses("10.0.5.1 ::ffff:10.0.5.2"))
        );
        assert!(guard.filter(addresses("10.0.6.1")).unwrap_err().to_string().contains("SYNAPSEA_ALLOW_NETWORKS"));
    }

    #[test]
    fn every_spelling_of_a_literal_address_is_seen() {
        let guard = Guard::new(vec![]);
        for url in ["http://2130706433/", "http://0x7f.1/", "http://a.test@127.1/", "https://[::ffff:7f00:1]:8/"] {
            assert!(guard.check_url(&url.parse().unwrap()).is_err(), "{url}");
        }
    }
}
