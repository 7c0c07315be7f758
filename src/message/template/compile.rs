//! From Handlebars text to a tree. The library reads the syntax; this keeps what can be rendered with bounded work.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use handlebars::template::{BlockParam, DecoratorTemplate, HelperTemplate, Parameter, TemplateElement};
use handlebars::{Template, TemplateError, TemplateErrorReason};

use super::fault::{Cause, Fault, Part, Place};
use super::limits::{MAX_DEPTH, MAX_TAGS};
use super::tree::{Block, Expression, Helper, Node, Partial, Path, Start, Tag};
use crate::message::unsubscribe_link::NAMES;

/// The parser backtracks, and some texts would take it minutes. The largest sound template needs a third of this.
const MAX_PARSER_CALLS: usize = 15_000_000;

/// Compiles the parts of one template, and notes what they use.
#[derive(Default)]
pub struct Compiler {
    pub partials: BTreeSet<String>,
    /// The variables that stand in the HTML without being escaped.
    pub unescaped: Vec<(String, Place)>,
}

impl Compiler {
    pub fn compile(&mut self, part: Part, source: &str) -> Result<Vec<Node>, Fault> {
        if source.matches("{{").count() > MAX_TAGS {
            return Err(Cause::TooComplex.of(""));
        }
        pest::set_call_limit(NonZeroUsize::new(MAX_PARSER_CALLS));
        // Tools that inline CSS encode the braces in a link.
        let mut source = source.to_owned();
        for name in NAMES {
            source = source.replace(&format!("%7B%7B%7B{name}%7D%7D%7D"), &["{{{", name, "}}}"].concat());
        }
        let parsed = Template::compile(&source).map_err(|error| fault_of(&error, part))?;
        self.nodes(parsed, Place { part, line: 1, column: 1 }, 0)
    }

    fn nodes(&mut self, template: Template, mut place: Place, depth: usize) -> Result<Vec<Node>, Fault> {
        if depth > MAX_DEPTH {
            return Err(Cause::TooDeep.at(place, ""));
        }
        let mut nodes = Vec::new();
        for (index, element) in template.elements.into_iter().enumerate() {
            if let Some(position) = template.mapping.get(index) {
                (place.line, place.column) = (position.0, position.1);
            }
            let tag = match element {
                TemplateElement::RawString(text) => {
                    nodes.push(Node::Text(text));
                    continue;
                }
                TemplateElement::Comment(_) => continue,
                TemplateElement::Expression(tag) => Tag::Value { expression: call(&tag, place, 0)?, is_escaped: true },
                TemplateElement::HtmlExpression(tag) => self.unescaped_value(&tag, place)?,
                TemplateElement::HelperBlock(block) => Tag::Block(self.block(*block, place, depth)?),
                TemplateElement::PartialExpression(tag) | TemplateElement::PartialBlock(tag) => {
                    self.partial(*tag, place, depth)?
                }
                _ => return Err(Cause::Unsupported.at(place, "{{*")),
            };
            nodes.push(Node::Tag(place, tag));
        }
        Ok(nodes)
    }

    fn unescaped_value(&mut self, tag: &HelperTemplate, place: Place) -> Result<Tag, Fault> {
        let expression = call(tag, place, 0)?;
        if place.part == Part::Html && !NAMES.contains(&expression.name()) {
            self.unescaped.push((expression.name().to_owned(), place));
        }
        Ok(Tag::Value { expression, is_escaped: false })
    }

    fn block(&mut self, block: HelperTemplate, place: Place, depth: usize) -> Result<Block, Fault> {
        let name = block.name.as_name().unwrap_or_default();
        let (Ok(kind), [subject], true) = (name.parse(), &block.params[..], block.hash.is_empty()) else {
            return Err(Cause::Unsupported.at(place, &format!("#{name}")));
        };
        let names = match &block.block_param {
            Some(BlockParam::Single(item)) => vec![item],
            Some(BlockParam::Pair((item, index))) => vec![item, index],
            _ => Vec::new(),
        };
        Ok(Block {
            kind,
            subject: expression(subject, place, 0)?,
            names: names.into_iter().filter_map(Parameter::as_name).map(str::to_owned).collect(),
            body: self.nodes(block.template.unwrap_or_default(), place, depth + 1)?,
            otherwise: block.inverse.map(|otherwise| self.nodes(otherwise, place, depth + 1)).transpose()?,
        })
    }

