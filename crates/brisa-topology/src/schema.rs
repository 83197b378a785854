//! A JSON Schema for topology files, by which editors complete and check them.

use serde_json::{Map, Value, json};

use crate::stage::{COUNTS, Kind, RESTART_LIMITS, Routing};

/// What a stage's table may hold.
pub(crate) fn stage_keys() -> [(&'static str, Value); 7] {
    let text = json!({ "type": "string" });
    let range = |range: std::ops::RangeInclusive<usize>| json!({ "type": "integer", "minimum": range.start(), "maximum": range.end() });
    let routing = json!({ "enum": Routing::EACH.map(Routing::name) });
    let wired = json!({ "type": "object", "properties": { "routing": routing, "output": text, "input": text }, "required": ["routing"] });
    [
        ("worker", "The registered worker.", json!({})),
        (
            "count",
            "How many workers, or one for each key.",
            json!({ "anyOf": [range(COUNTS), { "enum": ["dynamic"] }] }),
        ),
        (
            "key",
            "The fields that routing and state go by.",
            json!({ "type": ["string", "array"], "items": text }),
        ),
        (
            "targets",
            "Stage name to routing.",
            json!({ "type": "object", "additionalProperties": { "anyOf": [routing, wired] } }),
        ),
        ("config", "The worker's own options.", json!({ "type": "object" })),
        (
            "restart",
            "So many panics in a row end the run.",
            json!({ "type": "object", "properties": { "limit": range(RESTART_LIMITS) } }),
        ),
        (
            "ordered",
            "Whether items wait for the watermark, and come in time order.",
            json!({ "type": "boolean" }),
        ),
    ]
    .map(|(name, description, mut schema)| {
        schema["description"] = description.into();
        (name, schema)
    })
}

/// The schema of a file that may name these workers, each with the schema of its options.
pub fn schema(workers: &[(Kind, &str, Value)]) -> Value {
    let sections = [Kind::Generating, Kind::Processing].map(|kind| {
        let own = workers.iter().filter(|(own, ..)| *own == kind);
        let mut keys = Map::from_iter(stage_keys().map(|(name, schema)| (name.into(), schema)));
        keys["worker"]["enum"] = own.clone().map(|(_, name, _)| *name).collect();
        let mut stage = json!({ "type": "object", "properties": keys, "required": ["worker"] });
        adapt(&mut stage);
        stage["allOf"] = own
            .map(|(_, name, options)| {
                let mut options = options.clone();
                adapt(&mut options);
                json!({
                    "if": { "properties": { "worker": { "const": name } }, "required": ["worker"] },
                    "then": { "properties": { "config": options } },
                })
            })
            .collect();
        (kind.to_string(), json!({ "type": "object", "additionalProperties": stage }))
    });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Brisa topology",
        "type": "object",
        "properties": Map::from_iter(sections),
        "additionalProperties": false,
    })
}

/// Makes a schema follow the file's rules: an unknown name is refused, and a variable may stand for any plain value.
fn adapt(schema: &mut Value) {
    let Some(own) = schema.as_object_mut() else { return };
    own.retain(|name, value| !matches!(&**name, "$schema" | "format") && !value.is_null());
    for (name, inner) in own.iter_mut() {
        match (&**name, inner) {
            ("properties", Value::Object(each)) => each.values_mut().for_each(adapt),
            ("anyOf" | "oneOf", Value::Array(each)) => each.iter_mut().for_each(adapt),
            ("items" | "additionalProperties", inner) => adapt(inner),
            _ => {}
        }
    }
    if let Some(choices) = own.remove("oneOf") {
        // A variable fits each of them.
        own.insert("anyOf".into(), choices);
    }
    if own.contains_key("properties") {
        own.entry("additionalProperties").or_insert(false.into());
    }
    // An expression or an address may be a plain number.
    if let Some(kinds) = own
        .get_mut("type")
        .filter(|kinds| *kinds == "string" || **kinds == json!(["string", "null"]))
    {
        *kinds = json!(["string", "number"]);
    }
    let has_type = |name: &str| {
        own.get("type").is_some_and(|kinds| {
            kinds == name || kinds.as_array().is_some_and(|all| all.contains(&name.into()))
        })
    };
    let is_choice = own.contains_key("enum") || own.contains_key("const");
    if is_choice
        || (!has_type("string") && ["integer", "number", "boolean"].into_iter().any(has_type))
    {
        let description = own.remove("description");
        *schema = json!({ "anyOf": [schema.take(), { "type": "string", "pattern": r"\$\{" }] });
        description.into_iter().for_each(|text| schema["description"] = text);
    }
}
