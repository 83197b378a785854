//! `run --listen` and `brisa tap`.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::path::Path;

use brisa_console::{Address, Console, Sample, print_tap};
use brisa_runtime::Placement;
use tokio::sync::watch;

use super::{Refusal, Status, terminal};

const TOKEN: &str = "BRISA_TOKEN";

fn token() -> Option<String> {
    std::env::var_os(TOKEN)
        .filter(|token| !token.is_empty())
        .map(|token| token.to_string_lossy().into_owned())
}

#[derive(clap::Args)]
pub(super) struct Listen {
    /// Serve the console, the state API and metrics. A bare port is on loopback; any other address needs BRISA_TOKEN
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
}

pub(super) struct Bound(Option<Console>);

impl Listen {
    /// Bad usage is `InvalidInput`.
    pub fn bind(&self) -> io::Result<Bound> {
        let Some(address) = self.listen else { return Ok(Bound(None)) };
        let misuse = |reason: String| io::Error::new(ErrorKind::InvalidInput, reason);
        let token = token()
            .map(|text| text.parse())
            .transpose()
            .map_err(|reason| misuse(format!("{TOKEN}: {reason}")))?;
        match Console::bind(address, token) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                Err(misuse(format!("{error}; set {TOKEN}")))
            }
            console => Ok(Bound(Some(console?))),
        }
    }
}

impl Bound {
    pub async fn serve(
        self,
        file: &Path,
        placements: watch::Receiver<Vec<Placement>>,
    ) -> Infallible {
        let Some(console) = self.0 else { return std::future::pending().await };
        tracing::info!(target: "listening", "the console is at http://{}/", console.address());
        console
            .serve_node(
                file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                placements,
            )
            .await
    }
}

#[derive(clap::Args)]
pub(super) struct Tap {
    /// What the run was given as --listen, or a URL. A token is taken from BRISA_TOKEN
    #[arg(value_name = "ADDR")]
    address: String,
    /// The stage. Of a sink, what it takes is sampled
    stage: String,
    /// Stop after so many items [default: 20, or after 5 s]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Go on for as long as the run does, with up to 100 items a second
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn tap(Tap { address, stage, limit, follow }: Tap) -> Result<Status, Refusal> {
    let sample = Sample { address, stage, token: token(), limit, follows: follow };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(print_tap(&sample, io::stdout()))) {
        Ok(false) if !follow => terminal::note(format_args!(
            "stage `{}` had no item just now; `--follow` waits",
            sample.stage
        )),
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            return Err(Refusal::Usage(error.to_string()));
        }
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            terminal::note(format_args!("error: {error}"));
            return Ok(Status::Failed);
        }
        _ => {}
    }
    Ok(Status::Success)
}
