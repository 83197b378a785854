//! The inputs. They are made before any clock starts, and every engine reads them the same way.

use brisa::Text;

use crate::THREADS;

/// A stream of `(key, value)` pairs, given by rows that each generator takes a share of.
pub trait Input: Copy + Send + Sync + 'static {
    type Row: brisa::Item + Copy;
    type Key: brisa::Key;

    fn rows(self) -> &'static [Self::Row];
    fn pairs(self, row: Self::Row) -> impl Iterator<Item = (Self::Key, u64)> + Clone + Send;
    /// The first `rows` of it.
    fn prefix(self, rows: usize) -> Self;

    /// The rows of one generator.
    fn share(self, index: usize) -> &'static [Self::Row] {
        let rows = self.rows();
        &rows[rows.len() * index / THREADS..rows.len() * (index + 1) / THREADS]
    }

    fn all_pairs(self) -> impl Iterator<Item = (Self::Key, u64)> {
        self.rows().iter().flat_map(move |&row| self.pairs(row))
    }
}

/// One pair for each row.
pub trait Pairs: Input<Row = u32> {
    fn pair(self, id: u32) -> (Self::Key, u64);
}

/// Key ids, and the way from an id to its key.
#[derive(Clone, Copy)]
pub struct Ids<F>(pub &'static [u32], pub F);

impl<K: brisa::Key, F: Fn(u32) -> K + Copy + Send + Sync + 'static> Pairs for Ids<F> {
    #[inline]
    fn pair(self, id: u32) -> (K, u64) {
        (self.1(id), u64::from(id % 8) + 1)
    }
}

impl<K: brisa::Key, F: Fn(u32) -> K + Copy + Send + Sync + 'static> Input for Ids<F> {
    type Row = u32;
    type Key = K;

    fn rows(self) -> &'static [u32] {
        self.0
    }

    #[inline]
    fn pairs(self, id: u32) -> impl Iterator<Item = (K, u64)> + Clone + Send {
        std::iter::once(self.pair(id))
    }

    fn prefix(self, rows: usize) -> Self {
        Self(&self.0[..rows.min(self.0.len())], self.1)
    }
}

/// Lines of text, whose words count one each.
#[derive(Clone, Copy)]
pub struct Lines(pub &'static [&'static str]);

impl Input for Lines {
    type Row = &'static str;
    type Key = Text;

    fn rows(self) -> &'static [&'static str] {
        self.0
    }

    /// The one tokenizer.
    #[inline]
    fn pairs(self, line: &'static str) -> impl Iterator<Item = (Text, u64)> + Clone + Send {
        let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.map(|word| (lower_case(word), 1))
    }

    fn prefix(self, rows: usize) -> Self {
        Self(&self.0[..rows.min(self.0.len())])
    }
}

#[inline]
fn lower_case(word: &str) -> Text {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        word.into()
    } else {
        word.to_lowercase().into()
    }
}

impl Lines {
    pub fn of(text: String) -> Self {
        Self(Vec::from_iter(text.leak().lines()).leak())
    }
}

pub fn uniform(keys: u32, items: usize, seed: u64) -> &'static [u32] {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..items).map(|_| random.u32(..keys))).leak()
}

/// Key `k` is drawn in proportion to `1 / (k + 1)`.
pub fn zipf(keys: u32, items: usize, seed: u64) -> &'static [u32] {
    let mut random = fastrand::Rng::with_seed(seed);
    let running_sum = |sum: &mut f64, rank| {
        *sum += 1.0 / f64::from(rank);
        Some(*sum)
    };
    let sums: Vec<f64> = (1..=keys).scan(0.0, running_sum).collect();
    let draw = |_| {
        let point = random.f64() * sums[sums.len() - 1];
        sums.partition_point(|&sum| sum < point) as u32
    };
    Vec::from_iter((0..items).map(draw)).leak()
}

/// `count` different names of 8 to 40 bytes.
pub fn names(count: u32, seed: u64) -> &'static [Text] {
    let mut random = fastrand::Rng::with_seed(seed);
    let name = |id| {
        let padding: String = (0..random.usize(0..=32)).map(|_| random.alphanumeric()).collect();
        Text::from(format!("{padding}{id:08x}"))
    };
    Vec::from_iter((0..count).map(name)).leak()
}

/// Zipf words, twelve to a line. As in a language, the common ones are short.
pub fn prose(vocabulary: u32, words: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let word = |rank: u32| -> String {
        (0..(rank + 2).ilog10() + random.u32(2..=5)).map(|_| random.lowercase()).collect()
    };
    let vocabulary: Vec<_> = (0..vocabulary).map(word).collect();
    let mut text = String::new();
    for line in zipf(vocabulary.len() as u32, words, seed).chunks(12) {
        let start = text.len();
        text.extend(line.iter().flat_map(|&id| [&*vocabulary[id as usize], " "]));
        text[start..=start].make_ascii_uppercase();
        text.pop();
        text.push_str(".\n");
    }
    text
}
