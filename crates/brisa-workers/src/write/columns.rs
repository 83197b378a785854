//! The columns of an output, and a record's value for each.

use ahash::AHashMap;
use brisa_record::{Field, Record, Value};

pub(super) struct Columns {
    fields: Vec<Field>,
    /// Set unless the user chose the columns. Then no field may be left out in silence.
    positions: Option<AHashMap<String, usize>>,
    /// Records of this shape are known to have just these fields, in this order.
    same_shape: Option<u64>,
}

impl Columns {
    /// Other fields are left out.
    pub fn chosen(names: &[String]) -> Self {
        Self {
            fields: names.iter().map(|name| Field::new(name)).collect(),
            positions: None,
            same_shape: None,
        }
    }

    /// A record with another field is refused.
    pub fn found(names: &[String]) -> Self {
        Self { positions: Some(names.iter().cloned().zip(0..).collect()), ..Self::chosen(names) }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.fields.iter().map(Field::name)
    }

    /// Replaces `values` with the record's, one for each column.
    #[inline]
    pub fn pick<'a>(
        &mut self,
        record: &'a Record,
        values: &mut Vec<Value<'a>>,
    ) -> Result<(), String> {
        values.clear();
        let shape = record.shape_id();
        if shape.is_some() && shape == self.same_shape {
            record.append_values(values);
            return Ok(());
        }
        let Some(positions) = &self.positions else {
            for field in &self.fields {
                values.push(field.get(record).unwrap_or(Value::NULL));
            }
            return Ok(());
        };
        values.resize(self.fields.len(), Value::NULL);
        let mut in_place = 0;
        for (index, (name, value)) in record.fields().enumerate() {
            if self.fields.get(index).is_some_and(|field| field.name() == name) {
                (values[index], in_place) = (value, in_place + 1);
            } else {
                let further = || {
                    format!(
                        "the output has no column `{name}`; list the ones that it should have in `columns`"
                    )
                };
                values[*positions.get(name).ok_or_else(further)?] = value;
            }
        }
        if in_place == self.fields.len() {
            self.same_shape = shape;
        }
        Ok(())
    }
}
