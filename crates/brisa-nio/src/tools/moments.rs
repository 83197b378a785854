//! `nio moments`: statistics of each column, leaving out NA.

use std::io::{self, Write};
use std::str::FromStr;

use super::Remarks;
use super::abreast::Abreast;
use crate::code::{Code, Scalar, with_element};
use crate::element::Element;
use crate::error::refusal;
use crate::layout::Column;
use crate::name::Name;
use crate::spec::Spec;

type Formula = fn(&Moments) -> f64;

/// In the order that they are printed.
const STATISTICS: [(&str, Formula); 8] = [
    ("n", |of| of.count),
    ("min", |of| if of.least <= of.greatest { of.least } else { f64::NAN }),
    ("max", |of| if of.least <= of.greatest { of.greatest } else { f64::NAN }),
    ("sum", |of| of.sum),
    ("avg", |of| if of.count > 0.0 { of.mean } else { f64::NAN }),
    ("sdev", |of| (of.m2 / of.count).sqrt()),
    ("skew", |of| of.count.sqrt() * of.m3 / of.m2.powf(1.5)),
    ("kurt", |of| of.count * of.m4 / (of.m2 * of.m2) - 3.0),
];
const EXTREMES: [Statistic; 2] = [Statistic(1), Statistic(2)];

/// `n`, `min`, `max`, `sum`, `avg`, `sdev` (of the population), `skew` or `kurt` (excess).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Statistic(usize);

/// By any unique prefix.
impl FromStr for Statistic {
    type Err = io::Error;

    fn from_str(prefix: &str) -> io::Result<Self> {
        let mut found =
            (0..STATISTICS.len()).filter(|&index| STATISTICS[index].0.starts_with(prefix));
        let only = found.next().filter(|_| found.next().is_none());
        only.map(Self).ok_or_else(|| {
            refusal(format_args!("choose from {}", STATISTICS.map(|entry| entry.0).join(", ")))
        })
    }
}

/// Writes a line for each column: its minimum and maximum, and the `further` statistics.
pub fn moments(
    names: &[Name],
    further: &[Statistic],
    format: &str,
    out: &mut impl Write,
) -> io::Result<Remarks> {
    let specs = Spec::parse_each(&format!("%{}", format.trim_start_matches('%')))?;
    let needs_all = further.iter().any(|statistic| !EXTREMES.contains(statistic));
    let mut remarks = Remarks::default();
    for name in names {
        let layout = name.layout.clone();
        let mut totals = vec![Moments::NONE; layout.columns().len()];
        let work = move |blocks: &[&[u8]], _| {
            let of = |column: &Column| with_element!(column.code, T => Moments::of::<T>(blocks[0], layout.row_bytes(), column, needs_all));
            Ok(Vec::from_iter(layout.columns().iter().map(of)))
        };
        let merge = |parts: Vec<Moments>| {
            totals.iter_mut().zip(parts).for_each(|(total, part)| total.merge(&part));
            Ok(())
        };
        let own = Abreast::open(std::slice::from_ref(name))?.for_each(work, merge)?;
        own.messages.into_iter().for_each(|message| remarks.fault(|| message));
        for (index, total) in totals.iter().enumerate() {
            let mut line = format!("{}:{index}", name.given.display()).into_bytes();
            let wanted = (0..STATISTICS.len())
                .map(Statistic)
                .filter(|one| EXTREMES.contains(one) || further.contains(one));
            for (label, value) in wanted.map(|statistic| STATISTICS[statistic.0]) {
                write!(line, " {label}: ")?;
                specs[0].write_number(Scalar::Float(value(total)), &mut line);
            }
            line.push(b'\n');
            out.write_all(&line)?;
        }
    }
    Ok(remarks)
}

/// `m2` to `m4` are the sums of those powers of the distance from the mean.
#[derive(Clone, Copy)]
struct Moments {
    least: f64,
    greatest: f64,
    count: f64,
    sum: f64,
    mean: f64,
    m2: f64,
    m3: f64,
    m4: f64,
}

impl Moments {
    const NONE: Self = Self {
        least: f64::INFINITY,
        greatest: f64::NEG_INFINITY,
        count: 0.0,
        sum: 0.0,
        mean: 0.0,
        m2: 0.0,
        m3: 0.0,
        m4: 0.0,
    };

