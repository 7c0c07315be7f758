//! A part of a template as it is rendered.

use serde_json::Value;

use super::fault::Place;

#[derive(Debug)]
pub enum Node {
    Text(String),
    Tag(Place, Tag),
}

#[derive(Debug)]
pub enum Tag {
    Value {
        expression: Expression,
        is_escaped: bool,
    },
    Block(Block),
    Partial(Partial),
    /// `{{> @partial-block}}`: what the including template has put between a partial's tags.
    PartialBlock,
}

#[derive(Debug, Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum BlockKind {
    If,
    Unless,
    Each,
    With,
}

#[derive(Debug)]
pub struct Block {
    pub kind: BlockKind,
    pub subject: Expression,
    /// Those of `as |item index|`.
    pub names: Vec<String>,
    pub body: Vec<Node>,
    pub otherwise: Option<Vec<Node>>,
}

#[derive(Debug)]
pub struct Partial {
    pub alias: String,
    pub context: Option<Expression>,
    pub arguments: Vec<(String, Expression)>,
    pub block: Option<Vec<Node>>,
}

#[derive(Debug)]
pub enum Expression {
    Literal(Value),
    Path(Path),
    Call(Helper, Vec<Expression>),
}

impl Expression {
    /// For an error.
    pub fn name(&self) -> &str {
        match self {
            Self::Literal(_) => "a literal",
            Self::Path(path) => &path.text,
            Self::Call(helper, _) => helper.into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Helper {
    Eq,
    Ne,
    Gt,
    Gte,
    Lt,
    Lte,
    And,
    Or,
    Not,
}

#[derive(Debug)]
pub struct Path {
    pub text: String,
    /// How many times it says `../`.
    pub up: usize,
    pub start: Start,
    pub segments: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// A block's name for its item, or else a field of the context.
    Name,
    This,
    Root,
    Index,
    Key,
    First,
    Last,
    UnsubscribeUrl,
}
