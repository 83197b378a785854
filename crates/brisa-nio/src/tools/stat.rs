//! `nio stat`: a file's size in rows, and its last column.

use std::io::{self, Write};

use super::{Remarks, open};
use crate::error::{at, refusal};
use crate::name::Name;

const EVERYTHING: &str = "name: %n\nrows: %r\nbytes/row: %z\nlastWidth: %w\nlastType: %b\n";

/// Fills in `template` for each file: `%n` is its name, `%r` its rows, `%z` the bytes of a row, and
/// `%w` and `%b` its last column's width and type.
pub fn stat(names: &[Name], template: Option<&str>, out: &mut impl Write) -> io::Result<Remarks> {
    let mut remarks = Remarks::default();
    for name in names {
        let (mut blocks, mut rows) = (open(name)?, 0);
        while let Some(block) = blocks.next_block().map_err(at(&name.path))? {
            rows += block.rows();
        }
        remarks.check_end(name, &blocks);
        let last = name.layout.columns().last().expect("a layout has a column");
        let (mut text, mut rest) = (String::new(), template.unwrap_or(EVERYTHING).chars());
        while let Some(character) = rest.next() {
            text += &match (character == '%').then(|| rest.next()) {
                None => character.to_string(),
                Some(Some('%')) => "%".to_owned(),
                Some(Some('n')) => name.path.display().to_string(),
                Some(Some('r')) => rows.to_string(),
                Some(Some('z')) => name.layout.row_bytes().to_string(),
                Some(Some('w')) => last.width().to_string(),
                Some(Some('b')) => last.code.name().to_owned(),
                Some(_) => return Err(refusal("a template has %n, %r, %z, %w, %b and %%")),
            };
        }
        out.write_all(text.as_bytes())?;
    }
    Ok(remarks)
}
