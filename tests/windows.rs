//! Holds each kind of window to a naive model, over random order, worker counts and batch sizes.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use serde_json::{Value, json};

use crate::support::*;

const FIELDS: &str = "config.fields = { n = 'count()', c = 'count(v)', big = 'count_if(v > 5)', sum = 'sum(v)', \
    min = 'min(v)', max = 'max(v)', avg = 'avg(v)', first = 'first(v)', last = 'last(v)', \
    stddev = 'stddev(v)', q = 'quantile(v, 0.9)' }";
const PASS_ALL: &str = "worker = 'filter', config.where = 'has(t)'";

/// A key, a time and a value, in the order of the input.
type Event = (i64, i64, Option<f64>);
/// By key, start, end and revision.
type Groups = BTreeMap<[i64; 4], Vec<Event>>;

struct Case {
    seed: u64,
    random: Rng,
    events: Vec<Event>,
    replay: Replay,
}

impl Case {
    /// Times drift upwards from before the epoch, each out of place by up to `disorder`.
    fn new(seed: u64, disorder: i64, max_delay: Option<u64>) -> Self {
        let (mut random, mut now) = (Rng::with_seed(seed), -200);
        let mut event = || {
            now += if random.u8(..40) == 0 {
                random.i64(..).rem_euclid(300)
            } else {
                random.i64(0..3)
            };
            let value = f64::from(random.i32(-900..9000)) / [1.0, 100.0][random.usize(..2)];
            let behind = if random.u8(..4) == 0 { random.i64(0..=disorder) } else { 0 };
            (random.i64(0..4), now - behind, (random.u8(..8) > 0).then_some(value))
        };
        let events = Vec::from_iter((0..300).map(|_| event()));
        let number = |v: f64| if v.fract() == 0.0 { json!(v as i64) } else { json!(v) };
        let rows =
            events.iter().map(|(k, t, v)| json!({ "k": k, "t": t, "v": v.map(number) })).collect();
        let batch = [0, 1, 7, 1000][seed as usize % 4];
        Self { seed, random, events, replay: Replay { rows, batch, max_delay } }
    }

    /// Each event, with the watermark that it meets.
    fn arrivals(&self) -> impl Iterator<Item = (Event, i64)> {
        let (mut watermark, mut previous) = (-99_999, -99_999);
        self.events.iter().map(move |&event| {
            let met = watermark;
            if let Some(delay) = self.replay.max_delay {
                watermark = watermark.max(event.1.min(previous) - delay as i64);
            }
            previous = event.1;
            (event, met)
        })
    }

    async fn expect(&mut self, config: &str, want: Groups, dead_letters: usize) {
        let count = ["1", "3", "'dynamic'"][self.random.usize(..3)];
        let stage = format!("worker = 'window', key = 'k', count = {count}, {config}, {FIELDS}");
        let (rows, dead) = self.replay.run(&[PASS_ALL, &stage][self.random.usize(..2)..]).await;
        let seed = self.seed;
        assert_eq!((rows.len(), dead.len()), (want.len(), dead_letters), "seed {seed}: {config}");
        let mut want = want;
        for row in rows {
            assert_eq!(row.get("revision").is_some(), self.replay.max_delay.is_some());
            let revision = row["revision"].as_i64().unwrap_or(0);
            let group = [
                row["k"].as_i64().unwrap(),
                seconds(&row["start"]),
                seconds(&row["end"]),
                revision,
            ];
            check(&row, want.remove(&group).unwrap_or_else(|| panic!("seed {seed}: {row}")), seed);
        }
    }
}

