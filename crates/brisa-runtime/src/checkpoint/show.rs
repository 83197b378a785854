//! Saved state as JSON, for `brisa state`.

use std::any::Any;
use std::io;
use std::path::Path;

use ahash::AHashSet;
use brisa_record::{OwnedValue, RecordKey, Value};
use brisa_topology::Kind;
use serde::Serialize;

use super::store::{Search, search};
use super::{Entries, Folder, Manifest, SavedStage, codec};
use crate::api::{KeyOf, State, Time, View, Worker};
use crate::define::Registry;

/// A live run may replace a checkpoint while it is being read.
const ATTEMPTS: usize = 20;
/// Each name within a name doubles its escapes, so a map this deep in them is shown as a list of pairs.
const DEEPEST_NAME: usize = 2;

type Typed = fn(&[u8], &View) -> Option<OwnedValue>;

/// How one worker's types read as JSON. Where they do not, the saved bytes are shown as they are. It is
/// public only for `Role`'s sake.
#[derive(Clone, Copy)]
pub struct Show {
    key: Typed,
    /// Or a position.
    state: Typed,
}

pub(crate) fn json(value: &(impl Serialize + Any)) -> Option<OwnedValue> {
    // Through serde, the key `1.10` would show as `1.1`, which is another.
    if let Some(key) = (value as &dyn Any).downcast_ref::<RecordKey>() {
        return Some(key.into());
    }
    match serde_json::to_string(value) {
        Ok(text) => serde_json::from_str(&text).ok(),
        // JSON has no map with keys that are lists or structs.
        Err(_) => Some(untyped(&codec::untyped(&codec::encode(value).ok()?).ok()?)),
    }
}

impl Show {
    pub(crate) const NOTHING: Self = Self { key: |_, _| None, state: |_, _| None };

    pub(crate) const fn position<P: State>() -> Self {
        Self { state: |saved, _| json(&codec::decode::<P>(saved).ok()?), ..Self::NOTHING }
    }

    pub(crate) const fn keys<W: Worker>() -> Self {
        Self {
            key: |saved, _| json(&<W::Key as KeyOf<W::In>>::decode(saved).ok()?),
            state: |saved, view| {
                let state = codec::decode(saved).ok()?;
                W::show(&state, view).or_else(|| json(&state))
            },
        }
    }
}

fn shown(typed: Typed, saved: &[u8], view: &View) -> io::Result<OwnedValue> {
    let untyped = || codec::untyped(saved).map(|value| untyped(&value)).map_err(io::Error::other);
    typed(saved, view).map_or_else(untyped, Ok)
}

fn untyped(value: &rmpv::Value) -> OwnedValue {
    untyped_within(value, 0)
}

/// `names` counts the members' names that the value lies within.
fn untyped_within(value: &rmpv::Value, names: usize) -> OwnedValue {
    use rmpv::Value::{Array, Binary, Boolean, Ext, F32, F64, Integer, Map, Nil, String};
    let inner = |value| untyped_within(value, names);
    match value {
        Nil => Value::NULL.into(),
        Boolean(flag) => (*flag).into(),
        Integer(number) => number.as_i64().map_or_else(|| number.as_u64().into(), Into::into),
        F32(number) => (*number).into(),
        F64(number) => (*number).into(),
        String(text) => text.as_str().into(),
        Binary(bytes) | Ext(_, bytes) => OwnedValue::list(bytes.iter().copied()),
        Array(values) => OwnedValue::list(values.iter().map(inner)),
        Map(members) if names >= DEEPEST_NAME => OwnedValue::list(
            members.iter().map(|(name, value)| OwnedValue::list([inner(name), inner(value)])),
        ),
        Map(members) => OwnedValue::object(members.iter().map(|(name, value)| {
            (untyped_within(name, names + 1).borrow().to_string(), inner(value))
        })),
    }
}

/// The last checkpoint in a folder, whose run may still be going.
pub struct SavedState(Manifest);

