//! What a worker can do while it handles an item or a timer.

use std::any::Any;
use std::time::Duration;

use super::{Item, Origin, Output, Place, Time, Worker};
use crate::flow::{AnyOutlet, Outlet, Outlets, Stamp};
use crate::state::{Clock, Timers};

/// The times that hold for a run of calls.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub now: Time,
    pub watermark: Time,
    /// The time of an item that has no stamp.
    pub arrival: Time,
}

/// The parts of a context that stay the same from item to item.
pub(crate) struct Scene<'a, W: Worker> {
    main: &'a mut Outlet<W::Out>,
    further: &'a mut [Box<dyn AnyOutlet>],
    pub timers: &'a mut Timers<W::Key>,
    pub place: &'a Place,
    moment: &'a Moment,
}

impl<'a, W: Worker> Scene<'a, W> {
    pub fn new(
        outlets: &'a mut Outlets,
        timers: &'a mut Timers<W::Key>,
        place: &'a Place,
        moment: &'a Moment,
    ) -> Self {
        outlets.begin(moment.arrival);
        let (main, further) = outlets.split();
        Self { main, further, timers, place, moment }
    }

    #[inline(always)]
    pub fn context<'b>(&'b mut self, key: &'b W::Key, stamp: Option<&'b Stamp>) -> Context<'b, W> {
        let Self { main, further, timers, place, moment } = self;
        let scene = Scene { main, further, timers, place, moment };
        Context { scene, key, stamp, retire: false, is_unfinished: false, pause: false }
    }
}

/// Emits items, sets timers, and tells the current key and time.
pub struct Context<'a, W: Worker> {
    scene: Scene<'a, W>,
    key: &'a W::Key,
    stamp: Option<&'a Stamp>,
    pub(crate) retire: bool,
    pub(crate) is_unfinished: bool,
    /// An outlet holds a whole batch or a timer is due, so the next item must wait.
    pub(crate) pause: bool,
}

impl<'a, W: Worker> Context<'a, W> {
    /// Sends an item to every target of the main output. It has the current item's time.
    #[inline]
    pub fn emit(&mut self, item: W::Out) {
        self.pause |= self.scene.main.push(item, self.stamp);
    }

    /// Like [`emit`](Self::emit), with a time of its own.
    pub fn emit_at(&mut self, time: Time, item: W::Out) {
        let known = Some(self.origin()).filter(|origin| *origin != Origin::UNKNOWN);
        let origin = known.unwrap_or_else(|| Origin::of_key(self.key));
        self.pause |= self.scene.main.push(item, Some(&Stamp { time, origin }));
    }

    /// Sends an item to every target of a further output.
    ///
    /// # Panics
    /// If [`Worker::declare`] did not declare the output.
    pub fn emit_to<T: Item>(&mut self, output: Output<T>, item: T) {
        let named = self.scene.further.iter_mut().find(|outlet| outlet.name() == output.name);
        let outlet = named.and_then(|outlet| (&mut **outlet as &mut dyn Any).downcast_mut());
        let outlet: &mut Outlet<T> = outlet.unwrap_or_else(|| {
            panic!("the output `{}` is not declared: call `output` in `declare`", output.name)
        });
        self.pause |= outlet.push(item, self.stamp);
    }

    /// The current key.
    pub fn key(&self) -> &'a W::Key {
        self.key
    }

    /// The time of the current item, or the one that the current timer was set for.
    #[inline]
    pub fn time(&self) -> Time {
        self.stamp.map_or(self.scene.moment.arrival, |stamp| stamp.time)
    }

    /// Where the current item came from, which orders the items of one time. Those whose generator
    /// gave no time all have the same.
    #[inline]
    pub fn origin(&self) -> Origin {
        self.stamp.map_or(Origin::UNKNOWN, |stamp| stamp.origin)
    }

    /// The clock, as read shortly before this call.
    pub fn now(&self) -> Time {
        self.scene.moment.now
    }

    /// The time up to which this stage's input is taken as complete.
    pub fn watermark(&self) -> Time {
        self.scene.moment.watermark
    }

    /// The worker's stage and index.
    pub fn place(&self) -> &'a Place {
        self.scene.place
    }

    /// Calls [`Worker::timer`] for this key when `after` has passed on the clock.
    /// It replaces the key's timer of the same name.
    pub fn set_timer(&mut self, name: &str, after: Duration) {
        self.scene.timers.set(self.key, name, Clock::Wall, self.scene.moment.now + after);
        self.pause |= after.is_zero();
    }

    /// Calls [`Worker::timer`] for this key when the watermark reaches `at`.
    /// It replaces the key's timer of the same name.
    pub fn set_event_timer(&mut self, name: &str, at: Time) {
        self.scene.timers.set(self.key, name, Clock::Event, at);
        self.pause |= at <= self.watermark();
    }

    /// Cancels this key's timer called `name`, if it has one.
    pub fn cancel_timer(&mut self, name: &str) {
        self.scene.timers.cancel(self.key, name);
    }

    /// Asks for [`Worker::finish`] to run again for this key, once the targets have room. A key with
    /// very much to emit does that a part at a time.
    pub fn finish_later(&mut self) {
        (self.is_unfinished, self.pause) = (true, true);
    }

    /// Drops this key's state and timers when the call returns `Ok`. Its next item starts it anew.
    pub fn retire(&mut self) {
        self.retire = true;
    }
}
