//! From text to CEL's tree, within limits, and its errors put plainly.

use cel::{Env, ParseError};

use crate::expression::{ExpressionError, Result};
use crate::lower::lower;
use crate::node::Node;

const LONGEST_SOURCE: usize = 64 << 10;
const DEEPEST: u16 = 100;
/// The generated parser needs far more stack for a level than a thread can be assumed to have.
const STACK_BYTES: usize = 64 << 20;

/// The tree, and the fields that it needs.
pub(crate) fn compile(source: &str) -> Result<(Node, Vec<String>)> {
    if source.len() > LONGEST_SOURCE {
        return Err(ExpressionError::new("the expression is longer than 64 KiB"));
    } else if source.trim().is_empty() {
        return Err(ExpressionError::new("the expression is empty"));
    }
    let compile = || {
        // With no macros, `has` and `exists` stay plain calls, and `has` can take a bare name.
        let parser = Env::default().parser().enable_optional_syntax(false);
        let tree = parser.max_recursion_depth(DEEPEST).error_recovery_limit(1).parse(source);
        lower(&tree.map_err(|found| explain(source, &found.errors))?)
    };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, compile);
        let outcome = thread.map_err(ExpressionError::new)?.join();
        outcome.unwrap_or_else(|_| Err(ExpressionError::new("not a valid expression")))
    })
}

fn explain(source: &str, errors: &[ParseError]) -> ExpressionError {
    let says = |error: &ParseError, word| {
        format!("{error} {:?}", error.source).to_lowercase().contains(word)
    };
    if errors.iter().any(|error| says(error, "recursion")) {
        return ExpressionError::new(format_args!(
            "the expression is nested more than {DEEPEST} deep"
        ));
    }
    let Some(error) = errors.iter().find(|error| error.pos.0 > 0) else {
        return ExpressionError::new("not a valid expression");
    };
    let line = source.lines().nth(error.pos.0 as usize - 1).unwrap_or_default();
    let rest =
        String::from_iter(line.chars().skip((error.pos.1 as usize).saturating_sub(1)).take(20));
    let word = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_lowercase();
    let hint = match word.as_str() {
        "and" | "or" | "not" => "use `&&`, `||` and `!`",
        _ if !error.msg.starts_with("Syntax error") => &error.msg,
        _ if rest.starts_with('=') => "compare with `==`",
        _ if rest.starts_with(['&', '|']) => "use `&&` and `||`",
        _ if rest.starts_with(['"', '\'']) && error.msg.contains("token recognition") => {
            "the string is not closed, or has an unknown escape; write a regex as r\"\\d+\""
        }
        _ if rest.is_empty() => return ExpressionError::new("the expression ends too soon"),
        _ => "a field whose name is not a plain word is read as record[\"its name\"]",
    };
    ExpressionError::new(format_args!("not valid at `{rest}`: {hint}"))
}
