//! Indexes JSON objects, and writes JSON strings.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use compact_str::CompactString;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use wide::u8x16;

use crate::block::{Block, RowIndex};
use crate::error::DecodeError;
use crate::rows::Rows;
use crate::search::{has_any, is_same};
use crate::shape::{Shape, Syntax};

/// Rows that each have names of their own must not fill the memory.
const MOST_REMEMBERED_NAMES: usize = 1 << 16;

/// The shapes that the objects of one input have had, so that its chunks share them.
#[derive(Clone, Default)]
pub struct JsonShapes {
    known: AHashMap<Box<[CompactString]>, Arc<Shape>>,
    known_names: usize,
    /// Those of the row in hand.
    names: Vec<CompactString>,
}

impl JsonShapes {
    fn current(&mut self) -> Arc<Shape> {
        if let Some(shape) = self.known.get(&self.names[..]) {
            return shape.clone();
        }
        if self.known_names > MOST_REMEMBERED_NAMES {
            (self.known, self.known_names) = Default::default();
        }
        self.known_names += self.names.len();
        self.known.entry(self.names[..].into()).or_insert(Shape::new(&self.names)).clone()
    }
}

impl Rows {
    /// Adds the row that this part of the chunk holds as a JSON object.
    #[inline]
    pub fn add_json(
        &mut self,
        range: Range<usize>,
        shapes: &mut JsonShapes,
    ) -> Result<(), DecodeError> {
        let first_mark = self.block.marks.len();
        if let Some(&last) = self.rows.last()
            && index_like(&mut self.block, last, range.clone()).is_some()
        {
            self.rows.push(RowIndex { first_mark: first_mark as u32, ..last });
            return Ok(());
        }
        self.block.marks.truncate(first_mark);
        self.add_any_json(range, shapes)
    }

    fn add_any_json(
        &mut self,
        range: Range<usize>,
        shapes: &mut JsonShapes,
    ) -> Result<(), DecodeError> {
        let Block { text, marks, .. } = &mut self.block;
        let (json, first_mark) = (text[range].trim_ascii(), marks.len());
        let span = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            [start as u32, (start + part.len()) as u32]
        };
        marks.extend(span(json));
        shapes.names.clear();
        let indexed = members(json, |name, value| {
            shapes.names.push(name.into());
            marks.extend(span(value));
        });
        if let Err(error) = indexed {
            marks.truncate(first_mark);
            return Err(explain(json, &error));
        }
        self.end_row(&shapes.current(), first_mark);
        Ok(())
    }
}

/// Indexes an object that differs from the row `model` only in its values, as nearly all do. The
/// text between them is then known to be valid, and to hold the same names.
#[inline]
fn index_like(block: &mut Block, model: RowIndex, range: Range<usize>) -> Option<()> {
    let shape = &block.shapes[model.shape as usize];
    // The parser reads 16 bytes at a time only while there are so many. A value that does run past
    // the line's end fails the last test.
    let (text, marks) =
        (&block.text.as_bytes()[..block.text.len().min(range.end + 16)], &mut block.marks);
    if !matches!(shape.syntax, Syntax::Json) {
        return None;
    }
    let skip = |at: usize, from: u32, to: u32| {
        let between = text.get(from as usize..to as usize)?;
        is_same(text.get(at..at + between.len())?, between).then_some(at + between.len())
    };
    let first_mark = marks.len();
    marks.resize(first_mark + shape.marks(), 0);
    let (earlier, own) = marks.split_at_mut(first_mark);
    let ([start, end], values) = earlier[model.first_mark as usize..].split_first_chunk()?;
    let (whole, own) = own.split_first_chunk_mut()?;
    let (mut at, mut after_value) = (range.start, *start);
    for (value, own) in values.as_chunks::<2>().0.iter().zip(own.as_chunks_mut::<2>().0) {
        at = skip(at, after_value, value[0])?;
        let start;
        (start, at) = match plain_length(&text[at..]) {
            Some(length) => (at, at + length),
            None => any_value(text, at)?,
        };
        (*own, after_value) = ([start as u32, at as u32], value[1]);
    }
    *whole = [range.start as u32, range.end as u32];
    (skip(at, after_value, *end)? == range.end).then_some(())
}

/// The length of the value that `text` begins with, if it is a string without escapes or a short natural
/// number. Those take less time than setting up the parser does.
#[inline(always)]
fn plain_length(text: &[u8]) -> Option<usize> {
    let window = |at: usize| Some(u8x16::from_array(*text.get(at..)?.first_chunk()?));
    let at_most = |bytes: u8x16, most: u8| bytes.min(u8x16::splat(most)).simd_eq(bytes);
    match text.first()? {
        b'"' => {
            let mut at = 1;
            loop {
                let bytes = window(at)?;
                let is = |byte| bytes.simd_eq(u8x16::splat(byte));
                match (is(b'"') | is(b'\\') | at_most(bytes, 0x1f)).to_bitmask() {
                    0 => at += 16,
                    stops => {
                        let stop = at + stops.trailing_zeros() as usize;
                        return (text[stop] == b'"').then_some(stop + 1);
                    }
                }
            }
        }
        b'1'..=b'9' => {
            let length =
                at_most(window(0)? - u8x16::splat(b'0'), 9).to_bitmask().trailing_ones() as usize;
            matches!(text.get(length)?, b',' | b'}').then_some(length)
        }
        _ => None,
    }
}

