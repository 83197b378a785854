//! A ring as bytes, the same on every machine. Numbers have their low byte first.
//!
//! | bytes | hold |
//! |---|---|
//! | 4, 1 | `RING`, and the version |
//! | 1, 1, 4 | the type of cell, the update, and the length |
//! | 1, then 1 + 4 + n each | the number of markers; each one's strength, and its name after its length |
//! | a cell each | the slots, newest first |
//! | 16 + 8 each | for an average, each slot's sum and count |
//! | 4 | the CRC-32 of all that |

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Cell, Markers, Result, Ring, RingError, Strength, Update};

const MAGIC: &[u8; 4] = b"RING";
const VERSION: u8 = 1;
/// By their saved numbers.
const UPDATES: [Update; 5] = [Update::Last, Update::Max, Update::Min, Update::Sum, Update::Average];
const DAMAGED: RingError = RingError::Unreadable("it is damaged or cut short");

impl<C: Cell> Ring<C> {
    /// Its bytes, which any machine can [`load`](Self::load).
    pub fn save(&self) -> Vec<u8> {
        let update = UPDATES.iter().position(|update| *update == self.update);
        let mut bytes = MAGIC.to_vec();
        bytes.extend([VERSION, C::CODE, update.expect("all are listed") as u8]);
        bytes.extend((self.len() as u32).to_le_bytes());
        bytes.push(self.markers.0.len() as u8);
        for (name, strength) in &self.markers.0 {
            bytes.push(u8::from(*strength == Strength::Strong));
            bytes.extend((name.len() as u32).to_le_bytes());
            bytes.extend(name.bytes());
        }
        bytes.extend(self.newest_first(&self.cells).flat_map(bytemuck::bytes_of));
        for (sum, count) in self.newest_first(&self.samples) {
            bytes.extend(sum.iter().chain(&count.to_le_bytes()));
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The ring that was [saved](Self::save). Bytes that were changed since are refused.
    pub fn load(bytes: &[u8]) -> Result<Self> {
        let (body, checksum) = bytes.split_last_chunk().ok_or(DAMAGED)?;
        let mut rest =
            Reader(body.strip_prefix(MAGIC).ok_or(RingError::Unreadable("it is no saved ring"))?);
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return Err(DAMAGED);
        }
        let [version, code, update] = rest.array()?;
        if version != VERSION {
            return Err(RingError::Unreadable("it was saved by a newer version"));
        }
        if code != C::CODE {
            return Err(RingError::Unreadable("its cells are of another type"));
        }
        let (update, len) = (*UPDATES.get(usize::from(update)).ok_or(DAMAGED)?, rest.length()?);
        let [count] = rest.array()?;
        let markers = (0..count).map(|_| rest.marker()).collect::<Result<Vec<_>>>()?;
        // Taken first, so that a false length cannot ask for memory.
        let cells = rest.take(len.saturating_mul(size_of::<C::Raw>()))?;
        let mut ring = Self::with_markers(len, update, Markers::new(markers)?)?;
        bytemuck::cast_slice_mut(&mut ring.cells).copy_from_slice(cells);
        for samples in &mut ring.samples {
            *samples = (rest.array()?, u64::from_le_bytes(rest.array()?));
        }
        let is_sound = rest.0.is_empty() && ring.iter().all(|slot| ring.admit(slot).is_ok());
        if is_sound { Ok(ring) } else { Err(DAMAGED) }
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(DAMAGED)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| DAMAGED)
    }

    fn length(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    fn marker(&mut self) -> Result<(&'a str, Strength)> {
        let (strength, length) = (self.array()?, self.length()?);
        let name = str::from_utf8(self.take(length)?).map_err(|_| DAMAGED)?;
        Ok((name, if strength == [0] { Strength::Weak } else { Strength::Strong }))
    }
}

/// As its saved bytes.
impl<C: Cell> Serialize for Ring<C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // The runtime asks after every item whether a state is empty, by starting to serialize it.
        // A tuple answers that before any byte is made.
        (Bytes(self),).serialize(serializer)
    }
}

struct Bytes<'a, C: Cell>(&'a Ring<C>);

impl<C: Cell> Serialize for Bytes<'_, C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.save())
    }
}

impl<'de, C: Cell> Deserialize<'de> for Ring<C> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let (bytes,): (serde_bytes::ByteBuf,) = Deserialize::deserialize(deserializer)?;
        Self::load(&bytes).map_err(de::Error::custom)
    }
}
