//! CSV and lines give the same rows at every chunk size.
//!
//! The first byte is the size, and the second chooses the options.

#![no_main]

use std::io::{self, Cursor};

use brisa_input::{Chunks, CsvOptions, Source};
use brisa_record::{Rows, Shape};

const WHOLE: usize = 16 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [size, choices, bytes @ ..] = input else { return };
    // Damaged gzip fails at a point that depends on how much is asked for.
    if bytes.starts_with(b"\x1f\x8b") {
        return;
    }
    let (size, is_set) = (usize::from(*size) + 1, |bit: u8| choices >> bit & 1 == 1);
    let is_live = is_set(0);
    let open = |size, is_live| {
        Ok(Chunks::new(Source::new(Cursor::new(bytes.to_vec()), is_live), None)?.with_size(size))
    };
    assert_eq!(open(size, is_live).and_then(lines).ok(), open(WHOLE, false).and_then(lines).ok());

    let options = CsvOptions {
        delimiter: is_set(1).then_some(b','),
        plain_quotes: is_set(2),
        header_line: is_set(3).then_some(u32::from(choices >> 4 & 3)),
        ..CsvOptions::default()
    };
    // A pipe's header is found from the rows that have come, so only a file's must be the same.
    let read = |size| open(size, false).and_then(|chunks| csv(chunks, &options)).ok();
    assert_eq!(read(size), read(WHOLE));
});

fn lines(mut chunks: Chunks) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    while let Some(chunk) = chunks.next_chunk()? {
        let text = chunk.into_text().0.replace("\r\n", "\n");
        lines.extend(text.split_terminator(['\n', '\r']).map(String::from));
    }
    Ok(lines)
}

/// The header, and then each row with its line and its fault.
fn csv(mut chunks: Chunks, options: &CsvOptions) -> io::Result<[Vec<String>; 3]> {
    let Some(header) = chunks.read_header(options)? else { return Ok(Default::default()) };
    let shape = Shape::of_csv(&header.names, header.dialect, "fuzz");
    let (mut places, mut records, mut first_line) = (Vec::new(), Vec::new(), header.lines + 1);
    while let Some(chunk) = chunks.next_chunk()? {
        let mut rows = Rows::new(chunk.into_text().0);
        first_line += rows.add_csv(&shape, |row, _| {
            places.push(format!("{} {:?}", first_line + row.line, row.fault));
        });
        records.extend(rows.finish().iter().map(ToString::to_string));
    }
    Ok([header.names, places, records])
}
