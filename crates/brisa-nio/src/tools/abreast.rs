//! Reads inputs side by side, and works on their blocks on all cores.

use std::io;
use std::sync::{Arc, Mutex};

use brisa_input::InOrder;

use super::{Remarks, open, threads};
use crate::blocks::{Block, Blocks};
use crate::error::{at, refusal};
use crate::name::Name;

/// Several inputs, read the same number of rows at a time until the shortest ends.
pub(super) struct Abreast {
    inputs: Vec<(Name, Blocks)>,
    rows: usize,
    /// Those that had rows left then.
    longer: Vec<usize>,
}

impl Abreast {
    pub fn open(names: &[Name]) -> io::Result<Self> {
        if names.iter().filter(|name| brisa_input::is_standard_stream(&name.path)).count() > 1 {
            return Err(refusal("only one input can be standard input"));
        }
        let rows = Blocks::rows_for(names.iter().map(|name| name.layout.row_bytes()).sum());
        let inputs = names.iter().map(|name| Ok((name.clone(), open(name)?)));
        Ok(Self { inputs: inputs.collect::<io::Result<_>>()?, rows, longer: Vec::new() })
    }

    /// A block of each, and how many rows they all have.
    fn next(&mut self) -> io::Result<Option<(Vec<Block>, usize)>> {
        if !self.longer.is_empty() {
            return Ok(None);
        }
        let least = if self.inputs.len() == 1 { 1 } else { self.rows };
        let next = |(name, blocks): &mut (Name, Blocks)| {
            blocks.next_rows(least, self.rows).map_err(at(&name.path))
        };
        let blocks: Vec<_> = self.inputs.iter_mut().map(next).collect::<io::Result<_>>()?;
        let counts = || blocks.iter().map(|block| block.as_ref().map_or(0, Block::rows));
        let rows = counts().min().unwrap_or(0);
        self.longer.extend(
            counts().enumerate().filter(|&(_, count)| count > rows).map(|(index, _)| index),
        );
        Ok(blocks.into_iter().collect::<Option<_>>().map(|blocks| (blocks, rows)))
    }

    /// Runs `work` on all cores, on so many rows of each input, and `each` on its results in order.
    pub fn for_each<T: Send + 'static>(
        self,
        work: impl Fn(&[&[u8]], usize) -> io::Result<T> + Send + Sync + 'static,
        mut each: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<Remarks> {
        let (mut buffers, work) = (vec![Vec::new(); self.inputs.len()], Arc::new(work));
        let shared = Arc::new(Mutex::new(self));
        let inputs = shared.clone();
        let jobs = std::iter::from_fn(move || inputs.lock().ok()?.next().transpose());
        let mut results =
            InOrder::spawn(threads(), jobs, move |job: io::Result<(Vec<Block>, usize)>| {
                let (blocks, rows) = job?;
                let bytes =
                    blocks.iter().zip(&mut buffers).map(|(block, buffer)| block.bytes(buffer));
                work(&bytes.collect::<io::Result<Vec<_>>>()?, rows)
            })?;
        while let Some(result) = results.wait()? {
            each(result?)?;
        }
        let (this, mut remarks) = (shared.lock().expect("no thread has died"), Remarks::default());
        for (index, (name, blocks)) in this.inputs.iter().enumerate() {
            if this.longer.contains(&index) {
                remarks.messages.push(format!(
                    "{}: it has more rows than another input; those are left out",
                    name.path.display()
                ));
            } else {
                remarks.check_end(name, blocks);
            }
        }
        Ok(remarks)
    }
}
