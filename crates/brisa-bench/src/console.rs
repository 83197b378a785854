//! What an open console costs the keyed sum.

use std::io;
use std::time::Duration;

use brisa::{Console, Monitor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Options;
use crate::contest::{Answer, Results, hold};
use crate::engines::{Mode, brisa as engine};
use crate::input::Pairs;

/// All that the page can ask for at once. It asks ten times as often as the page does, since a round is short.
const PATHS: [&str; 5] =
    ["topology", "dead-letters", "state/sum", "state/sum/1", "tap/rows?limit=10"];
const EVERY: Duration = Duration::from_millis(100);

pub fn run(options: &Options, input: impl Pairs) -> Results {
    let answer = Answer::of(input);
    let watched = move || {
        let master = engine::start_sum(input, Mode::Exchange);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime starts");
        runtime.block_on(async {
            tokio::select! {
                () = master.ended() => {}
                outcome = watch(master.monitor().expect("it has a topology")) => outcome.expect("the console serves"),
            }
        });
        drop(runtime);
        engine::digest(master, || ()).0
    };
    let entrants = vec![
        answer.entrant("brisa", "no console", move || engine::sum(input, Mode::Exchange)),
        answer.entrant("brisa", "console open", watched),
    ];
    let results = hold(options, entrants);
    let slowdown =
        results.modes.get("brisa").map(|rates| rates["no console"] / rates["console open"]);
    Results { console_slowdown: slowdown, ..results }
}

async fn watch(monitor: Monitor) -> io::Result<()> {
    let console = Console::bind("0".parse().expect("it is a port"), None)?;
    let address = console.address();
    tokio::spawn(console.serve("keyed".to_owned(), monitor));
    loop {
        for path in PATHS {
            let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
            stream
                .write_all(
                    format!(
                        "GET /api/{path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
                    )
                    .as_bytes(),
                )
                .await?;
            stream.read_to_string(&mut reply).await?;
            assert!(reply.starts_with("HTTP/1.1 200") || reply.contains("has no key"), "{reply}");
        }
        tokio::time::sleep(EVERY).await;
    }
}
