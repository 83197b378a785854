//! The value of one field, kept as the text that it was read from.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;

use crate::json;
use crate::number::{NotANumber, Number};
use crate::owned::OwnedValue;
use crate::search::{has_any, is_same};
use crate::spelling::{Decimal, Spelling, is_json_number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number,
    /// A string as it reads, which may need escapes in JSON.
    Text,
    /// A JSON string, with its quotes and at least one escape.
    Escaped,
    /// The inside of a quoted CSV cell, with at least one doubled quote.
    Doubled,
    /// A JSON array or object.
    Nested,
    /// Text that may spell a number.
    Cell(Decimal),
}

impl Kind {
    /// A cell whose decimal comma, if it had one, has become a point.
    pub const SETTLED_CELL: Self = Self::Cell(Decimal::NoComma);
}

/// What a [`Value`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// JSON's null.
    Null,
    /// True or false.
    Boolean,
    /// A number.
    Number,
    /// A string.
    Text,
    /// A cell of CSV or a group of a pattern: text that also reads as a number or a boolean where
    /// one is needed. An empty one is missing.
    Cell,
    /// A JSON array.
    List,
    /// A JSON object.
    Object,
}

/// A field's value, borrowed from its record. Reading it as a type decodes it.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
}

impl<'a> Value<'a> {
    /// JSON's null.
    pub const NULL: Self = Self { kind: Kind::Null, text: "null" };

    /// A string.
    #[inline]
    pub fn text(text: &'a str) -> Self {
        Self { kind: Kind::Text, text }
    }

    /// Text that reads as a CSV cell does.
    #[inline]
    pub fn cell(text: &'a str, decimal: Decimal) -> Self {
        Self { kind: Kind::Cell(decimal), text }
    }

    /// From the valid JSON of one value, with no space around it.
    #[inline(always)]
    pub(crate) fn of_json(json: &'a str) -> Self {
        let (kind, text) = match json.as_bytes()[0] {
            b'"' if has_any(json.as_bytes(), *b"\\", 0) => (Kind::Escaped, json),
            b'"' => (Kind::Text, &json[1..json.len() - 1]),
            b'[' | b'{' => (Kind::Nested, json),
            b't' | b'f' => (Kind::Boolean, json),
            b'n' => (Kind::Null, json),
            _ => (Kind::Number, json),
        };
        Self { kind, text }
    }

    /// What it is.
    #[inline]
    pub fn type_of(self) -> Type {
        match self.kind {
            Kind::Null => Type::Null,
            Kind::Boolean => Type::Boolean,
            Kind::Number => Type::Number,
            Kind::Text | Kind::Escaped | Kind::Doubled => Type::Text,
            Kind::Cell(_) => Type::Cell,
            Kind::Nested if self.text.starts_with('[') => Type::List,
            Kind::Nested => Type::Object,
        }
    }

    #[inline]
    pub(crate) fn is_cell(self) -> bool {
        matches!(self.kind, Kind::Cell(_))
    }

    /// Whether it is missing: null, or an empty cell.
    #[inline]
    pub fn is_null(self) -> bool {
        self.kind == Kind::Null || (self.text.is_empty() && self.is_cell())
    }

