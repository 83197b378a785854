//! Reads short decimals eight bytes at a time.
//!
//! A loop over the digits ends at a different place for each number, and the processor's wrong
//! guesses at that cost more than all the arithmetic. Whatever this declines, Rust's parser reads.

pub(crate) const TENS: [i64; 16] = {
    let (mut tens, mut power) = ([1; 16], 1);
    while power < tens.len() {
        tens[power] = tens[power - 1] * 10;
        power += 1;
    }
    tens
};

const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Digits with at most one point among them.
pub(crate) struct Digits {
    /// With the point left out.
    pub value: i64,
    count: usize,
    /// How many follow the point, if there is one.
    pub decimals: Option<usize>,
}

impl Digits {
    /// Of up to 16 bytes.
    #[inline(always)]
    pub fn read(text: &[u8]) -> Option<Self> {
        let length = text.len();
        let word = match (text.first_chunk(), text.last_chunk()) {
            _ if length > 8 => return Self::read_two_words(text),
            // The loads overlap, so that one branch serves several lengths.
            (Some(&first), Some(&last)) => {
                u64::from(u32::from_le_bytes(first))
                    | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4))
            }
            _ => {
                let at = |index: usize| Some(u64::from(*text.get(index)?) << (8 * index));
                at(0)? | at(length / 2)? | at(length - 1)?
            }
        };
        Self::of_word(word, length).filter(|digits| digits.count > 0)
    }

    #[inline(always)]
    fn read_two_words(text: &[u8]) -> Option<Self> {
        let rest = text.len().checked_sub(8).filter(|&rest| rest <= 8)?;
        let head = Self::of_word(u64::from_le_bytes(*text.first_chunk()?), rest)?;
        let tail = Self::of_word(u64::from_le_bytes(*text.last_chunk()?), 8)?;
        let decimals = match (head.decimals, tail.decimals) {
            (Some(_), Some(_)) => return None,
            (in_head, in_tail) => in_tail.or(in_head.map(|decimals| decimals + 8)),
        };
        Some(Self {
            value: head.value * TENS[tail.count] + tail.value,
            count: head.count + tail.count,
            decimals,
        })
    }

    /// Of the first `length` bytes, from 1 to 8. The first is the lowest.
    #[inline(always)]
    fn of_word(word: u64, length: usize) -> Option<Self> {
        // The last digit goes to the top, and zeros come in before the first.
        let mut digits = (word ^ (EACH_BYTE * u64::from(b'0'))) << (64 - 8 * length);
        let others = (digits.wrapping_add(EACH_BYTE * (0x80 - 10)) | digits) & (EACH_BYTE * 0x80);
        let mut decimals = None;
        if others != 0 {
            let point = others.trailing_zeros() - 7;
            if !others.is_power_of_two() || (digits >> point) as u8 != b'.' ^ b'0' {
                return None;
            }
            let before = (1 << point) - 1;
            digits = (digits & before) << 8 | digits & !(before << 8 | 0xff);
            decimals = Some(7 - point as usize / 8);
        }
        // Each step joins neighbours: into numbers of two digits, then four, then eight.
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let value = (fours & 0xffff) * 10_000 + (fours >> 32);
        Some(Self {
            value: value as i64,
            count: length - usize::from(decimals.is_some()),
            decimals,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Number;

    #[test]
    fn any_text_reads_as_rust_reads_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = Vec::from_iter("0123456789012345678901234567890123456789...-+e/: é".chars());
        for _ in 0..300_000 {
            let text = String::from_iter(
                (0..random.usize(..22)).map(|_| alphabet[random.usize(..alphabet.len())]),
            );
            let integer = text.parse().ok().and_then(Number::integer);
            let want = integer.or_else(|| Number::float(text.parse().ok()?));
            assert_eq!(format!("{:?}", Number::parse(&text)), format!("{want:?}"), "{text}");
        }
    }
}
