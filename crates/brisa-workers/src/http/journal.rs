//! Numbered entries in a series of files, each of which is named by the number of its first.
//!
//! A file is a run of **blocks**: a length, a count of entries, a CRC-32, and those entries as MessagePack. Each block
//! is synced before the next is written, so a crash can spoil only the last. No file is added to after a restart.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use brisa_runtime::sync_name;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FILE_BYTES: u64 = 16 << 20;
const HEAD_BYTES: usize = 12;
/// Syncing a write is much quicker if it changes no file's length, so small blocks go over zeros that were written
/// this many at a time.
const ZEROS: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Journal {
    pub folder: PathBuf,
    pub extension: &'static str,
}

/// A whole block's count and entries, and what follows it.
fn block(bytes: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let (head, rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
    let [length, count, checksum] =
        [0, 1, 2].map(|index| u32::from_le_bytes(head.as_chunks().0[index]));
    let (entries, rest) = rest.split_at_checked(length as usize)?;
    (count > 0 && checksum == checksum_of(count, entries)).then_some((count.into(), entries, rest))
}

fn checksum_of(count: u32, entries: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(count);
    hasher.update(entries);
    hasher.finalize()
}

impl Journal {
    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first}.{}", self.extension))
    }

    /// The number that each of its files begins with, in order.
    pub fn files(&self) -> io::Result<Vec<u64>> {
        let mut firsts = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = Some(entry?.path())
                .filter(|path| path.extension() == Some(self.extension.as_ref()));
            firsts.extend(path.and_then(|path| path.file_stem()?.to_str()?.parse::<u64>().ok()));
        }
        firsts.sort_unstable();
        Ok(firsts)
    }

    pub fn damage(&self, first: u64) -> io::Error {
        io::Error::other(format!("{} is damaged or missing", self.path(first).display()))
    }

    /// The entries of one file.
    pub fn read<T: DeserializeOwned>(&self, first: u64) -> io::Result<Vec<T>> {
        let mut all = Vec::new();
        self.each_block(first, |_, entries| {
            all.append(&mut rmp_serde::from_slice(entries).map_err(|_| self.damage(first))?);
            Ok(())
        })?;
        Ok(all)
    }

    fn each_block(
        &self,
        first: u64,
        mut each: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let bytes = fs::read(self.path(first))?;
        let mut rest = &bytes[..];
        while let Some((count, entries, after)) = block(rest) {
            each(count, entries)?;
            rest = after;
        }
        let after_spoiled = rest
            .split_first_chunk()
            .and_then(|(length, _)| rest.get(HEAD_BYTES + u32::from_le_bytes(*length) as usize..));
        after_spoiled.and_then(block).map_or(Ok(()), |_| Err(self.damage(first)))
    }

    /// Goes on after its last whole entry, or at `least` if that is more.
    pub fn writer(&self, least: u64) -> io::Result<Writer> {
        let mut next = 0;
        if let Some(&first) = self.files()?.last() {
            next = first;
            self.each_block(first, |count, _| {
                next += count;
                Ok(())
            })?;
            // Its writer may have been killed just before doing so.
            File::options().append(true).open(self.path(first))?.sync_data()?;
            sync_name(&self.path(first))?;
        }
        Ok(Writer { journal: self.clone(), next: next.max(least), file: None, block: Vec::new() })
    }

    /// Removes the files that hold nothing from `number` on. One that stays is tried again the next time.
    pub fn release(&self, number: u64) {
        let files = self.files().unwrap_or_default();
        for [first, _] in files.array_windows().take_while(|[_, next]| *next <= number) {
            let _ = fs::remove_file(self.path(*first));
        }
    }
}

pub(super) struct Writer {
    journal: Journal,
    /// The number of the next entry.
    pub next: u64,
    /// With where its blocks end, and where its zeros do.
    file: Option<(File, u64, u64)>,
    block: Vec<u8>,
}

impl Writer {
    /// Returns once they would outlast a power cut. After an error it must not be used.
    pub fn append(&mut self, entries: &[impl Serialize]) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.block.clear();
        self.block.resize(HEAD_BYTES, 0);
        rmp_serde::encode::write(&mut self.block, entries).map_err(io::Error::other)?;
        let (head, encoded) = self.block.split_at_mut(HEAD_BYTES);
        let (length, count) =
            (u32::try_from(encoded.len()).map_err(io::Error::other)?, entries.len() as u32);
        head.copy_from_slice(
            [length, count, checksum_of(count, encoded)].map(u32::to_le_bytes).as_flattened(),
        );
        let written = self.write_block();
        let folder = self.journal.folder.display();
        written.map_err(|error| io::Error::other(format!("cannot write to {folder}: {error}")))?;
        self.next += entries.len() as u64;
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<()> {
        let (file, end, zeroed) = match &mut self.file {
            Some(open) if open.1 < FILE_BYTES => open,
            other => {
                let path = self.journal.path(self.next);
                let file = File::create(&path)?;
                sync_name(&path)?;
                other.insert((file, 0, 0))
            }
        };
        file.seek(SeekFrom::Start(*end))?;
        *end += self.block.len() as u64;
        if *end > *zeroed && self.block.len() < ZEROS / 8 {
            self.block.resize(self.block.len() + ZEROS, 0);
            *zeroed = *end + ZEROS as u64;
        }
        file.write_all(&self.block)?;
        file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written() -> (tempfile::TempDir, Journal) {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal { folder: folder.path().to_owned(), extension: "log" };
        let mut writer = journal.writer(0).unwrap();
        [&["a", "b"][..], &["c"], &["d"]]
            .into_iter()
            .for_each(|block| writer.append(block).unwrap());
        (folder, journal)
    }

    fn spoil(journal: &Journal, entry: u8) {
        let mut bytes = fs::read(journal.path(0)).unwrap();
        let at = bytes.windows(2).position(|pair| pair == [0xa1, entry]).unwrap();
        bytes[at + 1] = 0;
        fs::write(journal.path(0), bytes).unwrap();
    }

    #[test]
    fn a_spoiled_last_block_is_dropped_and_its_numbers_are_used_again() {
        let (_folder, journal) = written();
        spoil(&journal, b'd');
        journal.writer(0).unwrap().append(&["e"]).unwrap();
        assert_eq!(
            [0, 3].map(|first| journal.read::<String>(first).unwrap().concat()),
            ["abc", "e"]
        );
        journal.release(2);
        assert_eq!(journal.files().unwrap(), [0, 3]);
        journal.release(3);
        assert_eq!(journal.files().unwrap(), [3]);
    }

    #[test]
    fn a_spoiled_block_before_a_whole_one_is_damage() {
        let (_folder, journal) = written();
        spoil(&journal, b'c');
        assert!(
            journal
                .writer(0)
                .is_err_and(|error| error.to_string().ends_with("0.log is damaged or missing"))
        );
    }
}
