//! Filtering beside a bare loop, and converting beside DuckDB.

use std::io;
use std::time::{Duration, Instant};

use super::bare;
use super::data::{self, Format};
use super::scratch::Scratch;
use crate::Options;
use crate::contest::{Answer, Results, hold};

fn timed(job: impl FnOnce() -> io::Result<()>) -> Duration {
    let began = Instant::now();
    job().expect("the folder is ours");
    began.elapsed()
}

fn rows(options: &Options) -> usize {
    options.items.map_or(options.shape.usual_rows(), |items| items as usize)
}

/// What an engine must write, if it keeps the rows that `keep` picks.
fn answer(
    options: &Options,
    scratch: &Scratch,
    format: Format,
    keep: fn(&data::Event) -> bool,
) -> io::Result<Answer> {
    data::write_events(&scratch.path("answer"), format, options, rows(options), keep)?;
    Ok(Answer { items: rows(options), digest: scratch.take_digest("answer", |line| line) })
}

pub fn filter(options: &Options) -> io::Result<Results> {
    let (scratch, format) = (Scratch::new()?, options.format);
    let (input, output) = (format.file("in"), format.file("out"));
    data::write_events(&scratch.path(&input), format, options, rows(options), |_| true)?;
    let answer =
        answer(options, &scratch, format, |event| event.status == "fault" && event.value > 500)?;
    let (from, to) = (scratch.path(&input), scratch.path(&output));
    let entrants = vec![
        scratch.entrant(answer, "brisa", &output, move |scratch| {
            scratch.topology(
                &input,
                Some("status == \"fault\" && value > 500"),
                &format.file("out"),
            )
        }),
        scratch
            .entrant(answer, "bare", &output, move |_| timed(|| bare::filter(&from, format, &to))),
    ];
    Ok(hold(options, entrants))
}

pub fn convert(options: &Options) -> io::Result<Results> {
    let (scratch, from) = (Scratch::new()?, options.format);
    let (to, python) = (from.other(), scratch.python()?);
    data::write_events(&scratch.path(&from.file("in")), from, options, rows(options), |_| true)?;
    let answer = answer(options, &scratch, to, |_| true)?;
    let query = format!("copy (from '{}') to '{}'", from.file("in"), to.file("out"));
    let entrants = vec![
        scratch.entrant(answer, "brisa", &to.file("out"), move |scratch| {
            scratch.topology(&from.file("in"), None, &to.file("out"))
        }),
        scratch.entrant(answer, "duckdb", &to.file("out"), move |_| python.sql(&query)),
    ];
    Ok(hold(options, entrants))
}
