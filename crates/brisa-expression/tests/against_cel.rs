//! Random expressions, kept to where Brisa's language is CEL's, give what the `cel` crate gives.

use std::sync::Arc;

use brisa_expression::Expression;
use cel::{Context, Env};
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
enum Type {
    Integer,
    Float,
    Text,
    Boolean,
    List,
}

impl Type {
    /// The leaves, and then the forms. In those, a capital stands for an expression of that type.
    fn grammar(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Integer => (
                &["i", "j", "0", "1", "7", "-3", "1000"],
                &[
                    "(I + I)",
                    "(I - I)",
                    "(I * I)",
                    "(I % I)",
                    "-(I)",
                    "size(L)",
                    "int(F)",
                    "(B ? I : I)",
                    "I + I * I",
                ],
            ),
            Self::Float => (
                &["x", "0.5", "-2.25", "1e3"],
                &["(F + F)", "(F - F)", "(F * F)", "(F / 4.0)", "double(I)", "(B ? F : F)"],
            ),
            Self::Text => (
                &["s", "t", "''", "'ab'", "'é\\n'"],
                &["(T + T)", "string(I)", "(B ? T : T)", "{'k': T}.k"],
            ),
            Self::Boolean => (
                &["b", "true", "false"],
                &[
                    "(I < I)",
                    "(I >= I)",
                    "(I == I)",
                    "(F <= F)",
                    "(F > F)",
                    "(T != T)",
                    "(T < T)",
                    "(L == L)",
                    "(B && B)",
                    "(B || B)",
                    "(B || B && B)",
                    "!(B)",
                    "(I in L)",
                    "(T in ['ab', ''])",
                    "T.contains(T)",
                    "T.startsWith(T)",
                    "T.endsWith(T)",
                    "T.matches('^a.*b$')",
                    "L.exists(e, e > I)",
                    "L.all(e, e != I)",
                ],
            ),
            Self::List => {
                (&["l", "[1, 7]"], &["[I, I]", "(L + L)", "L.filter(e, e < I)", "L.map(e, e * I)"])
            }
        }
    }

    fn random(self, rng: &mut Rng, depth: u32) -> String {
        let (leaves, forms) = self.grammar();
        let form = rng.choice(if depth == 0 { leaves } else { forms }).unwrap();
        let mut text = String::new();
        for (at, character) in form.char_indices() {
            let inner = match character {
                _ if form[at + character.len_utf8()..].starts_with(char::is_alphabetic) => None,
                'I' => Some(Self::Integer),
                'F' => Some(Self::Float),
                'T' => Some(Self::Text),
                'B' => Some(Self::Boolean),
                'L' => Some(Self::List),
                _ => None,
            };
            match inner.map(|inner| (inner, rng.u32(..depth))) {
                Some((inner, depth)) => text += &inner.random(rng, depth),
                None => text.push(character),
            }
        }
        text
    }
}

fn to_json(value: &cel::Value) -> Value {
    match value {
        cel::Value::Int(integer) => json!(integer),
        cel::Value::Float(float) => json!(float),
        cel::Value::String(text) => json!(**text),
        cel::Value::Bool(flag) => json!(flag),
        cel::Value::List(list) => list.iter().map(to_json).collect(),
        other => panic!("the grammar makes no {other:?}"),
    }
}

#[test]
fn random_expressions_agree() {
    let env = Arc::new(Env::stdlib());
    let (mut values, mut errors) = (0, 0);
    for seed in 0..1200 {
        let rng = &mut Rng::with_seed(seed);
        let kinds =
            [Type::Integer, Type::Float, Type::Text, Type::Boolean, Type::Boolean, Type::List];
        let source = rng.choice(kinds).unwrap().random(rng, 4);
        let fields = json!({
            "i": rng.i64(-9..0), "j": rng.i64(-9..0), "x": f64::from(rng.i16(..)) / 8.0, "b": rng.bool(),
            "s": rng.choice(["a", "ab", "b\"é"]), "t": rng.choice(["", "b"]), "l": [rng.i64(-9..0), -1],
        });
        let mut context = Context::with_env(env.clone());
        for (name, value) in fields.as_object().unwrap() {
            context.add_variable(name, value).unwrap();
        }
        let theirs = env.compile(&source).unwrap().execute(&context).map(|value| to_json(&value));
        // A fault in a constant part is refused beforehand, even where CEL would never reach it.
        let expression = match source.parse::<Expression>() {
            Ok(expression) => expression,
            Err(error) if error.to_string() == "division by zero" => continue,
            Err(error) => panic!("{source}: {error}"),
        };
        let ours = expression.value(&fields.to_string().parse().unwrap(), 0).map(|value| {
            let mut json = Vec::new();
            value.borrow().write_json(&mut json);
            serde_json::from_slice::<Value>(&json).unwrap()
        });
        assert_eq!(ours.as_ref().ok(), theirs.as_ref().ok(), "{source} on {fields}: {theirs:?}");
        *if ours.is_ok() { &mut values } else { &mut errors } += 1;
    }
    assert!(values > 1000 && errors > 0, "{values} values and {errors} errors");
}
