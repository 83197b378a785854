//! Running a topology from a program: the master's handle, and the ways in and out.

mod channel;
mod embedding;
mod error;
mod loading;
mod master;
mod receiver;
mod sender;
mod settings;

pub(crate) use channel::Hatch;
pub use embedding::Embedding;
pub use error::MasterError;
pub use master::Master;
pub use receiver::Receiver;
pub use sender::{Closed, Sender};
pub use settings::{Checkpoints, Settings};
