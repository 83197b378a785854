//! `brisa new`: a project to start from.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Refusal, Status, terminal};

const FILES: [(&str, &str); 4] = [
    ("src/main.rs", include_str!("../../template/main.rs")),
    ("topology.toml", include_str!("../../template/topology.toml")),
    ("readings.csv", include_str!("../../template/readings.csv")),
    (".gitignore", "/target\n*.dead.jsonl\n*.state/\n"),
];

#[derive(clap::Args)]
pub(super) struct Options {
    /// A new or empty folder. Its name is the program's
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The checkout of Brisa that it depends on [default: the one that this program was built from]
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
}

pub(super) fn run(Options { folder, source }: &Options) -> Result<Status, Refusal> {
    let unwritable = |error| Refusal::Usage(format!("cannot write {}: {error}", folder.display()));
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Refusal::Usage(format!("{} is not empty", folder.display())));
    }
    let name = package_name(&std::path::absolute(folder).map_err(unwritable)?)?;
    let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let checkout = source.as_ref().unwrap_or(&built_from).canonicalize().ok();
    let Some(checkout) = checkout.filter(|root| root.join("crates/brisa/Cargo.toml").is_file())
    else {
        return Err(Refusal::Usage(match source {
            Some(source) => format!("{} is not a checkout of Brisa", source.display()),
            None => "this program's source is not on this machine\n  help: clone Brisa, and name that folder with --source".to_owned(),
        }));
    };
    write(folder, &name, &checkout).map_err(unwritable)?;
    terminal::note(format_args!(
        "wrote {}; in there, try:\n  cargo test\n  cargo run --release -- run topology.toml",
        folder.display()
    ));
    Ok(Status::Success)
}

fn package_name(folder: &Path) -> Result<String, Refusal> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
    // Cargo keeps the others for its own folders.
    let is_taken = ["brisa", "build", "deps", "examples", "incremental"].contains(&&*name);
    match name.starts_with(|letter: char| letter.is_ascii_alphabetic()) && !is_taken {
        true => Ok(name),
        false => Err(Refusal::Usage(format!(
            "`{name}` cannot be a program's name; choose another folder, whose name begins with a letter"
        ))),
    }
}

fn write(folder: &Path, name: &str, checkout: &Path) -> io::Result<()> {
    // A JSON string is a TOML string too.
    let path = serde_json::to_string(&checkout.join("crates/brisa"))?;
    let manifest = include_str!("../../template/manifest.toml")
        .replace("NAME", name)
        .replace("\"PATH\"", &path);
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    // So that it builds with the versions that Brisa is tested with.
    fs::write(folder.join("Cargo.lock"), fs::read(checkout.join("Cargo.lock"))?)?;
    FILES.into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}
