//! A `counter` that several sites share.
#![cfg(unix)]

use serde_json::json;

use crate::support::*;

struct Branch {
    folder: Folder,
    run: Option<Running>,
    console: Site,
    input: Site,
}

impl Branch {
    fn open(url: &str, site: &str, stage: &str, options: &str) -> Self {
        let folder = Folder::new();
        let replicate =
            format!("replicate = {{ url = '{url}', site = '{site}', sites = ['us', 'eu'] }}");
        let counter = format!(
            "worker = 'counter', key = 'k', {stage}config = {{ add = 'n', emit = 'each', {options}{replicate} }}"
        );
        folder.chain_from("http", "listen = 0, answer = 's0'", &[&counter], "path = 'out.jsonl'");
        let mut run = folder.spawn(&["run", "t.toml", "--listen", "0"]);
        let [console, input] = run.console_and_input();
        Self { folder, run: Some(run), console, input }
    }

    fn kill_and_start(&mut self, options: &[&str]) {
        self.run = None;
        let run = self
            .run
            .insert(self.folder.spawn(&[&["run", "t.toml", "--listen", "0"], options].concat()));
        [self.console, self.input] = run.console_and_input();
    }

    /// Adds `n` so many times, and gives how often that was accepted.
    async fn add(&self, key: &str, n: i64, times: usize) -> usize {
        self.input
            .post(&json!({ "k": key, "n": n }).to_string().repeat(times))
            .await
            .matches("true")
            .count()
    }

    async fn reads(&self, key: &str, total: i64) {
        self.console.until(&format!("api/state/s0/{key}"), |state| state["total"] == total).await;
    }
}

#[tokio::test]
async fn cut_off_sites_keep_counting_within_their_shares() {
    let (_socket, dead) = dead_address();
    let url = dead.replace("http", "nats");
    let [eu, us] = ["eu", "us"].map(|site| Branch::open(&url, site, "", "min = 0, max = 101, "));
    assert_eq!((eu.add("a", 1, 200).await, us.add("a", 1, 200).await), (51, 50));
    assert_eq!(us.add("a", -1, 200).await, 50);
    // Far more than an outbox would hold.
    for part in 0..3 {
        eu.input
            .post(&String::from_iter(
                (0..2000)
                    .map(|key| json!({ "k": format!("{part}-{key:01000}"), "n": 1 }).to_string()),
            ))
            .await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
    assert_eq!(eu.add("b", 1, 1).await, 1);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn through_crashes_and_outages_they_converge_and_nothing_counts_twice() {
    let (mut nats, mut random) = (Nats::with(""), fastrand::Rng::with_seed(7));
    let mut sites = [("eu", "count = 3, "), ("us", "count = 'dynamic', ")].map(|(site, stage)| {
        Branch::open(&nats.url, site, stage, "max = 1000, reset = '1200mo', ")
    });
    let mut accepted = 0;
    nats.start();
    for turn in 0..12 {
        let site = &mut sites[random.usize(..2)];
        accepted += site.add("a", 1, random.usize(50..200)).await as i64;
        if random.bool() {
            site.kill_and_start(&[]);
        }
        match turn % 4 {
            0 => nats.kill(),
            1 => nats.start(),
            3 => _ = tokio::join!(sites[0].reads("a", accepted), sites[1].reads("a", accepted)),
            _ => {}
        }
    }
    for site in &sites {
        accepted += site.add("a", 1, 1000).await as i64;
    }
    assert_eq!(accepted, 1000);
    tokio::join!(sites[0].reads("a", 1000), sites[1].reads("a", 1000));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_site_that_has_missed_messages_asks_for_all_counts_and_one_that_starts_over_keeps_to_its_share()
 {
    let mut nats = Nats::with("");
    nats.start();
    let mut eu = Branch::open(&nats.url, "eu", "", "max = 20, ");
    eu.add("a", 1, 7).await;
    while nats.call("STREAM.INFO.BRISA_SITES_s0", json!({})).await["state"]["messages"] == 0 {}
    nats.call("STREAM.PURGE.BRISA_SITES_s0", json!({})).await;
    let us = Branch::open(&nats.url, "us", "", "max = 20, ");
    us.add("a", 1, 2).await;
    tokio::join!(us.reads("a", 9), eu.reads("a", 9));
    eu.kill_and_start(&["--fresh"]);
    eu.reads("a", 9).await;
    assert_eq!(eu.add("a", 1, 10).await, 3);
    us.reads("a", 12).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn only_the_keys_that_have_changed_are_sent() {
    let mut nats = Nats::with("");
    nats.start();
    let [eu, us] = ["eu", "us"].map(|site| Branch::open(&nats.url, site, "", ""));
    let stored = async || {
        nats.call("STREAM.INFO.BRISA_SITES_s0", json!({})).await["state"]["bytes"].as_u64().unwrap()
    };
    eu.input
        .post(&String::from_iter(
            (0..1000).map(|key| json!({ "k": key, "n": i64::MAX }).to_string().repeat(4)),
        ))
        .await;
    us.console
        .until("api/topology", |graph| {
            graph["stages"]
                .as_array()
                .unwrap()
                .iter()
                .any(|stage| stage["name"] == "s0" && stage["workers"][0]["keys"] == 1000)
        })
        .await;
    let before = stored().await;
    eu.add("5", i64::MIN, 4).await;
    us.reads("5", -4).await;
    assert!(stored().await - before < before / 10);
}

#[test]
fn options_that_cannot_converge_are_refused() {
    for (generator, options, want) in [
        ("", "site = 'asia', sites = ['eu'] }", "must hold this site"),
        ("", "site = 'eu', sites = ['eu', 'eu'] }", "holds a name twice"),
        ("", "site = 'eu', sites = ['eu'] }, set = 'n'", "would add those up"),
        ("limit = 1", "site = 'eu', sites = ['eu'] }", "the input is finite"),
    ] {
        let folder = Folder::new();
        folder.chain_from(
            "tick",
            generator,
            &[&format!(
                "worker = 'counter', config = {{ replicate = {{ url = 'localhost', {options} }}"
            )],
            "path = '-'",
        );
        assert!(folder.brisa(&["check", "t.toml"]).stderr.contains(want), "{want}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn sites_that_disagree_or_share_a_name_are_warned_of() {
    let nats = Nats::with_streams().await;
    for (site, bound, warning) in
        [("us", 400, "max 400"), ("eu", 101, "counts as the site `eu` too")]
    {
        let mut own = Branch::open(&nats.url, "eu", "", "max = 101, ");
        let other = Branch::open(&nats.url, site, "", &format!("max = {bound}, "));
        other.add("a", 1, 1).await;
        own.run.as_mut().unwrap().until_logged(warning);
    }
}
