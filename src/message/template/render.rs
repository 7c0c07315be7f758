//! Rendering a tree. Every step and every byte is counted, which the library's own renderer cannot do.

use std::borrow::Cow;

use serde_json::Value;

use super::fault::{Cause, Fault, Place};
use super::limits::{MAX_DEPTH, MAX_OUTPUT, MAX_STEPS};
use super::scope::{Round, Scope};
use super::tree::{Block, BlockKind, Expression, Helper, Node, Partial, Start, Tag};
use crate::message::unsubscribe_link::MARK;

/// Reading this much of a name or a value counts as a step.
const BYTES_IN_A_STEP: usize = 64;

/// What one request may still spend.
pub struct Allowance {
    steps: usize,
    bytes: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { steps: MAX_STEPS, bytes: MAX_OUTPUT }
    }
}

/// What the including templates have put between their partials' tags, innermost first.
struct Enclosed<'a> {
    nodes: Option<&'a [Node]>,
    outer: Option<&'a Enclosed<'a>>,
    /// The partial that these nodes are a part of.
    alias: Option<&'a str>,
}

pub struct Renderer<'a> {
    pub partial: &'a dyn Fn(&str) -> Option<&'a [Node]>,
    pub is_html: bool,
    pub unsubscribe_url: Option<&'a str>,
    /// A missing value is shown as its name in brackets, and is no fault.
    pub shows_missing: bool,
    pub allowance: &'a mut Allowance,
    pub out: String,
}

/// Where in the tree the renderer is.
#[derive(Clone, Copy)]
struct Position<'a> {
    scope: &'a Scope<'a>,
    enclosed: Option<&'a Enclosed<'a>>,
    alias: Option<&'a str>,
    depth: usize,
}

impl Renderer<'_> {
    pub fn render(mut self, nodes: &[Node], values: &Value) -> Result<String, Fault> {
        self.nodes(nodes, Position { scope: &Scope::of(values), enclosed: None, alias: None, depth: 0 })?;
        Ok(self.out)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        self.allowance.steps = self.allowance.steps.checked_sub(steps).ok_or_else(|| Cause::TooMuchWork.of(""))?;
        Ok(())
    }

    fn write(&mut self, text: &str) -> Result<(), Fault> {
        self.allowance.bytes =
            self.allowance.bytes.checked_sub(text.len()).ok_or_else(|| Cause::TooMuchOutput.of(""))?;
        self.out.push_str(text);
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node], at: Position<'_>) -> Result<(), Fault> {
        if at.depth > MAX_DEPTH {
            return Err(Cause::TooDeep.of(""));
        }
        self.spend(1 + nodes.len())?;
        let inside = Position { depth: at.depth + 1, ..at };
        for node in nodes {
            match node {
                Node::Text(text) => self.write(text)?,
                Node::Tag(place, tag) => self.tag(tag, inside).map_err(|fault| placed(fault, *place, at.alias))?,
            }
        }
        Ok(())
    }

    fn tag(&mut self, tag: &Tag, at: Position<'_>) -> Result<(), Fault> {
        match tag {
            Tag::Value { expression, is_escaped } => self.value(expression, *is_escaped, at.scope),
            Tag::Block(block) => self.block(block, at),
            Tag::Partial(partial) => self.include(partial, at),
            Tag::PartialBlock => match at.enclosed {
                Some(&Enclosed { nodes: Some(nodes), outer, alias }) => {
                    self.nodes(nodes, Position { enclosed: outer, alias, ..at })
                }
                _ if self.shows_missing => self.write("[@partial-block]"),
                _ => Ok(()),
            },
        }
    }

    fn value(&mut self, expression: &Expression, is_escaped: bool, scope: &Scope<'_>) -> Result<(), Fault> {
        if matches!(expression, Expression::Path(path) if path.start == Start::UnsubscribeUrl) {
            return self.write(self.unsubscribe_url.ok_or_else(|| Cause::NeedsList.of(expression.name()))?);
        }
        let value = self.evaluate(expression, scope)?;
        let text = match value.as_deref() {
            None if self.shows_missing => Cow::Owned(format!("[{}]", expression.name())),
            None => return Err(Cause::MissingVariable.of(expression.name())),
            Some(Value::Null) => return Ok(()),
            // A value never passes for the unsubscribe link.
            Some(Value::String(text)) if text.contains(MARK) => Cow::Owned(text.replace(MARK, "\u{fffd}")),
            Some(Value::String(text)) => Cow::Borrowed(text.as_str()),
            Some(Value::Array(_) | Value::Object(_)) => return Err(Cause::WrongType.of(expression.name())),
            Some(number_or_truth) => Cow::Owned(number_or_truth.to_string()),
        };
        if self.is_html && is_escaped { self.write(&handlebars::html_escape(&text)) } else { self.write(&text) }
    }

    fn block(&mut self, block: &Block, at: Position<'_>) -> Result<(), Fault> {
        let subject = self.evaluate(&block.subject, at.scope)?;
        let otherwise = block.otherwise.as_deref().unwrap_or_default();
        match (block.kind, subject.as_deref()) {
            (BlockKind::If, subject) => self.nodes(if is_true(subject) { &block.body } else { otherwise }, at),
            (BlockKind::Unless, subject) => self.nodes(if is_true(subject) { otherwise } else { &block.body }, at),
            (_, None) if self.shows_missing => {
                self.within(block, &Value::Null, Some(Round { index: 0, key: None, is_last: true }), at)
            }
            (_, None) if block.otherwise.is_none() => Err(Cause::MissingVariable.of(block.subject.name())),
            (BlockKind::Each, Some(Value::Array(items))) if !items.is_empty() => {
                self.each(block, items.iter().map(|item| (None, item)), at)
            }
            (BlockKind::Each, Some(Value::Object(entries))) if !entries.is_empty() => {
                self.each(block, entries.iter().map(|(key, item)| (Some(key.as_str()), item)), at)
            }
            (BlockKind::Each, Some(Value::String(text))) if !text.is_empty() => {
                Err(Cause::WrongType.of(block.subject.name()))
            }
            (BlockKind::With, Some(context)) if is_true(Some(context)) => self.within(block, context, None, at),
            _ => self.nodes(otherwise, at),
        }
    }

    fn each<'v>(
        &mut self,
        block: &Block,
        items: impl ExactSizeIterator<Item = (Option<&'v str>, &'v Value)>,
        at: Position<'_>,
    ) -> Result<(), Fault> {
        let count = items.len();
        for (index, (key, item)) in items.enumerate() {
            self.within(block, item, Some(Round { index, key, is_last: index + 1 == count }), at)?;
        }
        Ok(())
    }

    fn within(
        &mut self,
        block: &Block,
        context: &Value,
        round: Option<Round<'_>>,
        at: Position<'_>,
    ) -> Result<(), Fault> {
        let scope = Scope { names: &block.names, round, parent: Some(at.scope), ..Scope::of(context) };
        self.nodes(&block.body, Position { scope: &scope, ..at })
    }

    fn include(&mut self, partial: &Partial, at: Position<'_>) -> Result<(), Fault> {
        self.spend(partial.alias.len() / BYTES_IN_A_STEP + at.scope.arguments.len())?;
        let nodes = (self.partial)(&partial.alias).ok_or_else(|| Cause::NoSuchPartial.of(&partial.alias))?;
        let mut arguments = Vec::new();
        for (name, expression) in &partial.arguments {
            arguments.extend(self.evaluate(expression, at.scope)?.map(|value| (name.as_str(), value)));
        }
        let context = match &partial.context {
            Some(context) => Some(self.evaluate(context, at.scope)?.unwrap_or_default()),
            None => None,
        };
        let scope = match &context {
            Some(context) => Scope { arguments: &arguments, parent: Some(at.scope), ..Scope::of(context) },
            None => {
                arguments.extend(at.scope.arguments.iter().map(|(name, value)| (*name, Cow::Borrowed(&**value))));
                Scope { arguments: &arguments, ..*at.scope }
            }
        };
        let enclosed = Enclosed { nodes: partial.block.as_deref(), outer: at.enclosed, alias: at.alias };
        self.nodes(nodes, Position { scope: &scope, enclosed: Some(&enclosed), alias: Some(&partial.alias), ..at })
    }

    /// `None` for what is missing.
    fn evaluate<'v>(
        &mut self,
        expression: &'v Expression,
        scope: &'v Scope<'v>,
    ) -> Result<Option<Cow<'v, Value>>, Fault> {
        self.spend(1 + scope.arguments.len() + expression.name().len() / BYTES_IN_A_STEP)?;
        let value = match expression {
            Expression::Literal(value) => Some(Cow::Borrowed(value)),
            Expression::Path(path) if path.start == Start::UnsubscribeUrl => {
                self.unsubscribe_url.map(|_| Cow::Owned(true.into()))
            }
            Expression::Path(path) => scope.find(path),
            Expression::Call(helper, arguments) => {
                let values = arguments.iter().map(|argument| self.evaluate(argument, scope));
                Some(Cow::Owned(apply(*helper, &values.collect::<Result<Vec<_>, _>>()?).into()))
            }
        };
        self.spend(value.as_deref().and_then(Value::as_str).map_or(0, |text| text.len() / BYTES_IN_A_STEP))?;
        Ok(value)
    }
}

