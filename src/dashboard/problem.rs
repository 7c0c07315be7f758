//! Why a page cannot be shown or a form was refused. The guard puts it into the visitor's language.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use synapsea_core::import::ImportError;

use super::language::Language;
use crate::accounts::sign_in::SignInError;
use crate::error::Error;
use crate::message::Invalid;
use crate::message::template::Fault;
use crate::stop_list::SIMULATED;
use crate::store;
use crate::templates::NOTHING_TO_PUBLISH;
use crate::webhooks::endpoints::HEADERS_ANEW;

pub type Result<T = Response> = std::result::Result<T, Problem>;

#[derive(Debug, Clone)]
pub struct Problem {
    pub status: StatusCode,
    /// The phrase that says what is wrong and what to do.
    pub key: &'static str,
    /// The name of the form's field that is at fault.
    pub field: Option<String>,
    detail: Option<Detail>,
    /// For the phrase.
    name: Option<String>,
    /// It has phrases of its own.
    fault: Option<Box<Fault>>,
}

#[derive(Debug, Clone)]
enum Detail {
    /// What the visitor has typed.
    Quoted(String),
    /// An operation's own words. They only add to the phrase, and other languages do without them.
    English(String),
}

impl Problem {
    pub const NOT_FOUND: Self = Self::new(StatusCode::NOT_FOUND, "problem-not-found");
    pub const SIGNED_OUT: Self = Self::new(StatusCode::UNAUTHORIZED, "problem-signed-out");

    pub const OVERTAKEN: Self = Self::new(StatusCode::CONFLICT, "problem-overtaken");

    pub const fn new(status: StatusCode, key: &'static str) -> Self {
        Self { status, key, field: None, detail: None, name: None, fault: None }
    }

    pub const fn invalid(key: &'static str) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, key)
    }

    pub fn about(self, name: impl ToString) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    pub fn words(&self, language: Language) -> String {
        let Some(fault) = &self.fault else {
            return language.phrase(self.key).with("name", self.name.as_deref().unwrap_or_default()).to_string();
        };
        let cause = language.word("fault", fault.cause).with("name", &fault.name);
        let partial = fault.partial.as_ref().map(|alias| format!("{alias}, ")).unwrap_or_default();
        fault.place.map_or_else(|| cause.to_string(), |place| format!("{partial}{}: {cause}", language.place(place)))
    }

    pub fn detail(&self, language: Language) -> Option<&str> {
        match self.detail.as_ref()? {
            Detail::English(_) if language != Language::English => None,
            Detail::Quoted(text) | Detail::English(text) => Some(text),
        }
    }

    pub fn because(self, words: impl ToString) -> Self {
        Self { detail: Some(Detail::English(words.to_string().replace('`', ""))), ..self }
    }

    pub fn quoting(self, typed: &str) -> Self {
        Self { detail: Some(Detail::Quoted(typed.to_owned())), ..self }
    }

    pub fn in_field(self, name: &str) -> Self {
        Self { field: Some(name.to_owned()), ..self }
    }

    /// The form marks the field, so its name in the API is left out.
    pub fn of_invalid(key: &'static str, Invalid { field, problem, .. }: Invalid) -> Self {
        Self::invalid(key).in_field(if field == "endpoint" { "url" } else { &field }).because(format!("It {problem}"))
    }
}

impl From<ImportError> for Problem {
    fn from(error: ImportError) -> Self {
        let (key, field, name) = match error {
            ImportError::AmbiguousColumn(columns) => ("problem-which-column", "column", columns.join(", ")),
            ImportError::NoSuchColumn { columns, .. } => ("problem-no-such-column", "column", columns.join(", ")),
            ImportError::SeveralSheets(sheets) => ("problem-which-sheet", "sheet", sheets.join(", ")),
            ImportError::NoSuchSheet { sheets, .. } => ("problem-no-such-sheet", "sheet", sheets.join(", ")),
            ImportError::RowTooLong { line } => ("problem-long-row", "file", line.to_string()),
            ImportError::UnreadableWorkbook(_) | ImportError::WorkbookTooLarge { .. } => {
                ("problem-workbook", "file", String::new())
            }
            _ => ("problem-no-addresses", "file", String::new()),
        };
        Self::invalid(key).in_field(field).about(name)
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let key = match invalid.field.as_str() {
            "endpoint" => "problem-endpoint",
            "events" => return Self::invalid("problem-events"),
            "email" if invalid.problem == SIMULATED => return Self::invalid("problem-simulator-address"),
            "headers" if invalid.problem == HEADERS_ANEW => return Self::invalid("problem-headers-anew"),
            "headers" => "problem-headers",
            "max_concurrency" | "rate_limit" => "problem-limits",
            "domain_id" => return Self::invalid("problem-key-domain"),
            "allowed_recipients" => "problem-allowed-recipients",
            field if field.starts_with("pause_above") => return Self::invalid("problem-percent"),
            "alias" => return Self::invalid("problem-alias"),
            "from" | "reply_to" => "problem-address",
            "html" if invalid.problem == NOTHING_TO_PUBLISH => return Self::invalid("problem-empty-template"),
            "since" => return Self::invalid("problem-period"),
            "file" => "problem-file",
            "name" => "problem-domain",
            "custom_return_path" | "tracking_subdomain" => "problem-subdomain",
            _ => "problem-invalid",
        };
        Self::of_invalid(key, invalid)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::Template(fault) => Self { fault: Some(Box::new(fault)), ..Self::invalid("problem-invalid") },
            Error::Import(error) => error.into(),
            Error::Overtaken => Self::OVERTAKEN,
            Error::AliasTaken => Self::invalid("problem-alias-taken"),
            Error::IncludedBy(name) => Self::new(StatusCode::CONFLICT, "problem-included").about(name),
            Error::NotFound(_) | Error::NoSuchRoute => Self::NOT_FOUND,
            Error::Purged => Self::new(StatusCode::GONE, "problem-purged"),
            Error::Forbidden => Self::new(StatusCode::FORBIDDEN, "problem-forbidden"),
            Error::NameTaken => Self::invalid("problem-name-taken"),
            Error::OverDailyLimit { .. } => Self::new(StatusCode::TOO_MANY_REQUESTS, "problem-daily-limit"),
            Error::Unavailable => Self::new(StatusCode::SERVICE_UNAVAILABLE, "problem-unavailable"),
            conflict => Self::new(StatusCode::CONFLICT, "problem-conflict").because(conflict),
        }
    }
}

impl From<SignInError> for Problem {
    fn from(error: SignInError) -> Self {
        match error {
            SignInError::Busy => Self::new(StatusCode::TOO_MANY_REQUESTS, "problem-busy"),
            SignInError::TooManyGuesses => Self::new(StatusCode::TOO_MANY_REQUESTS, "problem-throttled"),
            SignInError::WrongCredentials => Self::invalid("problem-credentials"),
            SignInError::PasswordLength => Self::invalid("problem-password-length"),
            SignInError::LinkGone => Self::new(StatusCode::GONE, "problem-link-gone"),
            SignInError::Other(error) => error.into(),
        }
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
