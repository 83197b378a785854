//! How far `read` has come.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::input::{Bookmark, Followed, Roster};

/// It is copied for each batch, so what seldom changes is shared.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In the file that was read last.
    pub bookmark: Option<Bookmark>,
    /// Set once following has begun. The bookmark of the file that was read last may be out of date here.
    #[serde(skip_serializing_if = "Option::is_none", default)]
    followed: Option<Arc<Roster>>,
}

impl Position {
    pub fn roster(&self) -> Option<Roster> {
        let mut settled = self.clone();
        settled.settle();
        settled.followed.map(Arc::unwrap_or_clone)
    }

    fn settle(&mut self) {
        if let Some(followed) = &mut self.followed
            && let Some(bookmark) = self.bookmark.take()
            && let Some(file) = Arc::make_mut(followed).get_mut(&bookmark.file.number)
        {
            file.bookmark = Some(bookmark);
        }
    }

    pub fn advance(&mut self, bookmark: Bookmark) {
        if self.bookmark.as_ref().is_some_and(|last| last.file.number != bookmark.file.number) {
            self.settle();
        }
        self.bookmark = Some(bookmark);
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
