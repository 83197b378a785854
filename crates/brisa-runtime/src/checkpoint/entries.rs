//! The entries of a log.
//!
//! Each is four fields: a worker's index if it belongs to one, the key, the state, and the timers. One with
//! no state is a removal. A field is its length and then its MessagePack, so that it is cheap to pass over.

use serde::Serialize;

use super::codec;
use crate::api::Time;
use crate::state::Clock;

/// A length is one byte below this, or this and then eight.
const LONG: u8 = u8::MAX;

type SavedTimer<'a> = (&'a str, Clock, Time);

/// Entries that are being written.
#[derive(Default)]
pub(crate) struct Block {
    pub bytes: Vec<u8>,
    pub entries: u64,
}

impl Block {
    #[inline]
    pub fn put(
        &mut self,
        worker: Option<u16>,
        key: &impl Serialize,
        state: &impl Serialize,
        timers: Option<&[SavedTimer]>,
    ) -> Result<(), String> {
        self.entry(worker, key, Some(state), timers)
    }

    pub fn remove(&mut self, worker: Option<u16>, key: &impl Serialize) -> Result<(), String> {
        self.entry(worker, key, None::<&()>, None)
    }

    #[inline]
    fn entry(
        &mut self,
        worker: Option<u16>,
        key: &impl Serialize,
        state: Option<&impl Serialize>,
        timers: Option<&[SavedTimer]>,
    ) -> Result<(), String> {
        self.entries += 1;
        self.field(worker.as_ref())?;
        self.field(Some(key))?;
        self.field(state)?;
        self.field(timers)
    }

    #[inline(always)]
    fn field(&mut self, value: Option<&(impl Serialize + ?Sized)>) -> Result<(), String> {
        self.bytes.push(0);
        let Some(value) = value else { return Ok(()) };
        let start = self.bytes.len();
        codec::encode_to(&mut self.bytes, value)?;
        let length = self.bytes.len() - start;
        self.bytes[start - 1] = length.min(LONG.into()) as u8;
        if length >= LONG.into() {
            self.bytes.splice(start..start, (length as u64).to_le_bytes());
        }
        Ok(())
    }
}

pub(crate) struct SavedEntry<'a> {
    pub worker: Option<u16>,
    pub key: &'a [u8],
    pub state: &'a [u8],
    timers: &'a [u8],
    /// Its whole size.
    pub bytes: usize,
}

impl<'a> SavedEntry<'a> {
    pub fn is_removal(&self) -> bool {
        self.state.is_empty()
    }

    #[inline]
    pub fn timers(&self) -> Result<Vec<SavedTimer<'a>>, String> {
        if self.timers.is_empty() { Ok(Vec::new()) } else { codec::decode(self.timers) }
    }
}

/// The entries that these bytes hold.
pub(crate) struct Entries<'a>(pub &'a [u8]);

impl<'a> Entries<'a> {
    #[inline(always)]
    fn field(&mut self) -> Option<&'a [u8]> {
        let length = match *self.0.split_off_first()? {
            LONG => u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?).try_into().ok()?,
            short => usize::from(short),
        };
        self.0.split_off(..length)
    }

    #[inline(always)]
    fn entry(&mut self) -> Option<SavedEntry<'a>> {
        let before = self.0.len();
        let worker = match self.field()? {
            [] => None,
            index => Some(codec::decode(index).ok()?),
        };
        let (key, state, timers) = (self.field()?, self.field()?, self.field()?);
        Some(SavedEntry { worker, key, state, timers, bytes: before - self.0.len() })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<SavedEntry<'a>, String>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| {
            self.entry().ok_or_else(|| {
                self.0 = &[];
                "an entry of its log is malformed".to_owned()
            })
        })
    }
}
