//! A worker for each device, which says when its device comes online and when it goes silent.
//!
//!     cargo run --release --example devices -- run examples/devices/devices.toml

use std::time::Duration;

use brisa::{Context, Emitter, Flow, Generator, Keyed, Result, Worker, worker};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
struct Reading {
    device: u32,
    celsius: f64,
}

impl Keyed for Reading {
    type Key = u32;

    fn key(&self) -> &u32 {
        &self.device
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Online { device: u32 },
    Silent { device: u32, last_celsius: f64 },
}

#[derive(Deserialize)]
struct Watch {
    timeout: Duration,
}

impl Worker for Watch {
    type In = Reading;
    type Key = u32;
    type State = f64;
    type Out = Event;

    fn open(&mut self, _: &mut f64, context: &mut Context<Self>) -> Result {
        context.emit(Event::Online { device: *context.key() });
        Ok(())
    }

    fn process(
        &mut self,
        reading: &Reading,
        last: &mut f64,
        context: &mut Context<Self>,
    ) -> Result {
        *last = reading.celsius;
        context.set_timer("silence", self.timeout);
        Ok(())
    }

    fn timer(&mut self, _: &str, last: &mut f64, context: &mut Context<Self>) -> Result {
        context.emit(Event::Silent { device: *context.key(), last_celsius: *last });
        context.retire();
        Ok(())
    }
}

/// Stands in for real devices. Device `d` breaks down after `5 * (d + 1)` rounds.
#[derive(Deserialize)]
struct Fleet {
    devices: u32,
    every: Duration,
    rounds: u32,
}

impl Generator for Fleet {
    type Out = Reading;
    type Position = u32;

    async fn generate(&mut self, round: &mut u32, out: &mut Emitter<Reading>) -> Result<Flow> {
        tokio::time::sleep(self.every).await;
        let celsius = 20.0 + f64::from(*round) / 2.0;
        out.extend((*round / 5..self.devices).map(|device| Reading { device, celsius }));
        *round += 1;
        Ok(if *round < self.rounds { Flow::More } else { Flow::End })
    }
}

fn main() -> std::process::ExitCode {
    brisa::main(workers())
}

fn workers() -> brisa::Registry {
    brisa::builtins().with("fleet", worker!(Fleet)).with("watch", worker!(Watch))
}

#[test]
fn a_device_that_goes_silent_is_reported_and_can_come_back() -> Result {
    let mut kit = brisa::TestKit::new(Watch { timeout: Duration::from_secs(60) });
    for celsius in [20.0, 21.0] {
        kit.send(Reading { device: 7, celsius })?;
        kit.advance(Duration::from_secs(59))?;
    }
    assert_eq!(kit.emitted(), [Event::Online { device: 7 }]);

    kit.advance(Duration::from_secs(1))?;
    assert_eq!(kit.emitted(), [Event::Silent { device: 7, last_celsius: 21.0 }]);
    assert_eq!(kit.live_keys(), 0);

    kit.send(Reading { device: 7, celsius: 5.0 })?;
    assert_eq!(kit.emitted(), [Event::Online { device: 7 }]);
    Ok(())
}

#[test]
fn its_topology_is_sound() {
    let topology = brisa::Topology::parse(include_str!("devices.toml")).unwrap();
    assert_eq!(workers().check(&topology).unwrap().nodes.len(), 3);
}
