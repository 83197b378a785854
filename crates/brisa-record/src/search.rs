//! Looks for a few bytes in a value's text, which is mostly too short for a call or a loop to pay.

use wide::u8x16;

/// Whether `text` has one of `wanted`, or a byte below `floor`.
#[inline(always)]
pub(crate) fn has_any<const N: usize>(text: &[u8], wanted: [u8; N], floor: u8) -> bool {
    let test = |bytes: u8x16| {
        let below = !bytes.max(u8x16::splat(floor)).simd_eq(bytes);
        wanted
            .iter()
            .fold(below, |found, &byte| found | bytes.simd_eq(u8x16::splat(byte)))
            .to_bitmask()
            != 0
    };
    // A short text is loaded from both ends, and the two halves overlap.
    let halves = |first: u64, last: u64| test(bytemuck::cast([first, last]));
    let twice = |half: [u8; 4]| u64::from(u32::from_ne_bytes(half)) * 0x1_0000_0001;
    if let Some(last) = text.last_chunk() {
        text.as_chunks().0.iter().chain([last]).any(|&bytes| test(u8x16::from_array(bytes)))
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        halves(u64::from_ne_bytes(first), u64::from_ne_bytes(last))
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        halves(twice(first), twice(last))
    } else if let (Some(&first), Some(&last)) = (text.first(), text.last()) {
        let all = twice([first, text[text.len() / 2], last, last]);
        halves(all, all)
    } else {
        false
    }
}

/// `a == b`, without a call for short ones.
#[inline(always)]
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn at_both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        8..=16 => at_both_ends::<8>(a, b),
        4..8 => at_both_ends::<4>(a, b),
        2..4 => at_both_ends::<2>(a, b),
        1 => at_both_ends::<1>(a, b),
        0 => true,
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_byte_at_each_place_of_each_length() {
        for length in 0..50 {
            assert!(!has_any(&vec![0xe9; length], *b"x", b' '));
            for (place, byte) in (0..length).flat_map(|place| [(place, b'x'), (place, 0x1f)]) {
                let mut text = vec![b' '; length];
                text[place] = byte;
                assert!(has_any(&text, *b"yx", b' '), "{place} of {length}");
            }
        }
    }
}
