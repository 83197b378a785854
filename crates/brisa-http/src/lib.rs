//! What the `http` workers and the console share: where to listen, whom to let in, limits on connections, and a
//! client. It knows no stage.

mod address;
mod client;
mod gate;
mod reply;
mod server;

pub use address::Address;
pub use client::{client, describe};
pub use gate::{Gate, Token};
pub use reply::{Body, JSON, JSON_LINES, Refusal, Reply, reply, wrong_method};
pub use reqwest::{self, Url};
pub use server::{Handler, Listener};
