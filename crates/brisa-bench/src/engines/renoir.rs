//! Renoir: `group_by` then `fold`, or `group_by_fold`, in batches of a fixed size.

use renoir::operator::Operator;
use renoir::{BatchMode, RuntimeConfig, Stream, StreamContext};

use super::Mode;
use crate::THREADS;
use crate::digest::Digest;
use crate::input::{Input, Lines, Pairs};

/// Among sizes from 256 to 16,384, none was clearly faster.
pub const BATCH: usize = 4096;

pub fn sum(input: impl Pairs, mode: Mode) -> Digest {
    let context = context();
    let pairs = context.stream_par_iter(move |index, _| {
        input.share(index as usize).iter().map(move |&id| input.pair(id))
    });
    run(context, pairs, mode)
}

pub fn word_count(lines: Lines, mode: Mode) -> Digest {
    let context = context();
    let rows = context.stream_par_iter(move |index, _| lines.share(index as usize).iter().copied());
    run(context, rows.flat_map(move |line| lines.pairs(line)), mode)
}

pub fn context() -> StreamContext {
    StreamContext::new(RuntimeConfig::local(THREADS as u64).expect("it is not zero"))
}

fn run<K: brisa::Key>(
    context: StreamContext,
    pairs: Stream<impl Operator<Out = (K, u64)> + 'static>,
    mode: Mode,
) -> Digest {
    let pairs = pairs.batch_mode(BatchMode::fixed(BATCH));
    let key = |(key, _): &(K, u64)| key.clone();
    let add = |total: &mut u64, (_, value): (K, u64)| *total += value;
    match mode {
        Mode::Exchange => digest(pairs.group_by(key).fold(0, add).unkey(), context),
        Mode::Combine => {
            digest(pairs.group_by_fold(key, 0, add, |total, part| *total += part).unkey(), context)
        }
    }
}

pub fn digest<T: brisa::Item + std::hash::Hash>(
    rows: Stream<impl Operator<Out = T> + 'static>,
    context: StreamContext,
) -> Digest {
    let add = |digest: &mut Digest, row: T| digest.add_row(&row);
    let digests = rows.fold_assoc(Digest::default(), add, |all, part| all.merge(&part));
    let digests = digests.collect_vec();
    context.execute_blocking();
    digests.get().expect("the run has ended").into_iter().sum()
}
