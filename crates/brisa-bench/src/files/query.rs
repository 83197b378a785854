//! The stateful workers, beside the same query in DuckDB.

use std::io;

use clap::ValueEnum;

use super::data;
use super::scratch::Scratch;
use crate::Options;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;

#[derive(Clone, Copy, ValueEnum)]
pub enum Query {
    /// A filter, then count, sum and max by key and minute
    Rollup,
    /// The same aggregates over 15 minutes, each minute
    Sliding,
    /// Sessions with a gap of 5 s
    Sessions,
    /// The ten keys with the greatest totals
    Top,
    /// The first row for each key and value
    Dedupe,
}

/// In each text, `KEY` and `VALUE` stand for those fields, and `INPUT` for the file.
struct Job {
    /// Each stage's routing, and its table.
    stages: Vec<(&'static str, String)>,
    /// The ways to put it in SQL, of which the fastest counts.
    spellings: Vec<(&'static str, &'static str)>,
    /// The columns to compare, in Brisa's output and in DuckDB's.
    columns: [&'static str; 2],
}

fn job(query: Query) -> Job {
    let keyed = |worker, key, config: &str| {
        ("keyhash", format!("worker = '{worker}', key = {key}, count = 2, config = {{ {config} }}"))
    };
    let window = |times| {
        keyed(
            "window",
            "'KEY'",
            &format!("{times}, fields = {{ n = 'count()', s = 'sum(VALUE)', m = 'max(VALUE)' }}"),
        )
    };
    let windows = [r#""KEY", epoch_ms(start::timestamp), n, s, m"#, "k, w, n, s, m"];
    match query {
        Query::Rollup => Job {
            stages: vec![
                ("random", r#"worker = 'filter', config.where = 'status == "ok"'"#.into()),
                window("every = '1m'"),
            ],
            spellings: vec![(
                "",
                "select KEY k, ts // 60000 * 60000 w, count(*) n, sum(VALUE) s, max(VALUE) m from INPUT where status = 'ok' group by all",
            )],
            columns: windows,
        },
        Query::Sliding => Job {
            stages: vec![window("every = '1m', over = '15m'")],
            spellings: vec![(
                "",
                "select k, (step - back) * 60000 w, sum(n) n, sum(s) s, max(m) m \
                from (select KEY k, ts // 60000 step, count(*) n, sum(VALUE) s, max(VALUE) m from INPUT group by all), \
                range(15) steps(back) group by all",
            )],
            columns: windows,
        },
        Query::Sessions => Job {
            stages: vec![window("gap = '5s'")],
            spellings: vec![(
                "",
                "select k, min(ts) w, count(*) n, sum(v) s, max(v) m \
                from (select *, count_if(opens) over (partition by k order by ts) visit \
                from (select KEY k, ts, VALUE v, coalesce(ts - lag(ts) over (partition by KEY order by ts) >= 5000, true) opens from INPUT)) \
                group by k, visit",
            )],
            columns: windows,
        },
        Query::Top => Job {
            stages: vec![
                keyed("counter", "'KEY'", "add = 'VALUE'"),
                ("random", "worker = 'top', config = { n = 10, by = 'total' }".into()),
            ],
            spellings: vec![(
                "",
                "select KEY k, sum(VALUE) total from INPUT group by all order by total desc limit 10",
            )],
            // Keys may tie for the last place.
            columns: ["total"; 2],
        },
        Query::Dedupe => Job {
            stages: vec![keyed("dedupe", "['KEY', 'VALUE']", "")],
            spellings: vec![
                ("distinct on", "select distinct on (KEY, VALUE) * from INPUT order by ts"),
                ("arg_min", "select unnest(arg_min(e, ts)) from INPUT e group by KEY, VALUE"),
            ],
            columns: ["ts, trace"; 2],
        },
    }
}

/// Each row is up to ten minutes behind its place.
const SCATTERED: &str = "select 1767225600000 + 2 * n - (hash(n, SEED) % 600000)::bigint ts, \
    {id: 'tenant/' || md5((hash(n, SEED, 1) % 200000)::text) || '/pump', rack: (n % 40)::int} device, \
    {value: (hash(n, SEED, 2) % 1000)::int, unit: 'kPa'} reading, \
    if(hash(n, SEED, 3) % 10 > 0, 'ok', 'fault') status from range(ROWS) numbers(n)";

pub fn query(options: &Options) -> io::Result<Results> {
    let (scratch, Job { stages, spellings, columns }) = (Scratch::new()?, job(options.query));
    let python = scratch.python()?;
    let rows = options.items.map_or(options.shape.usual_rows(), |items| items as usize);
    let (input, key, value) = match (options.scattered, options.query) {
        (true, Query::Dedupe) => {
            return Err(io::Error::other("out of order, SQL's first row is another"));
        }
        (true, _) => {
            let events = SCATTERED
                .replace("SEED", &options.seed.to_string())
                .replace("ROWS", &rows.to_string());
            python.sql(&format!("copy ({events}) to 'in.jsonl'"));
            std::fs::File::open(scratch.path("in.jsonl"))?.sync_all()?;
            ("in.jsonl".to_owned(), "device.id", "reading.value")
        }
        (false, _) => {
            let input = options.format.file("in");
            data::write_events(&scratch.path(&input), options.format, options, rows, |_| true)?;
            (input, "key", "value")
        }
    };
    let fill = |text: &str| {
        text.replace("KEY", key).replace("VALUE", value).replace("INPUT", &format!("'{input}'"))
    };

    let mut topology =
        "generating.in = { worker = 'read', config = { path = INPUT, time = 'ts' }".to_owned();
    let write = ("random", "worker = 'write', config.path = 'out.jsonl'".to_owned());
    for (index, (routing, table)) in stages.into_iter().chain([write]).enumerate() {
        topology +=
            &format!(", targets.s{index} = '{routing}' }}\nprocessing.s{index} = {{ {table}");
    }
    let topology = fill(&(topology + " }"));

    let digester = |columns: &str| {
        let (python, scratch) = (python.clone(), scratch.clone());
        let query = format!(
            "select count(*), sum(hash(concat_ws(' ', {}))) from 'out.jsonl'",
            fill(columns)
        );
        let code = format!(
            "print(*database.sql({}).fetchall()[0], end='')",
            serde_json::Value::from(query)
        );
        move || {
            let (printed, mut digest) = (python.run(&code).1, Digest::default());
            std::fs::remove_file(scratch.path("out.jsonl")).expect("the folder is ours");
            digest.add(&printed, 0);
            digest.keys = printed
                .split(' ')
                .next()
                .and_then(|rows| rows.parse().ok())
                .expect("it is a count");
            digest
        }
    };
    let statement = |select| fill(&format!("copy ({select}) to 'out.jsonl'"));
    python.sql(&statement(spellings[0].1));
    let answer = Answer { items: rows, digest: digester(columns[1])() };

    let (own, digest) = (scratch.clone(), digester(columns[0]));
    let mut entrants =
        vec![answer.timed_entrant("brisa", "", move || (own.run(&topology), digest()))];
    for (mode, select) in spellings {
        let (python, statement, digest) = (python.clone(), statement(select), digester(columns[1]));
        entrants
            .push(answer.timed_entrant("duckdb", mode, move || (python.sql(&statement), digest())));
    }
    Ok(hold(options, entrants))
}
