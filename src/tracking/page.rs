//! The small pages that readers of mail see, in English or Russian. They load nothing and run no script.

use axum::http::header::{CONTENT_SECURITY_POLICY, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use synapsea_core::token::Unsubscribe;

use crate::language::Language::{self, English, Russian};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
const STYLE: &str = ":root{color-scheme:light dark;font:1.0625rem/1.5 system-ui,sans-serif}\
    main{max-width:28rem;margin:18vh auto;padding:0 1rem;overflow-wrap:anywhere}h1{font-size:1.5rem}\
    button{font:inherit;padding:.6rem 1.4rem;border:0;border-radius:.4rem;color:#fff;background:#1d4ed8;cursor:pointer}";

#[derive(Clone, Copy)]
pub enum ReaderPage<'a> {
    Question(&'a Unsubscribe),
    Unsubscribed(&'a Unsubscribe),
    TryAgain,
    BrokenLink,
}

impl ReaderPage<'_> {
    pub fn render(self, headers: &HeaderMap) -> Response {
        let language = Language::preferred(headers);
        let (title, text) = self.words(language);
        let text = htmlize::escape_text(text);
        let sender = match self {
            Self::Question(request) | Self::Unsubscribed(request) => request.sender.as_deref(),
            Self::TryAgain | Self::BrokenLink => None,
        };
        let sender = sender.map(|name| format!("<p><b>{}</b></p>", htmlize::escape_text(name))).unwrap_or_default();
        let form = match (self, language) {
            (Self::Question(_) | Self::TryAgain, English) => form("Unsubscribe"),
            (Self::Question(_) | Self::TryAgain, Russian) => form("Отписаться"),
            _ => String::new(),
        };
        let html = format!(
            "<!doctype html><html lang=\"{language}\"><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\
             <title>{title}</title><style>{STYLE}</style><main>{sender}<h1>{title}</h1><p>{text}</p>{form}</main></html>"
        );
        let (status, retry_after) = match self {
            Self::Question(_) | Self::Unsubscribed(_) => (StatusCode::OK, None),
            Self::TryAgain => (StatusCode::SERVICE_UNAVAILABLE, Some([(RETRY_AFTER, "60")])),
            Self::BrokenLink => (StatusCode::NOT_FOUND, None),
        };
        (status, retry_after, [(CONTENT_SECURITY_POLICY, POLICY)], Html(html)).into_response()
    }

    /// The title, and plain text.
    fn words(self, language: Language) -> (&'static str, String) {
        match (self, language) {
            (Self::Question(Unsubscribe { address, list, .. }), English) => (
                "Unsubscribe?",
                format!(
                    "{address} will get no more mail from the list “{list}”. Receipts and login codes will still arrive."
                ),
            ),
            (Self::Question(Unsubscribe { address, list, .. }), Russian) => (
                "Отписаться от рассылки?",
                format!(
                    "Рассылка «{list}» перестанет приходить на {address}. Чеки и коды для входа будут приходить, как раньше."
                ),
            ),
            (Self::Unsubscribed(Unsubscribe { address, list, .. }), English) => {
                ("You are unsubscribed", format!("{address} will get no more mail from the list “{list}”."))
            }
            (Self::Unsubscribed(Unsubscribe { address, list, .. }), Russian) => {
                ("Вы отписались", format!("Рассылка «{list}» больше не будет приходить на {address}."))
            }
            (Self::TryAgain, English) => {
                ("That did not work", "You are still subscribed. Try again in a minute.".into())
            }
            (Self::TryAgain, Russian) => ("Не получилось", "Подписка пока действует. Попробуйте через минуту.".into()),
            (Self::BrokenLink, English) => {
                ("This link is broken", "Part of it may have been lost in copying. Open it from the email.".into())
            }
            (Self::BrokenLink, Russian) => {
                ("Ссылка повреждена", "Возможно, она скопирована не целиком. Откройте её прямо из письма.".into())
            }
        }
    }
}

/// With no `action` it posts to the page's own URL, whatever path a proxy has put before it.
fn form(label: &str) -> String {
    format!(r#"<form method="post"><button name="List-Unsubscribe" value="One-Click">{label}</button></form>"#)
}
