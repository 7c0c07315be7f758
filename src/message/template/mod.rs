//! Templates, in Handlebars. A value is only ever written out: it is never read as a template or as a placeholder.

mod compile;
mod fault;
pub mod limits;
mod render;
mod scope;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::compile::Compiler;
pub use self::fault::{Cause, Fault, Part, Place};
use self::limits::MAX_SOURCE;
pub use self::render::Allowance;
use self::render::Renderer;
use self::tree::Node;
use super::unsubscribe_link::{IN_A_TEMPLATE, NAMES};

/// What a draft or a version holds. This is its stored form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    pub from: Option<String>,
    pub reply_to: Vec<String>,
    pub subject: Option<String>,
    pub html: String,
    pub text: Option<String>,
    pub variables: Vec<Variable>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    #[schema(example = "name")]
    pub key: String,
    #[serde(rename = "type")]
    pub kind: VariableType,
    /// Without it, every send must give the variable.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub fallback_value: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum VariableType {
    String,
    Number,
    Boolean,
    Object,
    List,
}

impl VariableType {
    /// Languages differ in what they make a string, so the plain types stand in for each other.
    fn takes(self, value: &Value) -> bool {
        match self {
            Self::String | Self::Number | Self::Boolean => !value.is_array() && !value.is_object(),
            // PHP writes an empty object as `[]`.
            Self::Object => value.is_object() || value.as_array().is_some_and(Vec::is_empty),
            Self::List => value.is_array(),
        }
    }
}

/// One template, without those that it includes.
#[derive(Debug)]
pub struct Compiled {
    pub from: Option<String>,
    pub reply_to: Vec<String>,
    pub partials: BTreeSet<String>,
    /// The variables that stand in the HTML without being escaped.
    pub unescaped: Vec<(String, Place)>,
    /// Of its source.
    pub size: usize,
    subject: Option<Vec<Node>>,
    html: Vec<Node>,
    text: Option<Vec<Node>>,
    variables: Vec<Variable>,
}

impl Compiled {
    pub fn new(content: &Content) -> Result<Self, Fault> {
        let Content { from, reply_to, subject, html, text, variables } = content;
        let texts = [from, subject, text].into_iter().flatten().chain(reply_to).chain([html]);
        let declared = serde_json::to_string(variables).map_or(0, |json| json.len());
        let size = texts.map(String::len).sum::<usize>() + declared;
        if size > MAX_SOURCE {
            return Err(Cause::TooLarge.of(""));
        }
        for Variable { key, kind, fallback_value } in variables {
            if NAMES.contains(&key.as_str()) {
                return Err(Cause::ReservedVariable.of(key));
            } else if !fallback_value.is_null() && !kind.takes(fallback_value) {
                return Err(Cause::WrongType.of(key));
            }
        }
        let mut compiler = Compiler::default();
        Ok(Self {
            from: from.clone(),
            reply_to: reply_to.clone(),
            size,
            subject: subject.as_ref().map(|source| compiler.compile(Part::Subject, source)).transpose()?,
            html: compiler.compile(Part::Html, html)?,
            text: text.as_ref().map(|source| compiler.compile(Part::Text, source)).transpose()?,
            variables: variables.clone(),
            partials: compiler.partials,
            unescaped: compiler.unescaped,
        })
    }
}

/// A template with all that it includes.
#[derive(Debug)]
pub struct Assembled {
    pub main: Compiled,
    pub partials: BTreeMap<String, Compiled>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Mail {
        has_list: bool,
        has_subject: bool,
    },
    /// The unsubscribe link is a made-up one. With `shows_missing`, a missing value is its name in brackets.
    Preview {
        shows_missing: bool,
    },
}

#[derive(Debug, PartialEq)]
pub struct Rendered {
    pub subject: Option<String>,
    pub html: String,
    pub text: Option<String>,
}

impl Assembled {
    pub fn size(&self) -> usize {
        self.main.size + self.partials.values().map(|partial| partial.size).sum::<usize>()
    }

    pub fn render(
        &self,
        values: Map<String, Value>,
        purpose: Purpose,
        allowance: &mut Allowance,
    ) -> Result<Rendered, Fault> {
        let shows_missing = purpose == Purpose::Preview { shows_missing: true };
        let values = Value::Object(self.completed(values, shows_missing)?);
        let unsubscribe_url = match purpose {
            Purpose::Mail { has_list, .. } => has_list.then_some(IN_A_TEMPLATE),
            Purpose::Preview { .. } => Some("https://simulator.test/unsubscribe"),
        };
        let mut render = |nodes: &[Node], is_html: bool| {
            let partial = |alias: &str| {
                let partial = self.partials.get(alias)?;
                Some(partial.text.as_deref().filter(|_| !is_html).unwrap_or(&partial.html))
            };
            let out = String::with_capacity(if is_html { self.main.size } else { 0 });
            Renderer { partial: &partial, is_html, unsubscribe_url, shows_missing, allowance, out }
                .render(nodes, &values)
        };
        let subject =
            self.main.subject.as_ref().filter(|_| !matches!(purpose, Purpose::Mail { has_subject: true, .. }));
        let subject = subject.map(|nodes| render(nodes, false)).transpose()?;
        Ok(Rendered {
            // A value with a line break starts no header.
            subject: subject.map(|subject| subject.replace("\r\n", " ").replace(char::is_control, " ")),
            html: render(&self.main.html, true)?,
            text: self.main.text.as_ref().map(|nodes| render(nodes, false)).transpose()?,
        })
    }

    /// Adds the fallbacks: the template's own, and then those of its partials.
    fn completed(&self, mut values: Map<String, Value>, may_lack_some: bool) -> Result<Map<String, Value>, Fault> {
        if let Some(name) = NAMES.into_iter().find(|&name| values.contains_key(name)) {
            return Err(Cause::ReservedVariable.of(name));
        }
        let of_partials = self.partials.values().flat_map(|partial| &partial.variables);
        for Variable { key, fallback_value, .. } in self.main.variables.iter().chain(of_partials) {
            if !fallback_value.is_null() && values.get(key).is_none_or(Value::is_null) {
                values.insert(key.clone(), fallback_value.clone());
            }
        }
        for Variable { key, kind, .. } in &self.main.variables {
            match values.get(key).filter(|value| !value.is_null()) {
                None if !may_lack_some => return Err(Cause::MissingVariable.of(key)),
                Some(value) if !kind.takes(value) => return Err(Cause::WrongType.of(key)),
                _ => {}
            }
        }
        Ok(values)
    }
}
