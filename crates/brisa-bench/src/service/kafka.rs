//! Reading a topic. The broker is librdkafka's mock cluster, which is fast enough to leave the clients as the limit.

use std::io;
use std::time::{Duration, Instant};

use brisa::Topology;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::nats::record;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;
use crate::{Options, engines, input};

/// The mock keeps 5 MiB of a partition.
const MOST_IN_PARTITION: usize = 80_000;

/// Brisa parses each message, and sums a field with checkpoints on. The bare loop only polls.
pub fn consume(options: &Options, items: usize) -> io::Result<Results> {
    let (cluster, partitions) =
        (MockCluster::new(1).map_err(io::Error::other)?, items.div_ceil(MOST_IN_PARTITION) as i32);
    cluster.create_topic("in", partitions, 1).map_err(io::Error::other)?;
    let brokers = cluster.bootstrap_servers();
    let mut config = ClientConfig::new();
    let producer: BaseProducer =
        config.set("bootstrap.servers", &brokers).create().map_err(io::Error::other)?;
    let keys = input::uniform(options.keys, items, options.seed);
    for (partition, keys) in (0..).zip(keys.chunks(MOST_IN_PARTITION)) {
        for payload in keys.iter().map(record) {
            let message = BaseRecord::<(), _>::to("in").partition(partition).payload(&payload);
            producer.send(message).map_err(|(error, _)| io::Error::other(error))?;
        }
        producer.flush(Duration::from_secs(60)).map_err(io::Error::other)?;
    }
    let digest_of = |count: usize| Digest::expected([((), count as u64)].into_iter());
    let answer = Answer { items, digest: digest_of(items) };
    let timed = move |(taken, count)| (taken, digest_of(count));
    let summing = |mode, key| {
        let brokers = brokers.clone();
        answer.timed_entrant("brisa", mode, move || timed(by_brisa(&brokers, key, items)))
    };
    let entrants = vec![
        summing("summing", ""),
        summing("summing by key", "key = 'user',"),
        answer.timed_entrant("bare", "polling", move || {
            timed(bare(config.clone(), partitions, items))
        }),
    ];
    Ok(hold(options, entrants))
}

fn by_brisa(brokers: &str, key: &str, items: usize) -> (Duration, usize) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join("t.toml");
    let routing = if key.is_empty() { "random" } else { "keyhash" };
    let text = format!(
        "generating.in = {{ worker = 'kafka', config = {{ brokers = '{brokers}', topic = 'in' }}, targets.totals = '{routing}' }}\n\
         processing.totals = {{ worker = 'counter', {key} config.add = 'cost' }}"
    );
    std::fs::write(&path, text).expect("the folder is ours");
    let (began, mut master) = (Instant::now(), engines::brisa::start(brisa::builtins()));
    master.load(Topology::load(&path).expect("it is TOML")).expect("the topology is sound");
    let counted = || master.report().stage("totals").map_or(0, |stage| stage.handled as usize);
    while counted() < items {
        std::thread::sleep(Duration::from_millis(2));
    }
    let outcome = (began.elapsed(), counted());
    pollster::block_on(master.stop()).expect("the run succeeds");
    outcome
}

fn bare(mut config: ClientConfig, partitions: i32, items: usize) -> (Duration, usize) {
    let began = Instant::now();
    // Brisa's own tuning, without which the loop would mostly sleep.
    config
        .set("fetch.queue.backoff.ms", "10")
        .set("group.id", "bare")
        .set("enable.auto.commit", "false");
    let (consumer, mut all) = (
        config.create::<BaseConsumer>().expect("the settings are sound"),
        TopicPartitionList::new(),
    );
    all.add_partition_range("in", 0, partitions - 1);
    all.set_all_offsets(Offset::Beginning)
        .and_then(|()| consumer.assign(&all))
        .expect("the topic is there");
    let count = consumer.iter().flatten().take(items).count();
    (began.elapsed(), count)
}
