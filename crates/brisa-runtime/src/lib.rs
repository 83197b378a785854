//! The engine: worker traits, routing, managed state and supervision. It knows no file format.
//!
//! Users import all of this through the `brisa` crate. `ARCHITECTURE.md` has a map of the modules.

mod api;
mod dead_letters;
mod define;
mod embed;
mod flow;
mod machine;
mod report;
mod state;
mod tasks;
mod test_kit;
mod tree;

pub use api::{
    Call, Context, Declaration, Emitter, Error, Flow, Generator, HeadStart, Input, Item, Items,
    Key, KeyOf, Keyed, NoKey, Origin, Output, Parcel, Place, Result, Sink, Source, State, Time,
    Watermark, Worker,
};
pub use brisa_topology::{Taken, Upstream};
pub use define::{Definition, Registry};
pub use embed::{Closed, Embedding, Master, MasterError, Receiver, Sender, Settings};
pub use report::{Outcome, Report, StageReport};
pub use test_kit::TestKit;

/// What [`worker!`] expands to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::define::{Draft, Fallback};
}
