//! String repositories, which integer columns point into.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ahash::AHashMap;
use memmap2::Mmap;

use crate::code::{Code, Scalar};
use crate::error::{at, damage, refusal};
use crate::layout::Layout;

/// How a repository holds its strings, by its extension.
#[derive(Clone, Copy)]
pub(crate) enum Framing {
    /// `.Dn`, `.D0` or none: each ends with this byte. A pointer is a byte offset.
    Delimited(u8),
    /// `.LS` and the like: each follows its length. A pointer is a byte offset.
    Prefixed(Code),
    /// `.N8C` and the like: each is padded with NULs. A pointer is a row number.
    Fixed(usize),
}

impl Framing {
    pub fn of(path: &Path) -> io::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let layout =
            || extension[1..].parse::<Layout>().ok().filter(|layout| layout.columns().len() == 1);
        let column = || Some(layout()?.columns()[0].clone());
        let framing = match extension.as_bytes() {
            b"" | b"Dn" => Some(Self::Delimited(b'\n')),
            [b'D', ..] => extension[1..].parse().ok().map(Self::Delimited),
            [b'L', _] => column()
                .map(|column| column.code)
                .filter(|code| code.integers().is_some())
                .map(Self::Prefixed),
            [b'N', ..] => column()
                .filter(|column| column.code.bytes() == 1)
                .map(|column| Self::Fixed(column.width())),
            _ => None,
        };
        framing.ok_or_else(|| at(path)(refusal("a repository's name ends like .Dn, .LS or .N8C")))
    }

    /// As much of `text` as it can hold, or `None` if that has the delimiter in it.
    pub fn fit(self, text: &[u8]) -> Option<&[u8]> {
        let longest = match self {
            Self::Delimited(end) => return (!text.contains(&end)).then_some(text),
            Self::Prefixed(code) => usize::try_from(*code.integers()?.end()).unwrap_or(usize::MAX),
            Self::Fixed(width) => width,
        };
        Some(&text[..text.len().min(longest)])
    }

    /// The string at `pointer`, and the next pointer.
    fn entry(self, bytes: &[u8], pointer: usize) -> Option<(&[u8], usize)> {
        match self {
            Self::Delimited(end) => {
                let length = memchr::memchr(end, bytes.get(pointer..)?)?;
                Some((&bytes[pointer..][..length], pointer + length + 1))
            }
            Self::Prefixed(code) => {
                let (length, rest) = bytes.get(pointer..)?.split_at_checked(code.bytes())?;
                let Scalar::Integer(length) = code.read(length) else { return None };
                let text = rest.get(..length.try_into().ok()?)?;
                Some((text, pointer + code.bytes() + text.len()))
            }
            Self::Fixed(width) => Some((bytes.chunks_exact(width).nth(pointer)?, pointer + 1)),
        }
    }

    fn end(self, length: usize) -> usize {
        if let Self::Fixed(width) = self { length.div_ceil(width) } else { length }
    }
}

/// The text before any padding of NULs.
pub(crate) fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// A mapped file of strings: `.Dn`, `.LS` or `.N8C` and their like.
pub struct Repository {
    path: PathBuf,
    framing: Framing,
    map: Mmap,
}

impl Repository {
    /// Maps it. Another program may append to it meanwhile, and must not shorten or rewrite it.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref().to_owned();
        Ok(Self { framing: Framing::of(&path)?, map: crate::file::map(&path)?, path })
    }

    /// The string at `pointer`. One of fixed width comes with its padding.
    pub fn get(&self, pointer: impl Into<i128>) -> io::Result<&[u8]> {
        let pointer = pointer.into();
        let entry =
            pointer.try_into().ok().and_then(|pointer| self.framing.entry(&self.map, pointer));
        entry
            .map(|(text, _)| text)
            .ok_or_else(|| at(&self.path)(damage(format_args!("it has no string at {pointer}"))))
    }

    /// The length of its longest string.
    pub(crate) fn longest(&self) -> usize {
        let entry = |pointer| self.framing.entry(&self.map, pointer);
        let entries = std::iter::successors(entry(0), |&(_, next)| entry(next));
        entries.map(|(text, _)| text.len()).max().unwrap_or(0)
    }

    pub(crate) fn get_unpadded(&self, pointer: i128) -> io::Result<&[u8]> {
        self.get(pointer)
            .map(|text| if let Framing::Fixed(_) = self.framing { unpadded(text) } else { text })
    }
}

/// Adds strings to a repository, each once. What it already holds stays where it is, so the
/// files that point into it stay right.
pub(crate) struct Interner {
    pub path: PathBuf,
    pub framing: Framing,
    file: File,
    pointers: AHashMap<Box<[u8]>, usize>,
    /// In the file and in `unwritten`.
    length: usize,
    unwritten: Vec<u8>,
}

impl Interner {
    /// Columns may share one. Gives its index.
    pub fn find_or_open(interners: &mut Vec<Self>, path: &Path) -> io::Result<usize> {
        if let Some(index) = interners.iter().position(|interner| interner.path == path) {
            return Ok(index);
        }
        interners.push(Self::open(path)?);
        Ok(interners.len() - 1)
    }

    fn open(path: &Path) -> io::Result<Self> {
        let framing = Framing::of(path)?;
        let file = lock_for_appending(path)?;
        let old = Repository::open(path)?;
        let (mut pointers, mut pointer) = (AHashMap::new(), 0);
        while pointer < framing.end(old.map.len()) {
            pointers.insert(old.get_unpadded(pointer as i128)?.into(), pointer);
            pointer = framing.entry(&old.map, pointer).map_or(usize::MAX, |(_, next)| next);
        }
        Ok(Self {
            path: path.to_owned(),
            framing,
            file,
            pointers,
            length: old.map.len(),
            unwritten: Vec::new(),
        })
    }

    /// The pointer to a text that [fits](Framing::fit), as a number of type `code`.
    pub fn intern(&mut self, text: &[u8], code: Code, out: &mut Vec<u8>) -> io::Result<()> {
        let pointer = self.pointers.get(text).copied().unwrap_or_else(|| self.add(text));
        match code.write(Scalar::Integer(pointer as i128), out) {
            true => Ok(()),
            false => Err(at(&self.path)(damage(format_args!(
                "it has outgrown pointers of type `{}`",
                code.letter()
            )))),
        }
    }

    fn add(&mut self, text: &[u8]) -> usize {
        let (pointer, before) = (self.framing.end(self.length), self.unwritten.len());
        if let Framing::Prefixed(code) = self.framing {
            code.write(Scalar::Integer(text.len() as i128), &mut self.unwritten);
        }
        self.unwritten.extend_from_slice(text);
        match self.framing {
            Framing::Delimited(end) => self.unwritten.push(end),
            Framing::Fixed(width) => self.unwritten.resize(before + width, 0),
            Framing::Prefixed(_) => {}
        }
        self.length += self.unwritten.len() - before;
        self.pointers.insert(text.into(), pointer);
        pointer
    }

    /// It must come before the pointers are written.
    pub fn flush(&mut self) -> io::Result<()> {
        let whole = (self.length - self.unwritten.len()) as u64;
        // Half a string would keep the file from opening again.
        let written =
            self.file.write_all(&self.unwritten).inspect_err(|_| _ = self.file.set_len(whole));
        self.unwritten.clear();
        written.map_err(at(&self.path))
    }
}

pub(crate) fn lock_for_appending(path: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(path).map_err(at(path))?;
    match file.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => {
            Err(at(path)(io::Error::other("it is being written already")))
        }
        _ => Ok(file),
    }
}
