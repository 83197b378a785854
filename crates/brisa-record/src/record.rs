//! The record itself: a shared row, and the changes that were made on top of it.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use thin_vec::ThinVec;

use crate::block::{Block, Row, RowIndex};
use crate::json::write_string;
use crate::owned::OwnedValue;
use crate::shape::Syntax;
use crate::value::Value;

/// Named fields with JSON's types. A field that is passed through is written as it was read.
///
/// A record that came from a file shares that file's chunk with its neighbours. `clone` copies the
/// fields out, so a clone is safe to keep in state; [`share`](Self::share) is the cheap way to pass
/// a record on.
#[derive(Default)]
pub struct Record {
    pub(crate) block: Option<Arc<Block>>,
    pub(crate) index: RowIndex,
    /// Those of the row's columns come first, in the row's order.
    pub(crate) edits: ThinVec<Edit>,
}

#[derive(Clone)]
pub(crate) struct Edit {
    name: CompactString,
    /// The row's column that it replaces, or `ADDED`.
    column: u32,
    /// `None` removes the column.
    pub value: Option<OwnedValue>,
}

const ADDED: u32 = u32::MAX;
/// Up to this many are quicker to go through than to look up.
const FEW_EDITS: usize = 8;

impl Record {
    /// A record with no field.
    pub fn new() -> Self {
        Self::default()
    }

