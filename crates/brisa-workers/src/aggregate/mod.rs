//! A window's `fields`: from a record to its [`Summary`], and from merged summaries to values.

mod accumulator;
mod sketch;
mod spelling;

use std::collections::BTreeMap;

pub(crate) use accumulator::Summary;
use accumulator::{Accumulator, Large, Narrow, Timed, Wide};
use brisa_expression::Expression;
use brisa_record::{Number, OwnedValue, Record};
use brisa_runtime::{Error, Origin, Result, Time};
use brisa_state::Strength;
use indexmap::IndexMap;
use sketch::Sketch;
pub(crate) use spelling::Aggregate;
use spelling::Function;
use twofloat::TwoFloat;

/// No count of floats below this, or of their squares below its root, can overflow a sum.
const LARGEST_SUMMAND: f64 = 1e288;

/// What one accumulator keeps. Aggregates that need the same share it.
#[derive(Clone, Copy, PartialEq)]
enum Fold {
    CountIf,
    Count,
    First,
    Last,
    CountNumbers,
    Sum,
    Min,
    Max,
    Spread,
    Quantiles,
}

/// An expression, which is evaluated once for all the folds that read it in one way.
struct Operand {
    expression: Expression,
    reading: Reading,
    /// Each with its column.
    folds: Vec<(usize, Fold)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Condition,
    Value,
    Number,
}

/// How a field follows from the columns.
enum Outcome {
    Column(usize),
    Average { sum: usize, count: usize },
    Quantile(usize, f64),
}

pub(crate) struct Aggregates {
    operands: Vec<Operand>,
    outcomes: Vec<Outcome>,
    markers: BTreeMap<String, Strength>,
    /// That of the record in hand.
    sample: Summary,
}

impl Aggregates {
    pub fn new(fields: IndexMap<String, Aggregate>, markers: BTreeMap<String, Strength>) -> Self {
        let (mut operands, mut columns) = (Vec::<Operand>::new(), Vec::new());
        let outcomes = fields.into_values().map(|Aggregate { function, operand }| {
            let Some(expression) = operand else {
                columns.push(Accumulator::Count(1));
                return Outcome::Column(columns.len() - 1);
            };
            let reading = match function {
                Function::CountIf => Reading::Condition,
                Function::Count | Function::First | Function::Last => Reading::Value,
                _ => Reading::Number,
            };
            let text = expression.to_string();
            let is_same =
                |known: &Operand| known.reading == reading && known.expression.to_string() == text;
            let index = operands.iter().position(is_same).unwrap_or_else(|| {
                operands.push(Operand { expression, reading, folds: Vec::new() });
                operands.len() - 1
            });
            let folds = &mut operands[index].folds;
            let mut column = |fold| match folds.iter().find(|(_, known)| *known == fold) {
                Some(&(column, _)) => column,
                None => {
                    folds.push((columns.len(), fold));
                    columns.push(Accumulator::Empty);
                    columns.len() - 1
                }
            };
            Outcome::Column(column(match function {
                Function::Avg => {
                    return Outcome::Average {
                        sum: column(Fold::Sum),
                        count: column(Fold::CountNumbers),
                    };
                }
                Function::Quantile(share) => {
                    return Outcome::Quantile(column(Fold::Quantiles), share);
                }
                Function::Count => Fold::Count,
                Function::CountIf => Fold::CountIf,
                Function::Sum => Fold::Sum,
                Function::Min => Fold::Min,
                Function::Max => Fold::Max,
                Function::First => Fold::First,
                Function::Last => Fold::Last,
                Function::Stddev => Fold::Spread,
            }))
        });
        Self { outcomes: outcomes.collect(), operands, markers, sample: Summary(columns.into()) }
    }

    /// The summary of this one record.
    #[inline(always)]
    pub fn sample(&mut self, record: &Record, time: Time, origin: Origin) -> Result<&Summary> {
        let columns = &mut self.sample.0;
        for operand in &self.operands {
            if operand.reading == Reading::Number
                && let Some(number) = operand.expression.plain_number(record)
            {
                operand.fill_with_number(columns, number)?;
            } else {
                operand.fill(columns, record, (time, origin), &self.markers)?;
            }
        }
        Ok(&self.sample)
    }

