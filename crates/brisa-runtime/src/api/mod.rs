//! What a worker's author implements and calls.

mod call;
mod context;
mod declaration;
mod emitter;
mod error;
mod generator;
mod head_start;
mod item;
mod key;
mod parcel;
mod place;
mod ports;
mod sink;
mod watermark;
mod worker;

pub use brisa_record::Time;
pub use call::Call;
pub use context::Context;
pub(crate) use context::{Moment, Scene};
pub use declaration::Declaration;
pub use emitter::Emitter;
pub(crate) use error::Severity;
pub use error::{Error, Result};
pub use generator::{Flow, Generator};
pub use head_start::HeadStart;
pub(crate) use head_start::{MergingStage, PureStage, StagesAhead};
pub use item::{Item, Origin, Source, State};
pub use key::{Key, KeyOf, Keyed, NoKey};
pub use parcel::Parcel;
pub use place::Place;
pub use ports::{Input, Output};
pub use sink::{Items, Sink};
pub(crate) use watermark::Timing;
pub use watermark::Watermark;
pub use worker::Worker;
