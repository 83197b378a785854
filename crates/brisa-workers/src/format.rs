//! The file formats that `read` and `write` share, and their options.

use std::path::Path;

use ahash::AHashSet;
use brisa_input::{Encoding, is_standard_stream};
use brisa_nio::Name;
use brisa_record::Decimal;
use brisa_runtime::Declaration;
use schemars::JsonSchema;
use serde::Deserialize;

/// The one field of a record of plain text.
pub(crate) const LINE: &str = "line";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Text,
    Csv,
    Tsv,
    Jsonl,
    Nio,
}

impl Format {
    /// The format that the config names, or else the one that the path implies.
    pub fn choose(named: Option<Self>, path: &Path) -> Result<Self, &'static str> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // A rotated log is `access.log.2.gz` or `access.log-20240301`.
        let is_wrapping = |part: &&str| *part == "gz" || part.parse::<u32>().is_ok();
        let extension = name
            .split_once('.')
            .and_then(|(_, rest)| rest.rsplit('.').find(|part| !is_wrapping(part)))
            .map(|part| {
                part.trim_end_matches(|letter: char| letter == '-' || letter.is_ascii_digit())
            });
        match (named, extension) {
            (Some(format), _) => Ok(format),
            (_, Some("txt" | "log")) => Ok(Self::Text),
            (_, Some("csv")) => Ok(Self::Csv),
            (_, Some("tsv")) => Ok(Self::Tsv),
            (_, Some("jsonl" | "ndjson")) => Ok(Self::Jsonl),
            _ if is_standard_stream(path) => Ok(Self::Jsonl),
            _ if Name::is_nio(path) => Ok(Self::Nio),
            _ => Err(
                "this name does not tell the format; set `format` to \"csv\", \"tsv\", \"jsonl\" or \"text\"",
            ),
        }
    }

    pub fn has_cells(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Delimiter(pub u8);

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_bytes() {
            // In TOML's single quotes, that is what a tab is written as.
            br"\t" => Ok(Self(b'\t')),
            [byte] if !b"\"\r\n".contains(byte) => Ok(Self(*byte)),
            _ => Err(
                "a delimiter is one ASCII character, such as \";\" or \"\\t\", and no quote or line end",
            ),
        }
    }
}

pub(crate) fn check_columns<W>(columns: Option<&[String]>, stage: &mut Declaration<W>) {
    let mut seen = AHashSet::new();
    if columns.is_some_and(<[String]>::is_empty) {
        stage.refuse("columns", "it names no column");
    } else if let Some(name) = columns.into_iter().flatten().find(|name| !seen.insert(*name)) {
        stage.refuse("columns", format_args!("`{name}` is named twice"));
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct EncodingName(#[schemars(with = "String")] pub &'static Encoding);

impl TryFrom<String> for EncodingName {
    type Error = &'static str;

    fn try_from(label: String) -> Result<Self, Self::Error> {
        // Python and Java spell it `latin-1`, which the web's list of labels lacks.
        let known = [label.clone(), label.replace(['-', '_'], "")]
            .into_iter()
            .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        known.map(Self).ok_or("unknown; use a label such as \"windows-1252\" or \"utf-16le\"")
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl From<DecimalMark> for Decimal {
    fn from(mark: DecimalMark) -> Self {
        match mark {
            DecimalMark::Point => Self::Point,
            DecimalMark::Comma => Self::Comma,
        }
    }
}
