//! `brisa nio`: the arguments of each tool, and its exit status.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;

use brisa_nio::Name;
use brisa_nio::tools::{self, Ends, PrintOptions, Remarks, Slice, Statistic};
use clap::ArgAction;

use super::{Refusal, Status, terminal};

pub(super) const NAMES: &str = "\
A name ends in .N and a format: px.Nf, pairs.N2i4d. A format alone, .Nff, is standard input.
Codes: c C s S i I l L are integers of 1, 2, 4 and 8 bytes, upper case unsigned; f d g are floats.
A tool and an option may be shortened to any unique prefix.";

#[derive(clap::Subcommand)]
pub(super) enum Tool {
    /// Print files side by side, as text
    Print {
        /// Each may end in a format for each column: px.Nf%.2f, city.Ni@names.Dn%s
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// What parts two values
        #[arg(
            short,
            long,
            default_value = "\t",
            hide_default_value = true,
            allow_hyphen_values = true
        )]
        sep: String,
        /// What an integer's NA prints as
        #[arg(short, long, default_value = "", allow_hyphen_values = true)]
        na: String,
        /// The repository of a %s that names none
        #[arg(short, long, value_name = "REPOSITORY")]
        at: Option<PathBuf>,
    },
    /// Print each file's rows, row size and last column
    Stat {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// A template: %n name, %r rows, %z bytes a row, %w and %b the last column's width and type
        #[arg(short = 'c', long)]
        format: Option<String>,
    },
    /// Print each column's minimum and maximum, leaving out NA
    Moments {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Further statistics: n, sum, avg, sdev, skew, kurt
        #[arg(short, long, value_delimiter = ',')]
        stats: Vec<Statistic>,
        /// How they are printed
        #[arg(short, long, default_value = ".4g")]
        fmt: String,
    },
    /// Join files side by side, as binary rows on standard output
    Zip {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Write each column to a file of its own
    Rip {
        /// The file to take apart
        #[arg(short, long, value_name = "FILE")]
        input: PathBuf,
        /// One for each column. It gains the column's format
        #[arg(required = true)]
        names: Vec<PathBuf>,
    },
    /// Pick columns, as binary rows on standard output
    Cut {
        file: PathBuf,
        /// Columns to keep, as Python's indexes or slices: 0, -1, 1:3
        #[arg(
            short,
            long,
            value_name = "SLICE",
            value_delimiter = ',',
            allow_hyphen_values = true,
            required_unless_present = "drop"
        )]
        pass: Vec<Slice>,
        /// Columns to leave out
        #[arg(
            short,
            long,
            value_name = "SLICE",
            value_delimiter = ',',
            allow_hyphen_values = true,
            conflicts_with = "pass"
        )]
        drop: Vec<Slice>,
    },
    /// Pick the first and last rows, as binary rows on standard output
    #[command(disable_help_flag = true)]
    Tails {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// How many of the first
        #[arg(short, long, value_name = "N", default_value_t = 0)]
        head: u64,
        /// How many of the last
        #[arg(short, long, value_name = "N", default_value_t = 0)]
        tail: u64,
        /// Give the rows between those instead
        #[arg(short, long)]
        compl: bool,
        /// Give a row twice if it is among both
        #[arg(short, long)]
        repeat: bool,
        /// Print help
        #[arg(long, action = ArgAction::Help)]
        help: Option<bool>,
    },
    /// Append CSV to a file for each column
    #[command(name = "fromSV", alias = "fromsv")]
    FromSv {
        /// How to read each column. `inferT` writes one
        #[arg(short, long, value_name = "FILE")]
        schema: PathBuf,
        #[arg(default_value = "-")]
        files: Vec<PathBuf>,
    },
    /// Write FILE.sc, a schema for fromSV with types that lose nothing
    #[command(name = "inferT", alias = "infert")]
    InferT {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The delimiter [default: the one that fits]
        #[arg(short, long)]
        delim: Option<String>,
        /// The line that the header is on, or 0 for none [default: the first that is no title]
        #[arg(short, long = "nHeader", alias = "nHdr", value_name = "N")]
        n_header: Option<u32>,
    },
}

pub(super) fn run(tool: Tool) -> Result<Status, Refusal> {
    let is_binary = matches!(tool, Tool::Zip { .. } | Tool::Cut { .. } | Tool::Tails { .. });
    if is_binary && io::stdout().is_terminal() {
        return Err(Refusal::Usage(
            "this writes binary rows; send them to a file, or to `brisa nio print`".to_owned(),
        ));
    }
    let out = &mut io::stdout().lock();
    match apply(tool, out).and_then(|remarks| out.flush().map(|()| remarks)) {
        Ok(remarks) => {
            remarks
                .messages
                .iter()
                .for_each(|message| terminal::note(format_args!("warning: {message}")));
            if remarks.faults > remarks.messages.len() {
                terminal::note(format_args!("warning: {} faults in all", remarks.faults));
            }
            Ok(if remarks.faults > 0 { Status::DeadLetters } else { Status::Success })
        }
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Status::Success),
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            Err(Refusal::Usage(error.to_string()))
        }
        Err(error) => {
            terminal::note(format_args!("error: {error}"));
            Ok(Status::Failed)
        }
    }
}

fn apply(tool: Tool, out: &mut impl Write) -> io::Result<Remarks> {
    let names = |files: Vec<PathBuf>| files.iter().map(Name::parse).collect::<io::Result<Vec<_>>>();
    match tool {
        Tool::Print { files, sep, na, at } => tools::print(
            &names(files)?,
            PrintOptions { separator: sep, missing: na, repository: at },
            out,
        ),
        Tool::Stat { files, format } => tools::stat(&names(files)?, format.as_deref(), out),
        Tool::Moments { files, stats, fmt } => tools::moments(&names(files)?, &stats, &fmt, out),
        Tool::Zip { files } => tools::zip(&names(files)?, out),
        Tool::Rip { input, names } => tools::rip(&Name::parse(input)?, &names),
        Tool::Cut { file, pass, drop } if drop.is_empty() => {
            tools::cut(&Name::parse(file)?, &pass, true, out)
        }
        Tool::Cut { file, drop, .. } => tools::cut(&Name::parse(file)?, &drop, false, out),
        Tool::Tails { files, head, tail, compl, repeat, .. } => {
            tools::tails(&names(files)?, Ends { head, tail, complement: compl, repeat }, out)
        }
        Tool::FromSv { schema, files } => tools::from_sv(&schema, &files, out),
        Tool::InferT { files, delim, n_header } => tools::infer(&files, delim.as_deref(), n_header),
    }
}