    fn of<T: Element>(rows: &[u8], row_bytes: usize, column: &Column, needs_all: bool) -> Self {
        // A file of one column is one run of numbers.
        let (stride, within) = if column.bytes.len() == row_bytes {
            (rows.len(), 0..rows.len())
        } else {
            (row_bytes, column.bytes.clone())
        };
        let runs = || rows.chunks_exact(stride).map(|row| &row[within.clone()]);
        let [least, greatest] = runs().fold(Self::NONE.extremes(), extremes::<T>);
        let mut moments = Self { least, greatest, ..Self::NONE };
        if needs_all {
            let numbers = runs().flat_map(|run| run.chunks_exact(T::CODE.bytes())).map(T::read);
            numbers
                .filter(|number| !number.is_missing())
                .for_each(|number| moments.add(number.to_f64()));
        }
        moments
    }

    fn extremes(&self) -> [f64; 2] {
        [self.least, self.greatest]
    }

    /// Welford's update, with Terriberry's for the higher moments.
    #[inline]
    fn add(&mut self, value: f64) {
        let n = self.count + 1.0;
        let distance = value - self.mean;
        let step = distance / n;
        let gain = distance * step * self.count;
        self.m4 += gain * step * step * (n * n - 3.0 * n + 3.0) + 6.0 * step * step * self.m2
            - 4.0 * step * self.m3;
        self.m3 += gain * step * (n - 2.0) - 3.0 * step * self.m2;
        self.m2 += gain;
        self.mean += step;
        self.sum += value;
        self.count = n;
    }

    /// Chan's and Pébay's pairwise formulas.
    fn merge(&mut self, other: &Self) {
        let (least, greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        let (a, b) = (*self, *other);
        let (n, distance) = (a.count + b.count, b.mean - a.mean);
        let (step, pairs) = (distance / n, a.count * b.count);
        let gain = distance * step * pairs;
        let merged = Self {
            count: n,
            sum: a.sum + b.sum,
            mean: a.mean + step * b.count,
            m2: a.m2 + b.m2 + gain,
            m3: a.m3
                + b.m3
                + gain * step * (a.count - b.count)
                + 3.0 * step * (a.count * b.m2 - b.count * a.m2),
            m4: a.m4
                + b.m4
                + gain * step * step * (n * n - 3.0 * pairs)
                + 6.0 * step * step * (a.count * a.count * b.m2 + b.count * b.count * a.m2)
                + 4.0 * step * (a.count * b.m3 - b.count * a.m3),
            ..a
        };
        let moments = if a.count == 0.0 {
            b
        } else if b.count == 0.0 {
            a
        } else {
            merged
        };
        *self = Self { least, greatest, ..moments };
    }
}

/// The least and greatest so far, after a further run of numbers.
#[inline(always)]
fn extremes<T: Element>([least, greatest]: [f64; 2], run: &[u8]) -> [f64; 2] {
    /// The compiler vectorizes the search of integers by itself, and not that of floats.
    macro_rules! in_lanes {
        ($vector:ty, $float:ty) => {{
            let (groups, rest) = run.as_chunks::<64>();
            let (mut lows, mut highs) = (
                [<$vector>::splat(<$float>::INFINITY); 4],
                [<$vector>::splat(<$float>::NEG_INFINITY); 4],
            );
            for group in groups {
                let numbers: [$vector; 4] = bytemuck::pod_read_unaligned(group);
                lows = std::array::from_fn(|index| lows[index].min(numbers[index]));
                highs = std::array::from_fn(|index| highs[index].max(numbers[index]));
            }
            let lanes = |vectors: [$vector; 4]| {
                vectors.into_iter().flat_map(|vector| vector.to_array()).map(f64::from)
            };
            (lanes(lows).fold(least, f64::min), lanes(highs).fold(greatest, f64::max), rest)
        }};
    }
    let (least, greatest, rest) = match T::CODE {
        Code::F32 if run.len() >= 256 => in_lanes!(wide::f32x4, f32),
        Code::F64 if run.len() >= 256 => in_lanes!(wide::f64x2, f64),
        _ => (least, greatest, run),
    };
    let [mut high, mut low] = T::BOUNDS;
    for number in rest.chunks_exact(T::CODE.bytes()).map(T::read) {
        let [as_high, as_low] = if number.is_missing() { T::BOUNDS } else { [number; 2] };
        (low, high) =
            (if as_low < low { as_low } else { low }, if as_high > high { as_high } else { high });
    }
    if low <= high {
        [least.min(low.to_f64()), greatest.max(high.to_f64())]
    } else {
        [least, greatest]
    }
}
