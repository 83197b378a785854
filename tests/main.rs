//! Tests through the public API and the real binary. They are one program, so they link once.

mod backpressure;
mod calls;
mod combining;
mod command_line;
mod diagnostics;
mod embedding;
mod files;
mod generators;
mod random_graphs;
mod records;
mod routing;
mod stopping;
mod supervision;
mod support;
mod timers;
