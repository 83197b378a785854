//! Floats as C's `printf` writes them with its `#` flag, correctly rounded.
//!
//! Rust's formatter gives the same digits. Most floats need only one 128-bit product, which takes
//! a fraction of its time.

use std::io::Write;

const fn powers<const N: usize>(base: u128) -> [u128; N] {
    let (mut powers, mut exponent) = ([1; N], 1);
    while exponent < N {
        powers[exponent] = powers[exponent - 1] * base;
        exponent += 1;
    }
    powers
}

/// Each times a 53-bit mantissa fits in 128 bits.
const FIVES: [u128; 33] = powers(5);
const TENS: [u128; 20] = powers(10);

/// `value` times 10 to the `power`, rounded half to even, if 128 bits suffice to find it.
#[inline]
fn scaled(value: f64, power: i32) -> Option<u128> {
    let bits = value.to_bits();
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    let shift = (bits >> 52) as i32 - 1075 + power;
    let five = *FIVES.get(power.unsigned_abs() as usize).filter(|_| value.is_normal())?;
    let shifted = |number: u128| {
        (number.leading_zeros() > shift.unsigned_abs()).then(|| number << shift.unsigned_abs())
    };
    let (quotient, remainder, divisor) = match (power >= 0, shift >= 0) {
        (true, true) => return shifted(mantissa * five),
        (true, false) => {
            let (product, divisor) = (mantissa * five, shifted(1)?);
            (product >> -shift, product & (divisor - 1), divisor)
        }
        (false, is_left) => {
            let (dividend, divisor) =
                if is_left { (shifted(mantissa)?, five) } else { (mantissa, shifted(five)?) };
            (dividend / divisor, dividend % divisor, divisor)
        }
    };
    Some(quotient + u128::from(2 * remainder + (quotient & 1) > divisor))
}

/// Appends the first `count` digits of a value that is not negative, and gives the first one's exponent.
#[inline]
fn write_digits(value: f64, count: usize, out: &mut Vec<u8>) -> i32 {
    let quickly = || {
        let limit = *TENS.get(count)?;
        // From the binary exponent, this is right or one too low.
        let mut exponent = (((value.to_bits() >> 52) as i32 - 1023) * 78_913) >> 18;
        loop {
            match scaled(value, count as i32 - 1 - exponent)? {
                digits if digits < limit => return Some((digits as u64, exponent)),
                _ => exponent += 1,
            }
        }
    };
    if let Some((digits, exponent)) = quickly() {
        out.extend_from_slice(itoa::Buffer::new().format(digits).as_bytes());
        return exponent;
    } else if value == 0.0 {
        out.resize(out.len() + count, b'0');
        return 0;
    }
    let text = format!("{value:.*e}", count - 1);
    let (digits, exponent) = text.split_once('e').expect("it has an exponent");
    out.extend(digits.bytes().filter(u8::is_ascii_digit));
    exponent.parse().expect("Rust writes a plain one")
}

fn write_exponent(exponent: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
    out.extend((exponent.abs() < 10).then_some(b'0'));
    out.extend_from_slice(itoa::Buffer::new().format(exponent.abs()).as_bytes());
}

/// `%#.Ne`, of a finite value that is not negative. So it is with the others.
pub(crate) fn write_scientific(value: f64, precision: usize, out: &mut Vec<u8>) {
    let start = out.len();
    let exponent = write_digits(value, precision + 1, out);
    out.insert(start + 1, b'.');
    write_exponent(exponent, out);
}

/// `%#.Nf`.
pub(crate) fn write_fixed(value: f64, precision: usize, out: &mut Vec<u8>) {
    let start = out.len();
    match scaled(value, precision as i32).and_then(|digits| u64::try_from(digits).ok()) {
        Some(digits) => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(digits);
            out.resize(start + (precision + 1).saturating_sub(digits.len()), b'0');
            out.extend_from_slice(digits.as_bytes());
            out.insert(out.len() - precision, b'.');
        }
        None => {
            let _ = write!(out, "{value:.precision$}");
            out.extend((precision == 0).then_some(b'.'));
        }
    }
}

/// `%#.Ng`, or with no precision `%g`, which drops trailing zeros.
#[inline]
pub(crate) fn write_general(value: f64, precision: Option<usize>, out: &mut Vec<u8>) {
    let (start, count) = (out.len(), precision.unwrap_or(6).max(1));
    let exponent = write_digits(value, count, out);
    let is_plain = (-4..count as i32).contains(&exponent);
    if is_plain && exponent < 0 {
        let lead = &b"0.000"[..(1 - exponent) as usize];
        out.extend_from_slice(lead);
        out.copy_within(start..start + count, start + lead.len());
        out[start..start + lead.len()].copy_from_slice(lead);
    } else {
        out.insert(start + 1 + if is_plain { exponent as usize } else { 0 }, b'.');
    }
    if precision.is_none() {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
    if !is_plain {
        write_exponent(exponent, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl Fn(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_digits_are_those_of_rust_s_exact_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..60_000 {
            let value = match round % 4 {
                0 => f64::from_bits(random.u64(..f64::MAX.to_bits())),
                1 => f64::from(random.u32(..100_000)) / f64::from(1 << random.u8(..12)),
                2 => {
                    10_f64.powi(random.i32(-25..25))
                        * (1.0 - f64::from(random.u8(..3)) * f64::EPSILON)
                }
                _ => random.f64() * 10_f64.powi(random.i32(-20..25)),
            };
            let precision = random.usize(1..22);
            let own = text(|out| write_scientific(value, precision, out));
            let (digits, exponent) = own.split_once('e').unwrap();
            assert_eq!(
                format!("{digits}e{}", exponent.parse::<i32>().unwrap()),
                format!("{value:.precision$e}")
            );
            assert_eq!(
                text(|out| write_fixed(value, precision, out)),
                format!("{value:.precision$}")
            );
        }
    }

    #[test]
    fn the_general_form_follows_c() {
        let cases = [
            (0.0, Some(4), "0.000"),
            (1556.7, Some(4), "1557."),
            (9999.6, Some(4), "1.000e+04"),
            (0.000_123_456, Some(4), "0.0001235"),
            (0.000_012, Some(4), "1.200e-05"),
            (2.5, Some(0), "2."),
            (1e100, Some(2), "1.0e+100"),
            (100.0, None, "100"),
            (0.0, None, "0"),
            (1.5e7, None, "1.5e+07"),
        ];
        for (value, precision, want) in cases {
            assert_eq!(text(|out| write_general(value, precision, out)), want);
        }
    }
}
