//! Both sides of a join, for one key.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// What has come from two inputs for one key. Each arrival meets all that has come from the other side, so every pair is
/// seen once, whichever comes first.
///
/// It keeps everything. For a join within a window, put the window in the key and retire the key from a timer.
///
/// ```
/// let mut join = brisa_state::Join::default();
/// assert_eq!(join.add_right("lamp").count(), 0);
/// assert!(join.add_left("Ada").eq([(&"Ada", &"lamp")]));
/// assert!(join.add_right("desk").eq([(&"Ada", &"desk")]));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join<L, R> {
    left: SmallVec<[L; 1]>,
    right: SmallVec<[R; 1]>,
}

impl<L, R> Default for Join<L, R> {
    fn default() -> Self {
        Self { left: SmallVec::new(), right: SmallVec::new() }
    }
}

impl<L, R> Join<L, R> {
    /// Keeps `value`, and gives the pairs that it makes.
    pub fn add_left(&mut self, value: L) -> impl Iterator<Item = (&L, &R)> {
        self.left.push(value);
        std::iter::repeat(&self.left[self.left.len() - 1]).zip(&self.right)
    }

    /// Keeps `value`, and gives the pairs that it makes.
    pub fn add_right(&mut self, value: R) -> impl Iterator<Item = (&L, &R)> {
        self.right.push(value);
        self.left.iter().zip(std::iter::repeat(&self.right[self.right.len() - 1]))
    }

    /// What has come from the left, in order.
    pub fn left(&self) -> &[L] {
        &self.left
    }

    /// What has come from the right, in order.
    pub fn right(&self) -> &[R] {
        &self.right
    }
}