fn check(row: &Value, mut events: Vec<Event>, seed: u64) {
    events.sort_by_key(|event| event.1);
    let values = Vec::from_iter(events.iter().filter_map(|event| event.2));
    let (mut ranked, count) = (values.clone(), values.len() as f64);
    ranked.sort_by(f64::total_cmp);
    let sum = values.iter().copied().reduce(|a, b| a + b);
    let squares = |sum: f64| values.iter().map(|v| (v - sum / count).powi(2)).sum::<f64>();
    let want = [
        ("n", Some(events.len() as f64)),
        ("c", Some(count)),
        ("big", Some(values.iter().filter(|v| **v > 5.0).count() as f64)),
        ("sum", sum),
        ("min", ranked.first().copied()),
        ("max", ranked.last().copied()),
        ("avg", sum.map(|sum| sum / count)),
        ("first", values.first().copied()),
        ("last", values.last().copied()),
        ("stddev", sum.filter(|_| count > 1.0).map(|sum| (squares(sum) / (count - 1.0)).sqrt())),
        ("q", sum.map(|_| ranked[(values.len() * 9).div_ceil(10) - 1])),
    ];
    for (name, want) in want {
        let (got, slack) = (row[name].as_f64(), if name == "q" { 0.004 } else { 1e-9 });
        let is_near = got
            .zip(want)
            .is_some_and(|(got, want)| (got - want).abs() <= slack * want.abs() + 1e-9);
        assert!(got == want || is_near, "seed {seed}: {name} should be {want:?} in {row}");
    }
}

#[tokio::test]
async fn tumbling_and_sliding_windows_equal_group_by_and_late_records_revise_them() {
    for seed in 0..48 {
        let mut case =
            Case::new(seed, [2000, 60, 60][seed as usize % 3], (seed % 3 > 0).then_some(seed % 7));
        let (every, width) = (case.random.i64(1..15), [1, 1, 2, 9, 70][case.random.usize(..5)]);
        let (history, revise) = (case.random.i64(0..8), case.random.u8(..5) > 0);
        // Each window's events, and how often it has been emitted.
        let (mut windows, mut want) = (BTreeMap::<_, (Vec<Event>, i64)>::new(), Groups::new());
        let mut dead_letters = 0;
        let mut emit = |(key, last): (i64, i64), (events, emitted): &mut (Vec<Event>, i64)| {
            want.insert(
                [key, (last + 1 - width) * every, (last + 1) * every, *emitted],
                events.clone(),
            );
            *emitted += 1;
        };
        for (event, watermark) in case.arrivals() {
            let (step, first_open) = (event.1.div_euclid(every), watermark.div_euclid(every));
            let closing = windows
                .iter_mut()
                .filter(|((_, last), (_, emitted))| *last < first_open && *emitted == 0);
            closing.for_each(|(window, held)| emit(*window, held));
            if first_open - step > if revise { history } else { 0 } {
                dead_letters += 1;
                continue;
            }
            for last in step..step + width {
                let held = windows.entry((event.0, last)).or_default();
                held.0.push(event);
                if last < first_open {
                    emit((event.0, last), held);
                }
            }
        }
        windows
            .iter_mut()
            .filter(|(_, (_, emitted))| *emitted == 0)
            .for_each(|(window, held)| emit(*window, held));
        let over = every * width;
        let config = format!(
            "config.every = '{every}s', config.over = '{over}s', config.history = {history}, config.revise = {revise}"
        );
        case.expect(&config, want, dead_letters).await;
    }
}

