//! Drives one worker with items and time, on the caller's thread.

use std::sync::Arc;
use std::time::Duration;

use brisa_topology::Upstream;
use parking_lot::Mutex;

use crate::api::{Error, Input, Item, Output, Place, Result, Time, Worker};
use crate::define::{ItemType, NamedPort, declare_worker};
use crate::flow::{Batch, Outlets, Stamp, Work};
use crate::machine::{Env, Keeper, Machine, Mishap};
use crate::state::{Clock, Hashing, Sweep};
use crate::tasks::Trouble;

/// Runs one [`Worker`] as a run would, but without threads or sleeps: the test moves the clock.
///
/// Each method gives the worker's error, if it has one, and passes its panic on. The clock starts
/// at the Unix epoch, and the input counts as endless.
pub struct TestKit<W: Worker> {
    keeper: Keeper<W>,
    inputs: Vec<NamedPort>,
    env: Env,
}

impl<W: Worker> TestKit<W> {
    /// Starts `worker` as the only one of its stage.
    ///
    /// # Panics
    /// If it refuses its config or fails to start.
    pub fn new(worker: W) -> Self {
        Self::keyed_by(worker, &[])
    }

    /// [`new`](Self::new) for a worker on records, with the fields of the stage's `key`.
    pub fn keyed_by(worker: W, key: &[&str]) -> Self {
        let (stage, inputs, handlers) =
            declare_worker(&worker, ItemType::plain(), ItemType::plain());
        assert!(stage.refusals.is_empty(), "the worker refuses its config: {:?}", stage.refusals);
        let key = key.iter().map(|name| brisa_record::Field::new(name)).collect();
        let upstream = Upstream { is_endless: true, can_be_late: true, ..Upstream::default() };
        let place = Place { stage: "test".into(), count: 1, key, upstream, ..Place::default() };
        let worker = Mutex::new(Some(worker));
        let make = Arc::new(move || worker.lock().take().expect("a kit starts its worker once"));
        let outlets = stage.outputs.iter().map(|(name, port)| port.outlet(name, Vec::new()));
        let mut env = Env::new(Outlets::new(outlets.collect()));
        env.moment.now = Time::from_secs(0);
        let mut keeper = Keeper::new(make, handlers, place, Hashing::default());
        if let Err(error) = keeper.start(&mut env).map_err(raise) {
            panic!("the worker failed to start: {error}");
        }
        Self { keeper, inputs, env }
    }

    /// Gives the worker an item of its main type, whose time is the clock's.
    pub fn send(&mut self, item: W::In) -> Result {
        self.send_at(self.env.moment.now, item)
    }

    /// Gives the worker an item of its main type, with an event time.
    pub fn send_at(&mut self, time: Time, item: W::In) -> Result {
        self.deliver(0, time, item)
    }

    /// Gives the worker an item on a further input. A broadcast visits each live key.
    ///
    /// # Panics
    /// If the worker does not declare the input.
    pub fn send_to<T: Item>(&mut self, input: Input<T>, item: T) -> Result {
        let index = self.inputs.iter().position(|(name, _)| *name == input.name);
        self.deliver(index.expect("the input is declared"), self.env.moment.now, item)
    }

    fn deliver<T: Item>(&mut self, input: usize, time: Time, item: T) -> Result {
        let mut batch = Batch::new(ItemType::plain().render);
        batch.push(item, Some(&Stamp::at(time)));
        let mut work = Work::new(Arc::new(batch), input);
        while work.remaining() > 0 {
            self.keeper.handle(&mut work, 1, &mut self.env).map_err(raise)?;
        }
        self.advance(Duration::ZERO)
    }

    /// Moves the clock on. Each timer on the way fires with the clock at its own time.
    pub fn advance(&mut self, by: Duration) -> Result {
        let goal = self.env.moment.now + by;
        loop {
            let due = |clock, limit| self.keeper.next_timer(clock).filter(|due| *due <= limit);
            let (clock, until) =
                match (due(Clock::Event, self.env.moment.watermark), due(Clock::Wall, goal)) {
                    (Some(_), _) => (Clock::Event, self.env.moment.watermark),
                    (None, Some(due)) => {
                        self.env.moment.now = self.env.moment.now.max(due);
                        (Clock::Wall, self.env.moment.now)
                    }
                    (None, None) => break,
                };
            self.keeper.fire(clock, until, 1, &mut self.env).map_err(raise)?;
        }
        self.env.moment.now = goal;
        Ok(())
    }

    /// Moves the watermark on, which fires the event timers that it reaches.
    pub fn watermark(&mut self, time: Time) -> Result {
        self.env.moment.watermark = self.env.moment.watermark.max(time);
        self.advance(Duration::ZERO)
    }

    /// Ends the input, which calls [`Worker::finish`] for each live key, in no fixed order.
    pub fn finish(&mut self) -> Result {
        while self.keeper.finish(usize::MAX, &mut self.env).map_err(raise)? > 0 {}
        Ok(())
    }

    /// Takes what the worker has emitted since the last call.
    pub fn emitted(&mut self) -> Vec<W::Out> {
        self.env.outlets.main().buffer.drain().map(|(item, _)| item).collect()
    }

    /// Takes what the worker has emitted to a further output since the last call.
    ///
    /// # Panics
    /// If the worker does not declare the output.
    pub fn emitted_to<T: Item>(&mut self, output: Output<T>) -> Vec<T> {
        let outlet = self.env.outlets.named(output.name).expect("the output is declared");
        outlet.buffer.drain().map(|(item, _)| item).collect()
    }

    /// The state of a key, if it is live.
    pub fn state(&self, key: &W::Key) -> Option<&W::State> {
        self.keeper.states.get(key)
    }

    /// How many keys are live.
    pub fn live_keys(&self) -> usize {
        self.keeper.live_keys()
    }

    /// The keys that were handed their state or retired since the last call, in no fixed order.
    pub fn changed_keys(&mut self) -> Vec<W::Key> {
        let table = &mut self.keeper.states.table;
        let mut keys = ahash::AHashSet::from_iter(table.take_removed());
        table.take_changes(|entry, _| _ = keys.insert(entry.key.clone()));
        table.sweep(Sweep { start: 0, length: 0 }, |_| {});
        keys.into_iter().collect()
    }
}

fn raise(mishap: Mishap) -> Error {
    match mishap.trouble {
        Trouble::Error(error) => error,
        Trouble::Panic(message) => panic!("the worker {message}"),
    }
}
