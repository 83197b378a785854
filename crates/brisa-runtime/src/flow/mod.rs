//! How items get from one worker to the next: in batches, through bounded queues.
//!
//! A worker fills an [`Outlet`]. Each of its routes divides the batch over a [`Link`] to the
//! target's inboxes, and each target empties its [`Inbox`] through an [`Intake`].

mod audit;
mod batch;
mod bell;
mod bridge;
mod inbox;
mod intake;
mod link;
mod outlet;
mod pace;
mod route;
mod scatter;
mod sorter;
mod spares;
mod watchers;
mod watermarks;

pub(crate) use audit::Audit;
pub(crate) use batch::{AnyBatch, Batch, Render, Stamp, greatest_time};
pub(crate) use bell::Bell;
pub(crate) use bridge::{Bridge, Convert};
pub(crate) use inbox::{Inbox, Message, Signal};
pub(crate) use intake::{Arrival, Intake, Reach, Work};
pub(crate) use link::{Lender, Link};
pub(crate) use outlet::{AnyOutlet, Outlet, Outlets};
pub(crate) use route::{AnyRoute, Route, ToAll, ToAny, ToOwner};
pub(crate) use sorter::Sorter;
pub(crate) use spares::recycle;
pub(crate) use watchers::Watchers;
