//! What a name stands for at one point of a template. Values are borrowed, so a lookup costs the same whatever their size.

use std::borrow::Cow;
use std::iter::successors;

use serde_json::Value;

use super::tree::{Path, Start};

/// One round of an `#each`.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub index: usize,
    /// Of an object's entry.
    pub key: Option<&'a str>,
    pub is_last: bool,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub context: &'a Value,
    /// A partial's, which count as fields of the context.
    pub arguments: &'a [(&'a str, Cow<'a, Value>)],
    /// The block's names for its context and its key.
    pub names: &'a [String],
    pub round: Option<Round<'a>>,
    pub parent: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn of(context: &'a Value) -> Self {
        Self { context, arguments: &[], names: &[], round: None, parent: None }
    }

    fn outwards(&'a self) -> impl Iterator<Item = &'a Self> {
        successors(Some(self), |scope| scope.parent)
    }

    pub fn find(&'a self, path: &Path) -> Option<Cow<'a, Value>> {
        let round = || self.outwards().filter_map(|scope| scope.round).nth(path.up);
        let scope = || self.outwards().nth(path.up);
        match path.start {
            Start::Index => Some(Cow::Owned(round()?.index.into())),
            Start::Key => Some(Cow::Owned(round()?.key())),
            Start::First => Some(Cow::Owned((round()?.index == 0).into())),
            Start::Last => Some(Cow::Owned(round()?.is_last.into())),
            Start::Root => descend(self.outwards().last()?.context, &path.segments),
            Start::This => scope()?.field(&path.segments),
            Start::Name => scope()?.named(&path.segments),
            Start::UnsubscribeUrl => None,
        }
    }

    fn named(&'a self, segments: &[String]) -> Option<Cow<'a, Value>> {
        let (name, rest) = segments.split_first()?;
        for scope in self.outwards() {
            match scope.names.iter().position(|own| own == name) {
                Some(0) => return descend(scope.context, rest),
                Some(_) => return Some(Cow::Owned(scope.round?.key())),
                None => {}
            }
        }
        self.field(segments)
    }

    fn field(&'a self, segments: &[String]) -> Option<Cow<'a, Value>> {
        match self.arguments.iter().find(|(name, _)| segments.first().is_some_and(|first| first == name)) {
            Some((_, value)) => descend(value, &segments[1..]),
            None => descend(self.context, segments),
        }
    }
}

impl Round<'_> {
    fn key(self) -> Value {
        self.key.map_or(self.index.into(), Value::from)
    }
}

fn descend<'a>(mut value: &'a Value, segments: &[String]) -> Option<Cow<'a, Value>> {
    for segment in segments {
        value = match value {
            Value::Array(items) if segment == "length" => return Some(Cow::Owned(items.len().into())),
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?)?,
            other => other.get(segment)?,
        };
    }
    Some(Cow::Borrowed(value))
}
