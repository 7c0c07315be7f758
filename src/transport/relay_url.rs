//! Where a relay is, and how to log in there.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

const ESCAPED_IN_A_USER: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    Implicit,
    /// Verified wherever it is offered, and demanded off loopback.
    StartTls,
    /// For a local Postfix with the self-signed certificate of its package.
    Off,
}

/// `smtp://user:password@host:587` or `smtps://…`. It never shows its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Relay {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Encryption,
    pub(super) login: Option<(String, String)>,
}

/// The messages never quote the URL, which may hold a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RelayUrlError {
    #[error("expected smtp://user:password@host:587 or smtps://user:password@host:465")]
    Shape,
    #[error("the user name needs a password after a colon, and both must be UTF-8")]
    Login,
    #[error("the only option is ?tls=off, for an smtp:// relay on loopback")]
    Option,
}

impl Relay {
    /// In lower case.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn user(&self) -> Option<&str> {
        self.login.as_ref().map(|(user, _)| user.as_str())
    }

    /// The whole URL but for the password.
    pub fn without_password(&self) -> String {
        let user = self.user().map(|user| format!("{}@", utf8_percent_encode(user, ESCAPED_IN_A_USER)));
        let option = if self.tls == Encryption::Off { "?tls=off" } else { "" };
        self.to_string().replacen("://", &format!("://{}", user.unwrap_or_default()), 1) + option
    }
}

impl FromStr for Relay {
    type Err = RelayUrlError;

    fn from_str(text: &str) -> Result<Self, RelayUrlError> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(RelayUrlError::Shape)?;
        // Split by hand, so that a password pasted with its `@`, `/` or `#` unescaped still works.
        let (login, server) = rest.rsplit_once('@').map_or((None, rest), |(login, server)| (Some(login), server));
        let url = Url::parse(&format!("{scheme}://{server}")).map_err(|_| RelayUrlError::Shape)?;
        let host = match Host::parse(url.host_str().unwrap_or_default()) {
            Ok(Host::Ipv6(ip)) => ip.to_string(),
            Ok(host) => host.to_string(),
            Err(_) => return Err(RelayUrlError::Shape),
        };
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let (tls, default_port) = match (url.scheme(), url.path(), url.query()) {
            ("smtps", "" | "/", None) => (Encryption::Implicit, 465),
            ("smtp", "" | "/", None) => (Encryption::StartTls, if login.is_some() { 587 } else { 25 }),
            ("smtp", "" | "/", Some("tls=off")) if is_local => (Encryption::Off, 25),
            ("smtp" | "smtps", "" | "/", Some(_)) => return Err(RelayUrlError::Option),
            _ => return Err(RelayUrlError::Shape),
        };
        let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
        let login = login.map(|login| {
            let pair = login.split_once(':').and_then(|(user, password)| decode(user).zip(decode(password)));
            pair.ok_or(RelayUrlError::Login)
        });
        Ok(Self { host, port: url.port().unwrap_or(default_port), tls, login: login.transpose()? })
    }
}

impl fmt::Display for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        let scheme = if self.tls == Encryption::Implicit { "smtps" } else { "smtp" };
        if host.contains(':') { write!(f, "{scheme}://[{host}]:{port}") } else { write!(f, "{scheme}://{host}:{port}") }
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_read_escaped_or_bare_and_never_shown() {
        for url in ["smtp://me%40a.test:p%40ss%3Aw%2Frd@Relay.test", "smtp://me@a.test:p@ss:w/rd@relay.test:587/"] {
            let relay: Relay = url.parse().unwrap();
            assert_eq!(relay.login, Some(("me@a.test".into(), "p@ss:w/rd".into())));
            assert_eq!(format!("{relay} {relay:?}"), "smtp://relay.test:587 smtp://relay.test:587");
            assert_eq!(relay.without_password(), "smtp://me%40a.test@relay.test:587");
        }
        assert_eq!("smtps://[::1]".parse::<Relay>().unwrap().to_string(), "smtps://[::1]:465");
        for (url, error) in [
            ("relay.test:25", RelayUrlError::Shape),
            ("http://relay.test", RelayUrlError::Shape),
            ("smtp://", RelayUrlError::Shape),
            ("smtp://me@relay.test", RelayUrlError::Login),
            ("smtp://relay.test?tls=off", RelayUrlError::Option),
        ] {
            assert_eq!(url.parse::<Relay>(), Err(error), "{url}");
        }
    }
}
