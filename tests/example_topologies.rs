//! The topologies that ship as examples run on their sample files.

use std::path::Path;

use crate::support::*;

fn run(folder: &Folder, name: &str) -> String {
    let finished = folder.brisa(&["run", &format!("topologies/{name}.toml")]);
    assert_eq!(finished.status, 0, "{name}: {}", finished.stderr);
    finished.stdout
}

/// A run writes beside its topology, so it gets a copy.
fn examples() -> Folder {
    let (folder, root) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    for name in ["topologies", "topologies/data"] {
        std::fs::create_dir(folder.path(name)).unwrap();
        let files = root.join(name).read_dir().unwrap().map(Result::unwrap);
        for file in files.filter(|file| file.path().is_file()) {
            std::fs::copy(file.path(), folder.path(name).join(file.file_name())).unwrap();
        }
    }
    folder
}

#[test]
fn each_gives_its_rows() {
    let folder = examples();
    for name in ["clean-csv", "access-log"] {
        insta::assert_snapshot!(name, run(&folder, name));
    }
    for name in ["rollup", "silent-sensor", "sessions", "rate-limit"] {
        insta::assert_snapshot!(name, sorted(run(&folder, name).lines().collect()).join("\n"));
    }
}

#[test]
fn csv_goes_to_nio_and_back() {
    let folder = examples();
    run(&folder, "csv-to-nio");
    assert_eq!(run(&folder, "nio-to-csv"), folder.read("topologies/data/readings.csv"));
}
