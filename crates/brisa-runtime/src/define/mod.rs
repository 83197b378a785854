//! From a worker's type to something that a topology can name and the runtime can start.

mod companions;
mod definition;
mod item_type;
mod probe;
mod registry;
mod roles;

pub(crate) use companions::Companion;
pub(crate) use definition::{Build, BuildMachine, Combining, Factory, Plan};
pub use definition::{Definition, Draft};
pub(crate) use item_type::{ItemType, NamedPort, Port, Wire, short_name};
pub use probe::Fallback;
pub use registry::Registry;
pub(crate) use roles::{AsGenerator, AsSink, declare_worker};
