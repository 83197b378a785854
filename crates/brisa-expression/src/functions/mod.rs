//! The functions. Each can be written `f(x, y)` or `x.f(y)`.

mod convert;
mod math;
mod text;
mod time;

use std::sync::Arc;

use brisa_record::Number;
use jiff::tz::TimeZone;
use regex::Regex;

use crate::datum::Datum;
use crate::expression::{ExpressionError, Result};

/// What an argument is turned into before the call. If it is missing, the call is not made.
#[derive(Clone, Copy)]
enum Parameter {
    Present,
    Text,
    Number,
    Time,
    Regex,
    Zone,
    /// Anything, even missing, and as many more as are given.
    Several,
}

type Body = for<'a> fn(&[Datum<'a>]) -> Result<Datum<'a>>;

pub(crate) struct Function {
    name: &'static str,
    parameters: &'static [Parameter],
    optional: usize,
    /// Whether it gives a boolean, and so false for a missing value, where others give null.
    is_test: bool,
    body: Body,
}

const fn function(name: &'static str, parameters: &'static [Parameter], body: Body) -> Function {
    Function { name, parameters, optional: 0, is_test: false, body }
}

fn all() -> impl Iterator<Item = &'static Function> {
    [convert::FUNCTIONS, math::FUNCTIONS, text::FUNCTIONS, time::FUNCTIONS].into_iter().flatten()
}

impl Function {
    const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    const fn test(self) -> Self {
        Self { is_test: true, ..self }
    }

    pub fn find(name: &str, arguments: usize) -> Result<&'static Self> {
        let function = all().find(|function| function.name == name).ok_or_else(|| unknown(name))?;
        let (most, least) =
            (function.parameters.len(), function.parameters.len() - function.optional);
        let takes = match function.parameters {
            [Parameter::Several] if arguments > 0 => return Ok(function),
            _ if (least..=most).contains(&arguments) => return Ok(function),
            [Parameter::Several] => "1 or more".to_owned(),
            _ if least == most => most.to_string(),
            _ => format!("{least} to {most}"),
        };
        Err(ExpressionError::new(format_args!(
            "`{name}` is given {arguments} values and takes {takes}, counting one before a dot"
        )))
    }

    pub fn may_give_boolean(&self) -> bool {
        self.is_test || matches!(self.name, "bool" | "coalesce")
    }

    /// Turns an argument into what the function takes. Gives false if it is missing.
    pub fn prepare(&self, position: usize, argument: &mut Datum) -> Result<bool> {
        let prepared =
            match (self.parameters.get(position).unwrap_or(&Parameter::Several), &*argument) {
                (Parameter::Several, _) => return Ok(true),
                _ if argument.is_missing() => None,
                (Parameter::Present, _)
                | (Parameter::Regex, Datum::Regex(_))
                | (Parameter::Zone, Datum::Zone(_)) => return Ok(true),
                (Parameter::Text, _) => return argument.text().map(|_| true),
                (Parameter::Number, _) => argument.number()?.map(Datum::Number),
                (Parameter::Time, _) => argument.time()?.map(Datum::Time),
                (Parameter::Regex, _) => Some(Datum::Regex(Arc::new(compile(&argument.text()?)?))),
                (Parameter::Zone, _) => Some(Datum::Zone(
                    brisa_record::time::zone(&argument.text()?).map_err(ExpressionError::new)?,
                )),
            };
        Ok(prepared.map(|prepared| *argument = prepared).is_some())
    }

    pub fn call<'a>(&self, arguments: &mut [Datum<'a>]) -> Result<Datum<'a>> {
        for (position, argument) in arguments.iter_mut().enumerate() {
            if !self.prepare(position, argument)? {
                return Ok(if self.is_test { Datum::Boolean(false) } else { Datum::NULL });
            }
        }
        (self.body)(arguments)
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit("error: ").next().unwrap_or_default();
        ExpressionError::new(format_args!("{pattern:?} is not a valid regex: {cause}"))
    })
}

fn unknown(name: &str) -> ExpressionError {
    let names = all().map(|function| function.name).chain([
        "has",
        "exists",
        "all",
        "filter",
        "map",
        "eventTime",
    ]);
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = names
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|other| likeness(other) > 0.8);
    let hint = nearest.map(|other| format!("; did you mean `{other}`?")).unwrap_or_default();
    ExpressionError::new(format_args!("unknown function `{name}`{hint}"))
}

/// Readers of arguments that have been prepared.
impl Datum<'_> {
    fn prepared_number(&self) -> Number {
        let Self::Number(number) = self else { unreachable!("the parameter is a number") };
        *number
    }

    fn prepared_regex(&self) -> &Regex {
        let Self::Regex(regex) = self else { unreachable!("the parameter is a regex") };
        regex
    }

    fn prepared_zone(argument: Option<&Self>) -> TimeZone {
        if let Some(Self::Zone(zone)) = argument { zone.clone() } else { TimeZone::UTC }
    }

    fn whole<N: TryFrom<i128>>(&self, needed: &str) -> Result<N> {
        let integer =
            self.prepared_number().to_integer().and_then(|integer| integer.try_into().ok());
        integer.ok_or_else(|| self.is_not(needed))
    }
}
