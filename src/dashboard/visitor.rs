//! Whoever has sent a request, signed in or not: their language, their zone, their fields and their cookies.

use std::borrow::Borrow;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::header::{COOKIE, REFERER, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri};
use cookie::{Cookie, SameSite};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use strum::IntoEnumIterator;
use synapsea_core::address::DomainName;

use super::language::{Language, Phrase};
use super::problem::{Problem, Result};
use super::{ROOT, assets};
use crate::keyring::random_text;
use crate::net::proxy;
use crate::service::Service;
use crate::stop_list::Separator;

pub const SESSION_COOKIE: &str = "synapsea_session";
pub const LANGUAGE_COOKIE: &str = "synapsea_language";
pub const THEME_COOKIE: &str = "synapsea_theme";
/// The IANA name of the browser's time zone. The script sets it.
const ZONE_COOKIE: &str = "synapsea_zone";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Theme {
    System,
    Light,
    Dark,
}

#[derive(Clone)]
pub struct Visitor {
    pub service: Arc<Service>,
    pub language: Language,
    pub theme: Theme,
    pub zone: TimeZone,
    pub address: IpAddr,
    /// The scheme and host by which the browser knows us.
    pub origin: String,
    pub uri: Uri,
    pub referrer: Option<Uri>,
    /// From the session cookie. Before signing in it is just a random value that forms are tied to.
    pub token: String,
    pub is_new: bool,
    /// The page's script asked, and not the browser itself.
    pub is_script: bool,
    /// From the path, and then from the query or the form. The first of a name counts.
    pub fields: Vec<(String, String)>,
}

impl Visitor {
    pub fn new(service: Arc<Service>, request: &Parts) -> Self {
        let cookies = cookies_in(&request.headers);
        let cookie = |name| cookies.iter().find(|cookie| cookie.name() == name).map(Cookie::value);
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>().map_or([0; 4].into(), |peer| peer.ip());
        let token = cookie(SESSION_COOKIE).filter(|token| !token.is_empty());
        let chosen_language = cookie(LANGUAGE_COOKIE).and_then(|code| code.parse().ok());
        Self {
            language: chosen_language.unwrap_or_else(|| Language::preferred(&request.headers)),
            theme: cookie(THEME_COOKIE).and_then(|name| name.parse().ok()).unwrap_or(Theme::System),
            zone: cookie(ZONE_COOKIE).and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC),
            address: proxy::client_address(peer, &request.headers, &service.config.trusted_proxies),
            origin: proxy::origin(request, service.config.public_url.as_deref()),
            uri: request.uri.clone(),
            referrer: request.headers.get(REFERER).and_then(|url| Uri::try_from(url.as_bytes()).ok()),
            is_new: token.is_none(),
            token: token.map_or_else(random_text, str::to_owned),
            is_script: request.headers.contains_key("x-requested-with"),
            fields: Vec::new(),
            service,
        }
    }

    /// What a form must carry to prove that it came from our own page in this browser.
    pub fn csrf(&self) -> String {
        self.derived(&format!("form of {}", self.token))
    }

    pub fn derived(&self, purpose: &str) -> String {
        derived(&self.service, purpose)
    }

    pub fn set_cookie(&self, name: &str, value: impl Display, lasts: Duration) -> (HeaderName, String) {
        let cookie = Cookie::build((name, value.to_string()))
            .path(ROOT)
            .max_age(lasts.try_into().unwrap_or_default())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.origin.starts_with("https:"));
        (SET_COOKIE, cookie.to_string())
    }

    /// As it was typed; empty if it is not there.
    pub fn raw_field(&self, name: &str) -> &str {
        self.fields.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn field(&self, name: &str) -> &str {
        self.raw_field(name).trim()
    }

    /// `None` if the field is empty.
    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let text = Some(self.field(name)).filter(|text| !text.is_empty());
        text.map(str::parse)
            .transpose()
            .map_err(|_| Problem::invalid("problem-invalid").in_field(name).quoting(self.field(name)))
    }

    /// A part of the path.
    pub fn id<T: FromStr>(&self, name: &str) -> Result<T> {
        self.field(name).parse().map_err(|_| Problem::NOT_FOUND)
    }

    /// The page that a field names, if it is one of ours.
    pub fn page_in(&self, name: &str) -> &str {
        let is_ours = |path: &&str| path.starts_with(ROOT) && path.bytes().all(|byte| byte.is_ascii_graphic());
        Some(self.field(name)).filter(is_ours).unwrap_or(ROOT)
    }

    pub fn now(&self) -> Timestamp {
        self.service.clock.now()
    }

    pub fn is_dev(&self) -> bool {
        self.service.config.storage.dev
    }

    pub fn t(&self, key: &'static str) -> Phrase {
        self.language.phrase(key)
    }

    pub fn word(&self, family: &str, value: impl Display) -> Phrase {
        self.language.word(family, value)
    }

    pub fn number(&self, count: impl Borrow<i64>) -> String {
        self.language.number(*count.borrow())
    }

    pub fn percent(&self, part: impl Borrow<i64>, whole: impl Borrow<i64>) -> String {
        self.language.percent(*part.borrow(), *whole.borrow())
    }

    pub fn size(&self, bytes: impl Borrow<usize>) -> Phrase {
        self.t("kilobytes").count(bytes.borrow().div_ceil(1024) as i64)
    }

    /// With each domain in it spelled in its own letters.
    pub fn unicode(&self, text: &str) -> String {
        let is_in_a_name = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        let spell = |piece: &str| {
            let name = piece.trim_end_matches(|letter| !is_in_a_name(letter));
            match DomainName::parse(name) {
                Ok(domain) if name.contains("xn--") && !piece.ends_with('@') => {
                    domain.to_unicode() + &piece[name.len()..]
                }
                _ => piece.to_owned(),
            }
        };
        if text.contains("xn--") {
            text.split_inclusive(|letter| !is_in_a_name(letter)).map(spell).collect()
        } else {
            text.to_owned()
        }
    }

    /// What a spreadsheet in the visitor's language expects.
    pub fn separator(&self) -> Separator {
        if self.language == Language::Russian { Separator::Semicolon } else { Separator::Comma }
    }

    pub fn asset(&self, name: &str) -> String {
        assets::url(name)
    }

    pub fn languages(&self) -> impl Iterator<Item = Language> {
        Language::iter()
    }

    pub fn themes(&self) -> impl Iterator<Item = Theme> {
        Theme::iter()
    }
}

/// A value that only this installation can make.
pub fn derived(service: &Service, purpose: &str) -> String {
    data_encoding::BASE32_DNSSEC.encode(&service.store.keyring.derive(&format!("dashboard {purpose}"))[..20])
}

fn cookies_in(headers: &HeaderMap) -> Vec<Cookie<'_>> {
    // Other applications on this host may have set cookies that are not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().collect()
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        request.extensions.remove().ok_or(Problem::NOT_FOUND)
    }
}
