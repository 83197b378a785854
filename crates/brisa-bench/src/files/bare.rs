//! The filter as a loop on the fastest parser, with nothing else: each thread takes a share of the
//! file. It relies on there being no line break within a cell, and checks neither UTF-8 nor widths.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use jiter::{Jiter, JiterError, NumberInt};

use super::data::Format;
use crate::THREADS;

const BUFFER_BYTES: usize = 256 << 10;

pub fn filter(input: &Path, format: Format, output: &Path) -> io::Result<()> {
    let length = input.metadata()?.len();
    let line_after = |offset: u64| {
        let mut file = File::open(input)?;
        file.seek(SeekFrom::Start(offset))?;
        io::Result::Ok(offset + BufReader::new(file).skip_until(b'\n')? as u64)
    };
    let inner = (1..THREADS as u64).map(|share| line_after(length * share / THREADS as u64));
    let cuts: Vec<_> =
        [Ok(0)].into_iter().chain(inner).chain([Ok(length)]).collect::<io::Result<_>>()?;
    let share = |start: u64, end: u64| {
        let mut file = File::open(input)?;
        file.seek(SeekFrom::Start(start))?;
        match format {
            Format::Csv => csv(file.take(end - start), start == 0),
            Format::Jsonl => jsonl(file.take(end - start)),
        }
    };
    let mut out = File::create(output)?;
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(cuts.windows(2).map(|cut| scope.spawn(|| share(cut[0], cut[1]))));
        threads
            .into_iter()
            .try_for_each(|thread| out.write_all(&thread.join().expect("it does not panic")?))
    })
}

fn csv(input: impl Read, mut at_header: bool) -> io::Result<Vec<u8>> {
    let mut reader = simd_csv::ZeroCopyReaderBuilder::with_capacity(BUFFER_BYTES)
        .has_headers(false)
        .from_reader(input);
    let mut kept = Vec::new();
    while let Some(row) = reader.read_byte_record()? {
        let value = || str::from_utf8(row.get(2)?).ok()?.parse::<i64>().ok();
        if std::mem::take(&mut at_header) || (row.get(4) == Some(b"fault") && value() > Some(500)) {
            kept.extend_from_slice(row.as_slice());
            kept.push(b'\n');
        }
    }
    Ok(kept)
}

fn jsonl(mut input: impl Read) -> io::Result<Vec<u8>> {
    let (mut buffer, mut filled, mut kept) = (vec![0; BUFFER_BYTES], 0, Vec::new());
    while let count @ 1.. = input.read(&mut buffer[filled..])? {
        filled += count;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[..filled]) {
            if matches(&buffer[start..end]).map_err(|error| io::Error::other(error.to_string()))? {
                kept.extend_from_slice(&buffer[start..=end]);
            }
            start = end + 1;
        }
        buffer.copy_within(start..filled, 0);
        filled -= start;
    }
    Ok(kept)
}

fn matches(line: &[u8]) -> Result<bool, JiterError> {
    let (mut parser, mut is_fault, mut is_high) = (Jiter::new(line), false, false);
    let mut key = parser.next_object_bytes()?;
    while let Some(name) = key {
        match name {
            b"status" => is_fault = parser.next_bytes()? == b"fault",
            b"value" => is_high = matches!(parser.next_int()?, NumberInt::Int(501..)),
            _ => parser.next_skip()?,
        }
        key = parser.next_key_bytes()?;
    }
    Ok(is_fault && is_high)
}
