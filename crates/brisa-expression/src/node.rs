//! The resolved tree, and its evaluation.

use ahash::AHashSet;
use brisa_record::{Field, Record};
use smallvec::SmallVec;

use crate::arithmetic::Operator;
use crate::compare::{Comparison, equal};
use crate::datum::{Class, Datum};
use crate::expression::Result;
use crate::functions::Function;

pub(crate) enum Node {
    Constant(Datum<'static>),
    Field(Field),
    /// `record[name]`, where the name is computed.
    FieldNamed(Box<Node>),
    WholeRecord,
    EventTime,
    /// The variable of the loop that is this many further out.
    Variable(usize),
    Index(Box<[Node; 2]>),
    List(Box<[Node]>),
    Object(Box<[[Node; 2]]>),
    Has(Box<Node>),
    Not(Box<Node>),
    /// `||` if the value that decides is true, and `&&` if it is false.
    Logic(bool, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
    Compare(Comparison, Box<[Node; 2]>),
    In(Box<[Node; 2]>),
    /// `in` a constant list of strings.
    InTexts(Box<Node>, AHashSet<String>),
    Arithmetic(Operator, Box<[Node; 2]>),
    Call(&'static Function, Box<[Node]>),
    /// A list, and what is worked out for each element.
    Loop(Loop, Box<[Node; 2]>),
}

#[derive(Clone, Copy)]
pub(crate) enum Loop {
    Exists,
    All,
    Filter,
    Map,
}

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a, 's> {
    record: &'a Record,
    time: i64,
    /// The innermost loop's variable, and the scope around that loop.
    variable: Option<(&'s Datum<'a>, &'s Scope<'a, 's>)>,
}

impl<'a> Scope<'a, '_> {
    #[inline]
    pub fn new(record: &'a Record, time: i64) -> Self {
        Self { record, time, variable: None }
    }
}

impl Node {
    pub fn may_be_condition(&self) -> bool {
        match self {
            Self::Constant(constant) => constant.condition().is_ok(),
            Self::Choice(parts) => parts[1..].iter().all(Self::may_be_condition),
            Self::Call(function, _) => function.may_give_boolean(),
            Self::WholeRecord | Self::EventTime | Self::List(_) | Self::Object(_) => false,
            Self::Arithmetic(..) | Self::Loop(Loop::Filter | Loop::Map, _) => false,
            _ => true,
        }
    }

    /// The leaves need no call.
    #[inline(always)]
    pub fn evaluate<'a>(&'a self, scope: &Scope<'a, '_>) -> Result<Datum<'a>> {
        match self {
            Self::Field(field) => Ok(field.get(scope.record).map_or(Datum::NULL, Datum::Read)),
            Self::Constant(constant) => Ok(constant.lend()),
            _ => self.compute(scope),
        }
    }

    #[inline(always)]
    pub fn test<'a>(&'a self, scope: &Scope<'a, '_>) -> Result<bool> {
        match self {
            Self::Compare(comparison, sides) => {
                match compare_plainly(*comparison, sides, scope.record) {
                    Some(holds) => Ok(holds),
                    None => self.test_otherwise(scope),
                }
            }
            Self::Logic(decisive, sides) => test_each(*decisive, &**sides, scope),
            _ => self.test_otherwise(scope),
        }
    }

    #[inline(never)]
    fn test_otherwise<'a>(&'a self, scope: &Scope<'a, '_>) -> Result<bool> {
        match self {
            Self::Compare(comparison, sides) => {
                comparison.holds(&sides[0].evaluate(scope)?, &sides[1].evaluate(scope)?)
            }
            Self::Not(operand) => Ok(!operand.test(scope)?),
            Self::Has(field) => Ok(!field.evaluate(scope)?.is_missing()),
            Self::In(sides) => contains(&sides[1].evaluate(scope)?, &sides[0].evaluate(scope)?),
            Self::InTexts(operand, texts) => {
                Ok(operand.evaluate(scope)?.as_text().is_some_and(|text| texts.contains(&*text)))
            }
            _ => self.evaluate(scope)?.condition(),
        }
    }

    fn compute<'a>(&'a self, scope: &Scope<'a, '_>) -> Result<Datum<'a>> {
        Ok(match self {
            Self::Field(_) | Self::Constant(_) => return self.evaluate(scope),
            Self::Compare(..)
            | Self::Logic(..)
            | Self::Not(_)
            | Self::Has(_)
            | Self::In(_)
            | Self::InTexts(..) => Datum::Boolean(self.test(scope)?),
            Self::Arithmetic(operator, sides) => {
                return operator.apply(&sides[0].evaluate(scope)?, &sides[1].evaluate(scope)?);
            }
            Self::Choice(parts) => {
                return parts[if parts[0].test(scope)? { 1 } else { 2 }].compute(scope);
            }
            Self::Call(function, arguments) => {
                let mut values = SmallVec::<[Datum; 3]>::new();
                for argument in arguments {
                    values.push(argument.evaluate(scope)?);
                }
                return function.call(&mut values);
            }
            Self::Loop(kind, parts) => {
                return kind.run(&parts[0].compute(scope)?, &parts[1], scope);
            }
            Self::Index(parts) => {
                return index(&parts[0].compute(scope)?, &parts[1].compute(scope)?);
            }
            Self::FieldNamed(name) => match name.compute(scope)? {
                name if name.is_missing() => Datum::NULL,
                name => scope.record.get(&name.text()?).map_or(Datum::NULL, Datum::Read),
            },
            Self::WholeRecord => Datum::Object(
                scope
                    .record
                    .fields()
                    .map(|(name, value)| (name.into(), Datum::Read(value)))
                    .collect(),
            ),
            Self::EventTime => Datum::Time(scope.time),
            Self::Variable(outward) => {
                let mut variables =
                    std::iter::successors(scope.variable, |(_, outer)| outer.variable);
                variables.nth(*outward).expect("lowering found the variable").0.clone()
            }
            Self::List(elements) => Datum::List(
                elements.iter().map(|element| element.compute(scope)).collect::<Result<_>>()?,
            ),
            Self::Object(members) => {
                let member = |[name, value]: &'a [Self; 2]| {
                    Ok((name.compute(scope)?.text()?.into(), value.compute(scope)?))
                };
                Datum::Object(members.iter().map(member).collect::<Result<_>>()?)
            }
        })
    }
}

