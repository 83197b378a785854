//! A mapped file, and typed views of it.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::path::Path;

use memmap2::Mmap;

use crate::element::{Element, Fields};
use crate::error::{at, refusal};
use crate::layout::{Column, Layout};
use crate::name::Name;

/// An NIO file, mapped into memory. Opening it costs the same at any size, and nothing is copied.
///
/// As with any mapping, another program must not shorten or rewrite the file while it is open.
pub struct NioFile {
    name: Name,
    map: Mmap,
}

#[allow(unsafe_code, reason = "lending a file's rows without a copy takes a mapping")]
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path).map_err(at(path))?;
    // SAFETY: The mapping is read-only, and any bytes are valid numbers. That no other program
    // changes the file meanwhile cannot be enforced, and is stated where a file is opened.
    unsafe { Mmap::map(&file) }.map_err(at(path))
}

impl NioFile {
    /// Maps the file that has its format in its name, or in its dotfile.
    pub fn open(name: impl AsRef<Path>) -> io::Result<Self> {
        let name = Name::parse(name)?;
        if name.is_gzipped() {
            return Err(at(&name.path)(refusal("a gzipped file cannot be mapped")));
        }
        Ok(Self { map: map(&name.path)?, name })
    }

    /// The format of its rows.
    pub fn layout(&self) -> &Layout {
        &self.name.layout
    }

    /// How many whole rows it has.
    pub fn len(&self) -> usize {
        self.map.len() / self.layout().row_bytes()
    }

    /// Whether it has no whole row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of its whole rows.
    pub fn bytes(&self) -> &[u8] {
        &self.map[..self.map.len() - self.partial_bytes()]
    }

    /// How many bytes follow its last whole row. Any mean that it is cut short, or misnamed.
    pub fn partial_bytes(&self) -> usize {
        self.map.len() % self.layout().row_bytes()
    }

    /// Its rows as `R`, which must have the file's numbers in order.
    pub fn rows<R: Fields>(
        &self,
    ) -> io::Result<impl ExactSizeIterator<Item = R> + DoubleEndedIterator> {
        let mut codes = self
            .layout()
            .columns()
            .iter()
            .flat_map(|column| std::iter::repeat_n(column.code, column.width()));
        let mut fits = true;
        R::codes(&mut |code| fits &= codes.next() == Some(code));
        if !fits || codes.next().is_some() {
            return Err(self.misfit::<R>("rows"));
        }
        Ok(ColumnView::new(self.bytes(), self.layout().row_bytes(), 0).iter())
    }

    /// Column `index` as `T`, which must have that column's numbers.
    pub fn column<T: Fields>(&self, index: usize) -> io::Result<ColumnView<'_, T>> {
        let fits = |column: &&Column| {
            let (mut count, mut fits) = (0, true);
            T::codes(&mut |code| (count, fits) = (count + 1, fits && code == column.code));
            fits && count == column.width()
        };
        let column = self.layout().columns().get(index).filter(fits);
        let column = column.ok_or_else(|| self.misfit::<T>(&format!("column {index}")))?;
        Ok(ColumnView::new(self.bytes(), self.layout().row_bytes(), column.bytes.start))
    }

    /// All its numbers as one slice, row after row, if they are all of type `T`.
    pub fn as_slice<T: Element + bytemuck::Pod>(&self) -> io::Result<&[T]> {
        match self.layout().columns().iter().all(|column| column.code == T::CODE) {
            // A mapping starts at a page, so it is aligned unless it is empty.
            true => Ok(bytemuck::try_cast_slice(self.bytes()).unwrap_or_default()),
            false => Err(self.misfit::<T>("numbers")),
        }
    }

    fn misfit<T>(&self, what: &str) -> io::Error {
        let (layout, wanted) = (self.layout(), std::any::type_name::<T>());
        at(&self.name.path)(refusal(format_args!(
            "the {what} of `{layout}` cannot be read as {wanted}"
        )))
    }
}

/// One column of a mapped file. Each value is read where it lies.
pub struct ColumnView<'a, T> {
    rows: &'a [u8],
    row_bytes: usize,
    offset: usize,
    value: PhantomData<fn() -> T>,
}

impl<'a, T: Fields> ColumnView<'a, T> {
    fn new(rows: &'a [u8], row_bytes: usize, offset: usize) -> Self {
        Self { rows, row_bytes, offset, value: PhantomData }
    }

    /// Its value in this row, counting from 0.
    #[inline]
    pub fn get(&self, row: usize) -> Option<T> {
        self.rows.chunks_exact(self.row_bytes).nth(row).map(|row| T::take(&mut &row[self.offset..]))
    }

    /// Its values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> + DoubleEndedIterator + use<'a, T> {
        let offset = self.offset;
        self.rows.chunks_exact(self.row_bytes).map(move |row| T::take(&mut &row[offset..]))
    }
}
