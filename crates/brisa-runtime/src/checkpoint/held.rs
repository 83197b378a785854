//! The items that an `ordered` stage holds.
//!
//! Each batch is logged once. Items leave in time order, so the watermark tells which of them have left since.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Block, Entries, Log, SavedStage, codec};
use crate::flow::{Reach, Stamp, Work};
use crate::state::Hashing;
use crate::tree::Stage;

#[derive(Serialize, Deserialize)]
struct Held {
    input: String,
    reach: Reach,
    stamps: Vec<Stamp>,
    items: Bytes,
}

/// Brings the log up to date, and gives how many items are held.
pub(super) fn save(stage: &Stage, log: &mut Log) -> Result<u64, String> {
    let sorters = stage.workers.iter().filter_map(|unit| Some(unit.slot.sorter.as_ref()?.lock()));
    let mut sorters = Vec::from_iter(sorters);
    // Every worker holds the same of what came by `all`.
    let counts = |worker: usize, work: &Work| worker == 0 || work.reach == Reach::OneWorker;
    let held = sorters.iter().enumerate().flat_map(|(worker, sorter)| {
        sorter
            .held()
            .filter(move |(_, work, ..)| counts(worker, work))
            .map(move |held| (worker, held))
    });
    let held = Vec::from_iter(held);
    let live = held.iter().map(|(_, (_, _, rest, _))| rest.len() as u64).sum();
    if log.entries() > 2 * live {
        *log = Log::default();
    }
    let (mut block, mut entries) = (Block::default(), 0);
    for (worker, (number, work, rest, _)) in
        held.into_iter().filter(|(_, (.., is_new))| *is_new || log.entries() == 0)
    {
        let indexes = Vec::from_iter(rest.iter().rev().map(|&index| index as usize));
        let (input, port) = &stage.inputs[work.input];
        let held = Held {
            input: (*input).to_owned(),
            reach: work.reach,
            stamps: indexes.iter().map(|&index| work.batch.stamp(index)).collect(),
            items: port.save(&*work.batch, &indexes)?.into(),
        };
        block.put(Some(worker as u16), &number, &held, None)?;
        entries += indexes.len() as u64;
    }
    log.push(Block { entries, ..block });
    sorters.iter_mut().for_each(|sorter| sorter.note_shown());
    Ok(live)
}

/// Deals the items out to the workers that they would go to now.
pub(super) fn restore(stage: &Stage, saved: &SavedStage) -> Result<(), String> {
    let (log, watermark, count) =
        (saved.held.newest_first(), saved.watermark(), stage.workers.len());
    let entries = log.iter().flat_map(|part| Entries(part));
    let numbered =
        entries.map(|entry| entry.and_then(|entry| Ok((codec::decode::<u64>(entry.key)?, entry))));
    let mut batches = numbered.collect::<Result<Vec<_>, _>>()?;
    batches.sort_by_key(|(number, _)| *number);
    for (_, entry) in batches {
        let Held { input: name, reach, stamps, items } = codec::decode(entry.state)?;
        let input = stage.inputs.iter().position(|(own, _)| *own == name);
        let input =
            input.ok_or_else(|| format!("it held items for its input `{name}`, which is gone"))?;
        let (port, fields) = (&stage.inputs[input].1, &stage.workers[0].slot.place.key);
        let batch = port.restore(&items, stamps)?;
        let mut parts = Vec::from_iter((0..count).map(|_| None));
        for index in (0..batch.len()).filter(|&index| batch.stamp(index).time >= watermark) {
            let hash = port
                .hash_key(&*batch, index, &stage.hashing, fields)
                .filter(|_| stage.is_fed_by_key);
            let owner = hash.map_or(usize::from(entry.worker.unwrap_or(0)) % count, |hash| {
                Hashing::owner(hash, count)
            });
            for part in
                &mut parts[if reach == Reach::OneWorker { owner..owner + 1 } else { 0..count }]
            {
                let part = std::sync::Arc::get_mut(part.get_or_insert_with(|| port.empty_batch()));
                port.copy_item(&*batch, index, part.expect("it is new"));
            }
        }
        for (unit, part) in stage.workers.iter().zip(parts) {
            if let (Some(sorter), Some(part)) = (&unit.slot.sorter, part) {
                sorter.lock().hold(Work { reach, ..Work::new(part, input) }, &unit.slot);
            }
        }
    }
    Ok(())
}
