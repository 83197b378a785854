//! The options by which a generator reads each record's time.

use std::time::Duration;

use brisa_record::time::{TimeFormat, zone};
use brisa_record::{Field, Record, Value};
use brisa_runtime::{Declaration, Generator, Time};

/// Those of a generator's own struct, whose comments are its manual.
pub(crate) struct TimeOptions<'a> {
    pub time: Option<&'a str>,
    pub time_format: Option<&'a str>,
    pub timezone: Option<&'a str>,
    pub max_ahead: Option<Duration>,
}

/// The field that holds a record's time, and how that is spelled.
#[derive(Clone)]
pub(crate) struct TimeField {
    pub field: Field,
    pub format: TimeFormat,
}

impl TimeOptions<'_> {
    /// The error names its option.
    pub fn field(&self) -> Result<Option<TimeField>, (&'static str, String)> {
        let zone = zone(self.timezone.unwrap_or("+00:00"))
            .map_err(|error| ("timezone", error.to_string()))?;
        let format = TimeFormat::new(self.time_format, zone)
            .map_err(|error| ("time_format", error.to_string()))?;
        Ok(self.time.map(|name| TimeField { field: Field::new(name), format }))
    }

    /// For a generator of messages or requests.
    #[cfg(any(feature = "http", feature = "kafka", feature = "nats"))]
    pub fn declare_endless<G: Generator>(
        &self,
        max_delay: Option<Duration>,
        stage: &mut Declaration<G>,
    ) {
        stage.endless();
        self.declare(stage);
        max_delay
            .into_iter()
            .for_each(|delay| stage.watermark(brisa_runtime::Watermark::Behind(delay)));
        self.field().err().into_iter().for_each(|(option, reason)| stage.refuse(option, reason));
    }

    pub fn declare<G: Generator>(&self, stage: &mut Declaration<G>) {
        self.max_ahead.into_iter().for_each(|ahead| stage.max_ahead(ahead));
        let about_time = [
            ("time_format", self.time_format.is_some()),
            ("timezone", self.timezone.is_some()),
            ("max_ahead", self.max_ahead.is_some()),
        ];
        for (option, _) in
            about_time.into_iter().filter(|&(_, is_set)| is_set && self.time.is_none())
        {
            stage.refuse(option, "it has no use without `time`, which names the field");
        }
    }
}

impl TimeField {
    /// Appends the records' times for as long as they can be read, which is quicker than one by one.
    #[inline]
    pub fn read_run(&self, records: &[Record], times: &mut Vec<Time>) {
        let mut run = self.format.run();
        times.extend(records.iter().map_while(|record| match self.field.plain(record) {
            Some(value) => run.read(value).map(Time::from_nanos),
            None => run.read(self.field.get(record)?).map(Time::from_nanos),
        }));
    }

    #[inline]
    pub fn read(&self, record: &Record) -> Result<Time, String> {
        let name = || self.field.name();
        match self.format.read(self.field.get(record).unwrap_or(Value::NULL)) {
            Ok(Some(nanos)) => Ok(Time::from_nanos(nanos)),
            Ok(None) => Err(format!("its time, the field `{}`, is missing", name())),
            Err(error) => Err(format!("field `{}`: {error}", name())),
        }
    }
}
