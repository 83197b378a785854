//! A damaged checkpoint is refused. One with a true checksum is refused, or is shown as valid JSON.
//!
//! The input is a manifest's file, whose checksum is made anew so that the decoder is reached.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use brisa_record::Record;
use brisa_runtime::{Registry, SavedState};
use tempfile::TempDir;

const SEGMENT: &[u8] = include_bytes!("../../tests/saved/format-1/saved/0000000002-8.segment");

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("0000000002-8.segment"), SEGMENT).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((body, _)) = input.split_last_chunk::<4>() else { return };
    let checksum = crc32fast::hash(body);
    let mut file = [body, &checksum.to_le_bytes()].concat();
    let Some(state) = read(&file) else { return };
    let _ = state.taken_at().to_string();
    for stage in state.stages() {
        let _ = state.each(&Registry::new(), stage, None, |line| {
            let json = line.borrow().to_text();
            // A record has a limit of its own on depth.
            if json.matches(['[', '{']).count() < 100 {
                json.parse::<Record>().unwrap();
            }
            Ok(())
        });
    }

    let at = checksum as usize % file.len();
    file[at] ^= 1 << (checksum >> 29);
    let length = if checksum & 1 == 0 { at } else { file.len() };
    assert!(read(&file[..length]).is_none(), "damage at {at} went unseen");
});

fn read(file: &[u8]) -> Option<SavedState> {
    fs::write(FOLDER.path().join("0000000002.checkpoint"), file).unwrap();
    SavedState::read(FOLDER.path()).ok()
}
