//! ractor as it comes: a message for each item.

use std::marker::PhantomData;
use std::sync::Arc;

use ahash::{AHashMap, RandomState};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::runtime::Runtime;

use crate::THREADS;
use crate::digest::Digest;
use crate::input::Input;

/// A generator lets the actors run after this many rows.
const ROWS_A_TURN: usize = 1024;

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(THREADS)
        .build()
        .expect("threads start")
}

enum Message<T> {
    Item(T),
    Report(RpcReplyPort<Digest>),
}

/// What an actor keeps.
trait Totals: Send + Sync + 'static {
    type Item: Send + 'static;

    fn add(&mut self, item: Self::Item);
    fn digest(&self) -> Digest;
}

impl<K: brisa::Key> Totals for AHashMap<K, u64> {
    type Item = (K, u64);

    fn add(&mut self, (key, value): (K, u64)) {
        *self.entry(key).or_default() += value;
    }

    fn digest(&self) -> Digest {
        Digest::of_totals(self)
    }
}

impl<K: brisa::Key> Totals for (K, u64) {
    type Item = u64;

    fn add(&mut self, value: u64) {
        self.1 += value;
    }

    fn digest(&self) -> Digest {
        let mut digest = Digest::default();
        digest.add(&self.0, self.1);
        digest
    }
}

struct Summer<T>(PhantomData<T>);

type Address<T> = ActorRef<Message<<T as Totals>::Item>>;

impl<T: Totals> Actor for Summer<T> {
    type Msg = Message<T::Item>;
    type State = T;
    type Arguments = T;

    async fn pre_start(&self, _: Address<T>, totals: T) -> Result<T, ActorProcessingErr> {
        Ok(totals)
    }

    async fn handle(
        &self,
        _: Address<T>,
        message: Self::Msg,
        totals: &mut T,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Item(item) => totals.add(item),
            Message::Report(reply) => reply.send(totals.digest())?,
        }
        Ok(())
    }
}

fn spawn<T: Totals>(totals: T) -> Address<T> {
    ractor::ActorRuntime::spawn_instant(None, Summer(PhantomData), totals)
        .expect("it has no name")
        .0
}

fn send<T: Send + 'static>(actor: &ActorRef<Message<T>>, item: T) {
    assert!(actor.cast(Message::Item(item)).is_ok(), "the actor is alive");
}

/// Runs a generator for each share of the input, and waits for them all.
async fn generate<I: Input>(input: I, route: impl Fn(I::Key, u64) + Clone + Send + 'static) {
    let generator = |index| {
        let route = route.clone();
        tokio::spawn(async move {
            for rows in input.share(index).chunks(ROWS_A_TURN) {
                rows.iter()
                    .flat_map(|&row| input.pairs(row))
                    .for_each(|(key, value)| route(key, value));
                tokio::task::yield_now().await;
            }
        })
    };
    for generator in Vec::from_iter((0..THREADS).map(generator)) {
        generator.await.expect("no generator panics");
    }
}

async fn collect<T: Send + 'static>(actors: Vec<ActorRef<Message<T>>>) -> Digest {
    let ask = |actor: &ActorRef<_>| {
        let (reply, answer) = ractor::concurrency::oneshot();
        assert!(actor.cast(Message::Report(reply.into())).is_ok(), "the actor is alive");
        answer
    };
    let mut digest = Digest::default();
    for answer in Vec::from_iter(actors.iter().map(ask)) {
        digest.merge(&answer.await.expect("the actor answers"));
    }
    digest
}

pub fn sum<I: Input>(input: I) -> Digest {
    runtime().block_on(async {
        let actors: Vec<_> = (0..THREADS).map(|_| spawn(AHashMap::<I::Key, u64>::new())).collect();
        let (owners, hasher) = (actors.clone(), RandomState::new());
        let route =
            move |key, value| send(&owners[hasher.hash_one(&key) as usize % THREADS], (key, value));
        generate(input, route).await;
        collect(actors).await
    })
}

pub fn actor_per_key<I: Input>(input: I) -> Digest {
    runtime().block_on(async {
        let actors = Arc::new(dashmap::DashMap::with_hasher(RandomState::new()));
        let directory = actors.clone();
        let route = move |key: I::Key, value| {
            send(&directory.entry(key.clone()).or_insert_with(|| spawn((key, 0))), value);
        };
        generate(input, route).await;
        collect(actors.iter().map(|entry| entry.value().clone()).collect()).await
    })
}
