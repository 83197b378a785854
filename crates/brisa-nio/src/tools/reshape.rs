//! `nio zip`, `rip`, `cut` and `tails`: the same numbers in other rows and columns.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

use super::abreast::Abreast;
use super::{Remarks, open};
use crate::error::{at, refusal};
use crate::name::Name;

/// Some bytes of each row of an input.
struct Part {
    input: usize,
    row_bytes: usize,
    bytes: Range<usize>,
}

impl Part {
    fn new(input: usize, name: &Name, bytes: Range<usize>) -> Self {
        Self { input, row_bytes: name.layout.row_bytes(), bytes }
    }
}

/// Rows made of these parts.
fn gather(parts: &[Part], blocks: &[&[u8]], rows: usize) -> Vec<u8> {
    #[inline(always)]
    fn copy<'a>(
        pairs: impl Iterator<Item = (&'a mut [u8], &'a [u8])>,
        to: usize,
        from: usize,
        length: usize,
    ) {
        pairs.for_each(|(target, source)| {
            target[to..][..length].copy_from_slice(&source[from..][..length])
        });
    }
    let row_bytes = parts.iter().map(|part| part.bytes.len()).sum();
    let (mut out, mut to) = (vec![0; rows * row_bytes], 0);
    for part in parts {
        let pairs =
            out.chunks_exact_mut(row_bytes).zip(blocks[part.input].chunks_exact(part.row_bytes));
        // A length that is known here is a move, and no call.
        match part.bytes.len() {
            4 => copy(pairs, to, part.bytes.start, 4),
            8 => copy(pairs, to, part.bytes.start, 8),
            length => copy(pairs, to, part.bytes.start, length),
        }
        to += part.bytes.len();
    }
    out
}

fn write_parts(names: &[Name], parts: Vec<Part>, out: &mut impl Write) -> io::Result<Remarks> {
    Abreast::open(names)?
        .for_each(move |blocks, rows| Ok(gather(&parts, blocks, rows)), |rows| out.write_all(&rows))
}

/// Writes the files' rows joined side by side.
pub fn zip(names: &[Name], out: &mut impl Write) -> io::Result<Remarks> {
    let whole = |(input, name): (usize, &Name)| Part::new(input, name, 0..name.layout.row_bytes());
    write_parts(names, names.iter().enumerate().map(whole).collect(), out)
}

/// Writes each column to a file of its own. A stem without a format gains the column's.
pub fn rip(input: &Name, stems: &[PathBuf]) -> io::Result<Remarks> {
    let columns = input.layout.columns();
    if stems.len() != columns.len() {
        return Err(refusal(format_args!(
            "`{}` needs {} names, one for each column, and there are {}",
            input.layout,
            columns.len(),
            stems.len()
        )));
    }
    let inputs = Abreast::open(std::slice::from_ref(input))?;
    let mut paths: Vec<PathBuf> = Vec::new();
    for (stem, column) in stems.iter().zip(columns) {
        let path = if Name::is_nio(stem) {
            stem.clone()
        } else {
            stem.with_added_extension(format!("N{column}"))
        };
        let name = Name::parse(&path)?;
        let path = name.path.clone();
        if name.is_gzipped() || brisa_input::is_standard_stream(&path) {
            return Err(at(&name.given)(refusal("each column goes to a plain file")));
        } else if name.layout.to_string() != column.to_string() {
            return Err(at(&path)(refusal(format_args!("its column has the format `{column}`"))));
        } else if paths.contains(&path)
            || same_file::is_same_file(&path, &input.path).unwrap_or(false)
        {
            return Err(at(&path)(refusal("it is the input, or another column's file")));
        }
        paths.push(path);
    }
    let files = paths.iter().map(|path| File::create(path).map_err(at(path)));
    let mut files: Vec<_> = files.collect::<io::Result<_>>()?;
    let parts =
        Vec::from_iter(columns.iter().map(|column| Part::new(0, input, column.bytes.clone())));
    inputs.for_each(
        move |blocks, rows| {
            Ok(Vec::from_iter(parts.chunks(1).map(|part| gather(part, blocks, rows))))
        },
        |columns| {
            files
                .iter_mut()
                .zip(&paths)
                .zip(columns)
                .try_for_each(|((file, path), bytes)| file.write_all(&bytes).map_err(at(path)))
        },
    )
}