#[tokio::test]
async fn calendar_windows_equal_grouping_by_the_local_date() {
    for seed in 0..24 {
        let mut case = Case::new(seed, 2000, None);
        // A step of 5 hours spreads them over about two years, and several changes of the clock.
        for (event, row) in case.events.iter_mut().zip(&mut case.replay.rows) {
            event.1 = 1_500_000_000 + event.1 * 18_000;
            row["t"] = event.1.into();
        }
        let name = ["Europe/Oslo", "America/Sao_Paulo", "Asia/Kathmandu"][case.random.usize(..3)];
        let (zone, every) = (TimeZone::get(name).unwrap(), ["1d", "1w", "1mo"][seed as usize % 3]);
        let midnight = |date: Date| zone.to_timestamp(date.at(0, 0, 0, 0)).unwrap().as_second();
        let mut want = Groups::new();
        for &event in &case.events {
            let date = zone.to_datetime(Timestamp::from_second(event.1).unwrap()).date();
            let first = match every {
                "1d" => date,
                "1w" => date
                    .checked_sub(Span::new().days(date.weekday().to_monday_zero_offset()))
                    .unwrap(),
                _ => date.first_of_month(),
            };
            let next = first.checked_add(every.parse::<Span>().unwrap()).unwrap();
            want.entry([event.0, midnight(first), midnight(next), 0]).or_default().push(event);
        }
        case.expect(&format!("config.every = '{every}', config.timezone = '{name}'"), want, 0)
            .await;
    }
}

#[tokio::test]
async fn sessions_join_whatever_the_order_until_they_close() {
    for seed in 0..24 {
        let mut case =
            Case::new(seed, [2000, 30, 30][seed as usize % 3], (seed % 3 > 0).then_some(seed % 7));
        let (gap, mut sessions, mut dead_letters) = (case.random.i64(1..20), Groups::new(), 0);
        for (event @ (key, time, _), watermark) in case.arrivals() {
            let own = || sessions.keys().filter(|session| session[0] == key);
            let joins_open = own()
                .any(|&[_, start, end, _]| start < time + gap && time < end && end > watermark);
            let is_before_closed = own().any(|&[_, _, end, _]| time < end && end <= watermark);
            if is_before_closed || (time + gap <= watermark && !joins_open) {
                dead_letters += 1;
                continue;
            }
            let (mut joined, mut events) = ([key, time, time + gap, 0], Vec::new());
            for (session, held) in sessions.extract_if(.., |&[own, start, end, _], _| {
                own == key && start < time + gap && time < end
            }) {
                (joined[1], joined[2]) = (joined[1].min(session[1]), joined[2].max(session[2]));
                events.extend(held);
            }
            sessions.insert(joined, [events, vec![event]].concat());
        }
        case.expect(&format!("config.gap = '{gap}s'"), sessions, dead_letters).await;
    }
}

#[tokio::test]
async fn each_record_gives_a_row_over_the_last_few() {
    for seed in 0..8 {
        let (mut case, last) = (Case::new(seed, 50, None), 1 + seed as usize * 2);
        let count = case.random.usize(1..4);
        let stage = format!(
            "worker = 'window', key = 'k', count = {count}, config.last = {last}, {FIELDS}"
        );
        let (rows, _) = case.replay.run(&[&stage]).await;
        assert_eq!(rows.len(), case.events.len());
        for key in 0..4 {
            let events = Vec::from_iter(case.events.iter().copied().filter(|event| event.0 == key));
            for (row, seen) in rows.iter().filter(|row| row["k"] == key).zip(1_usize..) {
                check(row, events[seen.saturating_sub(last)..seen].to_vec(), seed);
            }
        }
    }
}

