//! Workers on pairs of numbers, which a test scripts with closures.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brisa::{
    Context, Declaration, Definition, Emitter, Flow, Generator, Items, KeyOf, NoKey, Place, Result,
    Sink, State, Worker, worker,
};

/// A key and a value.
pub type Pair = (u32, u64);

type Callback<W, A, S> = Arc<dyn Fn(&A, &mut S, &mut Context<W>) -> Result + Send + Sync>;

pub struct Scripted<K: KeyOf<Pair>, S: State> {
    process: Callback<Self, Pair, S>,
    /// Gets a timer's name, or "open" or "finish".
    event: Callback<Self, str, S>,
    start: Arc<dyn Fn() -> Result + Send + Sync>,
    declare: fn(&mut Declaration<Self>),
}

impl<K: KeyOf<Pair>, S: State> Scripted<K, S> {
    pub fn new(
        process: impl Fn(&Pair, &mut S, &mut Context<Self>) -> Result + Send + Sync + 'static,
    ) -> Self {
        let (event, start) =
            (Arc::new(|_: &str, _: &mut S, _: &mut Context<Self>| Ok(())), Arc::new(|| Ok(())));
        Self { process: Arc::new(process), event, start, declare: |_| {} }
    }

    /// Scripts `open`, `finish` or the timer called `name`.
    pub fn on(
        self,
        name: &'static str,
        callback: impl Fn(&mut S, &mut Context<Self>) -> Result + Send + Sync + 'static,
    ) -> Self {
        let others = self.event.clone();
        let event =
            move |event: &str, state: &mut S, context: &mut Context<Self>| match event == name {
                true => callback(state, context),
                false => others(event, state, context),
            };
        Self { event: Arc::new(event), ..self }
    }

    /// Keeps a clock timer going from `open` on. The log gets an entry for each time that it fires.
    pub fn beating(self, period: Duration) -> (Self, Log<()>) {
        let beats = Log::new();
        let own = beats.clone();
        let worker = self.on("open", move |_, context| {
            context.set_timer("beat", period);
            Ok(())
        });
        let worker = worker.on("beat", move |_, context| {
            own.push(());
            context.set_timer("beat", period);
            Ok(())
        });
        (worker, beats)
    }

    pub fn on_start(self, start: impl Fn() -> Result + Send + Sync + 'static) -> Self {
        Self { start: Arc::new(start), ..self }
    }

    pub fn declaring(self, declare: fn(&mut Declaration<Self>)) -> Self {
        Self { declare, ..self }
    }

    pub fn define(self) -> Definition {
        let Self { process, event, start, declare } = self;
        worker!(move || Self {
            process: process.clone(),
            event: event.clone(),
            start: start.clone(),
            declare
        })
    }
}

impl<K: KeyOf<Pair>, S: State> Worker for Scripted<K, S> {
    type In = Pair;
    type Key = K;
    type State = S;
    type Out = Pair;

    fn process(&mut self, pair: &Pair, state: &mut S, context: &mut Context<Self>) -> Result {
        (self.process)(pair, state, context)
    }

    fn declare(&self, stage: &mut Declaration<Self>) {
        (self.declare)(stage);
    }

    fn start(&mut self, _: &Place) -> Result {
        (self.start)()
    }

    fn open(&mut self, state: &mut S, context: &mut Context<Self>) -> Result {
        (self.event)("open", state, context)
    }

    fn timer(&mut self, name: &str, state: &mut S, context: &mut Context<Self>) -> Result {
        (self.event)(name, state, context)
    }

    fn finish(&mut self, state: &mut S, context: &mut Context<Self>) -> Result {
        (self.event)("finish", state, context)
    }
}

/// A stateless worker that passes on each pair that `check` accepts.
pub fn relay(check: impl Fn(&Pair) -> Result + Send + Sync + 'static) -> Scripted<NoKey, ()> {
    Scripted::new(move |pair, (), context| check(pair).map(|()| context.emit(*pair)))
}

/// Adds up by key the values that `check` accepts, and emits the totals at the end.
pub fn sum(check: impl Fn(&Pair) -> Result + Send + Sync + 'static) -> Scripted<u32, u64> {
    Scripted::new(move |pair, total, _| check(pair).map(|()| *total += pair.1)).on(
        "finish",
        |total, context| {
            context.emit((*context.key(), *total));
            Ok(())
        },
    )
}

/// Emits `(n % keys, n)` for each `n` below `limit`. With `u64::MAX` it is endless.
pub fn numbers(limit: u64, keys: u32) -> Definition {
    struct Numbers(u64, u32);

    impl Generator for Numbers {
        type Out = Pair;
        type Position = u64;

        fn declare(&self, stage: &mut Declaration<Self>) {
            stage.shares_work();
            if self.0 == u64::MAX {
                stage.endless();
            }
        }

        async fn generate(&mut self, turns: &mut u64, out: &mut Emitter<Pair>) -> Result<Flow> {
            while out.room() > 0 {
                let n = *turns * out.place().count() as u64 + out.place().index() as u64;
                if n >= self.0 {
                    return Ok(Flow::End);
                }
                out.emit(((n % u64::from(self.1)) as u32, n));
                *turns += 1;
            }
            Ok(Flow::More)
        }
    }

    worker!(move || Numbers(limit, keys))
}

/// A list that workers add to and a test reads.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Gives how many entries there now are.
    pub fn push(&self, entry: T) -> usize {
        let mut entries = self.0.lock().unwrap();
        entries.push(entry);
        entries.len()
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A sink that holds its items until it is flushed, and the log that it flushes to.
pub fn collector() -> (Definition, Log<Pair>) {
    struct Collector(Vec<Pair>, Log<Pair>);

    impl Sink for Collector {
        type In = Pair;
        type Position = ();

        async fn write(&mut self, pairs: &Items<'_, Pair>, (): &mut ()) -> Result {
            self.0.extend(pairs);
            Ok(())
        }

        async fn flush(&mut self) -> Result {
            self.1.0.lock().unwrap().append(&mut self.0);
            Ok(())
        }
    }

    let log = Log::new();
    let own = log.clone();
    (worker!(move || Collector(Vec::new(), own.clone())), log)
}
