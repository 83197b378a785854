//! Tests through the public API and the real binary. They are one program, so they link once.

mod backpressure;
mod calls;
mod combining;
mod command_line;
mod diagnostics;
mod embedding;
mod event_time;
mod example_topologies;
mod files;
mod formats;
mod generators;
mod keyed_state;
mod nio;
mod random_graphs;
mod records;
mod routing;
mod shaping;
mod stopping;
mod supervision;
mod support;
mod timers;
mod windows;
