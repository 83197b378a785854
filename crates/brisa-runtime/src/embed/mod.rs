//! Running a topology from a program: the master's handle, and the ways in and out.

mod channel;
mod embedding;
mod master;
mod receiver;
mod sender;

pub(crate) use channel::Tap;
pub use embedding::Embedding;
pub use master::{Master, MasterError, Settings};
pub use receiver::Receiver;
pub use sender::{Closed, Sender};
