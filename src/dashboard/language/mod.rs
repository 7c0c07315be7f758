//! The dashboard's languages: their phrases, plurals and numbers. A language is parsed when it is first needed.

#[cfg(test)]
mod tests;

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::sync::OnceLock;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource, FluentValue};
use serde::Serialize;

pub use crate::language::Language;
use crate::message::template::Place;

type Bundle = FluentBundle<FluentResource>;

macro_rules! phrases {
    ($code:literal) => {
        concat!(
            include_str!(concat!("../../../locales/", $code, "/general.ftl")),
            include_str!(concat!("../../../locales/", $code, "/mail.ftl")),
            include_str!(concat!("../../../locales/", $code, "/webhooks.ftl")),
            include_str!(concat!("../../../locales/", $code, "/routes.ftl")),
            include_str!(concat!("../../../locales/", $code, "/projects.ftl")),
            include_str!(concat!("../../../locales/", $code, "/templates.ftl")),
        )
    };
}

impl Language {
    /// Its name for itself.
    pub fn name(self) -> &'static str {
        match self {
            Self::English => "English",
            Self::Russian => "Русский",
        }
    }

    fn source(self) -> &'static str {
        match self {
            Self::English => phrases!("en"),
            Self::Russian => phrases!("ru"),
        }
    }

    fn bundle(self) -> &'static Bundle {
        static BUNDLES: [OnceLock<Bundle>; 2] = [const { OnceLock::new() }; 2];
        BUNDLES[self as usize].get_or_init(|| {
            let mut bundle = Bundle::new_concurrent(self.to_string().parse().into_iter().collect());
            bundle.set_use_isolating(false);
            bundle.set_formatter(Some(match self {
                Self::English => |value, _| Self::English.spell(value),
                Self::Russian => |value, _| Self::Russian.spell(value),
            }));
            let phrases = FluentResource::try_new(self.source().to_owned());
            bundle.add_resource_overriding(phrases.unwrap_or_else(|(readable, _)| readable));
            bundle
        })
    }

    fn spell(self, value: &FluentValue) -> Option<String> {
        let FluentValue::Number(number) = value else { return None };
        Some(self.number(number.value as i64))
    }

    pub fn phrase(self, key: impl Into<Cow<'static, str>>) -> Phrase {
        Phrase { language: self, key: key.into(), arguments: FluentArgs::new() }
    }

    /// The phrase for one value of a family, such as `status-bounced`.
    pub fn word(self, family: &str, value: impl fmt::Display) -> Phrase {
        self.phrase(format!("{family}-{value}"))
    }

    /// The phrase for a value that serializes as its `cause` and the variables of that. A plain text stays as it is.
    pub fn explain(self, family: &str, value: &impl Serialize) -> String {
        let json = serde_json::to_value(value).unwrap_or_default();
        let Some((cause, fields)) = json["cause"].as_str().zip(json.as_object()) else {
            return json.as_str().unwrap_or_default().to_owned();
        };
        let mut phrase = self.word(family, cause);
        for (name, value) in fields {
            phrase.arguments.set(name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        phrase.to_string()
    }

    /// In a template.
    pub fn place(self, place: Place) -> Phrase {
        self.word("place", place.part).with("line", place.line).with("column", place.column)
    }

    /// A count, with its thousands set apart.
    pub fn number(self, count: i64) -> String {
        let mut digits = count.max(0).to_string();
        for end in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
            digits.insert(end, if self == Self::English { ',' } else { '\u{a0}' });
        }
        digits
    }

    /// It is 0% or 100% only when it is exactly that, and a dash when there is no whole.
    pub fn percent(self, part: i64, whole: i64) -> String {
        let share = 100.0 * part as f64 / whole as f64;
        let digits = match share {
            _ if whole <= 0 => return "—".to_owned(),
            _ if part <= 0 => "0".to_owned(),
            _ if part >= whole => "100".to_owned(),
            ..1.0 => format!("{:.2}", share.max(0.01)),
            _ => format!("{:.1}", share.min(99.9)),
        };
        match self {
            Self::English => format!("{digits}%"),
            Self::Russian => format!("{}\u{a0}%", digits.replace('.', ",")),
        }
    }
}

/// A phrase with its arguments. One that is missing shows as `⟦key⟧`.
pub struct Phrase {
    language: Language,
    key: Cow<'static, str>,
    arguments: FluentArgs<'static>,
}

impl Phrase {
    pub fn with(mut self, name: &'static str, text: impl fmt::Display) -> Self {
        self.arguments.set(name, text.to_string());
        self
    }

    /// Sets `$count`, which chooses the plural.
    pub fn count(mut self, count: impl Borrow<i64>) -> Self {
        self.arguments.set("count", *count.borrow());
        self
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bundle, mut errors) = (self.language.bundle(), Vec::new());
        let pattern = bundle.get_message(&self.key).and_then(|message| message.value());
        match pattern.map(|pattern| bundle.format_pattern(pattern, Some(&self.arguments), &mut errors)) {
            Some(text) if errors.is_empty() => f.write_str(&text),
            _ => write!(f, "⟦{}⟧", self.key),
        }
    }
}
