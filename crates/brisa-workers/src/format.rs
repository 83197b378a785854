//! The file formats that `read` and `write` share.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

/// The one field of a record of plain text.
pub(crate) const LINE: &str = "line";

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Text,
    Jsonl,
}

impl Format {
    /// The format that the config names, or else the one that the path implies.
    pub fn choose(named: Option<Self>, path: &Path) -> Result<Self, &'static str> {
        let extension = path.extension().map(|extension| extension.to_ascii_lowercase());
        match (named, extension.as_ref().and_then(|extension| extension.to_str())) {
            (Some(format), _) => Ok(format),
            (_, Some("txt" | "log")) => Ok(Self::Text),
            (_, Some("jsonl" | "ndjson")) => Ok(Self::Jsonl),
            _ if is_standard_stream(path) => Ok(Self::Jsonl),
            _ => Err("this name does not tell the format; set `format` to \"text\" or \"jsonl\""),
        }
    }
}

pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}
