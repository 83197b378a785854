//! Keeps a stage from writing over a file that the topology needs.

use std::path::Path;

use super::Check;
use crate::graph::Graph;
use crate::topology::Topology;

impl Check<'_> {
    pub(super) fn files(&mut self, topology: Option<&Path>) {
        let resolved = || {
            let stages = self.stages.iter().zip(&self.signatures);
            stages.filter_map(|(stage, signature)| Some((stage, signature.as_ref()?)))
        };
        let mut taken = Vec::from_iter(topology.map(|path| (path, "is the topology".to_owned())));
        for (stage, signature) in resolved() {
            let role = format!("is the input of `{}`", stage.name.value);
            taken.extend(signature.reads.iter().map(|(_, path)| (&**path, role.clone())));
        }
        let mut problems = Vec::new();
        for (stage, signature) in resolved() {
            for (option, path) in &signature.writes {
                let watcher = resolved().find(|(_, other)| other.would_read(path));
                let role = (taken
                    .iter()
                    .find(|(other, _)| collide(path, other))
                    .map(|(_, role)| role.clone()))
                .or(watcher
                    .map(|(other, _)| format!("would become input of `{}`", other.name.value)));
                if let Some(role) = role {
                    let problem = stage.config.problem(option, &format!("this file {role}"));
                    problems.push((stage, problem.help("write to another file")));
                    break;
                }
                taken.push((path, format!("is the output of `{}` too", stage.name.value)));
            }
        }
        for (stage, problem) in problems {
            self.refuse(stage, problem);
        }
    }
}

impl<T> Graph<T> {
    /// Whether a stage writes to standard output.
    pub fn uses_stdout(&self) -> bool {
        let mut written = self.nodes.iter().flat_map(|node| &node.signature.writes);
        written.any(|(_, path)| is_standard_stream(path))
    }

    /// What `path` already is to this graph's `topology`, if anything: "used by `NAME`", say.
    pub fn user_of(&self, path: &Path, topology: &Topology) -> Option<String> {
        if topology.path().is_some_and(|own| collide(path, own)) {
            return Some("the topology".to_owned());
        }
        let user = self.nodes.iter().find(|node| {
            let mut files = node.signature.reads.iter().chain(&node.signature.writes);
            files.any(|(_, other)| collide(path, other)) || node.signature.would_read(path)
        });
        user.map(|node| format!("used by `{}`", node.name))
    }
}

fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether the paths lead to one ordinary file, or would once it is made.
fn collide(a: &Path, b: &Path) -> bool {
    if is_standard_stream(a) || is_standard_stream(b) {
        return false;
    }
    // Comparing opens both, which for a named pipe would wait for its other end.
    if a.exists() || b.exists() {
        return a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false);
    }
    let folder = |path: &Path| std::path::absolute(path).ok()?.parent()?.canonicalize().ok();
    a.file_name() == b.file_name() && folder(a) == folder(b)
}
