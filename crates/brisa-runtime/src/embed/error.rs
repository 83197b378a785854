//! What a master answers when it cannot do something.

use std::fmt;

use brisa_topology::Diagnostics;

use crate::report::Report;

/// Why a master could not do what it was asked.
#[non_exhaustive]
pub enum MasterError {
    /// The topology did not pass its check.
    Refused(Diagnostics),
    /// The saved state does not fit the topology, or a reload could not be done. The text says what to do.
    Declined(String),
    /// The checkpoints cannot be opened or read.
    Storage(String),
    /// The run failed. The report's `failure` says why.
    Failed(Box<Report>),
    /// The request does not fit the master's topology, or it has none.
    Misuse(String),
}

impl fmt::Display for MasterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(diagnostics) => write!(f, "the topology was refused:\n{diagnostics}"),
            Self::Failed(report) => {
                f.write_str(report.failure.as_deref().unwrap_or("the run failed"))
            }
            Self::Declined(message) | Self::Storage(message) | Self::Misuse(message) => {
                f.write_str(message)
            }
        }
    }
}

/// `unwrap` and a `main` that returns an error print this, so it is the readable form too.
impl fmt::Debug for MasterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for MasterError {}
