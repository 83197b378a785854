//! Expressions over records, in CEL's syntax. `docs/expressions.md` describes the language.
//!
//! The `cel` crate parses the text. Its tree is lowered to one whose fields, functions and
//! constants are resolved, so that evaluating it looks nothing up by name.

mod arithmetic;
mod compare;
mod datum;
mod expression;
mod functions;
mod lower;
mod node;
mod parse;

pub use expression::{Expression, ExpressionError};
