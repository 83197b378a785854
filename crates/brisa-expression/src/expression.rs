//! The public face: a compiled expression, and its error.

use std::fmt;
use std::str::FromStr;

use brisa_record::{Number, OwnedValue, Record};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::datum::Datum;
use crate::node::{Node, Scope};
use crate::parse::compile;

pub(crate) type Result<T> = std::result::Result<T, ExpressionError>;

/// Why an expression is not valid, or has no value for a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpressionError(Box<Box<str>>);

impl ExpressionError {
    #[cold]
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(reason.to_string().into()))
    }
}

impl fmt::Display for ExpressionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ExpressionError {}

/// A compiled expression. In a worker's config it is a string, checked with the topology.
///
/// Each way to evaluate it takes the record's time in nanoseconds, which `eventTime()` gives.
///
/// ```
/// use brisa_expression::Expression;
///
/// let heavy: Expression = "bytes / 1024 > 8".parse()?;
/// assert!(heavy.test(&r#"{"bytes": 9000}"#.parse()?, 0)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Expression {
    source: Box<str>,
    root: Node,
    fields: Vec<String>,
}

impl Expression {
    /// The fields that it reads, less those that it tests with `has`.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str)
    }

    /// Whether it has the same value for every record.
    pub fn is_constant(&self) -> bool {
        matches!(self.root, Node::Constant(_))
    }

    /// False if its value, or that of either branch of a `?`, is surely no boolean.
    pub fn may_be_condition(&self) -> bool {
        self.root.may_be_condition()
    }

    /// Its value as a condition. A missing value is false.
    #[inline]
    pub fn test(&self, record: &Record, time: i64) -> Result<bool> {
        self.root.test(&Scope::new(record, time)).map_err(|error| self.blame(&error))
    }

    /// The quick part of [`number`](Self::number), which leaves `None` for all but a short number that is
    /// a field or a constant.
    #[inline(always)]
    pub fn plain_number(&self, record: &Record) -> Option<Number> {
        match &self.root {
            Node::Field(field) => field.plain(record)?.plain_number(),
            Node::Constant(Datum::Number(number)) => Some(*number),
            _ => None,
        }
    }

    /// Its value as a number, or `None` if that is missing.
    pub fn number(&self, record: &Record, time: i64) -> Result<Option<Number>> {
        let value = self.root.evaluate(&Scope::new(record, time));
        value.and_then(|value| value.number()).map_err(|error| self.blame(&error))
    }

    /// Its value, for a field. A field that it only passes on stays as it was read.
    pub fn value(&self, record: &Record, time: i64) -> Result<OwnedValue> {
        let value = self.root.evaluate(&Scope::new(record, time));
        value.map(|value| Datum::to_owned_value(&value)).map_err(|error| self.blame(&error))
    }

    #[cold]
    fn blame(&self, error: &ExpressionError) -> ExpressionError {
        let more = if self.source.chars().nth(80).is_some() { "…" } else { "" };
        ExpressionError::new(format_args!("in `{:.80}{more}`: {error}", self.source))
    }
}

impl FromStr for Expression {
    type Err = ExpressionError;

    fn from_str(source: &str) -> Result<Self> {
        let (root, fields) = compile(source)?;
        Ok(Self { source: source.into(), root, fields })
    }
}

/// Its text.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// A number or a boolean stands for itself.
impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(Source)
    }
}

struct Source;

macro_rules! literals {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, literal: $type) -> std::result::Result<Expression, E> {
            self.visit_str(&format!("{literal:?}"))
        }
    )*};
}

impl Visitor<'_> for Source {
    type Value = Expression;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an expression in a string")
    }

    fn visit_str<E: de::Error>(self, source: &str) -> std::result::Result<Expression, E> {
        source.parse().map_err(E::custom)
    }

    literals!(visit_bool: bool, visit_i64: i64, visit_f64: f64);
}
