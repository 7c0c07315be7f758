//! What is wrong with a template or with the values for it, and where.

use std::fmt;

use synapsea_core::text::quoted;

use super::limits::{MAX_DEPTH, MAX_OUTPUT, MAX_PARTIALS, MAX_SOURCE, MAX_STEPS, MAX_TAGS};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Subject,
    Html,
    Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub part: Part,
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Syntax,
    WrongClosingTag,
    Unsupported,
    TooLarge,
    TooComplex,
    TooDeep,
    NoSuchPartial,
    TooManyPartials,
    IncludesItself,
    MissingVariable,
    ReservedVariable,
    WrongType,
    NeedsList,
    TooMuchWork,
    TooMuchOutput,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub cause: Cause,
    /// The variable, the block or the partial that it is about.
    pub name: String,
    pub place: Option<Place>,
    /// The alias of the partial that the place is in.
    pub partial: Option<String>,
}

impl Cause {
    pub fn of(self, name: &str) -> Fault {
        Fault { cause: self, name: name[..name.floor_char_boundary(100)].to_owned(), place: None, partial: None }
    }

    pub(super) fn at(self, place: Place, name: &str) -> Fault {
        Fault { place: Some(place), ..self.of(name) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { part, line, column }) = self.place {
            let partial = self.partial.as_ref().map(|alias| format!(" of the partial {alias}")).unwrap_or_default();
            write!(f, "`{part}`{partial}, line {line}, column {column}: ")?;
        }
        let name = quoted(&self.name);
        match self.cause {
            Cause::Syntax => write!(f, "this is not valid Handlebars; look for a tag or a block that is not closed"),
            Cause::WrongClosingTag => write!(f, "this closes another block than {name}, which is open"),
            Cause::Unsupported => write!(f, "{name} is not known, or is given other arguments than it takes"),
            Cause::TooLarge => {
                write!(f, "a template may take {} KB; host its images, or split it into partials", MAX_SOURCE >> 10)
            }
            Cause::TooComplex => write!(f, "the template is too intricate to read; it may have {MAX_TAGS} tags"),
            Cause::TooDeep => write!(f, "blocks and partials may be nested {MAX_DEPTH} deep"),
            Cause::NoSuchPartial => write!(f, "no published template has the alias {name}"),
            Cause::TooManyPartials => {
                write!(f, "a template may include {MAX_PARTIALS} others, with those that they include")
            }
            Cause::IncludesItself => write!(f, "the template {name} would include itself"),
            Cause::MissingVariable => write!(f, "the variable {name} is missing, and has no fallback"),
            Cause::ReservedVariable => write!(f, "the variable {name} is Synapsea's own, and cannot be given"),
            Cause::WrongType => write!(f, "the value of {name} is of another type than is needed"),
            Cause::NeedsList => write!(f, "{name} has a value only in mail with a `list`"),
            Cause::TooMuchWork => write!(f, "rendering takes over {MAX_STEPS} steps; look for loops within loops"),
            Cause::TooMuchOutput => write!(f, "a request may render {} MB", MAX_OUTPUT >> 20),
        }
    }
}

impl std::error::Error for Fault {}
