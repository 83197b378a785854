//! A real Tansu on loopback, and a client for it.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Folder, PATIENCE, eventually, free_port, until};

/// It is killed when dropped, with the processes that it has forked.
struct Daemon(Child);

impl Daemon {
    async fn start(command: &mut Command, port: u16) -> Self {
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        let daemon = Self(command.spawn().unwrap());
        until(|| TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.0.id())]).status();
        let _ = self.0.wait();
    }
}

/// Tansu keeps its topics in memory and ends no TLS, so it is reached through socat, which can go down and can.
pub struct Tansu {
    pub client: Client,
    pub folder: Folder,
    ports: [u16; 2],
    front: Option<Daemon>,
    _broker: Daemon,
}

impl Tansu {
    pub async fn start(options: &[&str]) -> Self {
        let (ports, folder) = ([free_port(), free_port()], Folder::new());
        let [front, back] = ports.map(|port| format!("tcp://127.0.0.1:{port}"));
        let mut command = Command::new("tansu");
        command.args(["broker", "--listener-url", &back, "--advertised-listener-url", &front]);
        let broker =
            Daemon::start(command.args(options).current_dir(folder.path("")), ports[1]).await;
        // Asked for an offset within a batch, Tansu 0.6 skips the rest of that batch.
        let settings = vec![("batch.num.messages", "1")];
        let client = Client { brokers: format!("127.0.0.1:{}", ports[0]), settings };
        let mut tansu = Self { client, folder, ports, front: None, _broker: broker };
        tansu.listen("TCP-LISTEN", "").await;
        tansu
    }

    pub async fn listen(&mut self, kind: &str, options: &str) {
        self.cut_off();
        let [front, back] = self.ports;
        let mut command = Command::new("socat");
        command.arg(format!("{kind}:{front},bind=127.0.0.1,fork,reuseaddr,nodelay{options}"));
        command.arg(format!("TCP:127.0.0.1:{back},nodelay")).current_dir(self.folder.path(""));
        self.front = Some(Daemon::start(&mut command, front).await);
    }

    pub fn cut_off(&mut self) {
        self.front = None;
    }
}

pub struct Client {
    pub brokers: String,
    pub settings: Vec<(&'static str, &'static str)>,
}

pub type Mock = MockCluster<'static, DefaultProducerContext>;

/// librdkafka's own stand-in, with the topic `in`.
pub fn mock(brokers: i32, partitions: i32) -> (Mock, Client) {
    let cluster = MockCluster::new(brokers).unwrap();
    cluster.create_topic("in", partitions, 1).unwrap();
    let client = Client { brokers: cluster.bootstrap_servers(), settings: Vec::new() };
    (cluster, client)
}

impl Client {
    fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        self.settings.iter().for_each(|&(name, value)| _ = config.set(name, value));
        config
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    pub async fn add_topic(&self, name: &str, partitions: i32) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        self.admin()
            .create_topics([&topic], &AdminOptions::new())
            .await
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub async fn send(&self, partition: i32, payloads: impl IntoIterator<Item: Into<Vec<u8>>>) {
        self.send_keyed(
            partition,
            payloads.into_iter().map(|payload| (None, Some(payload.into()))),
        )
        .await;
    }

    /// Keys and values, to the topic `in`.
    pub async fn send_keyed(
        &self,
        partition: i32,
        messages: impl IntoIterator<Item = (Option<&[u8]>, Option<Vec<u8>>)>,
    ) {
        let mut config = self.config();
        let producer: FutureProducer = config.set("enable.idempotence", "true").create().unwrap();
        let deliveries = Vec::from_iter(messages.into_iter().map(|(key, payload)| {
            let message = FutureRecord::to("in").partition(partition);
            producer
                .send_result(FutureRecord { key, payload: payload.as_ref(), ..message })
                .unwrap()
        }));
        for delivery in deliveries {
            eventually(delivery).await.unwrap().unwrap();
        }
    }

    /// Reads the topic `out` until there is enough.
    pub async fn output(
        &self,
        partitions: i32,
        is_enough: impl Fn(&[OwnedMessage]) -> bool,
    ) -> Vec<OwnedMessage> {
        let consumer: StreamConsumer = self
            .config()
            .set("group.id", "test")
            .set("enable.auto.commit", "false")
            .create()
            .unwrap();
        consumer.assign(&every("out", partitions)).unwrap();
        let mut messages = Vec::new();
        while !is_enough(&messages) {
            messages.extend(eventually(consumer.recv()).await.map(|message| message.detach()));
        }
        messages
    }

    /// The group's offsets in the topic `in`.
    pub fn committed(&self, group: &str, partitions: i32) -> Vec<Offset> {
        let consumer: BaseConsumer = self.config().set("group.id", group).create().unwrap();
        let offsets = consumer.committed_offsets(every("in", partitions), PATIENCE).unwrap();
        offsets.elements().iter().map(|one| one.offset()).collect()
    }
}

fn every(topic: &str, partitions: i32) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    list.set_all_offsets(Offset::Beginning).unwrap();
    list
}