    /// A record of fields whose names all differ. It does not look for one among the others, as
    /// [`set`](Self::set) does.
    pub fn from_fields<'a>(fields: impl IntoIterator<Item = (&'a str, OwnedValue)>) -> Self {
        let added = |(name, value): (&str, _)| Edit {
            name: name.into(),
            column: ADDED,
            value: Some(value),
        };
        Self { edits: fields.into_iter().map(added).collect(), ..Self::new() }
    }

    #[inline]
    pub(crate) fn of_row(block: Arc<Block>, index: RowIndex) -> Self {
        Self { block: Some(block), index, edits: ThinVec::new() }
    }

    #[inline(always)]
    pub(crate) fn row(&self) -> Option<Row<'_>> {
        Some(self.block.as_ref()?.row(self.index))
    }

    /// A copy that costs little, but keeps the whole chunk of input alive while it lives.
    #[inline]
    #[must_use]
    pub fn share(&self) -> Self {
        Self { block: self.block.clone(), index: self.index, edits: self.edits.clone() }
    }

    /// The field called `name`, or else the nested one that `name` is a dotted path to.
    ///
    /// For a name that is read from many records, a [`Field`](crate::Field) is quicker.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.exactly(name).or_else(|| self.nested(name))
    }

    /// The field called `name`, which is not tried as a path.
    pub fn exactly(&self, name: &str) -> Option<Value<'_>> {
        self.edit(name).unwrap_or_else(|| {
            let row = self.row()?;
            Some(row.value(row.shape.column(name)?))
        })
    }

    /// What the field has become, if it was changed.
    #[inline]
    pub(crate) fn edit(&self, name: &str) -> Option<Option<Value<'_>>> {
        let edit = match self.edits.len() {
            ..=FEW_EDITS => self.edits.iter().find(|edit| edit.name == name)?,
            all => &self.edits[self.find_edit(name, all).1.ok()?],
        };
        Some(edit.value.as_ref().map(OwnedValue::borrow))
    }

    /// The field's column, and where its edit is or would go. Added fields from the edit at `end` on
    /// are known to have other names.
    fn find_edit(&self, name: &str, end: usize) -> (u32, Result<usize, usize>) {
        if let Some(column) = self.row().and_then(|row| row.shape.column(name)) {
            let column = column as u32;
            return (column, self.edits.binary_search_by_key(&column, |edit| edit.column));
        }
        let first = self.edits.partition_point(|edit| edit.column < ADDED);
        let found = self.edits[first..end.max(first)].iter().position(|edit| edit.name == name);
        (ADDED, found.map(|at| first + at).ok_or(self.edits.len()))
    }

    pub(crate) fn nested(&self, path: &str) -> Option<Value<'_>> {
        let (first, rest) = path.split_once('.')?;
        rest.split('.').try_fold(self.exactly(first)?, Value::member)
    }

    /// Replaces the field called `name`, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<OwnedValue>) {
        self.change(name, Some(value.into()), self.edits.len());
    }

    /// [`set`](Self::set), for chaining.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<OwnedValue>) -> Self {
        self.set(name, value);
        self
    }

    /// [`set`](Self::set) for each of `fields`, whose names all differ.
    pub fn set_each<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, OwnedValue)>) {
        let (fields, mut added) = (fields.into_iter(), 0);
        self.edits.reserve_exact(fields.size_hint().0);
        for (name, value) in fields {
            added += usize::from(self.change(name, Some(value), self.edits.len() - added));
        }
    }

    /// Replaces the field that [`get`](Self::get) finds, which may be a nested one.
    pub fn replace(&mut self, name: &str, value: impl Into<OwnedValue>) {
        self.change_found(name, Some(value.into()));
    }

    /// Removes the field that [`get`](Self::get) finds, which may be a nested one.
    pub fn remove(&mut self, name: &str) {
        self.change_found(name, None);
    }

    fn change_found(&mut self, name: &str, value: Option<OwnedValue>) {
        if self.exactly(name).is_some() {
            self.change(name, value, self.edits.len());
        } else if let Some((first, rest)) = name.split_once('.')
            && let Some(changed) =
                self.exactly(first).and_then(|object| with_member(object, rest, value))
        {
            self.set(first, changed);
        }
    }

    /// Gives whether it added a field. `end` is as for `find_edit`.
    fn change(&mut self, name: &str, value: Option<OwnedValue>, end: usize) -> bool {
        let (column, place) = self.find_edit(name, end);
        match place {
            Ok(at) => self.edits[at].value = value,
            Err(at) => {
                // Most records get one, and room for more would travel with each.
                self.edits.reserve_exact(usize::from(self.edits.is_empty()));
                self.edits.insert(at, Edit { name: name.into(), column, value })
            }
        }
        column == ADDED && place.is_err()
    }

    /// Every field, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.entries().map(|(_, name, value)| (name, value))
    }

    /// Appends the value of every field to `values`, in order.
    #[inline]
    pub fn append_values<'a>(&'a self, values: &mut Vec<Value<'a>>) {
        match self.plain_row() {
            Some(row) => {
                (0..row.shape.names.len()).for_each(|column| values.push(row.value(column)))
            }
            None => values.extend(self.fields().map(|(_, value)| value)),
        }
    }

    /// The row, if its columns are just the record's fields.
    #[inline]
    fn plain_row(&self) -> Option<Row<'_>> {
        self.row().filter(|row| self.edits.is_empty() && !row.shape.has_repeats())
    }

    /// Every field, with its column if the row has it.
    #[inline]
    fn entries(&self) -> impl Iterator<Item = (Option<usize>, &str, Value<'_>)> {
        let row = self.row();
        let names = row.map_or(&[][..], |row| &row.shape.names);
        let has_repeats = row.is_some_and(|row| row.shape.has_repeats());
        let (mut columns, mut edits) = (0..names.len(), self.edits.iter().peekable());
        std::iter::from_fn(move || {
            for column in &mut columns {
                let (row, name) = (row?, names[column].as_str());
                match edits.next_if(|edit| edit.column as usize == column) {
                    Some(Edit { value: Some(value), .. }) => {
                        return Some((Some(column), name, value.borrow()));
                    }
                    Some(_) => {}
                    None if has_repeats && row.shape.column(name) != Some(column) => {}
                    None => return Some((Some(column), name, row.value(column))),
                }
            }
            edits.find_map(|edit| Some((None, edit.name.as_str(), edit.value.as_ref()?.borrow())))
        })
    }

    /// The same number for two records means that they have the same fields, in the same order.
    /// A record that has been changed has none.
    #[inline]
    pub fn shape_id(&self) -> Option<u64> {
        self.row().filter(|_| self.edits.is_empty()).map(|row| row.shape.id)
    }

    /// The CSV file whose header gave the record its fields.
    #[inline]
    pub fn header_of(&self) -> Option<&str> {
        self.row()?.shape.fixed_by.as_deref()
    }

    /// Appends the record to `out` as one JSON object.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let only_adds = self.edits.first().is_none_or(|first| first.column == ADDED);
        let Some(row) = self.row().filter(|_| only_adds) else { return self.write_each_field(out) };
        match row.shape.syntax {
            Syntax::Json if self.edits.is_empty() => {
                return out.extend_from_slice(row.source().as_bytes());
            }
            _ if row.shape.names.is_empty() || row.shape.has_repeats() => {
                return self.write_each_field(out);
            }
            Syntax::Json => out.extend_from_slice(
                row.source().strip_suffix('}').expect("it is an object").as_bytes(),
            ),
            _ => {
                let mut before = b'{';
                for (column, key) in row.shape.json_keys().iter().enumerate() {
                    out.push(std::mem::replace(&mut before, b','));
                    out.extend_from_slice(key);
                    match row.plain_value(column) {
                        Some(value) => value.write_json(out),
                        None => row.value(column).write_json(out),
                    }
                }
            }
        }
        for Edit { name, value, .. } in &self.edits {
            if let Some(value) = value {
                out.push(b',');
                write_string(name, out);
                out.push(b':');
                value.borrow().write_json(out);
            }
        }
        out.push(b'}');
    }

    fn write_each_field(&self, out: &mut Vec<u8>) {
        let keys = self.row().map_or(&[][..], |row| row.shape.json_keys());
        out.push(b'{');
        for (index, (column, name, value)) in self.entries().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if let Some(column) = column {
                out.extend_from_slice(&keys[column]);
            } else {
                write_string(name, out);
                out.push(b':');
            }
            value.write_json(out);
        }
        out.push(b'}');
    }
}

/// The object with `value`, or with nothing, in place of the member at `path`, if it has one there.
fn with_member(object: Value, path: &str, value: Option<OwnedValue>) -> Option<OwnedValue> {
    let (first, rest) =
        path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
    let member = object.member(first)?;
    let replacement = match rest {
        Some(rest) => Some(with_member(member, rest, value)?),
        None => value,
    };
    let mut members = Vec::new();
    object.each_member(|name, value| {
        let value = if name == first { replacement.clone() } else { Some(value.into()) };
        members.extend(value.map(|value| (name, value)));
    });
    Some(OwnedValue::object(members))
}

impl Clone for Record {
    fn clone(&self) -> Self {
        let Some(row) = self.row() else { return self.share() };
        let mut own = Block::default();
        let index = own.copy(row);
        Self { block: Some(Arc::new(own)), index, edits: self.edits.clone() }
    }
}

/// The record's JSON.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
