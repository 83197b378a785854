//! Turns a chunk's lines into records, and keeps count of the lines.

use std::io;

use brisa_record::{Decoder, Record};

use super::chunks::Chunk;
use crate::format::{Format, LINE};

pub(super) struct Row {
    pub line: u64,
    pub record: Result<Record, Box<BadLine>>,
}

pub(super) struct BadLine {
    pub text: String,
    pub reason: String,
}

pub(super) struct RowDecoder {
    format: Format,
    decoder: Decoder,
    lines_seen: u64,
    after_cr: bool,
    /// Lines up to this one were emitted before a restart.
    skip: u64,
}

impl RowDecoder {
    pub fn new(format: Format, skip: u64) -> Self {
        Self { format, decoder: Decoder::default(), lines_seen: 0, after_cr: false, skip }
    }

    pub fn locate(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("line {}: {error}", self.lines_seen + 1))
    }

    pub fn rows(&mut self, Chunk { text, invalid }: Chunk) -> Vec<Row> {
        let mut rows = self.decoder.rows(text);
        let mut invalid = invalid.into_iter().peekable();
        let mut outcomes = Vec::new();
        let mut next = 0;
        while next < rows.text().len() {
            let rest = &rows.text().as_bytes()[next..];
            // The two halves of a CRLF may lie in different chunks.
            if std::mem::take(&mut self.after_cr) && rest[0] == b'\n' {
                next += 1;
                continue;
            }
            let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            let (line, range) = (&rest[..length], next..next + length);
            self.after_cr = rest.get(length) == Some(&b'\r');
            next += length + 1;
            self.lines_seen += 1;
            let is_valid =
                std::iter::from_fn(|| invalid.next_if(|&offset| offset < next)).count() == 0;
            let outcome = match self.format {
                _ if self.lines_seen <= self.skip => continue,
                _ if !is_valid => Err("not valid text; set `encoding` to the file's".to_owned()),
                Format::Text => {
                    rows.add_text(LINE, range.clone());
                    Ok(())
                }
                Format::Jsonl if line.trim_ascii().is_empty() => continue,
                Format::Jsonl => rows.add_json(range.clone()).map_err(|error| error.to_string()),
            };
            let bad = |reason| Box::new(BadLine { text: rows.text()[range].to_owned(), reason });
            outcomes.push((self.lines_seen, outcome.map_err(bad)));
        }
        let mut records = rows.finish();
        let mut record = |()| records.next().expect("each added row is a record");
        outcomes
            .into_iter()
            .map(|(line, outcome)| Row { line, record: outcome.map(&mut record) })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::chunks::Chunks;
    use super::*;

    /// Gives at most so many bytes for each read, as a pipe may.
    struct Trickle<'a>(&'a [u8], usize);

    impl io::Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            io::Read::read(&mut self.0, &mut buffer[..self.1])
        }
    }

    fn check(format: Format, bytes: &[u8], want: &[&str]) {
        for size in 1..=bytes.len() {
            let mut chunks = Chunks::new(Trickle(bytes, size), encoding_rs::UTF_8);
            let (mut decoder, mut got) = (RowDecoder::new(format, 0), Vec::new());
            while let Some(chunk) = chunks.next_chunk().unwrap() {
                got.extend(decoder.rows(chunk).into_iter().map(|row| match row.record {
                    Ok(record) => format!("{} {record}", row.line),
                    Err(bad) => format!("{} {}", row.line, bad.reason),
                }));
            }
            assert_eq!(got, want, "{size} bytes a read");
        }
    }

    #[test]
    fn text_is_the_same_at_every_chunk_size_and_in_utf_16() {
        let text = "\u{feff}Zürich \"𝄞\"\r\n\rlast";
        let want = [r#"1 {"line":"Zürich \"𝄞\""}"#, r#"2 {"line":""}"#, r#"3 {"line":"last"}"#];
        check(Format::Text, text.as_bytes(), &want);
        check(Format::Text, &Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)), &want);
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let want = [
            r#"1 {"a": 1.10}"#,
            "3 not valid text; set `encoding` to the file's",
            "4 not a JSON object",
            "5 not valid JSON: EOF while parsing a value at byte 6",
            r#"6 {"b":{}}"#,
            "7 not valid text; set `encoding` to the file's",
        ];
        let bytes = b"{\"a\": 1.10}\r\n \n{\"a\":\"\xe9\"}\n[1]\n{\"a\":\n{\"b\":{}}\n\xe2\x82";
        check(Format::Jsonl, bytes, &want);
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = Chunks::new(io::repeat(b'x'), encoding_rs::UTF_8).next_chunk().err().unwrap();
        assert_eq!(error.to_string(), "it is longer than 16 MiB");
    }
}