    /// The characters of a string or a cell.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::Text | Kind::Cell(_) => Some(Cow::Borrowed(self.text)),
            Kind::Escaped | Kind::Doubled => self.unescaped().map(Cow::Owned),
            _ => None,
        }
    }

    fn unescaped(self) -> Option<String> {
        match self.kind {
            Kind::Doubled => Some(self.text.replace("\"\"", "\"")),
            _ => serde_json::from_str(self.text).ok(),
        }
    }

    /// The boolean, if it is one or a cell that spells one, in any case.
    pub fn as_bool(self) -> Option<bool> {
        let spells = |word| self.text.trim_ascii().eq_ignore_ascii_case(word);
        let can_be = self.kind == Kind::Boolean || self.is_cell();
        (can_be && (spells("true") || spells("false"))).then(|| spells("true"))
    }

    /// The value where a number is needed. `None` means missing, which here includes the texts
    /// `NA`, `N/A`, `null` and `NaN`.
    #[inline]
    pub fn number(self) -> Result<Option<Number>, NotANumber<'a>> {
        self.plain_number().map_or_else(|| self.unusual_number(), |number| Ok(Some(number)))
    }

    /// The quick part of [`number`](Self::number), which leaves `None` for all that is unusual.
    #[inline(always)]
    pub fn plain_number(self) -> Option<Number> {
        let is_plain = match self.kind {
            Kind::Cell(decimal) => decimal.trusts_points(),
            kind => kind == Kind::Number,
        };
        if is_plain { Number::parse_short(self.text.as_bytes()) } else { None }
    }

    /// Whether it is a string or cell of just this text. It leaves `None` for other types, and for escapes.
    #[inline(always)]
    pub fn plainly_is(self, text: &str) -> Option<bool> {
        matches!(self.kind, Kind::Text | Kind::Cell(_))
            .then(|| is_same(self.text.as_bytes(), text.as_bytes()))
    }

    fn unusual_number(self) -> Result<Option<Number>, NotANumber<'a>> {
        let text = self.text.trim_ascii();
        let means_missing =
            || ["NA", "N/A", "null", "NaN"].iter().any(|word| text.eq_ignore_ascii_case(word));
        let number = match self.kind {
            Kind::Null => return Ok(None),
            Kind::Number => Number::parse(text),
            Kind::Cell(_) | Kind::Text if text.is_empty() || means_missing() => return Ok(None),
            Kind::Cell(decimal) => match decimal.spelling(text) {
                Spelling::Plain => Number::parse(text),
                Spelling::Respelled(plain) => Number::parse(&plain),
                Spelling::Ambiguous => return Err(NotANumber { value: self, ambiguous: true }),
                Spelling::NoNumber => None,
            },
            _ => None,
        };
        number.map(Some).ok_or(NotANumber { value: self, ambiguous: false })
    }

    /// The number, if it is an integer in this range.
    pub fn as_i64(self) -> Option<i64> {
        self.number().ok()??.to_integer()?.try_into().ok()
    }

    /// The number, if it is an integer in this range.
    pub fn as_u64(self) -> Option<u64> {
        self.number().ok()??.to_integer()?.try_into().ok()
    }

    /// The nearest float, if it is a number.
    pub fn as_f64(self) -> Option<f64> {
        self.number().ok()?.map(Number::to_f64)
    }

    /// A string's own characters, a cell's with a decimal point for a decimal comma, and the JSON
    /// of anything else.
    #[inline]
    pub fn to_text(self) -> Cow<'a, str> {
        match self.kind {
            Kind::Cell(_) => {
                self.respelled().map_or(self.text.into(), |plain| plain.into_string().into())
            }
            _ => self.as_str().unwrap_or(self.text.into()),
        }
    }

    /// The JSON number that a cell stands for, if it takes more than its own text.
    #[inline(always)]
    fn respelled(self) -> Option<CompactString> {
        let Kind::Cell(decimal) = self.kind else { return None };
        self.may_be_respelled().then(|| decimal.for_output(self.text))?
    }

    #[inline(always)]
    fn may_be_respelled(self) -> bool {
        matches!(self.kind, Kind::Cell(decimal) if decimal != Decimal::NoComma)
            && self.text.as_bytes().last().is_some_and(u8::is_ascii_digit)
            && has_any(self.text.as_bytes(), *b",.", 0)
    }

    /// The quick part of [`to_text`](Self::to_text), in which what is missing is empty.
    #[inline(always)]
    pub(crate) fn plain_cell(self) -> Option<&'a str> {
        match self.kind {
            Kind::Null => Some(""),
            Kind::Escaped | Kind::Doubled => None,
            _ => (!self.may_be_respelled()).then_some(self.text),
        }
    }

    /// Lends the value as output has it, where a cell is null, a number or a string.
    #[inline(always)]
    pub(crate) fn settled<T>(self, with: impl FnOnce(Value) -> T) -> T {
        let Kind::Cell(decimal) = self.kind else { return with(self) };
        let text = self.text;
        if self.may_be_respelled()
            && let Some(text) = &decimal.for_output(text)
        {
            return with(Value { kind: Kind::Number, text });
        }
        let is_number = is_json_number(text) && (decimal.trusts_points() || !text.contains('.'));
        with(match text {
            "" => Value::NULL,
            _ => Value { kind: if is_number { Kind::Number } else { Kind::Text }, text },
        })
    }

    /// Whether it is a cell whose settled text means the same as a [`Kind::SETTLED_CELL`].
    #[inline]
    pub(crate) fn stays_a_cell(self) -> bool {
        let Kind::Cell(decimal) = self.kind else { return false };
        !self.text.is_empty()
            && (decimal.trusts_points() || self.settled(|own| own.kind == Kind::Number))
    }

    /// The value as JSON output has it, where a cell is null, a number or a string.
    pub fn settle(self) -> OwnedValue {
        self.settled(|value| value.into())
    }

    /// The member called `name`, if this is an object that has one.
    pub fn member(self, name: &str) -> Option<Self> {
        if self.kind == Kind::Nested
            && let Some(json) = json::plain_member(self.text, name)
        {
            return Some(Self::of_json(json));
        }
        let mut found = None;
        self.each_member(|key, value| found = if key == name { Some(value) } else { found });
        found
    }

    /// Lends each member, if this is an object.
    pub fn each_member(self, mut each: impl FnMut(Cow<'a, str>, Self)) {
        if self.type_of() == Type::Object {
            json::members(self.text, |name, json| each(name, Self::of_json(json)))
                .expect("nested JSON was validated");
        }
    }

    /// The elements, if this is a list.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        json::elements(if self.type_of() == Type::List { self.text } else { "[]" })
            .map(Self::of_json)
    }

    /// Appends its JSON to `out`.
    #[inline(always)]
    pub fn write_json(self, out: &mut Vec<u8>) {
        self.settled(
            #[inline(always)]
            |value| match value.kind {
                Kind::Text => json::write_string(value.text, out),
                Kind::Doubled => json::write_string(&value.to_text(), out),
                _ => out.extend_from_slice(value.text.as_bytes()),
            },
        );
    }

    /// Its start, for a message.
    pub fn brief(self) -> String {
        let shown = format!("{self:?}");
        match shown.char_indices().nth(60) {
            Some((end, _)) => format!("{}…", &shown[..end]),
            None => shown,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_text())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(text) => write!(f, "{text:?}"),
            None => f.write_str(self.text),
        }
    }
}
