//! A ring that loads can be used and saved again, and an update that is refused changes nothing.
//!
//! The input is a saved ring, less the checksum, which is added so that the decoder is reached.

#![no_main]

use brisa_state::{Cell, Ring, Slot};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let bytes = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    check(&bytes, [0, 1, u16::MAX >> 4]);
    check(&bytes, [0, 1, u32::MAX >> 4]);
    check(&bytes, [0, 1, u64::MAX >> 4]);
    check(&bytes, [i64::MIN, 1, i64::MAX]);
    check(&bytes, [f64::MIN, 1.0, f64::MAX]);
});

fn check<C: Cell>(bytes: &[u8], numbers: [C; 3]) {
    let Ok(mut ring) = Ring::<C>::load(bytes) else { return };
    assert_reloads(&ring);
    let held = Vec::from_iter(ring.iter().take(4));
    for slot in &held {
        assert!(!matches!(slot, Slot::Marker(marker) if ring.markers().name(*marker).is_none()));
    }
    for value in numbers.map(Slot::Number).into_iter().chain(held) {
        for index in [0, ring.len() - 1] {
            let before = ring.save();
            match ring.update(index, value) {
                Ok((_, new)) => assert_eq!(ring.get(index), Ok(new)),
                Err(_) => assert_eq!(ring.save(), before),
            }
        }
        assert_reloads(&ring);
    }
    ring.push(numbers[1]).unwrap();
    assert_reloads(&ring);
}

fn assert_reloads<C: Cell>(ring: &Ring<C>) {
    let saved = ring.save();
    let again = Ring::<C>::load(&saved).unwrap();
    assert!(again.iter().eq(ring.iter()) && again.markers() == ring.markers());
    assert_eq!(again.save(), saved);
}
