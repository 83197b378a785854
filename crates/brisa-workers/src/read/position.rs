//! How far `read` has come.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::input::{Bookmark, Followed, Roster};

/// It is copied for each batch, so what seldom changes is shared.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In the file that was read last.
    pub bookmark: Option<Bookmark>,
    /// Set once following has begun. Its bookmarks give way to those that are here beside it.
    #[serde(skip_serializing_if = "Option::is_none", default)]
    followed: Option<Arc<Roster>>,
    /// Those of the followed files before the last, oldest first. Moving them into the roster copies that.
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    earlier: Vec<Bookmark>,
}

const MOST_EARLIER: usize = 100;

impl Position {
    pub fn roster(&self) -> Option<Roster> {
        let mut settled = self.clone();
        settled.settle();
        settled.followed.map(Arc::unwrap_or_clone)
    }

    fn settle(&mut self) {
        let Some(roster) = self.followed.as_mut().map(Arc::make_mut) else { return };
        for bookmark in self.earlier.drain(..).chain(self.bookmark.take()) {
            roster.entry(bookmark.file.number).and_modify(|file| file.bookmark = Some(bookmark));
        }
    }

    pub fn advance(&mut self, bookmark: Bookmark) {
        if self.earlier.len() == MOST_EARLIER {
            self.settle();
        }
        let number = bookmark.file.number;
        let last = self
            .bookmark
            .replace(bookmark)
            .filter(|last| last.file.number != number && self.followed.is_some());
        self.earlier.retain(|earlier| earlier.file.number != number);
        self.earlier.extend(last);
    }

    /// A file that is known already keeps its bookmark.
    pub fn change_files(&mut self, changes: Vec<(u64, Option<Followed>)>) {
        self.settle();
        let roster = Arc::make_mut(self.followed.get_or_insert_default());
        for (number, file) in changes {
            let bookmark = roster.remove(&number).and_then(|old| old.bookmark);
            if let Some(mut file) = file {
                file.bookmark = bookmark.or(file.bookmark);
                roster.insert(number, file);
            }
        }
    }
}