    /// The value of each field.
    #[inline]
    pub fn results(&self, Summary(columns): &Summary) -> impl Iterator<Item = OwnedValue> {
        self.outcomes.iter().map(|outcome| match *outcome {
            Outcome::Column(column) => columns[column].result(),
            Outcome::Average { sum, count } => columns[sum].average(&columns[count]),
            Outcome::Quantile(column, share) => columns[column].quantile(share),
        })
    }
}

impl Operand {
    #[inline(always)]
    fn fill_with_number(&self, columns: &mut [Accumulator], number: Number) -> Result {
        for &(column, fold) in &self.folds {
            let column = &mut columns[column];
            match (fold, number) {
                (Fold::Sum, Number::Integer(integer)) => {
                    *column = Accumulator::IntegerSum(Wide(integer))
                }
                (Fold::Sum, Number::Float(float)) if float.abs() < LARGEST_SUMMAND => {
                    *column = Accumulator::FloatSum(float.into())
                }
                (Fold::Min, _) => *column = Accumulator::Min(number.into()),
                (Fold::Max, _) => *column = Accumulator::Max(number.into()),
                (Fold::CountNumbers, _) => *column = Accumulator::Count(1),
                _ => *column = self.boxed(fold, number.into())?,
            }
        }
        Ok(())
    }

    /// Out of line, or its conversions are made ahead for every number.
    #[inline(never)]
    fn boxed(&self, fold: Fold, number: Narrow) -> Result<Accumulator> {
        let (number, float) = (number.number(), number.number().to_f64());
        match fold {
            Fold::Quantiles => Ok(Large::Quantiles(Sketch::of(float)).into()),
            Fold::Spread if float * float < LARGEST_SUMMAND => {
                let mean = number.to_integer().map_or(TwoFloat::from(float), TwoFloat::from);
                Ok(Large::Spread { count: 1, mean, squares: 0.0.into() }.into())
            }
            _ => Err(Error::reject(format_args!(
                "`{}` is {float:e}, and adding up such values would overflow",
                self.expression
            ))),
        }
    }

    #[inline(never)]
    fn fill(
        &self,
        columns: &mut [Accumulator],
        record: &Record,
        at: (Time, Origin),
        markers: &BTreeMap<String, Strength>,
    ) -> Result {
        let (expression, time) = (&self.expression, at.0.as_nanos());
        let mut fill = |make: &dyn Fn(Fold) -> Accumulator| {
            self.folds.iter().for_each(|&(column, fold)| columns[column] = make(fold));
            Ok(())
        };
        if !markers.is_empty() && self.reading != Reading::Condition {
            let value = expression.value(record, time)?;
            let word = value.borrow().as_str();
            if let Some(&strength) = word.and_then(|word| markers.get(word.trim_ascii())) {
                return fill(&|fold| fold.of_marker(strength, Timed { at, value: value.clone() }));
            }
        }
        match self.reading {
            Reading::Number => match expression.number(record, time)? {
                Some(number) => self.fill_with_number(columns, number),
                None => fill(&|_| Accumulator::Empty),
            },
            Reading::Condition => {
                let holds = expression.test(record, time)?;
                fill(&|_| Accumulator::Count(holds.into()))
            }
            Reading::Value => {
                let value = expression.value(record, time)?;
                fill(&|fold| fold.of_value(at, &value))
            }
        }
    }
}

impl From<Large> for Accumulator {
    fn from(large: Large) -> Self {
        Self::Large(Box::new(large))
    }
}

impl Fold {
    fn of_value(self, at: (Time, Origin), value: &OwnedValue) -> Accumulator {
        let timed = || Timed { at, value: value.clone() };
        match (self, value.borrow().is_null()) {
            (Self::First | Self::Last, true) => Accumulator::Empty,
            (Self::First, _) => Large::First(timed()).into(),
            (Self::Last, _) => Large::Last(timed()).into(),
            (_, is_missing) => Accumulator::Count((!is_missing).into()),
        }
    }

    fn of_marker(self, strength: Strength, word: Timed) -> Accumulator {
        match self {
            Self::Count => Accumulator::Count(1),
            Self::CountNumbers => Accumulator::Empty,
            _ => Large::Marker(strength, word).into(),
        }
    }
}
