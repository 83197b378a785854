//! A graph as a Mermaid flowchart.

use std::fmt::Write;

use crate::graph::{Edge, Graph};
use crate::stage::{Count, Kind};

impl<T> Graph<T> {
    /// The graph as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let mut chart = String::from("flowchart LR\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let mut label = format!("{}<br>{}", escape(&node.name), escape(&node.worker));
            if node.count != Count::Fixed(1) {
                let _ = write!(label, " × {}", node.count);
            }
            if !node.key.is_empty() {
                let _ = write!(label, "<br>by {}", escape(&node.key.join(", ")));
            }
            let _ = match node.kind {
                Kind::Generating => writeln!(chart, "    s{index}([\"{label}\"])"),
                Kind::Processing => writeln!(chart, "    s{index}[\"{label}\"]"),
            };
        }
        for Edge { from, output, to, input, routing } in &self.edges {
            let output = self.nodes[*from].signature.outputs[*output].name.as_deref();
            let output = output.map_or(String::new(), |name| escape(name) + ": ");
            let input = self.nodes[*to].signature.inputs[*input].name.as_deref();
            let input = input.map_or(String::new(), |name| format!(" to {}", escape(name)));
            let _ = writeln!(chart, "    s{from} -->|\"{output}{routing}{input}\"| s{to}");
        }
        chart
    }
}

/// Mermaid reads labels as HTML and Markdown, so punctuation goes in as entity codes.
fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        ' ' | '_' | '-' | '.' | ',' => c.to_string(),
        c if c.is_alphanumeric() => c.to_string(),
        c => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
