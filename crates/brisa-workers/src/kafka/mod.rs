//! Kafka in and out, through librdkafka.

mod clerk;
mod client;
mod consume;
mod partitions;
mod produce;
mod reader;
mod settings;

pub(crate) use consume::Consume;
pub(crate) use produce::Produce;