/// A column's index or a slice of them, as Python writes those: `2`, `-1`, `1:3`, `::2`.
#[derive(Clone, Debug)]
pub struct Slice(Vec<Option<isize>>);

impl FromStr for Slice {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let parts =
            text.split(':').map(|part| (!part.is_empty()).then(|| part.parse()).transpose());
        match parts.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(parts @ ([Some(_)] | [_, _] | [_, _, None | Some(1..)])) => Ok(Self(parts.to_vec())),
            _ => Err(refusal("a slice is written 2, -1, 1:3 or ::2")),
        }
    }
}

impl Slice {
    fn indexes(&self, count: usize) -> io::Result<impl Iterator<Item = usize>> {
        let count = count as isize;
        let resolve = |index: isize| if index < 0 { index + count } else { index };
        let bound =
            |index: Option<isize>, default| index.map_or(default, resolve).clamp(0, count) as usize;
        let (range, step) = match self.0[..] {
            [Some(index)] if (0..count).contains(&resolve(index)) => {
                (resolve(index) as usize..resolve(index) as usize + 1, None)
            }
            [start, end] => (bound(start, 0)..bound(end, count), None),
            [start, end, step] => (bound(start, 0)..bound(end, count), step),
            _ => return Err(refusal(format_args!("the columns are 0 to {}", count - 1))),
        };
        Ok(range.step_by(step.unwrap_or(1) as usize))
    }
}

/// Writes the columns that the slices pick, or if not `pass` the others, in the file's order.
pub fn cut(name: &Name, slices: &[Slice], pass: bool, out: &mut impl Write) -> io::Result<Remarks> {
    let columns = name.layout.columns();
    let mut is_kept = vec![!pass; columns.len()];
    for slice in slices {
        slice
            .indexes(columns.len())
            .map_err(at(&name.path))?
            .for_each(|index| is_kept[index] = pass);
    }
    let kept = columns.iter().zip(is_kept).filter(|(_, is_kept)| *is_kept);
    let parts = Vec::from_iter(kept.map(|(column, _)| Part::new(0, name, column.bytes.clone())));
    if parts.is_empty() {
        return Err(at(&name.path)(refusal("no column would be left")));
    }
    write_parts(std::slice::from_ref(name), parts, out)
}

/// Which rows `tails` writes.
#[derive(Clone, Copy)]
pub struct Ends {
    /// How many of the first.
    pub head: u64,
    /// How many of the last.
    pub tail: u64,
    /// Write the rows between those instead.
    pub complement: bool,
    /// Write a row twice if it is in both.
    pub repeat: bool,
}

/// Writes the first and last rows of each file.
pub fn tails(names: &[Name], ends: Ends, out: &mut impl Write) -> io::Result<Remarks> {
    let (mut remarks, mut buffer) = (Remarks::default(), Vec::new());
    for name in names {
        let bytes_of = |rows: u64| {
            usize::try_from(rows).unwrap_or(usize::MAX).saturating_mul(name.layout.row_bytes())
        };
        let (mut blocks, mut head, mut last) = (open(name)?, bytes_of(ends.head), VecDeque::new());
        while let Some(block) = blocks.next_block().map_err(at(&name.path))? {
            let bytes = block.bytes(&mut buffer).map_err(at(&name.path))?;
            let (first, rest) = bytes.split_at(head.min(bytes.len()));
            head -= first.len();
            last.extend(if ends.repeat && !ends.complement { bytes } else { rest });
            let passed = last.len().saturating_sub(bytes_of(ends.tail));
            if ends.complement {
                io::copy(&mut io::Read::take(&mut last, passed as u64), out)?;
                continue;
            }
            out.write_all(first)?;
            last.drain(..passed);
            match (head, ends.tail) {
                // The rest of a pipe is not waited for.
                (0, 0) => break,
                (0, tail) => blocks.hasten_to_last(tail),
                _ => {}
            }
        }
        if !ends.complement {
            out.write_all(last.make_contiguous())?;
        }
        if ends.complement || ends.tail > 0 || head > 0 {
            remarks.check_end(name, &blocks);
        }
    }
    Ok(remarks)
}
