//! `brisa workers`: a manual made from the definitions that also validate.

use brisa_runtime::{Definition, Registry};
use brisa_topology::Kind;
use serde_json::Value;

use super::Refusal;

pub(super) fn describe(registry: &Registry, name: Option<&str>) -> Result<String, Refusal> {
    let Some(name) = name else { return Ok(list(registry)) };
    let named = registry.iter().filter(|(other, _)| *other == name);
    let pages: Vec<_> = named.map(|(name, definition)| page(name, definition)).collect();
    if pages.is_empty() {
        let known: Vec<_> = registry.iter().map(|(name, _)| name).collect();
        return Err(Refusal::Usage(format!(
            "unknown worker `{name}`; choose from {}",
            known.join(", ")
        )));
    }
    Ok(pages.join("\n"))
}

fn list(registry: &Registry) -> String {
    let width = registry.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for kind in [Kind::Generating, Kind::Processing] {
        text += &format!("{kind}\n");
        for (name, definition) in registry.iter().filter(|(_, worker)| worker.kind() == kind) {
            let schema = definition.schema();
            let headline = description(&schema).lines().next().unwrap_or_default();
            text += format!("  {name:width$}  {headline}").trim_end();
            text += "\n";
        }
    }
    text
}

fn page(name: &str, definition: &Definition) -> String {
    let schema = definition.schema();
    let mut text = format!("{name} ({})\n", definition.kind());
    if !description(&schema).is_empty() {
        text += &format!("\n{}\n", description(&schema));
    }
    let options = options(&schema);
    text += if options.is_empty() { "\nIt has no options.\n" } else { "\nOptions:\n" };
    for (name, facts, description) in options {
        text += format!("  {name}  {facts}").trim_end();
        text += "\n";
        text.extend(description.lines().map(|line| format!("      {line}\n")));
    }
    text
}

/// Each one's name, what values it takes, and its description.
pub(super) fn options(schema: &Value) -> Vec<(&str, String, &str)> {
    let options = schema["properties"].as_object().into_iter().flatten();
    Vec::from_iter(options.map(|(name, option)| {
        let required = each(&schema["required"]).any(|other| other == name);
        let default = Some(&option["default"]).filter(|value| !value.is_null());
        let facts = values(option)
            .into_iter()
            .chain(required.then(|| "required".to_owned()))
            .chain(default.map(|value| format!("default {value}")));
        (&**name, Vec::from_iter(facts).join(", "), description(option))
    }))
}

pub(super) fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

/// The values that an option can have, or else its types.
fn values(option: &Value) -> Option<String> {
    let mut choices: Vec<_> = match option.get("enum") {
        Some(values) => each(values).map(Value::to_string).collect(),
        None => each(&option["type"]).filter_map(Value::as_str).map(String::from).collect(),
    };
    choices.retain(|choice| choice != "null");
    (!choices.is_empty()).then(|| choices.join(" or "))
}

/// A list's elements, or a lone value.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}
