//! What `check` says. The texts are snapshots: review a change with `cargo insta review`.

use std::collections::BTreeMap;
use std::time::Duration;

use brisa::{
    Context, Input, NoKey, Output, Registry, Result, Routing, Stage, Topology, Worker, worker,
};
use serde::Deserialize;

use crate::support::*;

const GOOD: &str = r#"[generating.one]
worker = "tick"
config.limit = 5
targets = { two = "all" }

[processing.two]
worker = "debug"
count = 2
targets = { three = "random" }

[processing.three]
worker = "write"
config.path = "-"
"#;

#[derive(Debug, Deserialize, PartialEq)]
struct Options {
    wait: Duration,
    on: bool,
    name: String,
    #[serde(default)]
    nested: Vec<BTreeMap<u8, Inner>>,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Inner {
    size: Option<u8>,
}

#[derive(Deserialize)]
struct Flattened {
    #[serde(flatten)]
    _inner: Inner,
}

/// Takes a type that has neither serde nor a key.
#[derive(Deserialize)]
#[serde(transparent)]
struct Configured<C>(C);

impl<C: Send + 'static> Worker for Configured<C> {
    type In = std::time::Instant;
    type Key = NoKey;
    type State = ();
    type Out = ();

    fn process(&mut self, _: &Self::In, (): &mut (), _: &mut Context<Self>) -> Result {
        Ok(())
    }
}

fn workers() -> Registry {
    let alarm = relay(|_| Ok(())).declaring(|stage| stage.output(Output::<Pair>::named("high")));
    let two = relay(|_| Ok(()))
        .declaring(|stage| stage.input(Input::<Pair>::named("refunds"), |_, _, _, _| Ok(())));
    brisa::builtins()
        .with("two", two.define())
        .with("numbers", numbers(1, 1))
        .with("sum", sum(|_| Ok(())).define())
        .with("alarm", alarm.define())
        .with("options", worker!(Configured<Options>))
        .with("flattened", worker!(Configured<Flattened>))
}

fn parse(text: &str) -> std::result::Result<Topology, brisa::Diagnostics> {
    let variables = |name: &str| Some(name.strip_prefix("IS_")?.to_lowercase());
    Topology::parse_with("t.toml", text, variables)
}

/// Snapshots what is said of each topology, all of which must be refused.
#[track_caller]
fn check(name: &str, topologies: &[String]) {
    let verdict = |text: &String| match parse(text).and_then(|topology| workers().check(&topology))
    {
        Ok(_) => panic!("this was accepted:\n{text}"),
        Err(diagnostics) => diagnostics.to_string(),
    };
    insta::assert_snapshot!(
        name,
        Vec::from_iter(topologies.iter().map(verdict)).join("\n\n==========\n\n")
    );
}

fn with(old: &str, new: &str) -> String {
    assert!(GOOD.contains(old));
    GOOD.replacen(old, new, 1)
}

fn pairs_into(routing: &str, stage: &str) -> String {
    format!(
        "generating.in = {{ worker = 'numbers', targets.next = '{routing}' }}\n[processing.next]\n{stage}"
    )
}

#[test]
fn slips_come_together_each_with_a_suggestion() {
    let slips = [
        ("limit", "limt"),
        ("two =", "tow ="),
        ("debug", "debgu"),
        ("count", "cuont"),
        ("random", "Random"),
    ];
    let all =
        slips.into_iter().fold(GOOD.to_owned(), |text, (old, new)| text.replacen(old, new, 1));
    check(
        "slips",
        &[
            all,
            with("[generating", "[generators"),
            with("\"debug\"", "debug"),
            with("\"debug\"", "\"tick\""),
            String::new(),
        ],
    );
}

#[test]
fn values() {
    check(
        "values",
        &[
            with("count = 2", "count = 0\nrestart = { limit = 0, lmit = 1 }"),
            with("count = 2", "count = \"many\"\nkey = [\"a\", 1]"),
            with("config.limit = 5", "config = { limit = \"${UNSET}\", rate = 0 }"),
            with("config.path = \"-\"", "count = 2\nconfig.path = \"out.xlsx\""),
            with("config.path = \"-\"", "count = 2\nconfig.path = \"-\""),
            with("config.path = \"-\"", ""),
            with("path", "pth"),
            with("worker = \"debug\"", ""),
        ],
    );
}

