//! The same jobs, written for each engine as its best user would.

pub mod brisa;
pub mod ractor;
pub mod renoir;
pub mod timely;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Every item crosses to the owner of its key.
    Exchange,
    /// Each sender sums its own items first.
    Combine,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exchange => "exchange",
            Self::Combine => "combine",
        }
    }
}