#[tokio::test]
async fn sums_are_exact_and_a_bad_value_is_a_dead_letter_that_changes_nothing() {
    let replay = Replay::of(
        r#"{"t":1,"v":1e16} {"t":1,"v":1.5} {"t":1,"v":-1e16} {"t":1,"v":"NA"} {"t":1,"v":"many"} {"t":1,"v":1e308}
           {"t":9,"v":0.1} {"t":9,"v":0.1} {"t":9,"v":0.1} {"v":1} {"t":"soon"}"#,
    );
    let stage = "worker = 'window', config = { every = '5s', fields = { n = 'count()', s = 'sum(v)', d = 'stddev(v)' } }";
    let (rows, dead) = replay.pick(stage, &["n", "s"]).await;
    assert_eq!(rows, "4,1.5 3,0.30000000000000004");
    for reason in ["not a number", "overflow", "is missing", "not a time"] {
        assert_eq!(dead.iter().filter(|found| found.contains(reason)).count(), 1, "{dead:?}");
    }
    assert!(replay.pick(stage, &["d"]).await.0.ends_with(" 0.0"));

    let folder = Folder::new();
    folder.write("in.csv", "v\n18446744073709551615\n18446744073709551615\n");
    let stage =
        "worker = 'window', config = { every = '1y', fields = { s = 'sum(v)', m = 'min(v)' } }";
    folder.chain("path = 'in.csv'", &[stage], "path = '-'");
    assert!(folder.run(0).stdout.contains(r#""s":36893488147419103230,"m":18446744073709551615"#));
}

#[tokio::test]
async fn markers_follow_the_rings_rules_in_time_order() {
    let replay = Replay::of(
        r#"{"t":0,"v":1} {"t":1,"v":"idle"} {"t":12,"v":"lost"} {"t":11,"v":"down"} {"t":13,"v":4} {"t":20,"v":"idle"}"#,
    );
    let stage = "worker = 'window', config = { every = '10s', markers = { down = 'strong', lost = 'strong', idle = 'weak' }, \
        fields = { n = 'count(v)', a = 'avg(v)', l = 'last(v)' } }";
    assert_eq!(
        replay.pick(stage, &["n", "a", "l"]).await.0,
        r#"2,1.0,1 3,"lost","lost" 1,"idle","idle""#
    );
}

#[tokio::test]
async fn minutes_roll_up_and_each_window_has_its_top() {
    let rows = (0..600)
        .map(|t| json!({ "t": t, "k": t % 3, "v": if t < 300 { t % 3 } else { 2 - t % 3 } }));
    for (batch, max_delay) in [(0, None), (7, Some(0))] {
        let replay = Replay { rows: rows.clone().collect(), batch, max_delay };
        let window = |every| {
            format!(
                "worker = 'window', key = 'k', count = 2, config = {{ every = '{every}', revise = false, fields.v = 'sum(v)' }}"
            )
        };
        let (rows, dead) = replay
            .run(&[&window("1m"), &window("5m"), "worker = 'top', config = { n = 2, by = 'v' }"])
            .await;
        let rows = rows.iter().map(|row| json!([seconds(&row["start"]), row["k"], row["v"]]));
        assert_eq!(
            Value::from_iter(rows),
            json!([[0, 2, 200], [0, 1, 100], [300, 0, 200], [300, 1, 100]])
        );
        assert_eq!(dead.len(), 0);
    }
}

#[tokio::test]
async fn one_record_slides_through_very_many_windows() {
    let stage = "worker = 'window', config = { every = '1s', over = '3h', fields.n = 'count()' }";
    let (rows, _) = Replay::of(r#"{"t":0} {"t":5}"#).run(&[stage]).await;
    assert!(rows.iter().map(|row| seconds(&row["end"])).eq(1..=10_805));
}

#[tokio::test]
async fn large_numbers_that_are_close_have_their_spread() {
    let rows = (0..3).map(|n| json!({ "t": 0, "v": 1_700_000_000_000_000_000_u64 + n * 100 }));
    let stage = "worker = 'window', config = { every = '1s', fields.d = 'stddev(v)' }";
    assert_eq!(
        Replay { rows: rows.collect(), ..Replay::default() }.pick(stage, &["d"]).await.0,
        "100.0"
    );
}

#[tokio::test]
async fn top_can_rank_the_windows_themselves() {
    let window = "worker = 'window', config = { every = '1m', fields.n = 'count()' }";
    let replay = Replay::of(r#"{"t":0} {"t":60} {"t":61} {"t":120}"#);
    let (rows, _) =
        replay.run(&[window, "worker = 'top', config = { n = 1, by = 'n', overall = true }"]).await;
    assert!(rows.iter().map(|row| seconds(&row["start"])).eq([60]));
}