#[test]
fn a_users_options() {
    check(
        "options",
        &[
            pairs_into(
                "all",
                "worker = 'options'\nconfig = { wait = 5, on = '${IS_MAYBE}', nmae = 'x', nested = [{ 1 = { szie = 1 } }] }",
            ),
            pairs_into(
                "all",
                "worker = 'options'\nconfig = { wait = '1s', on = true, name = 'x', nested = [{ 1 = { szie = 1 } }] }",
            ),
            pairs_into("all", "worker = 'flattened'\nconfig = { size = 1, colour = 'red' }"),
            pairs_into("keyhash", "worker = 'sum'\nconfig.size = 1"),
        ],
    );
}

#[test]
fn graphs() {
    check(
        "graphs",
        &[
            with("three = \"random\"", "three = \"random\", one = \"all\"")
                + "targets.two = \"all\"",
            format!(
                "{GOOD}[processing.one]\nworker = \"debug\"\n[generating.idle]\nworker = \"tick\""
            ),
            with("two = \"all\"", "two = \"keyhash\""),
            with("two = \"all\"", "two = \"dynamic\""),
            with("count = 2", "count = \"dynamic\"\nkey = \"n\"").replace("\"all\"", "\"random\""),
            with("count = 2", "count = \"dynamic\"\nkey = \"n\""),
            pairs_into("random", "worker = 'sum'\ncount = 2\nkey = 'n'"),
            pairs_into("random", "worker = 'write'\nconfig.path = '-'"),
            pairs_into(
                "dynamic",
                "worker = 'alarm'\ncount = 'dynamic'\ntargets.sum = { routing = 'keyhash', output = 'hihg' }\n[processing.sum]\nworker = 'sum'",
            ),
        ],
    );
}

#[test]
fn inputs() {
    let misspelled = pairs_into("all", "worker = 'two'")
        .replace("'all'", "{ routing = 'all', input = 'refund' }");
    check("inputs", &[pairs_into("random", "worker = 'two'"), misspelled]);
}

#[test]
fn a_comment_may_name_an_unset_variable_and_a_variable_may_be_a_number() {
    let text = format!("\u{feff}# ${{UNSET}}\n{}", with("count = 2", "count = \"${IS_7}\""))
        .replace('\n', "\r\n");
    let graph =
        workers().check(&parse(&text.replace("= 5", "= \"${IS_1_000}\"")).unwrap()).unwrap();
    assert_eq!(graph.nodes[1].count, brisa::Count::Fixed(7));
}

#[test]
fn the_builder_makes_the_same_graph() {
    let built = Topology::new()
        .stage(Stage::generating("one", "tick").config("limit", 5).target("two", Routing::All))
        .stage(Stage::processing("two", "debug").count(2).target("three", Routing::Random))
        .stage(Stage::processing("three", "write").config("path", "-"));
    let chart = |topology: &Topology| workers().check(topology).map(|graph| graph.mermaid());
    assert_eq!(chart(&built).unwrap(), chart(&parse(GOOD).unwrap()).unwrap());
    let refused = chart(&built.stage(Stage::processing("four", "debug").config("dealy", "1s")));
    insta::assert_snapshot!("builder", refused.unwrap_err());
}

#[test]
fn a_name_stays_text_in_mermaid() {
    let chart =
        workers().check(&parse(&GOOD.replace("two", r#"'"]<b>`'"#)).unwrap()).unwrap().mermaid();
    assert!(chart.contains(r##"s1["#34;#93;#60;b#62;#96;<br>debug"##), "{chart}");
}

#[test]
fn the_manuals_topology_is_sound() {
    let page = include_str!("../docs/topologies.md");
    let text = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    assert_eq!(workers().check(&parse(text).unwrap()).unwrap().nodes.len(), 3);
}