/// The innermost tag keeps its place.
fn placed(fault: Fault, place: Place, partial: Option<&str>) -> Fault {
    if fault.place.is_some() {
        fault
    } else {
        Fault { place: Some(place), partial: partial.map(str::to_owned), ..fault }
    }
}

fn is_true(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => false,
        Some(Value::Bool(truth)) => *truth,
        Some(Value::Number(number)) => number.as_f64() != Some(0.0),
        Some(Value::String(text)) => !text.is_empty(),
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(_)) => true,
    }
}

/// Numbers, texts and truths are compared with their own kind, and nothing else with anything.
fn apply(helper: Helper, values: &[Option<Cow<'_, Value>>]) -> bool {
    let order = match (values.first().and_then(Option::as_deref), values.last().and_then(Option::as_deref)) {
        (Some(Value::Number(one)), Some(Value::Number(other))) => one.as_f64().partial_cmp(&other.as_f64()),
        (Some(Value::String(one)), Some(Value::String(other))) => Some(one.cmp(other)),
        (Some(Value::Bool(one)), Some(Value::Bool(other))) => Some(one.cmp(other)),
        _ => None,
    };
    let mut truths = values.iter().map(|value| is_true(value.as_deref()));
    match helper {
        Helper::Eq => order.is_some_and(|order| order.is_eq()),
        Helper::Ne => order.is_none_or(|order| order.is_ne()),
        Helper::Gt => order.is_some_and(|order| order.is_gt()),
        Helper::Gte => order.is_some_and(|order| order.is_ge()),
        Helper::Lt => order.is_some_and(|order| order.is_lt()),
        Helper::Lte => order.is_some_and(|order| order.is_le()),
        Helper::And => truths.all(|truth| truth),
        Helper::Or => truths.any(|truth| truth),
        Helper::Not => !truths.any(|truth| truth),
    }
}
