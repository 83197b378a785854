//! The table that closes a run.

use brisa_runtime::{CheckpointReport, Report, StageReport};
use brisa_topology::Kind;
use indicatif::HumanCount;

const HEADINGS: [&str; 7] = ["stage", "worker", "count", "in", "out", "dead letters", "restarts"];
const TEXT_COLUMNS: usize = 2;

pub(super) fn render(report: &Report) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(report.stages.iter().map(row));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    let mut lines = Vec::from_iter(rows.iter().map(|row| {
        let cells =
            row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column {
                ..TEXT_COLUMNS => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            });
        Vec::from_iter(cells).join("  ")
    }));
    if let Some(outcome) = report.outcome {
        lines.push(format!("{outcome} after {:.2?}", report.elapsed));
    }
    if let Some(CheckpointReport { place, last_at: Some(last_at), .. }) = &report.checkpoints {
        lines.push(format!("state: in {place}, as of {last_at}"));
    }
    for StageReport { name, tallies, unseen_fields, .. } in &report.stages {
        lines.extend(
            tallies
                .iter()
                .map(|(what, count)| format!("stage `{name}`: {what}: {}", HumanCount(*count))),
        );
        lines.extend(
            unseen_fields
                .iter()
                .map(|field| format!("warning: stage `{name}`: no record had the field `{field}`")),
        );
    }
    if let Some(file) = &report.dead_letter_file {
        lines.push(format!(
            "dead letters: {}, in {}",
            HumanCount(report.dead_letters()),
            file.display()
        ));
    }
    lines.extend(report.failure.iter().map(|failure| format!("error: {failure}")));
    lines.join("\n")
}

fn row(stage: &StageReport) -> [String; 7] {
    let count = |count| HumanCount(count).to_string();
    let received = match stage.kind {
        Kind::Generating => String::new(),
        Kind::Processing => count(stage.handled + stage.dead_letters),
    };
    [
        stage.name.clone(),
        stage.worker.clone(),
        stage.count.to_string(),
        received,
        count(stage.emitted),
        count(stage.dead_letters),
        count(stage.restarts),
    ]
}
