//! The examples in the docs, the generated reference, and the schema for editors. Rust examples run as doctests.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn texts_in(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = root().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    wanted.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// What follows each opening fence, and the text within.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Those of the docs, but for any that this build has no worker for.
fn topologies() -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for (path, page) in [texts_in("docs", "md"), texts_in("", "md")].concat() {
        let own = blocks(&page).filter(|(info, text)| {
            info.starts_with("toml") && (cfg!(feature = "kafka") || !text.contains("\"kafka\""))
        });
        found.extend(own.map(|(_, text)| (path.clone(), text.to_owned())));
    }
    found
}

#[test]
fn every_topology_in_the_docs_passes_the_check() {
    let folder = Folder::new();
    folder.write("codes.csv", "code,meaning\n200,OK\n");
    for (path, text) in topologies() {
        folder.write("t.toml", text);
        let variables = [("WEBHOOK", "http://localhost/"), ("TOKEN", "secret")];
        let checked = folder.spawn_with(&variables, &["check", "t.toml"]).finish();
        assert_eq!(checked.status, 0, "{}: {}", path.display(), checked.stderr);
    }
}

/// A block that names a file is written to it. A `console` block's commands must print the rest of its lines.
#[test]
#[cfg(unix)]
fn the_tutorial_prints_what_it_says() {
    let (folder, page) =
        (Folder::new(), std::fs::read_to_string(root().join("docs/tutorial.md")).unwrap());
    let programs = Path::new(env!("CARGO_BIN_EXE_brisa")).parent().unwrap().display();
    let mut sessions = 0;
    for (info, text) in blocks(&page) {
        if let Some((_, name)) = info.split_once(' ') {
            folder.write(name, format!("{text}\n"));
        } else if info == "console" {
            let (commands, want): (Vec<_>, Vec<_>) =
                text.lines().partition(|line| line.starts_with("$ "));
            let script = Vec::from_iter(commands.iter().map(|line| &line[2..])).join("\n");
            let mut shell = std::process::Command::new("sh");
            shell
                .args(["-c", &format!("PATH={programs}:$PATH\n{script}")])
                .current_dir(folder.path(""));
            let output = shell.output().unwrap();
            let (printed, said) =
                (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            assert_eq!(printed.trim_end(), want.join("\n"), "{script}\n{said}");
            sessions += 1;
        }
    }
    assert!(sessions >= 4);
}

#[test]
fn the_reference_is_current() {
    let page = std::fs::read_to_string(root().join("docs/reference.md")).unwrap();
    for section in Folder::new().brisa(&["workers", "--markdown"]).stdout.split("\n## ") {
        assert!(
            page.contains(section),
            "cargo run --features kafka -- workers --markdown > docs/reference.md"
        );
    }
}

#[test]
fn the_schema_takes_sound_topologies_and_marks_mistakes() {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    let schema = serde_json::from_str(&Folder::new().brisa(&["schema"]).stdout).unwrap();
    compiler.add_resource("urn:topology", schema).unwrap();
    let schema = compiler.compile("urn:topology", &mut schemas).unwrap();
    let verdict = |text: &str| {
        schemas
            .validate(&toml::from_str::<Value>(text).unwrap(), schema)
            .map_err(|error| format!("{error:#}"))
    };
    let shipped =
        ["topologies", "examples/cluster", "examples/sites"].map(|folder| texts_in(folder, "toml"));
    for (path, text) in [topologies(), shipped.concat()].concat() {
        verdict(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    let sound = "generating.a = { worker = 'tick', count = 2, config.limit = '${N}', targets.b = 'random' }";
    verdict(sound).unwrap();
    for (right, wrong) in [
        ("tick", "tock"),
        ("count", "cuont"),
        ("2", "0"),
        ("limit", "most"),
        ("${N}", "ten"),
        ("random", "any"),
    ] {
        assert!(verdict(&sound.replace(right, wrong)).is_err(), "{wrong}");
    }
}
