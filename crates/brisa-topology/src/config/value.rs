//! TOML values that know their place in the file, with variables filled in.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::variables::{self, Variables};
use crate::diagnostics::{Located, Problem};

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Text(String),
    /// A string that was one `${NAME}`, so it may stand for a number or a boolean too.
    Variable(String),
    Integer(i128),
    Float(f64),
    Boolean(bool),
    Array(Vec<Located<Value>>),
    Table(Table),
    /// Fits no type. Whatever made it so has been reported already.
    Invalid,
}

/// Entries in file order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(pub Vec<(Located<String>, Located<Value>)>);

impl Table {
    pub fn expand(table: DeTable, variables: Variables, problems: &mut Vec<Problem>) -> Self {
        let entries = table.into_iter().map(|(key, value)| {
            let key = Located::new(key.get_ref().to_string(), &Some(key.span()));
            (key, Value::expand(value, variables, problems))
        });
        Self(entries.collect())
    }

    pub fn spelled_out(&self) -> String {
        let entry = |(key, value): &(Located<String>, Located<Value>)| {
            format!("{:?}={},", key.value, value.value.spelled_out())
        };
        self.0.iter().map(entry).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Located<Value>> {
        self.0.iter().find(|(key, _)| key.value == name).map(|(_, value)| value)
    }
}

impl Value {
    fn expand(
        value: Spanned<DeValue>,
        variables: Variables,
        problems: &mut Vec<Problem>,
    ) -> Located<Self> {
        let span = Some(value.span());
        let too_large = || Problem::new("this number is too large", &span);
        let value = match value.into_inner() {
            DeValue::String(text) => variables::expand(&text, variables, &span),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(Self::Integer)
                .map_err(|_| too_large()),
            DeValue::Float(number) => {
                number.as_str().parse().map(Self::Float).map_err(|_| too_large())
            }
            DeValue::Boolean(flag) => Ok(Self::Boolean(flag)),
            DeValue::Datetime(time) => Ok(Self::Text(time.to_string())),
            DeValue::Table(table) => Ok(Self::Table(Table::expand(table, variables, problems))),
            DeValue::Array(values) => Ok(Self::Array(
                values.into_iter().map(|value| Self::expand(value, variables, problems)).collect(),
            )),
        };
        let value = value.unwrap_or_else(|problem| {
            problems.push(problem);
            Self::Invalid
        });
        Located { value, span }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Variable(text) => Some(text),
            _ => None,
        }
    }

    /// The number or boolean that a variable spells.
    pub fn as_spelled(&self) -> Option<Self> {
        let Self::Variable(text) = self else { return None };
        match text.trim().parse().ok()? {
            value @ (toml::Value::Integer(_) | toml::Value::Float(_) | toml::Value::Boolean(_)) => {
                Some(value.into())
            }
            _ => None,
        }
    }

    pub fn as_count(&self) -> Option<usize> {
        match self.as_spelled().as_ref().unwrap_or(self) {
            Self::Integer(number) => (*number).try_into().ok(),
            _ => None,
        }
    }

    fn spelled_out(&self) -> String {
        match self {
            Self::Text(text) | Self::Variable(text) => format!("{text:?}"),
            Self::Array(values) => format!(
                "[{}]",
                Vec::from_iter(values.iter().map(|one| one.value.spelled_out())).join(",")
            ),
            Self::Table(table) => format!("{{{}}}", table.spelled_out()),
            plain => plain.describe(),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Text(text) | Self::Variable(text) => format!("the text {text:?}"),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Boolean(flag) => flag.to_string(),
            Self::Array(_) => "a list".into(),
            Self::Table(_) => "a table".into(),
            Self::Invalid => "an invalid value".into(),
        }
    }
}

impl From<toml::Value> for Value {
    fn from(value: toml::Value) -> Self {
        let convert = |value: toml::Value| Located::nowhere(value.into());
        match value {
            toml::Value::String(text) => Self::Text(text),
            toml::Value::Integer(number) => Self::Integer(number.into()),
            toml::Value::Float(number) => Self::Float(number),
            toml::Value::Boolean(flag) => Self::Boolean(flag),
            toml::Value::Datetime(time) => Self::Text(time.to_string()),
            toml::Value::Array(values) => Self::Array(values.into_iter().map(convert).collect()),
            toml::Value::Table(table) => Self::Table(Table(
                table
                    .into_iter()
                    .map(|(key, value)| (Located::nowhere(key), convert(value)))
                    .collect(),
            )),
        }
    }
}
