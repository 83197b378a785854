//! Going on from any chunk of any input gives the rest of it, and a change is noticed.

use std::io::Cursor;

use brisa_input::{Chunk, Chunks, CsvOptions, Source, Span};
use fastrand::Rng;

fn source(bytes: &[u8]) -> Source {
    Source::new(Cursor::new(bytes.to_vec()), false)
}

fn open(bytes: &[u8], size: usize) -> Chunks {
    let mut chunks = Chunks::new(source(bytes), None).unwrap().with_size(size).checked(true);
    let options =
        CsvOptions { delimiter: Some(b','), header_line: Some(1), ..CsvOptions::default() };
    chunks.read_header(&options).unwrap();
    chunks
}

fn rest(mut chunks: Chunks) -> Vec<Chunk> {
    std::iter::from_fn(|| chunks.next_chunk().unwrap()).collect()
}

/// Without line ends, since a chunk may hold the LF of its last CRLF or leave it out.
fn text_and_lines(chunks: &[Chunk]) -> (Vec<u8>, usize) {
    let bytes = chunks.iter().flat_map(Chunk::bytes).filter(|byte| !b"\r\n".contains(byte));
    (bytes.copied().collect(), chunks.iter().map(Chunk::line_ends).sum())
}

fn resume(bytes: &[u8], size: usize, span: &Span, seeks: bool) -> Option<Vec<Chunk>> {
    let (mut chunks, reopen) =
        (open(bytes, size), |offset| Ok(source(&bytes[(offset as usize).min(bytes.len())..])));
    let again = chunks.resume(span, if seeks { Some(&reopen) } else { None }).unwrap()?;
    Some([again].into_iter().chain(rest(chunks)).collect())
}

#[test]
fn any_chunk_can_be_gone_on_from_at_any_size() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let rows = ["a,1\n", "é,22\r\n", "\"two\r\nlines\",3\r\n", "\r\n", "c,4\r"];
        let mut text = ["", "\u{feff}"][random.usize(..2)].to_owned() + "name,n\r\n";
        text.extend((0..random.usize(1..600)).map(|_| rows[random.usize(..rows.len())]));
        let all = rest(open(text.as_bytes(), random.usize(1..90)));
        for _ in 0..10 {
            let (index, size, seeks) =
                (random.usize(..all.len()), random.usize(1..5000), random.bool());
            let span = all[index].span();
            let resumed = resume(text.as_bytes(), size, &span, seeks)
                .unwrap_or_else(|| panic!("seed {seed}"));
            assert_eq!(text_and_lines(&resumed), text_and_lines(&all[index..]), "seed {seed}");
            assert!(
                resume(text.replacen("name", "nome", 1).as_bytes(), size, &span, seeks).is_none()
            );
            assert!(
                resume(&text.as_bytes()[..span.start() as usize], size, &span, seeks).is_none()
            );
        }
    }
}
