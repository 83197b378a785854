//! Cutting and indexing CSV, held to the `csv` crate and to itself at every chunk size.

use std::io::Cursor;

use brisa_input::{Chunks, CsvOptions, Source};
use brisa_record::csv::Fault;
use brisa_record::{Record, Rows, Shape};
use fastrand::Rng;

#[derive(Debug, Default, PartialEq)]
struct Table {
    names: Vec<String>,
    /// With their lines.
    rows: Vec<(u32, Vec<String>)>,
    faults: Vec<(u32, Fault)>,
}

fn cells(record: &Record) -> Vec<String> {
    record.fields().map(|(_, value)| value.as_str().unwrap().into_owned()).collect()
}

fn read(bytes: &[u8], options: &CsvOptions, size: usize, is_live: bool) -> Result<Table, String> {
    let source = Source::new(Cursor::new(bytes.to_vec()), is_live);
    let mut chunks = Chunks::new(source, None).map_err(|error| error.to_string())?.with_size(size);
    let header = chunks.read_header(options).map_err(|error| error.to_string())?;
    let Some(header) = header else { return Ok(Table::default()) };
    let shape = Shape::of_csv(&header.names, header.dialect, "test");
    let mut table = Table { names: header.names, ..Table::default() };
    let mut first_line = header.lines + 1;
    while let Some(chunk) = chunks.next_chunk().map_err(|error| error.to_string())? {
        let (mut rows, mut lines) = (Rows::new(chunk.into_text().0), Vec::new());
        let count = rows.add_csv(&shape, |row, _| match row.fault {
            Some(fault) => table.faults.push((first_line + row.line, fault)),
            None => lines.push(first_line + row.line),
        });
        table.rows.extend(lines.into_iter().zip(rows.finish().iter().map(cells)));
        first_line += count;
    }
    Ok(table)
}

