//! The `http` generator: what it takes, what it refuses, and what a 200 means.
#![cfg(unix)]

use std::io::{Read, Write};
use std::net::TcpStream;

use futures_util::future::join_all;

use crate::support::*;

fn receiving(options: &str, stages: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.chain_from("http", &format!("listen = 0, {options}"), stages, "path = 'out.jsonl'");
    folder
}

fn numbered(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[tokio::test]
async fn a_bad_body_names_its_line_and_none_of_it_is_taken() {
    let folder = receiving("time = 't'", &[]);
    let mut run = folder.start("1h");
    let site = run.input();
    assert_eq!(site.post("{\"t\":1}\n{\"t\":2}").await, "{\"records\":2}\n");
    for (body, want) in [
        ("{\"t\":7}\n{\"t\":\n", "line 2: "),
        ("[{\"t\":7},\n\n{\"u\":8}]", "line 3: its time, the field `t`, is missing"),
    ] {
        let (status, text) = Site::send(site.to_post(body)).await;
        assert!(status == 400 && text.contains(want), "{status} {text}");
    }
    site.post("[\n  {\n    \"t\":3\n  }\n]\n").await;
    assert_eq!(
        Site::send(site.to_post(gzip(b"{\"t\":4}")).header("Content-Encoding", "gzip")).await.0,
        200
    );
    site.post("{\"t\":\"2200-01-01\"}").await;
    assert_eq!((site.get("").await.0, site.get("other").await.0), (405, 404));
    run.stop(0);
    assert_eq!(folder.read("out.jsonl"), "{\"t\":1}\n{\"t\":2}\n{\"t\":3}\n{\"t\":4}\n");
    folder.expect_dead_letters(&[(0, "`max_ahead`")]);
}

#[tokio::test]
async fn what_got_a_200_counts_once_after_a_kill_and_so_does_a_repeated_key() {
    let folder = receiving("", &[]);
    for (turn, every) in ["1h", "5ms", "1h", "1h"].into_iter().enumerate() {
        let mut run = folder.start(every);
        let site = run.input();
        for earlier in 0..=turn {
            let reply = site
                .post_once(&format!("key {earlier}"), &numbered(earlier * 50..earlier * 50 + 50))
                .await;
            assert_eq!(reply, (200, "{\"records\":50}\n".into()));
        }
        assert_eq!(site.post_once("key 0", "{}").await.0, 422);
        if every == "5ms" {
            folder.until_saved("\"entry\":2").await;
        }
    }
    let mut run = folder.start("1h");
    run.input().post(&numbered(200..201)).await;
    run.stop(0);
    assert_eq!(folder.read("out.jsonl"), numbered(0..201));
}

#[tokio::test]
async fn a_large_body_before_a_slow_stage_holds_up_no_stop_and_goes_on_after_it() {
    let folder = receiving("", &["worker = 'debug', config.delay = '20ms'"]);
    let mut run = folder.start("1h");
    run.input().post(&numbered(0..50_000)).await;
    folder.lines("out.jsonl", 1).await;
    run.stop(0);
    folder.write("t.toml", folder.read("t.toml").replace(", config.delay = '20ms'", ""));
    let mut run = folder.start("1h");
    run.input().post(&numbered(50_000..50_001)).await;
    run.stop(0);
    assert!(folder.rows("out.jsonl").iter().map(|row| row["n"].as_u64().unwrap()).eq(0..50_001));
}

#[tokio::test]
async fn the_log_is_let_go_of_as_checkpoints_pass_it() {
    let folder = receiving("", &["worker = 'filter', config.where = 'false'"]);
    let mut run = folder.start("5ms");
    let (site, body) = (run.input(), format!("{{\"text\":\"{}\"}}", "x".repeat(9 << 20)));
    for _ in 0..7 {
        site.post(&body).await;
    }
    let files = || folder.path("t.state/stages/in").read_dir().unwrap().count();
    until(|| files() == 1).await;
}

#[tokio::test]
async fn input_past_a_limit_is_refused() {
    let folder = receiving("", &[]);
    let mut run = folder.start("1h");
    let (site, huge) = (run.input(), vec![b' '; (16 << 20) + 1]);
    for (request, want) in [
        (site.to_post(huge.clone()), 413),
        (site.to_post(huge.clone()).header("Connection", "close"), 413),
        (site.to_post(gzip(&huge)).header("Content-Encoding", "gzip"), 413),
        (site.to_post("{}\n".repeat(1_000_001)), 413),
        (site.to_post(format!("[{}0]", "0,".repeat(2_000_001))), 413),
        (site.to_post("{}").header("Content-Encoding", "br"), 415),
        (site.to_post("{}").header("Idempotency-Key", "k".repeat(256)), 400),
    ] {
        assert_eq!(Site::send(request).await.0, want);
    }
    run.stop(0);
    assert_eq!(folder.read("out.jsonl"), "");
}

#[tokio::test]
async fn under_overload_it_says_when_to_retry_and_takes_nothing_that_it_refused() {
    let folder = Folder::new();
    // Nobody reads its standard output until it is stopped.
    folder.chain_from("http", "listen = 0", &[], "path = '-'");
    let mut run = folder.start("1h");
    let (site, body) = (run.input(), format!("{{\"text\":\"{}\"}}", "x".repeat(8 << 20)));
    let responses = join_all((0..24).map(|_| site.to_post(&*body).send())).await;
    let (taken, refused): (Vec<_>, Vec<_>) =
        responses.into_iter().map(Result::unwrap).partition(|response| response.status() == 200);
    let mut reasons = String::new();
    for response in refused {
        assert_eq!(
            (response.status().as_u16(), response.headers()["retry-after"].to_str().unwrap()),
            (503, "1")
        );
        reasons += &response.text().await.unwrap();
    }
    assert!(reasons.contains("the topology is backed up"), "{reasons}");
    assert_eq!(run.stop(0).stdout.lines().count(), taken.len());
}

#[tokio::test]
async fn a_connection_beyond_the_limit_is_told_so() {
    let folder = receiving("", &[]);
    let mut run = folder.spawn(&["run", "t.toml", "--listen", "0"]);
    let console = run.console();
    let idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(console.address()).unwrap()));
    let (mut further, mut reply) = (TcpStream::connect(console.address()).unwrap(), String::new());
    further.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    further.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("503") && reply.contains("retry-after: 1"), "{reply}");
    drop(idle);
    console.until("health", |_| true).await;
}

