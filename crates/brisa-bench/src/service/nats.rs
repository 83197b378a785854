//! The workloads on a `nats-server` with default settings.

use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, Context, stream};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream::iter};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::load::{self, Protocol, post};
use super::servers::Server;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;
use crate::{Options, input};

const IN_FLIGHT: usize = 4096;

pub(super) fn record(key: &u32) -> String {
    format!(r#"{{"user":"user-{key}","cost":1}}"#)
}

async fn connect(server: &Server) -> Context {
    jetstream::new(
        async_nats::connect(format!("127.0.0.1:{}", server.port))
            .await
            .expect("the server listens"),
    )
}

async fn stored(context: &Context, name: &str) -> stream::State {
    context.get_stream(name).await.expect("the stream is there").cached_info().state.clone()
}

/// Pipelined and acknowledged, each with an id.
#[expect(clippy::async_yields_async, reason = "the acks are awaited later, many at a time")]
pub(super) async fn publish(
    context: &Context,
    subject: &'static str,
    payloads: impl Stream<Item = Bytes>,
) {
    let acks = payloads.enumerate().then(async |(index, payload)| {
        let message = PublishMessage::build().payload(payload).message_id(index.to_string());
        context.send_publish(subject, message).await.expect("it is connected").into_future()
    });
    acks.buffered(IN_FLIGHT).for_each(async |ack| _ = ack.expect("it is stored")).await;
}

async fn read(context: &Context, name: &str, count: usize) -> impl Stream<Item = Bytes> + use<> {
    let config =
        pull::Config { ack_policy: AckPolicy::None, memory_storage: true, ..Default::default() };
    let consumer: jetstream::consumer::PullConsumer =
        context.create_consumer_on_stream(config, name).await.expect("the stream is there");
    let messages = consumer
        .stream()
        .max_messages_per_batch(IN_FLIGHT)
        .messages()
        .await
        .expect("it is connected");
    messages.take(count).map(|message| message.expect("it is delivered").message.payload)
}

/// Makes the streams `in` and `out`.
pub(super) async fn with_streams(server: &Server) -> Context {
    let context = connect(server).await;
    for name in ["in", "out"] {
        let config = stream::Config { name: name.into(), ..Default::default() };
        context.create_stream(config).await.expect("it is made");
    }
    context
}

pub(super) async fn await_output(context: &Context, count: usize) {
    while stored(context, "out").await.messages < count as u64 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(super) async fn read_output(context: &Context) -> Vec<Bytes> {
    read(context, "out", stored(context, "out").await.messages as usize).await.collect().await
}

/// From one stream to another, beside a loop that does no more than that.
pub fn relay(options: &Options, items: usize) -> Results {
    let keys = input::uniform(options.keys, items, options.seed);
    let answer = Answer {
        items,
        digest: Digest::expected(keys.iter().map(|key| (Bytes::from(record(key)), 1))),
    };
    let entrant = |engine| {
        answer.timed_entrant(engine, "acknowledged", move || {
            let server = Server::nats();
            Runtime::new().expect("a runtime starts").block_on(async {
                let context = with_streams(&server).await;
                publish(&context, "in", iter(keys).map(|key| record(key).into())).await;
                let began = Instant::now();
                match engine {
                    "bare" => publish(&context, "out", read(&context, "in", items).await).await,
                    _ => relay_by_brisa(&context, server.port, items).await,
                }
                let taken = began.elapsed();
                let payloads = read_output(&context).await;
                (taken, Digest::expected(payloads.into_iter().map(|payload| (payload, 1))))
            })
        })
    };
    hold(options, vec![entrant("brisa"), entrant("bare")])
}

async fn relay_by_brisa(context: &Context, port: u16, items: usize) {
    let _run = Server::brisa(|_| {
        format!(
            "generating.in = {{ worker = 'nats', config = {{ url = '127.0.0.1:{port}', stream = 'in' }}, targets.out = 'random' }}\n\
             processing.out = {{ worker = 'nats', config = {{ url = '127.0.0.1:{port}', subject = 'out' }} }}"
        )
    });
    await_output(context, items).await;
}

/// The bytes that one site's increments take to another, over those of the increments themselves.
pub fn sites(options: &Options, items: usize) -> Results {
    let (keys, server) = (input::uniform(options.keys, items, options.seed), Server::nats());
    let replicate = |site| {
        format!(
            "replicate = {{ url = '127.0.0.1:{}', site = '{site}', sites = ['eu', 'us'] }}",
            server.port
        )
    };
    let (eu, us) = (
        Server::counter("", &replicate("eu")),
        Server::counter(", answer = 'totals'", &(replicate("us") + ", emit = 'each'")),
    );
    let bodies = Vec::from_iter(
        keys.chunks(1000).map(|keys| String::from_iter(keys.iter().map(|key| record(key) + "\n"))),
    );
    load::run(eu.port, Protocol::Http, 8, &Vec::from_iter(bodies.iter().map(|body| post(body))));
    let questions =
        Vec::from_iter((0..options.keys).map(|key| post(&record(&key).replace(":1}", ":0}"))));
    let total = |reply: &Vec<u8>| {
        serde_json::from_slice::<Value>(&reply[memchr::memchr(b'{', reply)?..]).ok()?["total"]
            .as_u64()
    };
    while load::run(us.port, Protocol::Http, 8, &questions)
        .replies
        .iter()
        .map(total)
        .sum::<Option<u64>>()
        != Some(items as u64)
    {
        std::thread::sleep(Duration::from_millis(100));
    }
    let sent = Runtime::new()
        .expect("a runtime starts")
        .block_on(async { stored(&connect(&server).await, "BRISA_SITES_totals").await.bytes });
    let each: usize = bodies.iter().map(String::len).sum();
    Results {
        items,
        keys: options.keys.into(),
        share_of_bytes: Some(sent as f64 / each as f64),
        ..Results::default()
    }
}
