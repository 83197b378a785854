//! `brisa workers --markdown`: every worker's manual as one page.

use brisa_runtime::Registry;

use super::workers::{description, options};

pub(super) fn page(registry: &Registry) -> String {
    let mut text = "# Worker reference\n\n`brisa workers --markdown` writes this page, from the definitions that check a topology.\n".to_owned();
    for (name, definition) in registry.iter() {
        let schema = definition.schema();
        text += &format!("\n## `{name}` ({})\n\n{}\n", definition.kind(), description(&schema));
        let options = options(&schema);
        if !options.is_empty() {
            text += "\n| option | takes | meaning |\n|---|---|---|\n";
        }
        for (name, facts, meaning) in options {
            text += &format!(
                "| `{name}` | {facts} | {} |\n",
                meaning.replace('\n', " ").replace('|', "\\|")
            );
        }
    }
    text
}
