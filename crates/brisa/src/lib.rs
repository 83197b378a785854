//! Stream processing on supervised actors that lose nothing.
//!
//! Implement a [`Worker`], [`Generator`], [`Call`] or [`Sink`], and register it with [`worker!`].
//! Then hand the registry to [`main`] for the whole command line, or to a [`Master`] to run a
//! [`Topology`] inside your own program. [`TestKit`] tests a worker by itself.
//!
//! ```
//! use brisa::{Context, Result, TestKit, Worker, worker};
//!
//! /// The struct is the stage's `config`.
//! #[derive(serde::Deserialize)]
//! struct Spikes {
//!     factor: f64,
//! }
//!
//! impl Worker for Spikes {
//!     type In = (String, f64);
//!     type Key = String;
//!     type State = Option<f64>;
//!     type Out = (String, f64);
//!
//!     fn process(&mut self, item: &Self::In, last: &mut Option<f64>, context: &mut Context<Self>) -> Result {
//!         if last.replace(item.1).is_some_and(|last| item.1 > self.factor * last) {
//!             context.emit(item.clone());
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let registry = brisa::builtins().with("spikes", worker!(Spikes));
//!
//! let mut kit = TestKit::new(Spikes { factor: 2.0 });
//! for value in [1.0, 1.5, 4.0] {
//!     kit.send(("boiler".into(), value))?;
//! }
//! assert_eq!(kit.emitted(), [("boiler".into(), 4.0)]);
//! # Ok::<(), brisa::Error>(())
//! ```

mod cli;

#[cfg(feature = "console")]
pub use brisa_console::{Address, Console, Token};
pub use brisa_expression::{Expression, ExpressionError};
pub use brisa_nio as nio;
pub use brisa_record::{
    Decimal, DecodeError, Field, JsonShapes, NotANumber, Number, OwnedValue, Record, RecordKey,
    RowBuilder, Rows, Shape, Type, Value,
};
pub use brisa_runtime::*;
pub use brisa_state as state;
pub use brisa_topology::{Count, Diagnostics, Graph, Kind, Routing, Stage, Target, Topology};
pub use brisa_workers::builtins;
pub use cli::main;

/// A string that holds up to 24 bytes without allocating, which makes it a faster key than `String`.
pub type Text = compact_str::CompactString;

// Items are made on one thread and freed on another, which the system allocator is slow at.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the Rust in the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/topologies.md")]
#[doc = include_str!("../../../docs/workers.md")]
#[doc = include_str!("../../../docs/nio.md")]
struct Manual;
