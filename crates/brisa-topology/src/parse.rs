//! From TOML to stages, noting each problem and going on.

use toml::de::DeTable;

use crate::config::{Config, Table, Value, Variables};
use crate::diagnostics::{Diagnostics, Located, Problem, Source};
use crate::schema::stage_keys;
use crate::stage::{Count, Kind, Routing, Stage, Target};
use crate::topology::Topology;

pub(crate) fn topology(source: Source, variables: Variables) -> Result<Topology, Diagnostics> {
    let root = match DeTable::parse(&source.text) {
        Ok(root) => root.into_inner(),
        // Errors after the first are mostly its echoes.
        Err(error) => {
            let problem =
                Problem::new(format!("not valid TOML: {}", error.message()), &error.span());
            return Err(Diagnostics::new(vec![problem], Some(source)));
        }
    };
    let mut parser = Parser::default();
    let mut stages = Vec::new();
    for (section, tables) in Table::expand(root, variables, &mut parser.problems).0 {
        let kind = match section.value.as_str() {
            "generating" => Kind::Generating,
            "processing" => Kind::Processing,
            _ => {
                parser.unknown("section", &section, &["generating", "processing"]);
                continue;
            }
        };
        for (name, table) in parser.table(tables, &format!("stages, such as `[{kind}.NAME]`")).0 {
            stages.extend(parser.stage(kind, name, table));
        }
    }
    Ok(Topology { stages, problems: parser.problems, source: Some(source), ..Topology::default() })
}

#[derive(Default)]
struct Parser {
    problems: Vec<Problem>,
}

impl Parser {
    fn stage(&mut self, kind: Kind, name: Located<String>, table: Located<Value>) -> Option<Stage> {
        let Value::Table(table) = table.value else {
            self.expected(&format!("a stage, under `[{kind}.NAME]`"), &table);
            return None;
        };
        let mut stage = Stage::new(kind, name, None);
        let mut own = Self::default();
        if table.get("worker").is_none() {
            let problem = Problem::new("no `worker` is named", &stage.name.span);
            own.problems
                .push(problem.help("add `worker = \"NAME\"`; the `workers` command lists them"));
        }
        for (key, value) in table.0 {
            own.stage_entry(&mut stage, &key, value);
        }
        stage.problems = own.problems;
        Some(stage)
    }

    fn stage_entry(&mut self, stage: &mut Stage, key: &Located<String>, value: Located<Value>) {
        let span = value.span.clone();
        match key.value.as_str() {
            "worker" => stage.worker = self.text(&value, "a worker's name"),
            "count" => stage.count = Located::new(self.count(&value), &span),
            "key" => stage.key = Located::new(self.key_fields(value), &span),
            "config" => {
                stage.config = Config::new(self.table(value, "a table of options"), &key.span)
            }
            "targets" => {
                let targets = self.table(value, "a table such as `{ next = \"random\" }`").0;
                stage.targets = targets.into_iter().map(|(to, how)| self.target(to, how)).collect();
            }
            "ordered" => match value.value.as_spelled().as_ref().unwrap_or(&value.value) {
                Value::Boolean(ordered) => stage.ordered = Some(Located::new(*ordered, &span)),
                _ => self.expected("true or false", &value),
            },
            "restart" => {
                for (key, value) in self.table(value, "a table such as `{ limit = 100 }`").0 {
                    match (key.value.as_str(), value.value.as_count()) {
                        ("limit", Some(limit)) => {
                            stage.restart_limit = Located::new(limit, &value.span)
                        }
                        ("limit", None) => self.expected("a number of panics", &value),
                        _ => self.unknown("key", &key, &["limit"]),
                    }
                }
            }
            _ => self.unknown("key", key, &stage_keys().map(|(name, _)| name)),
        }
    }

    fn count(&mut self, value: &Located<Value>) -> Count {
        if value.value.as_text() == Some("dynamic") {
            return Count::Dynamic;
        }
        let count = value.value.as_count();
        if count.is_none() {
            self.expected("a `count` from 1 to 1024, or \"dynamic\"", value);
        }
        Count::Fixed(count.unwrap_or(1))
    }

    fn key_fields(&mut self, value: Located<Value>) -> Vec<String> {
        let fields = match value.value {
            Value::Array(fields) => fields,
            _ => vec![value],
        };
        let names = fields.iter().filter_map(|field| self.text(field, "a field's name"));
        names.map(|name| name.value).collect()
    }

    fn target(&mut self, stage: Located<String>, how: Located<Value>) -> Target {
        let Value::Table(table) = how.value else {
            return Target::of(stage, self.routing(&how));
        };
        if table.get("routing").is_none() {
            let problem =
                Problem::new(format!("target `{}` has no `routing`", stage.value), &how.span);
            self.problems.push(problem);
        }
        let mut target = Target::of(stage, Located::default());
        for (key, value) in table.0 {
            match key.value.as_str() {
                "routing" => target.routing = self.routing(&value),
                "output" => target.output = self.text(&value, "an output's name"),
                "input" => target.input = self.text(&value, "an input's name"),
                _ => self.unknown("key", &key, &["routing", "output", "input"]),
            }
        }
        target
    }

    fn routing(&mut self, value: &Located<Value>) -> Located<Option<Routing>> {
        let routing = self.text(value, "a routing, such as \"random\"").and_then(|name| {
            let routing = Routing::EACH.into_iter().find(|routing| routing.name() == name.value);
            if routing.is_none() {
                self.unknown("routing", &name, &Routing::EACH.map(Routing::name));
            }
            routing
        });
        Located::new(routing, &value.span)
    }

    fn table(&mut self, value: Located<Value>, what: &str) -> Table {
        if let Value::Table(table) = value.value {
            return table;
        }
        self.expected(what, &value);
        Table::default()
    }

    fn text(&mut self, value: &Located<Value>, what: &str) -> Option<Located<String>> {
        let text = value.value.as_text();
        if text.is_none() {
            self.expected(what, value);
        }
        text.map(|text| Located::new(text.to_owned(), &value.span))
    }

    fn expected(&mut self, what: &str, found: &Located<Value>) {
        if !matches!(found.value, Value::Invalid) {
            let message = format!("expected {what}, found {}", found.value.describe());
            self.problems.push(Problem::new(message, &found.span));
        }
    }

    fn unknown(&mut self, what: &str, name: &Located<String>, known: &[&str]) {
        self.problems.push(Problem::unknown(what, name, known.iter().copied()));
    }
}
