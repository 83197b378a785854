//! A keeper's live keys and their state, as JSON.

use brisa_record::OwnedValue;

use super::Keeper;
use crate::api::{KeyOf, View, Worker};
use crate::checkpoint::{is_spelled, json};
use crate::state::Hashing;

pub(crate) trait Showing {
    /// That of the key with this text. For a worker that has one state for itself, the text is its index.
    fn state(&self, text: &str, view: &View) -> Option<OwnedValue>;
    /// About `count` keys from a cursor on, which begins at 0, and the cursor for the rest.
    fn keys(&self, cursor: u32, count: usize) -> (Vec<OwnedValue>, Option<u32>);
}

/// Gives the hash of each key that a text may stand for.
pub(crate) type Locate = fn(&str, &Hashing) -> Vec<u64>;

pub(crate) fn locate<W: Worker>(text: &str, hashing: &Hashing) -> Vec<u64> {
    readings::<W>(text).map(|key| hashing.of(&key)).collect()
}

/// A key is typed as it shows: a text without quotes, JSON, or several values with commas between them.
fn readings<W: Worker>(text: &str) -> impl Iterator<Item = W::Key> {
    let quoted = |text| serde_json::Value::from(text).to_string();
    let list = |spell: &dyn Fn(&str) -> String| {
        format!("[{}]", Vec::from_iter(text.split(',').map(spell)).join(","))
    };
    let typed = |part: &str| match serde_json::from_str::<serde::de::IgnoredAny>(part) {
        Ok(_) => part.to_owned(),
        Err(_) => quoted(part.to_owned()),
    };
    let spellings = [
        quoted(text.to_owned()),
        text.to_owned(),
        list(&|part| quoted(part.to_owned())),
        list(&typed),
    ];
    spellings.into_iter().filter_map(|json| <W::Key as KeyOf<W::In>>::from_json(&json))
}

impl<W: Worker> Keeper<W> {
    fn shown_key(&self, key: &W::Key) -> OwnedValue {
        match self.sole_owner() {
            Some(index) => index.into(),
            None => json(key).unwrap_or_else(|| format!("{key:?}").into()),
        }
    }
}

impl<W: Worker> Showing for Keeper<W> {
    fn state(&self, text: &str, view: &View) -> Option<OwnedValue> {
        let table = &self.states.table;
        let is_meant = |key| is_spelled(self.shown_key(key).borrow(), text);
        let entry = match self.sole_owner() {
            Some(_) => table.iter().find(|entry| is_meant(&entry.key)),
            None => readings::<W>(text)
                .filter_map(|key| table.get(self.states.slot_of(&key)?))
                .find(|entry| is_meant(&entry.key)),
        }?;
        W::show(&entry.state, view).or_else(|| json(&entry.state))
    }

    fn keys(&self, cursor: u32, count: usize) -> (Vec<OwnedValue>, Option<u32>) {
        let mut keys = Vec::new();
        let next =
            self.states.table.page(cursor, count, |entry| keys.push(self.shown_key(&entry.key)));
        (keys, next)
    }
}