fn text_of(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn what_the_csv_crate_writes_is_read_back_at_every_chunk_size() {
    let long = "x".repeat(70);
    let pieces = ["a", "é", "1", " ", ",", ";", "\t", "\"", "\n", "\r", "\r\n", "😀", &long];
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (width, delimiter) = (rng.usize(2..6), *rng.choice(b",;\t").unwrap());
        let names = Vec::from_iter((0..width).map(|column| format!("c{column}")));
        let mut rows = Vec::from_iter(
            (0..rng.usize(..12))
                .map(|_| Vec::from_iter((0..width).map(|_| text_of(rng, &pieces, 4)))),
        );
        rows.retain(|row| !row.concat().trim().is_empty());
        let ends =
            [csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')];
        let mark = if rng.bool() { "\u{feff}" } else { "" };
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(rng.choice(ends).unwrap())
            .quote_style(if rng.bool() {
                csv::QuoteStyle::Always
            } else {
                csv::QuoteStyle::Necessary
            })
            .from_writer(mark.as_bytes().to_vec());
        [&names].into_iter().chain(&rows).for_each(|row| writer.write_record(row).unwrap());
        let mut bytes = writer.into_inner().unwrap();
        if rng.bool() {
            bytes.truncate(bytes.len() - if bytes.ends_with(b"\r\n") { 2 } else { 1 });
        }

        let whole = read(&bytes, &CsvOptions::default(), 1 << 20, false).unwrap();
        assert_eq!((&whole.names, &whole.faults), (&names, &vec![]), "seed {seed}");
        assert!(whole.rows.iter().map(|(_, row)| row).eq(&rows), "seed {seed}: {whole:?}");
        let stated = CsvOptions { delimiter: Some(delimiter), ..CsvOptions::default() };
        for size in (1..40).chain([63, 64, 65, 200]) {
            let is_live = size % 2 == 0;
            assert_eq!(
                read(&bytes, &stated, size, is_live).unwrap(),
                whole,
                "seed {seed}, size {size}"
            );
        }
    }
}

#[test]
fn any_text_gives_the_same_rows_and_faults_at_every_chunk_size() {
    let pieces = ["a", "é", " ", ",", ",", ",", "\"", "\"\"", "\n", "\r", "\r\n"];
    let options =
        CsvOptions { delimiter: Some(b','), header_line: Some(1), ..CsvOptions::default() };
    let (mut rows, mut faults) = (0, 0);
    for seed in 0..300 {
        let text = format!("a,b\n{}", text_of(&mut Rng::with_seed(seed), &pieces, 60));
        let whole = read(text.as_bytes(), &options, 1 << 20, false).unwrap();
        (rows, faults) = (rows + whole.rows.len(), faults + whole.faults.len());
        for (size, is_live) in (1..12).flat_map(|size| [(size, false), (size, true)]) {
            let cut = read(text.as_bytes(), &options, size, is_live).unwrap();
            assert_eq!(
                (&cut.rows, &cut.faults),
                (&whole.rows, &whole.faults),
                "{text:?} by {size}"
            );
        }
    }
    assert!(rows > 100 && faults > 100, "{rows} rows and {faults} faults");
}

#[test]
fn an_unclosed_quote_spoils_only_its_line() {
    let table = read(b"a,b\n1,\"open\n2,5\" disk\n3,\"x\"\n4\n", &CsvOptions::default(), 99, false);
    let Table { rows, faults, .. } = table.unwrap();
    assert_eq!(faults, [(2, Fault::Quote), (5, Fault::Width { cells: 1, columns: 2 })]);
    assert_eq!(format!("{rows:?}"), r#"[(3, ["2", "5\" disk"]), (4, ["3", "x"])]"#);
}

#[test]
fn the_header_and_the_delimiter_are_found() {
    let cases = [
        ("id;name\n1;a,b\n", Ok("id name / 1 a,b")),
        ("id\tnote\n1\ta;b,c\n", Ok("id note / 1 a;b,c")),
        ("id, name\n1, \"a, b\"\n", Ok("id name / 1 a, b")),
        ("Sales, 2024\n\nid,name,n\n1,a,2\n,,\n", Ok("id name n / 1 a 2")),
        ("Sales;;\nid;name;n\n1;a;2\n", Ok("id name n / 1 a 2")),
        ("Report,March,\nid,name,n\n1,x,3\n", Ok("id name n / 1 x 3")),
        ("Sales,,\nid,name,\n1,x,3\n2,y,4\n", Ok("id name column_3 / 1 x 3 / 2 y 4")),
        ("a,b,\np,x,\nq,y,note\nr,z,\ns,w,\n", Ok("a b column_3 / p x  / q y note / r z  / s w ")),
        ("a,a,,b,\n1,2,3,4,\n", Ok("a a_2 column_3 b / 1 2 3 4")),
        ("name\nDoe, Jane\nRoe\n", Ok("name / Roe")),
        ("1,2\n3,4\n", Err("line 1: it holds only numbers")),
        ("a\0,\0b\0", Err("it begins with a NUL byte")),
    ];
    for (text, want) in cases {
        let shown = read(text.as_bytes(), &CsvOptions::default(), 99, false).map(|table| {
            let rows = table.rows.iter().map(|(_, row)| row.join(" "));
            Vec::from_iter([table.names.join(" ")].into_iter().chain(rows)).join(" / ")
        });
        match (shown, want) {
            (Err(error), Err(start)) => assert!(error.starts_with(start), "{text:?}: {error}"),
            (shown, _) => assert_eq!(shown.as_deref().ok(), want.ok(), "{text:?}"),
        }
    }
}

#[test]
fn an_endless_line_and_too_many_columns_are_refused() {
    let mut endless = Chunks::new(Source::new(std::io::repeat(b'x'), false), None).unwrap();
    assert_eq!(endless.next_chunk().err().unwrap().to_string(), "a row is longer than 16 MiB");
    let wide = read("a,".repeat(100_001).as_bytes(), &CsvOptions::default(), 1 << 20, false);
    assert_eq!(wide.unwrap_err(), "line 1: it has more than 100000 columns");
}

#[test]
fn a_last_character_that_is_cut_short_reads_the_same_at_every_chunk_size() {
    for size in 1..9 {
        let source = Source::new(&b"\xff\xfea\0b"[..], false);
        let chunk = Chunks::new(source, None).unwrap().with_size(size).next_chunk().unwrap();
        assert_eq!(chunk.unwrap().into_text().0, "a\u{fffd}", "size {size}");
    }
}
