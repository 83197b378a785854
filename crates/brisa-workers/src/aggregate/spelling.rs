//! One aggregate, as a config spells it.

use std::fmt;

use brisa_expression::Expression;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Function {
    Count,
    CountIf,
    Sum,
    Min,
    Max,
    Avg,
    First,
    Last,
    Stddev,
    Quantile(f64),
}

const FUNCTIONS: [(&str, Function); 10] = [
    ("count", Function::Count),
    ("count_if", Function::CountIf),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("avg", Function::Avg),
    ("first", Function::First),
    ("last", Function::Last),
    ("stddev", Function::Stddev),
    ("quantile", Function::Quantile(0.5)),
];

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Aggregate {
    pub(super) function: Function,
    /// `None` in `count()`.
    pub(super) operand: Option<Expression>,
}

impl Aggregate {
    /// The fields that it reads.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.operand.iter().flat_map(Expression::fields)
    }
}

/// One spelling for each aggregate, which reads back.
impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = self.operand.as_ref().map(Expression::to_string).unwrap_or_default();
        match (self.function, FUNCTIONS.iter().find(|(_, function)| *function == self.function)) {
            (Function::Quantile(share), _) => write!(f, "quantile({operand}, {share})"),
            (_, named) => write!(f, "{}({operand})", named.expect("each function is listed").0),
        }
    }
}

impl TryFrom<String> for Aggregate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const ONE_CALL: &str = "a field is one aggregate, such as \"sum(bytes)\"; a `map` after the window can compute with its fields";
        let call = text.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (name, mut operand) = call.ok_or_else(|| format!("in `{text:.80}`: {ONE_CALL}"))?;
        let known = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (_, mut function) = *known.ok_or_else(|| {
            if let Some((_, spelled)) = [("median", "quantile(x, 0.5)"), ("mean", "avg(x)")].iter().find(|(known, _)| *known == name) {
                return format!("there is no `{name}`; write \"{spelled}\"");
            }
            let names = FUNCTIONS.map(|(name, _)| name).join("`, `");
            format!("`{name:.80}` is no aggregate; there are `{names}`, and a `map` after the window can compute with them")
        })?;
        if let Function::Quantile(share) = &mut function {
            let parts = operand.rsplit_once(',').and_then(|(operand, share)| {
                Some((
                    operand,
                    share.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share))?,
                ))
            });
            (operand, *share) = parts
                .ok_or("`quantile` takes a share from 0 to 1, as in \"quantile(ms, 0.99)\"")?;
        }
        let operand: Option<Expression> = match operand.trim() {
            "" | "*" if function == Function::Count => None,
            operand if operand.to_ascii_lowercase().starts_with("distinct ") => {
                return Err("there is no `distinct`; a window whose key has that field too, and then a second that counts its rows, gives it".to_owned());
            }
            "" => return Err(format!("`{name}` takes a field or an expression")),
            operand
                if operand.find(')') < operand.find('(')
                    && operand.contains(')')
                    && operand.parse::<Expression>().is_err() =>
            {
                return Err(format!("in `{text:.80}`: {ONE_CALL}"));
            }
            operand => Some(operand.parse().map_err(|error| format!("in `{text:.80}`: {error}"))?),
        };
        if function == Function::CountIf
            && !operand.as_ref().is_some_and(Expression::may_be_condition)
        {
            return Err("`count_if` takes a condition, such as \"count_if(delay > 15)\"".to_owned());
        }
        Ok(Self { function, operand })
    }
}