#[tokio::test]
async fn only_its_own_users_get_in_and_the_token_is_kept_nowhere() {
    let folder = receiving("token = '${SECRET}', answer = 's0'", &["worker = 'debug'"]);
    let mut run = folder.spawn_with(&[("SECRET", "open-sesame")], &["run", "t.toml"]);
    let site = run.input();
    let with_token = || site.to_post("{}").bearer_auth("open-sesame");
    for (request, want) in [
        (site.to_post("{}"), 401),
        (site.to_post("{}").bearer_auth("open-sesamE"), 401),
        (with_token().header("Host", "other.example"), 403),
        (with_token().header("Origin", "https://other.example"), 403),
        (with_token(), 200),
    ] {
        assert_eq!(Site::send(request).await.0, want);
    }
    assert!(!run.stop(0).stderr.contains("sesame"));
    assert_eq!(folder.rows("out.jsonl").len(), 1);
    assert!(!folder.holds("t.state", "sesame") && folder.holds("t.state", "${SECRET}"));
}

#[tokio::test]
async fn a_reload_keeps_the_socket_unless_its_stage_goes() {
    let folder = receiving("", &[]);
    let mut run = folder.start("1h");
    let (site, text) = (run.input(), folder.read("t.toml"));
    site.post(&numbered(0..1)).await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    folder.write(
        "t.toml",
        text.replace("listen = 0", &format!("listen = {}", taken.local_addr().unwrap().port())),
    );
    run.signal("HUP");
    let log = run.log_until(|log| log.contains("taking records") && log.contains("reloaded"));
    assert!(log.contains("cannot listen on") && log.contains(&site.url), "{log}");
    folder.write("t.toml", format!("{text}generating.more = {{ worker = 'http', config.listen = 0, targets.s0 = 'random' }}"));
    run.signal("HUP");
    let more = run.input();
    assert_eq!(Site::send(more.to_get("")).await.0, 405);
    folder.write("t.toml", text);
    run.signal("HUP");
    until(|| TcpStream::connect(more.address()).is_err()).await;
    site.post(&numbered(1..2)).await;
    run.stop(0);
    assert_eq!(folder.read("out.jsonl"), numbered(0..2));
}

#[tokio::test]
async fn without_state_it_still_replies_and_warns() {
    let folder = receiving("answer = 's0'", &["worker = 'counter', config.emit = 'each'"]);
    let mut run = folder.spawn(&["run", "t.toml", "--no-state"]);
    run.until_logged("a 200 does not mean");
    let site = run.input();
    site.post("{}").await;
    run.reload();
    assert_eq!(site.post("{}").await, "{\"accepted\":true,\"total\":2}\n");
    run.stop(0);
}

#[tokio::test]
async fn records_that_go_past_a_dead_webhook_do_not_fill_the_disk() {
    let ((_socket, dead), folder) =
        (dead_address(), receiving("", &["worker = 'filter', config.where = 'has(alert)'"]));
    let webhook = format!("'http', config = {{ url = '{dead}' }}");
    folder.write(
        "t.toml",
        folder.read("t.toml").replace("'write', config = { path = 'out.jsonl' }", &webhook),
    );
    let mut run = folder.start("5ms");
    let (site, text) = (run.input(), "x".repeat(15 << 20));
    site.post(&format!("{{\"alert\":\"{}\"}}", &text[..5 << 20])).await;
    folder.until_saved("outbox").await;
    for _ in 0..9 {
        site.post(&format!("{{\"text\":\"{text}\"}}")).await;
    }
    folder.until_saved("\"entry\":10").await;
}
