//! The console's page, in Chromium.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::support::*;

/// The driver and its browser are killed when this is dropped.
struct Browser {
    driver: Child,
    client: Client,
    _profile: Folder,
}

impl Browser {
    async fn open(url: &str) -> Self {
        let mut command = Command::new("chromedriver");
        let mut driver =
            command.arg("--port=0").stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| {
                Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
            })
            .unwrap();
        let profile = Folder::new();
        let is_root = profile.path("").metadata().unwrap().uid() == 0;
        let flags = [
            "headless",
            "disable-gpu",
            "disable-background-networking",
            "disable-component-update",
            "window-size=1400,1000",
        ];
        let mut arguments = Vec::from_iter(
            flags.into_iter().chain(is_root.then_some("no-sandbox")).map(String::from),
        );
        arguments.push(format!("user-data-dir={}", profile.path("").display()));
        let capabilities =
            [("goog:chromeOptions".to_owned(), json!({ "args": arguments }))].into_iter().collect();
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities)
            .connect(&format!("http://127.0.0.1:{port}"))
            .await;
        let browser = Self { driver, client: client.unwrap(), _profile: profile };
        browser.client.goto(url).await.unwrap();
        browser
    }

    async fn evaluate(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    /// Waits until an element that can be seen has this text within it.
    async fn sees(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let test = format!(
            "[...document.querySelectorAll({selector})].some(one => one.checkVisibility() && one.textContent.includes({text}))"
        );
        let seen = tokio::time::timeout(PATIENCE, async {
            while self.evaluate(&test).await != true {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        assert!(
            seen.await.is_ok(),
            "no {selector} with {text} in {}",
            self.evaluate("document.body.innerText").await
        );
    }

    /// An element may be drawn anew between being found and being clicked.
    async fn click(&self, selector: &str) {
        self.sees(selector, "").await;
        eventually(async {
            while async { self.client.find(Locator::Css(selector)).await?.click().await }
                .await
                .is_err()
            {}
        })
        .await;
    }

    async fn enter(&self, selector: &str, text: &str) {
        self.sees(selector, "").await;
        let field = self.client.find(Locator::Css(selector)).await.unwrap();
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ =
            Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.driver.id())]).status();
        let _ = self.driver.wait();
    }
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn the_dashboard_example_can_be_clicked_through() {
    let folder = Folder::example("dashboard");
    let mut run = folder.spawn_with(&[("DELAY", "200ms")], &["run", "t.toml", "--listen", "0"]);
    let page = Browser::open(&run.console().url).await;
    page.sees("#phase", "running").await;
    page.sees("#watermark", "held by traffic").await;
    page.sees("[data-stage=triage]", "bottleneck").await;
    page.click("button#bottleneck").await;
    page.sees("#stage-name", "triage").await;
    page.sees("#workers tbody", "worker 0").await;
    page.click("[data-tab=tap]").await;
    page.sees("#samples li", "\"status\":500").await;

    page.click("[data-stage=latency]").await;
    page.click("[data-tab=state]").await;
    page.enter("#search", "LOGI").await;
    page.click("#keys button[title=login]").await;
    page.click("[data-field=requests]").await;
    page.sees("[data-field=requests][aria-pressed=true]", "").await;
    page.sees(".chart rect:not(.open)", "").await;
    assert_eq!(page.evaluate("document.querySelectorAll('#keys button').length").await, 1);

    page.click("[data-stage=clients]").await;
    page.sees("#value td.left", "min").await;
    page.click("[data-stage=failures]").await;
    page.sees("#value .figure", "from 2").await;

    let colour = "getComputedStyle(document.body).backgroundColor";
    let before = page.evaluate(colour).await;
    page.click("#theme").await;
    assert_ne!(page.evaluate(colour).await, before);
    assert_eq!(page.evaluate("performance.getEntriesByType('resource').filter(one => !one.name.startsWith(location.origin))").await, json!([]));
    drop(run);
    page.sees("#phase", "disconnected").await;
}

#[tokio::test]
#[ignore = "needs Chromium and chromedriver"]
async fn it_asks_for_its_token_and_shows_markup_in_records_as_text() {
    let (folder, markup) = (Folder::new(), "<img src=x><i id=planted>");
    let stages = [
        "worker = 'ttl', key = 'k', config.fields.v = '1h'",
        "worker = 'debug', config.panic_if = 'true'",
    ];
    folder.chain_from("http", "listen = 0", &stages, "path = 'out.jsonl'");
    let mut run =
        folder.spawn_with(&[("BRISA_TOKEN", "open-sesame")], &["run", "t.toml", "--listen", "0"]);
    let [console, site] = run.console_and_input();
    let page = Browser::open(&console.url).await;
    page.enter("#token", "wrong\n").await;
    page.sees("#refused", "not the token").await;
    page.enter("#token", "open-sesame\n").await;
    let record = json!({ "k": markup, "v": markup }).to_string();
    site.post(&record).await;
    for selector in ["#keys button", "#value code", "#letters code"] {
        page.sees(selector, markup).await;
    }
    page.click("[data-tab=tap]").await;
    let feed = async {
        for _ in 0..50 {
            site.post(&record).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        () = page.sees("#samples li", markup) => {}
        () = feed => {}
    }
    page.click("[data-stage=s1]").await;
    page.click("[data-tab=workers]").await;
    page.sees("#workers .remark", "panicked").await;
    assert_eq!(page.evaluate("document.querySelectorAll('main img, #planted').length").await, 0);
}
