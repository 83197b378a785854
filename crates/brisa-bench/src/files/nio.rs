//! `nio moments` beside NumPy, and `nio fromSV` and `nio print` beside DuckDB.

use std::path::Path;
use std::rc::Rc;
use std::{fs, io};

use brisa::nio::NioFile;

use super::data::{self, RowShape};
use super::python::Python;
use super::scratch::Scratch;
use crate::Options;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;

fn digest_of(text: &str) -> Digest {
    let mut digest = Digest::default();
    digest.add(
        &text
            .split_whitespace()
            .filter_map(|word| word.parse().ok().map(f32::to_bits))
            .collect::<Vec<_>>(),
        0,
    );
    digest
}

pub fn moments(options: &Options) -> io::Result<Results> {
    let (scratch, count) = (Scratch::new()?, options.items.unwrap_or(100_000_000) as usize);
    let (floats, python) = (data::floats(count, options.seed), scratch.python()?);
    data::write_binary(&scratch.path("in.Nf"), &floats)?;
    let [least, greatest] =
        [f32::min, f32::max].map(|pick| floats.iter().copied().reduce(pick).unwrap_or_default());
    let answer = Answer { items: count, digest: digest_of(&format!("{least} {greatest}")) };
    python.run("held = numpy.fromfile('in.Nf', 'f4')");
    let numpy = |mode, array: &'static str| {
        let python = python.clone();
        answer.timed_entrant("numpy", mode, move || {
            let (taken, printed) =
                python.run(&format!("a = {array}; print(a.min(), a.max(), end=''); del a"));
            (taken, digest_of(&printed))
        })
    };
    let brisa = answer.timed_entrant("brisa", "", move || {
        let taken = scratch.brisa(&["nio", "moments", "-f", ".9g", "in.Nf"], "stdout");
        (taken, digest_of(&fs::read_to_string(scratch.path("stdout")).expect("it was written")))
    });
    Ok(hold(
        options,
        vec![
            brisa,
            numpy("mapped", "numpy.memmap('in.Nf', 'f4', 'r')"),
            numpy("already in memory", "held"),
        ],
    ))
}

/// A table of floats, as CSV, with a schema for it.
struct Floats {
    scratch: Rc<Scratch>,
    python: Rc<Python>,
    names: Vec<String>,
    answer: Answer,
}

fn floats_of(line: String) -> Vec<u32> {
    line.split('\t').map(|cell| cell.parse::<f32>().expect("it is a float").to_bits()).collect()
}

impl Floats {
    fn new(options: &Options) -> io::Result<Self> {
        let (scratch, width) =
            (Scratch::new()?, if options.shape == RowShape::Wide { 100 } else { 4 });
        let items = options.items.map_or(16_000_000 / width, |items| items as usize);
        let (floats, names) = (
            data::floats(items * width, options.seed),
            Vec::from_iter((0..width).map(|column| format!("c{column}"))),
        );
        data::write_floats(&scratch.path("in.csv"), &names, &floats)?;
        data::write_binary(&scratch.path(&format!("in.N{}", "f".repeat(width))), &floats)?;
        fs::write(
            scratch.path("in.sc"),
            String::from_iter(names.iter().map(|name| format!("{name} f f\n"))),
        )?;
        let mut digest = Digest::default();
        floats.chunks(width).zip(0..).for_each(|(row, number)| {
            digest.add(&Vec::from_iter(row.iter().map(|float| float.to_bits())), number)
        });
        Ok(Self { python: scratch.python()?, scratch, names, answer: Answer { items, digest } })
    }

    fn load_query(&self) -> String {
        let columns =
            Vec::from_iter(self.names.iter().map(|name| format!("'{name}': 'float'"))).join(", ");
        format!(
            "create table t as from read_csv('in.csv', header = true, auto_detect = false, columns = {{ {columns} }})"
        )
    }
}

const WRITE_QUERY: &str = "copy t to 'out.tsv' (delimiter '\t', header false)";

pub fn load(options: &Options) -> io::Result<Results> {
    let table = Rc::new(Floats::new(options)?);
    let (own, peer) = (table.clone(), table.clone());
    let brisa = table.answer.timed_entrant("brisa", "", move || {
        let taken = own.scratch.brisa(&["nio", "fromSV", "-s", "in.sc", "in.csv"], "stdout");
        (
            taken,
            take_columns(own.names.iter().map(|name| own.scratch.path(&format!("{name}.Nf"))))
                .expect("they were written"),
        )
    });
    let duckdb = table.answer.timed_entrant("duckdb", "into memory", move || {
        let taken = peer.python.sql(&peer.load_query());
        peer.python.sql(&format!("{WRITE_QUERY}; drop table t"));
        (taken, peer.scratch.take_digest("out.tsv", floats_of))
    });
    Ok(hold(options, vec![brisa, duckdb]))
}

fn take_columns(paths: impl Iterator<Item: AsRef<Path>>) -> io::Result<Digest> {
    let (paths, mut digest) = (Vec::from_iter(paths), Digest::default());
    let files = paths.iter().map(NioFile::open).collect::<io::Result<Vec<_>>>()?;
    let columns = files.iter().map(NioFile::as_slice::<f32>).collect::<io::Result<Vec<_>>>()?;
    for row in 0..files[0].len() {
        digest.add(&Vec::from_iter(columns.iter().map(|column| column[row].to_bits())), row as u64);
    }
    paths.iter().try_for_each(fs::remove_file).map(|()| digest)
}

pub fn print(options: &Options) -> io::Result<Results> {
    let table = Rc::new(Floats::new(options)?);
    table.python.sql(&table.load_query());
    let (own, peer) = (table.clone(), table.clone());
    let brisa = table.answer.timed_entrant("brisa", "", move || {
        let taken = own
            .scratch
            .brisa(&["nio", "print", &format!("in.N{}", "f".repeat(own.names.len()))], "out.tsv");
        (taken, own.scratch.take_digest("out.tsv", floats_of))
    });
    let duckdb = table.answer.timed_entrant("duckdb", "from memory", move || {
        (peer.python.sql(WRITE_QUERY), peer.scratch.take_digest("out.tsv", floats_of))
    });
    Ok(hold(options, vec![brisa, duckdb]))
}
