//! The languages of the dashboard and of the pages that readers of mail see.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT_LANGUAGE;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString)]
pub enum Language {
    #[strum(serialize = "en")]
    English,
    #[strum(serialize = "ru")]
    Russian,
}

impl Language {
    /// The one that a browser likes best (RFC 9110 §12.5.4), or else English.
    pub fn preferred(headers: &HeaderMap) -> Self {
        let header = headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let wanted = accept_language::parse_with_quality(header).into_iter().filter(|(_, quality)| *quality > 0.0);
        let mut known = wanted.filter_map(|(tag, _)| tag.split('-').next()?.to_ascii_lowercase().parse().ok());
        known.next().unwrap_or(Self::English)
    }
}
