//! Replays traces of ecirca's operations: our own, and the one that `ECIRCA_TRACE` names.
//!
//! A `case` line opens a ring, and each `op` line has its `ok` or `error`. Indexes start at 1.

use brisa_state::{Cell, Markers, Ring, RingError, Slot, Strength, Update};
use serde_json::{Value, json};

const OWN: &str = r#"
{"case":"sums","type":"sum","width":"small","length":3,"atoms":[["down","strong"],["idle","weak"]]}
{"op":"slice","from":1,"to":3,"ok":["empty","empty","empty"]}
{"op":"update","i":2,"v":"idle","ok":["empty","idle"]}
{"op":"update","i":2,"v":4000,"ok":["idle",4000]}
{"op":"update","i":2,"v":"idle","ok":[4000,4000]}
{"op":"update","i":2,"v":96,"error":"overflow"}
{"op":"update","i":2,"v":95,"ok":[4000,4095]}
{"op":"update","i":2,"v":"empty","ok":[4095,4095]}
{"op":"update","i":2,"v":"down","ok":[4095,"down"]}
{"op":"update","i":2,"v":1,"ok":["down","down"]}
{"op":"update","i":2,"v":4096,"error":"overflow"}
{"op":"set","i":2,"v":"idle","ok":["down","idle"]}
{"op":"set","i":4,"v":"lost","error":"badarg"}
{"op":"set","i":1,"v":"lost","error":"unknown_atom"}
{"op":"get","i":0,"error":"badarg"}
{"op":"push","v":4096,"error":"overflow"}
{"op":"push_list","vs":[1,4096],"error":"overflow"}
{"op":"push","v":7,"ok":null}
{"op":"slice","from":3,"to":1,"ok":["idle","empty",7]}
{"op":"slice","from":1,"to":4,"error":"badarg"}
{"op":"push_list","vs":[1,2,3,4],"ok":null}
{"op":"push_many","n":2,"v":"down","ok":null}
{"op":"slice","from":1,"to":3,"ok":["down","down",4]}
{"case":"averages","type":"avg","width":"large","length":1,"atoms":[["down","strong"]]}
{"op":"update","i":1,"v":1152921504606846975,"ok":["empty",1152921504606846975]}
{"op":"update","i":1,"v":1152921504606846972,"ok":[1152921504606846975,1152921504606846974]}
{"op":"push","v":10,"ok":null}
{"op":"update","i":1,"v":1,"ok":[10,6]}
{"op":"update","i":1,"v":1,"ok":[6,4]}
{"op":"update","i":1,"v":"down","ok":[4,"down"]}
{"op":"set","i":1,"v":2,"ok":["down",2]}
{"op":"update","i":1,"v":4,"ok":[2,3]}
"#;

/// What an operation gives, or the name of its error.
type Outcome<T> = Result<T, &'static str>;

fn name_of(error: RingError) -> &'static str {
    match error {
        RingError::Index { .. } => "badarg",
        RingError::Overflow => "overflow",
        RingError::UnknownMarker => "unknown_atom",
        other => panic!("{other}"),
    }
}

fn apply<C: Cell + TryFrom<u64> + Into<u64>>(ring: &mut Ring<C>, op: &Value) -> Outcome<Value> {
    let markers = ring.markers().clone();
    let index = |name: &str| op[name].as_u64().and_then(|i| i.checked_sub(1)).map(|i| i as usize);
    let index = |name| index(name).ok_or("badarg");
    let read = |value: &Value| match value.as_str() {
        Some("empty") => Ok(Slot::Empty),
        Some(name) => markers.named(name).map(Slot::Marker).map_err(name_of),
        None => C::try_from(value.as_u64().ok_or("badarg")?).map(Slot::Number).or(Err("overflow")),
    };
    let show = |slot: Slot<C>| match slot {
        Slot::Empty => json!("empty"),
        Slot::Number(number) => json!(number.into()),
        Slot::Marker(marker) => json!(markers.name(marker)),
    };
    let both = |(old, new)| json!([show(old), show(new)]);
    // A value that Rust cannot even pass is refused here, and a bad index comes before that.
    if op.get("i").is_some() {
        ring.get(index("i")?).map_err(name_of)?;
    }
    let outcome = match op["op"].as_str().unwrap() {
        "get" => ring.get(index("i")?).map(show),
        "set" => ring.set(index("i")?, read(&op["v"])?).map(both),
        "update" => ring.update(index("i")?, read(&op["v"])?).map(both),
        "slice" => {
            ring.slice(index("from")?, index("to")?).map(|all| all.into_iter().map(show).collect())
        }
        "push" => ring.push(read(&op["v"])?).map(Value::from),
        "push_many" => ring.push_many(op["n"].as_u64().unwrap(), read(&op["v"])?).map(Value::from),
        "push_list" => {
            let values: Outcome<Vec<_>> = op["vs"].as_array().unwrap().iter().map(read).collect();
            ring.push_list(&values?).map(Value::from)
        }
        other => panic!("unknown operation `{other}`"),
    };
    outcome.map_err(name_of)
}

fn replay_case<C: Cell + TryFrom<u64> + Into<u64>>(case: &Value, ops: &[Value]) {
    let update = match case["type"].as_str().unwrap() {
        "last" => Update::Last,
        "max" => Update::Max,
        "min" => Update::Min,
        "sum" => Update::Sum,
        "avg" => Update::Average,
        other => panic!("unknown type `{other}`"),
    };
    let atoms: Vec<(String, Strength)> = serde_json::from_value(case["atoms"].clone()).unwrap();
    let length = case["length"].as_u64().unwrap() as usize;
    let mut ring = Ring::<C>::with_markers(length, update, Markers::new(atoms).unwrap()).unwrap();
    for (step, op) in ops.iter().enumerate() {
        let want = op["error"].as_str().map_or_else(|| Ok(op["ok"].clone()), Err);
        assert_eq!(apply(&mut ring, op), want, "{case}, step {step}: {op}");
        if step % 5 == 4 {
            ring = Ring::load(&ring.save()).unwrap();
        }
    }
}

fn replay(trace: &str) {
    let lines = serde_json::Deserializer::from_str(trace).into_iter().map(Result::unwrap);
    let lines: Vec<Value> = lines.collect();
    assert!(lines.len() > 1, "the trace has no operation");
    for lines in lines.chunk_by(|_, next| next.get("case").is_none()) {
        let (case, ops) = lines.split_first().unwrap();
        match case["width"].as_str().unwrap() {
            "small" => replay_case::<u16>(case, ops),
            "medium" => replay_case::<u32>(case, ops),
            "large" => replay_case::<u64>(case, ops),
            other => panic!("unknown width `{other}`"),
        }
    }
}

#[test]
fn the_ring_does_what_ecirca_does() {
    replay(OWN);
    if let Some(path) = std::env::var_os("ECIRCA_TRACE") {
        // Cargo runs a test in its crate's folder, and a relative path is most likely the root's.
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
        replay(&std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}")));
    }
}
