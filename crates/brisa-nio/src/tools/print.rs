//! `nio print`: files side by side, as text.

use std::io::{self, Write};
use std::path::PathBuf;

use super::Remarks;
use super::abreast::Abreast;
use crate::code::Scalar;
use crate::error::refusal;
use crate::layout::Column;
use crate::name::Name;
use crate::repository::Repository;
use crate::spec::Spec;

/// How `print` writes.
pub struct PrintOptions {
    /// Between two numbers.
    pub separator: String,
    /// For an integer's NA.
    pub missing: String,
    /// For a `%s` that names no repository.
    pub repository: Option<PathBuf>,
}

struct Printed {
    input: usize,
    row_bytes: usize,
    column: Column,
    spec: Spec,
    repository: Option<Repository>,
}

/// Writes a line for each row.
pub fn print(names: &[Name], options: PrintOptions, out: &mut impl Write) -> io::Result<Remarks> {
    let mut columns = Vec::new();
    for (input, name) in names.iter().enumerate() {
        for (index, column) in name.layout.columns().iter().enumerate() {
            let spec =
                name.specs.get(index).cloned().unwrap_or_else(|| Spec::default_for(column.code));
            let path = spec
                .repository
                .as_ref()
                .or(options.repository.as_ref())
                .filter(|_| spec.kind == b's');
            if path.is_some() && column.code.integers().is_none() {
                return Err(refusal(format_args!(
                    "{}: a float cannot point into a repository",
                    name.path.display()
                )));
            }
            let repository = path.map(Repository::open).transpose()?;
            columns.push(Printed {
                input,
                row_bytes: name.layout.row_bytes(),
                column: column.clone(),
                spec,
                repository,
            });
        }
    }
    let work = move |blocks: &[&[u8]], rows: usize| {
        let mut text =
            Vec::with_capacity(3 * blocks.iter().map(|block| block.len()).sum::<usize>());
        for row in 0..rows {
            for printed in &columns {
                printed.write(
                    &blocks[printed.input][row * printed.row_bytes..],
                    &options,
                    &mut text,
                )?;
            }
            text.truncate(text.len() - options.separator.len());
            text.push(b'\n');
        }
        Ok(text)
    };
    Abreast::open(names)?.for_each(work, |text| out.write_all(&text))
}

impl Printed {
    /// Each value is followed by the separator.
    #[inline]
    fn write(&self, row: &[u8], options: &PrintOptions, out: &mut Vec<u8>) -> io::Result<()> {
        let (code, bytes) = (self.column.code, &row[self.column.bytes.clone()]);
        let separate = |out: &mut Vec<u8>| match options.separator.as_bytes() {
            [byte] => out.push(*byte),
            separator => out.extend_from_slice(separator),
        };
        if self.spec.kind == b'c' && code.bytes() == 1 {
            out.extend(bytes.iter().map(|&byte| if byte == 0 { b' ' } else { byte }));
            separate(out);
            return Ok(());
        }
        let mut rest = bytes;
        while let Some(number) = rest.split_off(..code.bytes()) {
            match (code.read(number), &self.repository) {
                (Scalar::Missing, _) if code.integers().is_some() => {
                    out.extend_from_slice(options.missing.as_bytes())
                }
                (Scalar::Integer(pointer), Some(repository)) => {
                    self.spec.write_text(repository.get(pointer)?, out)
                }
                (number, _) => self.spec.write_number(number, out),
            }
            separate(out);
        }
        Ok(())
    }
}
