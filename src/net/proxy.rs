//! Who is behind a reverse proxy. Any client can write `X-Forwarded-For`, so only what trusted proxies added counts.

use std::net::{IpAddr, SocketAddr};

use hyper::HeaderMap;
use hyper::http::request::Parts;
use ipnet::IpNet;

/// The nearest address, from `peer` backwards, that is not a trusted proxy's.
pub fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter();
    let mut hops = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).rev();
    let mut client = peer.to_canonical();
    while trusted.iter().any(|range| range.contains(&client))
        && let Some(earlier) = hops.next().and_then(address)
    {
        client = earlier.to_canonical();
    }
    client
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

/// A request extension that says that the request came over this process's own TLS.
#[derive(Debug, Clone, Copy)]
pub struct OverTls;

/// The scheme and host by which the client knows us. The headers need no trusted proxy: a client that lies in them
/// changes only its own cookies and links.
pub fn origin(request: &Parts, public_url: Option<&str>) -> String {
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    let host = header("x-forwarded-host").or(header("host")).unwrap_or("localhost");
    let https = format!("https://{host}");
    let is_public = |url: &str| url.strip_prefix(&https).is_some_and(|path| path.is_empty() || path.starts_with('/'));
    let is_secure = request.extensions.get::<OverTls>().is_some()
        || header("x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"))
        || header("origin").is_some_and(|origin| origin.starts_with("https://"))
        || public_url.is_some_and(is_public);
    if is_secure { https } else { format!("http://{host}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_added_is_believed() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lines, client) in [
            ("192.0.2.1", &["198.51.100.1"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["198.51.100.1, 192.0.2.1:4711", "10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["forged,[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["192.0.2.1, unknown"], "10.0.0.1"),
        ] {
            let headers = lines.iter().map(|line| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap()));
            let headers = HeaderMap::from_iter::<Vec<(hyper::header::HeaderName, _)>>(headers.collect());
            assert_eq!(client_address(peer.parse().unwrap(), &headers, &trusted).to_string(), client);
        }
    }
}
