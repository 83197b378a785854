//! From CEL's tree to Brisa's. Whatever is constant is worked out here, so its faults show at the check.

use brisa_record::{Field, Record};
use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use crate::arithmetic::Operator;
use crate::compare::Comparison;
use crate::datum::Datum;
use crate::expression::{ExpressionError, Result};
use crate::functions::Function;
use crate::node::{Loop, Node, Scope};

const RECORD: &str = "record";

/// The tree, and the fields that it needs.
pub(crate) fn lower(tree: &IdedExpr) -> Result<(Node, Vec<String>)> {
    let mut lowering = Lowering::default();
    let root = lowering.node(tree)?;
    let Lowering { mut fields, tested, .. } = lowering;
    let is_within = |field: &str, tested: &String| {
        field.strip_prefix(tested).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    fields.retain(|field| !tested.iter().any(|tested| is_within(field, tested)));
    fields.sort();
    fields.dedup();
    Ok((root, fields))
}

#[derive(Default)]
struct Lowering {
    fields: Vec<String>,
    /// Those that `has` is asked about, which may be absent.
    tested: Vec<String>,
    /// Of the loops around the node in hand, the innermost last.
    variables: Vec<String>,
}

impl Lowering {
    fn node(&mut self, tree: &IdedExpr) -> Result<Node> {
        if let Some(name) = self.field_name(tree) {
            let field = Field::new(&name);
            self.fields.push(name);
            return Ok(Node::Field(field));
        }
        fold(match &tree.expr {
            Expr::Literal(literal) => Node::Constant(constant(literal)?),
            Expr::Ident(name) => {
                match self.variables.iter().rev().position(|variable| variable == name) {
                    Some(outward) => Node::Variable(outward),
                    None => Node::WholeRecord,
                }
            }
            Expr::Select(select) => Node::Index(
                [self.node(&select.operand)?, Node::Constant(Datum::Text(select.field.clone()))]
                    .into(),
            ),
            Expr::List(list) => Node::List(self.nodes(&list.elements)?.into()),
            Expr::Map(map) => {
                let members = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(member) => {
                        Ok([self.node(&member.key)?, self.node(&member.value)?])
                    }
                    EntryExpr::StructField(_) => Err(unsupported("messages")),
                });
                Node::Object(members.collect::<Result<_>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            _ => return Err(unsupported("messages")),
        })
    }

    fn nodes<'t>(&mut self, trees: impl IntoIterator<Item = &'t IdedExpr>) -> Result<Vec<Node>> {
        trees.into_iter().map(|tree| self.node(tree)).collect()
    }

    fn is_record(&self, tree: &IdedExpr) -> bool {
        matches!(&tree.expr, Expr::Ident(name) if name == RECORD && !self.variables.contains(name))
    }

    /// The name or dotted path that the tree spells, if it reads a field.
    fn field_name(&self, tree: &IdedExpr) -> Option<String> {
        match &tree.expr {
            Expr::Ident(name) => {
                (name != RECORD && !self.variables.contains(name)).then(|| name.clone())
            }
            Expr::Select(select) if self.is_record(&select.operand) => Some(select.field.clone()),
            Expr::Select(select) => {
                let outer = self.field_name(&select.operand)?;
                // A quoted name may hold dots of its own, which a path would part it at.
                let is_plain =
                    !matches!(select.operand.expr, Expr::Call(_)) || !outer.contains('.');
                is_plain.then(|| format!("{outer}.{}", select.field))
            }
            Expr::Call(CallExpr { func_name, args, .. })
                if func_name == operators::INDEX && self.is_record(&args[0]) =>
            {
                match &args[1].expr {
                    Expr::Literal(LiteralValue::String(name)) => Some(name.inner().to_owned()),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn call(&mut self, CallExpr { func_name, target, args }: &CallExpr) -> Result<Node> {
        // CEL's extensions spell `abs(x)` as `math.abs(x)`.
        let is_namespace =
            |tree: &&IdedExpr| matches!(&tree.expr, Expr::Ident(name) if name == "math");
        let target = target.as_deref().filter(|target| !is_namespace(target) || args.is_empty());
        let arguments = Vec::from_iter(target.into_iter().chain(args));
        let compare = |comparison| move |sides| Node::Compare(comparison, sides);
        let arithmetic = |operator| move |sides| Node::Arithmetic(operator, sides);
        let binary: &dyn Fn(Box<[Node; 2]>) -> Node = match (func_name.as_str(), &arguments[..]) {
            (operators::EQUALS, _) => &compare(Comparison::Equal),
            (operators::NOT_EQUALS, _) => &compare(Comparison::NotEqual),
            (operators::LESS, _) => &compare(Comparison::Less),
            (operators::LESS_EQUALS, _) => &compare(Comparison::AtMost),
            (operators::GREATER, _) => &compare(Comparison::Greater),
            (operators::GREATER_EQUALS, _) => &compare(Comparison::AtLeast),
            (operators::ADD, _) => &arithmetic(Operator::Add),
            (operators::SUBSTRACT, _) => &arithmetic(Operator::Subtract),
            (operators::MULTIPLY, _) => &arithmetic(Operator::Multiply),
            (operators::DIVIDE, _) => &arithmetic(Operator::Divide),
            (operators::MODULO, _) => &arithmetic(Operator::Remainder),
            (operators::IN, _) => &|sides| membership(*sides),
            (operators::INDEX, [record, name]) if self.is_record(record) => {
                return Ok(Node::FieldNamed(self.node(name)?.into()));
            }
            (operators::INDEX, _) => &Node::Index,
            (name, arguments) => return self.other_call(name, arguments),
        };
        Ok(binary([self.node(arguments[0])?, self.node(arguments[1])?].into()))
    }

    fn other_call(&mut self, name: &str, arguments: &[&IdedExpr]) -> Result<Node> {
        Ok(match (name, arguments) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [a, b]) => Node::Logic(
                name == operators::LOGICAL_OR,
                [self.condition(a)?, self.condition(b)?].into(),
            ),
            (operators::LOGICAL_NOT, [operand]) => Node::Not(self.condition(operand)?.into()),
            (operators::CONDITIONAL, [condition, yes, no]) => {
                Node::Choice([self.condition(condition)?, self.node(yes)?, self.node(no)?].into())
            }
            (operators::NEGATE, [operand]) => Node::Arithmetic(
                Operator::Multiply,
                [self.node(operand)?, Node::Constant(Datum::integer(-1)?)].into(),
            ),
            ("has", [field]) => {
                let known = self.fields.len();
                let field = self.node(field)?;
                self.tested.extend_from_slice(&self.fields[known..]);
                match field {
                    Node::Field(_) | Node::FieldNamed(_) | Node::Index(_) | Node::Variable(_) => {
                        Node::Has(field.into())
                    }
                    _ => {
                        return Err(ExpressionError::new(
                            "`has` takes a field, as in has(price) or has(record[\"Unit price\"])",
                        ));
                    }
                }
            }
            ("eventTime", []) => Node::EventTime,
            ("exists", _) => self.each(Loop::Exists, name, arguments)?,
            ("all", _) => self.each(Loop::All, name, arguments)?,
            ("filter", _) => self.each(Loop::Filter, name, arguments)?,
            ("map", _) => self.each(Loop::Map, name, arguments)?,
            _ => {
                let function = Function::find(name, arguments.len())?;
                let mut nodes = self.nodes(arguments.iter().copied())?;
                for (position, node) in nodes.iter_mut().enumerate() {
                    if let Node::Constant(constant) = node {
                        function.prepare(position, constant)?;
                    }
                }
                Node::Call(function, nodes.into())
            }
        })
    }

    fn condition(&mut self, tree: &IdedExpr) -> Result<Node> {
        let node = Some(self.node(tree)?).filter(Node::may_be_condition);
        node.ok_or_else(|| {
            ExpressionError::new("`&&`, `||`, `!` and `?` need a condition, such as a comparison")
        })
    }

    fn each(&mut self, kind: Loop, name: &str, arguments: &[&IdedExpr]) -> Result<Node> {
        let [list, IdedExpr { expr: Expr::Ident(variable), .. }, body] = arguments else {
            return Err(ExpressionError::new(format_args!(
                "`{name}` is written LIST.{name}(x, EXPRESSION)"
            )));
        };
        let list = self.node(list)?;
        self.variables.push(variable.clone());
        let body = self.node(body)?;
        self.variables.pop();
        Ok(Node::Loop(kind, [list, body].into()))
    }
}

fn membership(sides: [Node; 2]) -> Node {
    match sides {
        [item, Node::Constant(Datum::List(list))]
            if list.iter().all(|element| matches!(element, Datum::Text(_))) =>
        {
            Node::InTexts(
                item.into(),
                list.iter().filter_map(|element| Some(element.as_text()?.into())).collect(),
            )
        }
        sides => Node::In(sides.into()),
    }
}

fn constant(literal: &LiteralValue) -> Result<Datum<'static>> {
    match literal {
        LiteralValue::Null => Ok(Datum::NULL),
        LiteralValue::Boolean(flag) => Ok(Datum::Boolean(**flag)),
        LiteralValue::Int(integer) => Datum::integer(**integer),
        LiteralValue::UInt(integer) => Datum::integer(**integer),
        LiteralValue::Double(float) => Datum::float(**float),
        LiteralValue::String(text) => Ok(Datum::Text(text.inner().to_owned())),
        LiteralValue::Bytes(_) => Err(unsupported("bytes")),
    }
}

/// Replaces a node whose parts are all constant with its value.
fn fold(node: Node) -> Result<Node> {
    let parts: &[Node] = match &node {
        Node::Arithmetic(_, parts) | Node::Compare(_, parts) => &**parts,
        Node::Call(_, parts) | Node::List(parts) => parts,
        Node::Object(members) => members.as_flattened(),
        _ => return Ok(node),
    };
    if !parts.iter().all(|part| matches!(part, Node::Constant(_))) {
        return Ok(node);
    }
    let value = node.evaluate(&Scope::new(&Record::new(), 0))?.to_constant();
    Ok(value.map_or(node, Node::Constant))
}

fn unsupported(what: &str) -> ExpressionError {
    ExpressionError::new(format_args!("CEL's {what} are not supported"))
}