/// A field against a constant of its own type, which most conditions are made of, needs no [`Datum`].
#[inline(always)]
fn compare_plainly(comparison: Comparison, sides: &[Node; 2], record: &Record) -> Option<bool> {
    let [Node::Field(field), Node::Constant(constant)] = sides else { return None };
    let value = field.plain(record)?;
    match (constant, comparison) {
        (Datum::Number(number), _) => Some(comparison.accepts(value.plain_number()?.cmp(number))),
        (Datum::Text(text), Comparison::Equal) => value.plainly_is(text),
        (Datum::Text(text), Comparison::NotEqual) => Some(!value.plainly_is(text)?),
        _ => None,
    }
}

fn test_each<'a>(decisive: bool, conditions: &'a [Node], scope: &Scope<'a, '_>) -> Result<bool> {
    decide(decisive, conditions.iter(), |condition| condition.test(scope))
}

/// As in CEL, a side that decides makes an error on the other side moot.
#[inline(always)]
fn decide<T>(
    decisive: bool,
    sides: impl Iterator<Item = T>,
    test: impl Fn(T) -> Result<bool>,
) -> Result<bool> {
    let mut undecided = Ok(!decisive);
    for side in sides {
        match test(side) {
            Ok(outcome) if outcome == decisive => return Ok(decisive),
            Err(error) if undecided.is_ok() => undecided = Err(error),
            _ => {}
        }
    }
    undecided
}

fn contains(container: &Datum, item: &Datum) -> Result<bool> {
    match container.class() {
        _ if container.is_missing() => Ok(false),
        Class::Object => Ok(item.as_text().is_some_and(|name| container.member(&name).is_some())),
        _ => decide(true, container.list()?.iter(), |element| equal(item, element)),
    }
}

/// What is not there is missing.
fn index<'a>(container: &Datum<'a>, key: &Datum) -> Result<Datum<'a>> {
    let found = match container.class() {
        _ if key.is_missing() => None,
        Class::List if key.class() != Class::Text => {
            let position = key.number()?.and_then(|number| number.to_integer());
            let position = position.ok_or_else(|| key.is_not("a position in a list"))?;
            let elements = container.list()?;
            usize::try_from(position).ok().and_then(|position| elements.get(position).cloned())
        }
        Class::Object => container.member(&key.to_owned_value().borrow().to_text()),
        _ if container.is_missing() || key.class() == Class::Text => None,
        _ => return Err(container.is_not("a list")),
    };
    Ok(found.unwrap_or(Datum::NULL))
}

impl Loop {
    fn run<'a>(self, list: &Datum<'a>, body: &'a Node, scope: &Scope<'a, '_>) -> Result<Datum<'a>> {
        let elements = if list.is_missing() { [].into() } else { list.list()? };
        let inner = |element| Scope { variable: Some((element, scope)), ..*scope };
        let test = |element| body.test(&inner(element));
        Ok(match self {
            Self::Exists => Datum::Boolean(decide(true, elements.iter(), test)?),
            Self::All => Datum::Boolean(decide(false, elements.iter(), test)?),
            _ if list.is_missing() => Datum::NULL,
            Self::Filter => {
                let kept =
                    elements.iter().map(|element| Ok(test(element)?.then(|| element.clone())));
                Datum::List(kept.filter_map(Result::transpose).collect::<Result<_>>()?)
            }
            Self::Map => Datum::List(
                elements
                    .iter()
                    .map(|element| body.compute(&inner(element)))
                    .collect::<Result<_>>()?,
            ),
        })
    }
}