    fn partial(&mut self, tag: DecoratorTemplate, place: Place, depth: usize) -> Result<Tag, Fault> {
        let (Some(alias), ..=1) = (tag.name.as_name(), tag.params.len()) else {
            return Err(Cause::Unsupported.at(place, "{{>"));
        };
        if alias == "@partial-block" {
            return Ok(Tag::PartialBlock);
        }
        let mut arguments = Vec::new();
        for (name, value) in &tag.hash {
            arguments.push((name.clone(), expression(value, place, 0)?));
        }
        let alias = alias.trim_matches('\'').to_owned();
        self.partials.insert(alias.clone());
        Ok(Tag::Partial(Partial {
            alias,
            context: tag.params.first().map(|context| expression(context, place, 0)).transpose()?,
            arguments,
            block: tag.template.map(|block| self.nodes(block, place, depth + 1)).transpose()?,
        }))
    }
}

fn fault_of(error: &TemplateError, part: Part) -> Fault {
    let (line, column) = error.pos().unwrap_or((1, 1));
    let place = Place { part, line, column };
    match error.reason() {
        TemplateErrorReason::MismatchingClosedHelper(open, _)
        | TemplateErrorReason::MismatchingClosedDecorator(open, _) => Cause::WrongClosingTag.at(place, open),
        TemplateErrorReason::InvalidSyntax(words) if words.ends_with("limit reached") => Cause::TooComplex.of(""),
        _ => Cause::Syntax.at(place, ""),
    }
}

/// A name alone, or a helper with its arguments.
fn call(tag: &HelperTemplate, place: Place, depth: usize) -> Result<Expression, Fault> {
    if tag.params.is_empty() && tag.hash.is_empty() {
        return expression(&tag.name, place, depth);
    }
    let name = tag.name.as_name().unwrap_or_default();
    let takes_them = |helper: &Helper| match helper {
        Helper::And | Helper::Or => tag.params.len() >= 2,
        Helper::Not => tag.params.len() == 1,
        _ => tag.params.len() == 2,
    };
    let helper = name.parse().ok().filter(takes_them).filter(|_| tag.hash.is_empty());
    let helper = helper.ok_or_else(|| Cause::Unsupported.at(place, name))?;
    let arguments = tag.params.iter().map(|argument| expression(argument, place, depth + 1));
    Ok(Expression::Call(helper, arguments.collect::<Result<_, _>>()?))
}

fn expression(parameter: &Parameter, place: Place, depth: usize) -> Result<Expression, Fault> {
    match parameter {
        _ if depth > MAX_DEPTH => Err(Cause::TooDeep.at(place, "")),
        Parameter::Literal(value) => Ok(Expression::Literal(value.clone())),
        Parameter::Subexpression(inner) => match inner.as_element() {
            TemplateElement::Expression(tag) => call(tag, place, depth + 1),
            _ => Err(Cause::Syntax.at(place, "")),
        },
        named => {
            let text = named.as_name().unwrap_or_default();
            path(text).map(Expression::Path).ok_or_else(|| Cause::Unsupported.at(place, text))
        }
    }
}

/// The library has checked its form, but keeps its pieces to itself.
fn path(text: &str) -> Option<Path> {
    let special = text.strip_prefix('@');
    let rest = special.unwrap_or(text).trim_start_matches("../");
    let up = (special.unwrap_or(text).len() - rest.len()) / 3;
    let rest = rest.strip_prefix("./").map_or(rest.to_owned(), |field| format!("this.{field}"));

    let mut segments = Vec::new();
    let mut rest = rest.as_str();
    while !rest.is_empty() {
        let (segment, after) = match rest.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None => rest.split_at(rest.find(['.', '/']).unwrap_or(rest.len())),
        };
        segments.push(segment.to_owned());
        rest = after.get(1..).unwrap_or_default();
    }
    let start = match (special.is_some(), segments.first()?.as_str()) {
        (true, "root") => Start::Root,
        (true, "index") => Start::Index,
        (true, "key") => Start::Key,
        (true, "first") => Start::First,
        (true, "last") => Start::Last,
        (true, _) => return None,
        (false, "this") => Start::This,
        (false, name) if NAMES.contains(&name) => Start::UnsubscribeUrl,
        (false, _) => Start::Name,
    };
    if start != Start::Name {
        segments.remove(0);
    }
    (segments.len() <= MAX_DEPTH).then(|| Path { text: text.to_owned(), up, start, segments })
}
