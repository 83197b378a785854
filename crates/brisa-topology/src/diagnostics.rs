//! Problems with a topology, shown as a compiler would show them.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::config::Secrets;

/// Bytes of the topology file. What the builder made has none.
pub(crate) type Span = Option<Range<usize>>;

/// A value and where it was written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Located<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Located<T> {
    pub fn new(value: T, span: &Span) -> Self {
        let span = span.clone();
        Self { value, span }
    }

    pub fn nowhere(value: T) -> Self {
        Self { value, span: None }
    }
}

/// The text that spans point into.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// One thing wrong with a topology.
#[derive(Clone, Debug)]
pub struct Problem {
    may_echo: bool,
    pub(crate) message: String,
    pub(crate) span: Span,
    pub(crate) help: Option<String>,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>, span: &Span) -> Self {
        Self { may_echo: false, message: message.into(), span: span.clone(), help: None }
    }

    /// `name` is none of `known`: suggests the nearest, or lists them all.
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &Located<String>,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let help = match nearest(&name.value, &known) {
            Some(nearest) => suggestion(nearest),
            None if known.is_empty() => format!("no {what} is available here"),
            None => format!("choose from `{}`", known.join("`, `")),
        };
        Self::new(format!("unknown {what} `{}`", name.value), &name.span).help(help)
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// For a message that may repeat a value, which then has its secrets masked.
    pub(crate) fn echoing(self) -> Self {
        Self { may_echo: true, ..self }
    }

    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        if self.may_echo {
            self.message = secrets.mask(&self.message);
        }
    }

    pub(crate) fn suggests(&self, name: &str) -> bool {
        self.help == Some(suggestion(name))
    }

    pub(crate) fn in_stage(mut self, stage: &str) -> Self {
        self.message = format!("stage `{stage}`: {}", self.message);
        self
    }

    fn report<'a>(&'a self, source: Option<&'a Source>) -> Group<'a> {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let (Some(source), Some(span)) = (source, &self.span) {
            let mark = AnnotationKind::Primary.span(span.clone());
            group =
                group.element(Snippet::source(&source.text).path(&source.name).annotation(mark));
        }
        group.elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

fn suggestion(name: &str) -> String {
    format!("did you mean `{name}`?")
}

/// The one of `known` that `name` is most likely a slip for.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let slips = name.len().div_ceil(3).min(4);
    known
        .iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= slips)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), *candidate))
        .filter(|(distance, _)| *distance <= slips)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Every problem found in a topology, in file order.
#[derive(Clone)]
pub struct Diagnostics {
    problems: Vec<Problem>,
    source: Option<Source>,
}

impl Diagnostics {
    /// More than this is noise, and rendering each one scans the file.
    pub(crate) const MOST_SHOWN: usize = 50;

    pub(crate) fn new(mut problems: Vec<Problem>, source: Option<Source>) -> Self {
        problems.sort_by_key(|problem| problem.span.as_ref().map(|span| span.start));
        Self { problems, source }
    }

    /// The same text as `Display` gives, in colour for a terminal.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let shown = self.problems.iter().take(Self::MOST_SHOWN);
        let mut parts: Vec<String> =
            shown.map(|problem| renderer.render(&[problem.report(self.source.as_ref())])).collect();
        if self.problems.len() > Self::MOST_SHOWN {
            parts.push(format!("and {} more", self.problems.len() - Self::MOST_SHOWN));
        }
        parts.join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

/// `unwrap` and a `main` that returns an error print this, so it is the readable form too.
impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}