impl SavedState {
    /// Reads it, and changes nothing.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let (folder, runtime) =
            (Folder::visit(folder), tokio::runtime::Builder::new_current_thread().build()?);
        let mut last: Option<Search> = None;
        for _ in 0..ATTEMPTS {
            let search = runtime.block_on(search(&folder)).map_err(io::Error::other)?;
            let is_still = last
                .is_some_and(|last| (&last.names, &last.faults) == (&search.names, &search.faults));
            let is_final = search.faults.is_empty() || is_still;
            last = Some(search);
            if is_final {
                break;
            }
        }
        let Search { found, faults, .. } = last.expect("there was an attempt");
        match (found, faults.first()) {
            (Some(found), fault) => {
                fault.inspect(|fault| tracing::warn!("{fault}; showing the checkpoint before it"));
                Ok(Self(found.loaded))
            }
            (None, Some(fault)) => {
                Err(io::Error::other(format!("{fault}, and no earlier checkpoint is whole")))
            }
            (None, None) => Err(io::Error::other(format!("{folder} holds no checkpoint"))),
        }
    }

    /// When it was taken.
    pub fn taken_at(&self) -> Time {
        self.0.taken_at
    }

    /// The names of its stages, each after those that feed it.
    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.0.stages.iter().map(|stage| &*stage.name)
    }

    /// Gives `each` a JSON object for every position and key that a stage has saved, or for just the key with
    /// this text. A worker that `registry` lacks has its state shown as it is stored.
    pub fn each(
        &self,
        registry: &Registry,
        stage: &str,
        key: Option<&str>,
        mut each: impl FnMut(OwnedValue) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(saved) = self.0.stage(stage) else { return Ok(()) };
        let layout = &saved.layout;
        let kind = if layout.is_generator { Kind::Generating } else { Kind::Processing };
        let definition = registry.iter().find(|(name, worker)| {
            *name == layout.worker && worker.kind() == kind && layout.host.is_none()
        });
        let show = definition.map_or(Show::NOTHING, |(_, worker)| worker.show);
        let view = layout.view(saved.watermark());
        let mut line = |fields: Vec<(&str, OwnedValue)>| {
            each(OwnedValue::object([("stage", stage.into())].into_iter().chain(fields)))
        };
        if key.is_none() {
            whole_stage(saved, show, &view)?.into_iter().try_for_each(&mut line)?;
        }

        let (log, mut seen, mut keys) = (saved.state.newest_first(), AHashSet::new(), Vec::new());
        for entry in log.iter().filter(|_| saved.keys > 0).flat_map(|part| Entries(part)) {
            let entry = entry.map_err(io::Error::other)?;
            if seen.insert((entry.worker, entry.key)) && !entry.is_removal() {
                let name = match entry.worker {
                    Some(worker) => worker.into(),
                    None => shown(show.key, entry.key, &view)?,
                };
                keys.extend(
                    key.is_none_or(|text| is_spelled(name.borrow(), text)).then_some((name, entry)),
                );
            }
        }
        keys.sort_by_cached_key(|(name, _)| {
            (name.borrow().number().ok().flatten(), name.borrow().to_string())
        });
        for (name, entry) in keys {
            let owner = if entry.worker.is_some() { "worker" } else { "key" };
            let mut fields = vec![(owner, name), ("state", shown(show.state, entry.state, &view)?)];
            let timers = entry.timers().map_err(io::Error::other)?;
            if !timers.is_empty() {
                fields.push((
                    "timers",
                    OwnedValue::object(timers.into_iter().map(|(name, _, due)| (name, due))),
                ));
            }
            line(fields)?;
        }
        Ok(())
    }
}

/// A key of several fields is its JSON list, or its values with commas between them.
pub(crate) fn is_spelled(key: Value, text: &str) -> bool {
    let joined = || Vec::from_iter(key.elements().map(Value::to_text)).join(",");
    key.to_text() == text || (key.elements().next().is_some() && joined() == text)
}

/// The lines for what belongs to no key.
fn whole_stage(
    saved: &SavedStage,
    show: Show,
    view: &View,
) -> io::Result<Vec<Vec<(&'static str, OwnedValue)>>> {
    let mut lines = Vec::new();
    for (index, worker) in saved.workers.iter().enumerate() {
        if let Some(position) = &worker.position {
            let mut fields =
                vec![("worker", index.into()), ("position", shown(show.state, position, view)?)];
            let watermark = Some(worker.times.watermark).filter(|watermark| *watermark > Time::MIN);
            fields.extend(watermark.map(|watermark| ("watermark", watermark.into())));
            lines.push(fields);
        }
    }
    for (what, count) in [("held", saved.held_items), ("outbox", saved.outbox_items() as u64)] {
        lines.extend((count > 0).then(|| vec![(what, count.into())]));
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_within_names_do_not_swell() {
        let shown = |depth| {
            let saved = [vec![0x81; depth], vec![1; depth + 1]].concat();
            untyped(&codec::untyped(&saved).unwrap()).borrow().to_string()
        };
        assert_eq!(shown(2), r#"{"{\"1\":1}":1}"#);
        assert!(shown(20).len() < 200);
    }
}
