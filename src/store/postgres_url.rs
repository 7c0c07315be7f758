//! `DATABASE_URL` as the driver takes it: one URL for each host, with TLS verified unless the URL says otherwise.

use std::net::IpAddr;
use std::path::Path;

use anyhow::Context;
use sqlx::postgres::PgConnectOptions;
use url::Url;

const MODE: [&str; 2] = ["sslmode", "ssl-mode"];
const ROOTS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

/// No error quotes the URL, which may hold a password.
pub(super) fn for_each_host(url: &str, extra_ca: Option<&Path>) -> anyhow::Result<Vec<String>> {
    let (scheme, rest) = url.split_once("://").context("SYNAPSEA_DATABASE_URL is not a URL")?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let urls = hosts.split(',').map(|host| secured(&format!("{scheme}://{login}{host}{tail}"), extra_ca));
    urls.collect::<anyhow::Result<_>>().context("cannot read SYNAPSEA_DATABASE_URL")
}

fn secured(url: &str, extra_ca: Option<&Path>) -> anyhow::Result<String> {
    let mut url: Url = url.parse()?;
    // A node always looks for the primary, and the driver would warn of this name.
    let given: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "target_session_attrs").collect();
    let has = |names: &[&str]| given.iter().any(|(name, _)| names.contains(&name.as_str()));
    url.query_pairs_mut().clear().extend_pairs(&given);
    if !has(&MODE) && !is_local(&url.as_str().parse()?) {
        url.query_pairs_mut().append_pair("sslmode", "verify-full");
    }
    if let Some(file) = extra_ca.filter(|_| !has(&ROOTS)) {
        url.query_pairs_mut().append_pair("sslrootcert", &file.to_string_lossy());
    }
    Ok(url.into())
}

fn is_local(options: &PgConnectOptions) -> bool {
    let host = options.get_host();
    let is_socket = options.get_socket().is_some() || host.starts_with('/');
    let is_loopback = host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    is_socket || is_loopback || host.eq_ignore_ascii_case("localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_verified(url: &str) -> bool {
        for_each_host(url, None).unwrap()[0].ends_with("sslmode=verify-full")
    }

    #[test]
    fn only_loopback_a_socket_or_the_url_itself_spares_the_check() {
        for host in ["db.test", "10.0.0.5:5432", "[fd00::1]", "localhost.db.test", "localhost/db?host=db.test"] {
            assert!(is_verified(&format!("postgres://me:sslmode=disable@{host}")), "{host}");
        }
        for host in ["localhost", "127.0.0.2:5433", "[::1]", "%2Frun%2Fpostgresql", "db.test/db?sslmode=require"] {
            assert!(!is_verified(&format!("postgres://me@{host}")), "{host}");
        }
        assert!(!is_verified("postgres:///db?host=/run/postgresql"));
    }

    #[test]
    fn each_host_gets_a_url_with_the_extra_roots() {
        let url = "postgres://me:a,b@one.test:6432,two.test/db?target_session_attrs=read-write";
        let query = "sslmode=verify-full&sslrootcert=%2Fca.pem";
        assert_eq!(
            for_each_host(url, Some(Path::new("/ca.pem"))).unwrap(),
            ["one.test:6432", "two.test"].map(|host| format!("postgres://me:a,b@{host}/db?{query}"))
        );
        let own = for_each_host("postgres://one.test/db?sslrootcert=own.pem", Some(Path::new("/ca.pem"))).unwrap();
        assert!(!own[0].contains("ca.pem"));
    }
}