/// Where the value at `at` starts and ends.
fn any_value(text: &[u8], at: usize) -> Option<(usize, usize)> {
    let mut parser = Jiter::new(&text[at..]);
    let peek = parser.peek().ok()?;
    let start = at + parser.current_index();
    // The general skip prepares for nesting first, which takes as long as a short value does.
    match peek {
        Peek::String => parser.known_bytes().map(drop).ok()?,
        _ if peek.is_num() => parser.known_number_bytes(peek).map(drop).ok()?,
        _ => parser.known_skip(peek).ok()?,
    }
    Some((start, at + parser.current_index()))
}

fn explain(json: &str, error: &JiterError) -> DecodeError {
    DecodeError(match &error.error_type {
        _ if !json.starts_with('{') => {
            "not a JSON object; JSON Lines has one on each line".to_owned()
        }
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            "the JSON is nested more than 200 deep".to_owned()
        }
        cause => format!("not valid JSON: {cause} at byte {}", error.index + 1),
    })
}

fn skip_value<'a>(parser: &mut Jiter, peek: Peek, json: &'a str) -> Result<&'a str, JiterError> {
    let start = parser.current_index();
    parser.known_skip(peek)?;
    Ok(&json[start..parser.current_index()])
}

/// Validates a JSON object, and lends each member's name and the JSON of its value.
pub(crate) fn members<'a>(
    object: &'a str,
    mut each: impl FnMut(Cow<'a, str>, &'a str),
) -> Result<(), JiterError> {
    let mut parser = Jiter::new(object.as_bytes());
    // The parser's own `&str` borrows the parser, so take the name from the text when it is there.
    let keep = |name: &str| match name.as_ptr().addr().checked_sub(object.as_ptr().addr()) {
        Some(start) if start < object.len() => Cow::Borrowed(&object[start..start + name.len()]),
        _ => Cow::Owned(name.to_owned()),
    };
    let mut next = parser.next_object()?.map(keep);
    while let Some(name) = next {
        let peek = parser.peek()?;
        each(name, skip_value(&mut parser, peek, object)?);
        next = parser.next_key()?.map(keep);
    }
    parser.finish()
}

/// The JSON of the last member called `name`, if a search for the name can find it: in a valid object
/// with no escape and no object within, a quote before a letter opens a string, and a colon after that
/// makes it a name.
#[inline]
pub(crate) fn plain_member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let (inside, name) = (object.strip_prefix('{')?, name.as_bytes());
    let bytes = inside.as_bytes();
    if !name.first()?.is_ascii_alphabetic()
        || has_any(bytes, *b"\\{", 0)
        || has_any(name, *b"\"", 0)
    {
        return None;
    }
    let mut found = None;
    for quote in memchr::memchr_iter(name[0], bytes).filter_map(|first| first.checked_sub(1)) {
        let after = quote + 1 + name.len();
        if bytes[quote] == b'"'
            && bytes.get(after) == Some(&b'"')
            && is_same(&bytes[quote + 1..after], name)
        {
            found = bytes[after + 1..].trim_ascii_start().strip_prefix(b":").or(found);
        }
    }
    let value = &inside[inside.len() - found?.trim_ascii_start().len()..];
    let length = match value.as_bytes() {
        [b'"', rest @ ..] => memchr::memchr(b'"', rest)? + 2,
        [b'[', ..] => return None,
        other => {
            other.iter().position(|byte| b",}".contains(byte) || byte.is_ascii_whitespace())?
        }
    };
    Some(&value[..length])
}

/// The JSON of each element of a valid array.
pub(crate) fn elements(array: &str) -> impl Iterator<Item = &str> {
    let mut parser = Jiter::new(array.as_bytes());
    let mut next = parser.next_array().ok().flatten();
    std::iter::from_fn(move || {
        let element = skip_value(&mut parser, next?, array).ok()?;
        next = parser.array_step().ok().flatten();
        Some(element)
    })
}

#[inline(always)]
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    if has_any(text.as_bytes(), *b"\"\\", b' ') {
        return serde_json::to_writer(out, text).expect("a string can be written to memory");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_the_member_that_parsing_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let values = [
            "1",
            "-2.5e3",
            "null",
            r#""a""#,
            r#""ab:""#,
            r#"",""#,
            r#"["a"]"#,
            r#"{"a":9}"#,
            r#""\"a\":7""#,
        ];
        let mut searched = 0;
        for _ in 0..3000 {
            let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
            let parts = (0..3).map(|_| {
                let (name, space) = (pick(&["a", "ab", "ba", "", "\\u0061"]), pick(&["", " "]));
                format!("{space}\"{name}\"{space}:{space}{}{space}", pick(&values))
            });
            let (object, mut parsed) = (format!("{{{}}}", Vec::from_iter(parts).join(",")), None);
            members(&object, |name, value| parsed = if name == "a" { Some(value) } else { parsed })
                .unwrap();
            if let found @ Some(_) = plain_member(&object, "a") {
                assert_eq!(found, parsed, "{object}");
                searched += 1;
            }
        }
        assert!(searched > 200);
    }
}
