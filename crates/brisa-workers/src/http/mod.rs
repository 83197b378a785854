//! HTTP in and out.
//!
//! A request goes from the `endpoint`, which decodes its `body`, to the `desk`, where it waits for the generator. That
//! puts it in the `log` and emits its records, and the desk replies once the log is synced and the answers are in.

mod body;
mod desk;
mod endpoint;
mod journal;
mod keys;
mod log;
mod post;
mod receive;
mod service;

pub(crate) use post::Post;
pub(crate) use receive::Receive;
