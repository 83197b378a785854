//! A format prints as what parses back to it, and `fromSV` takes each schema that `inferT` writes.
//!
//! One line is a name. Of several, the rest are a schema if the first is `schema`, and otherwise CSV.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use brisa_nio::tools::{self, PrintOptions};
use brisa_nio::{Layout, Name};
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
/// Rows may have 256 MiB, which would only slow the search.
const WIDEST_ROW: usize = 4096;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Names and schemas hold paths, which must not lead out of the folder.
    if text.contains(std::path::is_separator) {
        return;
    }
    let home = env::current_dir().unwrap();
    env::set_current_dir(FOLDER.path()).unwrap();
    match text.split_once('\n') {
        None => name(text),
        Some(("schema", rest)) => schema(rest),
        Some((_, rest)) => inferred_schema(rest),
    }
    fs::read_dir(".").unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    env::set_current_dir(home).unwrap();
});

fn name(text: &str) {
    let Ok(name) = Name::parse(text) else { return };
    let printed = name.layout.to_string();
    assert_eq!(printed.parse::<Layout>().unwrap(), name.layout);
    assert_eq!(Name::parse(format!("x.N{printed}")).unwrap().layout, name.layout);

    let bytes = name.layout.row_bytes();
    if bytes > WIDEST_ROW || name.path == Path::new("-") {
        return;
    }
    if fs::write(&name.path, Vec::from_iter(text.bytes().rev().cycle().take(bytes))).is_ok() {
        let options = PrintOptions { separator: " ".into(), missing: "".into(), repository: None };
        let _ = tools::print(&[name], options, &mut io::sink());
    }
}

fn schema(text: &str) {
    let mut layouts = text.split_whitespace().filter_map(|word| word.parse::<Layout>().ok());
    if layouts.all(|layout| layout.row_bytes() <= WIDEST_ROW) {
        fs::write("in.sc", text).unwrap();
        fs::write("in.csv", "a,b,c\n1,-2.5,word\n0xff,,\"two\nlines\"\n").unwrap();
        let _ = tools::from_sv("in.sc".as_ref(), &["in.csv".into()], &mut io::sink());
    }
}

fn inferred_schema(csv: &str) {
    let inputs = [PathBuf::from("in.csv")];
    fs::write(&inputs[0], csv).unwrap();
    let Ok(inferred) = tools::infer(&inputs, None, None) else { return };
    let converted = tools::from_sv("in.csv.sc".as_ref(), &inputs, &mut io::sink()).unwrap();
    assert_eq!(converted.faults, inferred.faults, "{converted:?} after {inferred:?}");
}
