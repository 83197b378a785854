//! What stands for `run --listen` in a build without the console.

use std::convert::Infallible;
use std::io;
use std::path::Path;

use brisa_runtime::Placement;
use tokio::sync::watch;

#[derive(clap::Args)]
pub(super) struct Listen;

impl Listen {
    pub fn bind(&self) -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn serve(self, _: &Path, _: watch::Receiver<Vec<Placement>>) -> Infallible {
        std::future::pending().await
    }
}
