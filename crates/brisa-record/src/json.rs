//! Indexes JSON objects, and writes JSON strings.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use compact_str::CompactString;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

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
        let mut parser = Jiter::new(&text[at..]);
        let peek = parser.peek().ok()?;
        let start = at + parser.current_index();
        // The general skip prepares for nesting first, which takes as long as a short value does.
        match peek {
            Peek::String => parser.known_bytes().map(drop).ok()?,
            _ if peek.is_num() => parser.known_number_bytes(peek).map(drop).ok()?,
            _ => parser.known_skip(peek).ok()?,
        }
        at += parser.current_index();
        (*own, after_value) = ([start as u32, at as u32], value[1]);
    }
    *whole = [range.start as u32, range.end as u32];
    (skip(at, after_value, *end)? == range.end).then_some(())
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
