//! `${NAME}` and `${NAME:-default}` inside string values.

use std::fmt;

use super::Value;
use crate::diagnostics::{Problem, Span};

pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The values that a topology has taken from the environment, any of which may be a secret.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// A shorter value is too likely to occur by chance.
    const SHORTEST: usize = 8;

    pub(crate) fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if value.len() >= Self::SHORTEST {
            self.0.push((format!("${{{name}}}"), value.to_owned()));
            self.0.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        }
    }

    /// The text with `${NAME}` in place of each.
    pub fn mask(&self, text: impl fmt::Display) -> String {
        self.0.iter().fold(text.to_string(), |text, (name, value)| text.replace(value, name))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// What a variable holds is never expanded in turn.
pub(super) fn expand(text: &str, variables: Variables, span: &Span) -> Result<Value, Problem> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or_else(|| {
            Problem::new("`${` has no closing `}`", span).help("write `$${` for a literal `${`")
        })?;
        expanded.push_str(&look_up(inside, variables, span)?);
        if inside.len() + "${}".len() == text.len() {
            return Ok(Value::Variable(expanded));
        }
        rest = after;
    }
    Ok(Value::Text(expanded + rest))
}

fn look_up(inside: &str, variables: Variables, span: &Span) -> Result<String, Problem> {
    let (name, default) = inside.split_once(":-").unzip();
    let name = name.unwrap_or(inside);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Problem::new(format!("`{name}` is no variable name"), span)
            .help("write `${NAME}` or `${NAME:-default}`, or `$${` for a literal `${`"));
    }
    match (variables(name), default) {
        (_, Some(default)) if default.contains("${") => {
            Err(Problem::new("a default cannot hold another variable", span))
        }
        // As in a shell, `:-` also stands in for an empty value.
        (Some(value), default) if !value.is_empty() || default.is_none() => Ok(value),
        (_, Some(default)) => Ok(default.to_owned()),
        (_, None) => Err(Problem::new(format!("the variable `{name}` is not set"), span)
            .help(format!("set it, or give a default: `${{{name}:-default}}`"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> String {
        let variables = |name: &str| match name {
            "A" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        match expand(text, &variables, &None) {
            Ok(Value::Variable(text)) => format!("variable {text}"),
            Ok(value) => value.as_text().unwrap().to_owned(),
            Err(problem) => problem.message,
        }
    }

    #[test]
    fn expands_once_and_reports_mistakes() {
        for (text, want) in [
            ("$5 {x}", "$5 {x}"),
            ("${A}", "variable ${B}"),
            ("a${A}${B:-b}", "a${B}b"),
            ("$${A} ${B:-}", "${A} "),
            ("${EMPTY:-7}", "variable 7"),
            ("<${EMPTY}>", "<>"),
            ("${B}", "the variable `B` is not set"),
            ("${A", "`${` has no closing `}`"),
            ("${A:7}", "`A:7` is no variable name"),
            ("${B:-${A}}", "a default cannot hold another variable"),
        ] {
            assert_eq!(expanded(text), want, "{text}");
        }
    }
}
