//! Finds the readings that jump. Run it with `cargo run --release -- run topology.toml`.

use brisa::{Context, Keyed, Result, Worker, worker};
use serde::{Deserialize, Serialize};

/// Records become this struct, and it becomes a record again, through serde.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Reading {
    sensor: String,
    value: f64,
}

impl Keyed for Reading {
    type Key = String;

    fn key(&self) -> &String {
        &self.sensor
    }
}

/// The struct is the stage's `config`.
#[derive(Deserialize)]
struct Spikes {
    factor: f64,
}

impl Worker for Spikes {
    type In = Reading;
    type Key = String;
    /// Each sensor's last value. Brisa keeps it through panics and restarts.
    type State = Option<f64>;
    type Out = Reading;

    fn process(
        &mut self,
        reading: &Reading,
        last: &mut Option<f64>,
        context: &mut Context<Self>,
    ) -> Result {
        if last.replace(reading.value).is_some_and(|last| reading.value > self.factor * last) {
            context.emit(reading.clone());
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    brisa::main(brisa::builtins().with("spikes", worker!(Spikes)))
}

#[test]
fn a_reading_is_compared_with_its_own_sensors_last() -> Result {
    let reading = |sensor: &str, value| Reading { sensor: sensor.into(), value };
    let mut kit = brisa::TestKit::new(Spikes { factor: 2.0 });
    for (sensor, value) in [("pump", 1.0), ("boiler", 60.0), ("pump", 3.0)] {
        kit.send(reading(sensor, value))?;
    }
    assert_eq!(kit.emitted(), [reading("pump", 3.0)]);
    Ok(())
}
