//! Both sides of a join, for one key.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A value for a [`Join`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side<L, R> {
    /// From the first input.
    Left(L),
    /// From the second.
    Right(R),
}

/// What has come from two inputs for one key. Each arrival meets all that has come from the other side, so every pair is
/// seen once, whichever comes first.
///
/// It keeps everything. For a join within a window, put the window in the key and retire the key from a timer.
///
/// ```
/// use brisa_state::{Join, Side};
///
/// let mut join = Join::default();
/// assert_eq!(join.add(Side::Right("lamp")).count(), 0);
/// assert!(join.add(Side::Left("Ada")).eq([(&"Ada", &"lamp")]));
/// assert!(join.add(Side::Right("desk")).eq([(&"Ada", &"desk")]));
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
    /// Keeps a value, and gives the pairs that it makes.
    #[inline]
    pub fn add(&mut self, value: Side<L, R>) -> impl Iterator<Item = (&L, &R)> {
        let (first_left, first_right) = match value {
            Side::Left(value) => {
                self.left.push(value);
                (self.left.len() - 1, 0)
            }
            Side::Right(value) => {
                self.right.push(value);
                (0, self.right.len() - 1)
            }
        };
        let rights = &self.right[first_right..];
        self.left[first_left..]
            .iter()
            .flat_map(move |left| rights.iter().map(move |right| (left, right)))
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
