//! From a topology and a master's settings to its first run.

use std::path::PathBuf;
use std::sync::Arc;

use brisa_topology::Topology;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::embedding::End;
use super::{Checkpoints, MasterError, Settings, Tap};
use crate::checkpoint::{Folder, Manifest, Storage, Store, stage_folder};
use crate::define::Registry;
use crate::report::CheckpointReport;
use crate::tree::{Blueprint, Checkpointer, Launcher, Prepared, Run};

pub(super) fn check(
    registry: &Registry,
    topology: Topology,
    ends: &[End],
    settings: &Settings,
) -> Result<Blueprint, MasterError> {
    let topology = ends.iter().fold(topology, |topology, end| end.add_to(topology));
    let graph = registry.plan(&topology).map_err(MasterError::Refused)?;
    let beside = || topology.path().map(|path| path.with_extension("dead.jsonl"));
    let own = settings.dead_letters.clone().or_else(beside);
    let (owns_dead_letters, dead_letters) =
        (own.is_some(), own.unwrap_or_else(|| "brisa.dead.jsonl".into()));
    match graph.user_of(&dead_letters, &topology) {
        None => Ok(Blueprint { graph, dead_letters, owns_dead_letters }),
        Some(user) => Err(MasterError::Misuse(format!(
            "dead letters would go to {}, which is {user}; name another file for them",
            dead_letters.display()
        ))),
    }
}

/// Opens the checkpoints, and restores the last. `file` is the topology's.
pub(super) async fn first_run(
    blueprint: &Blueprint,
    file: Option<PathBuf>,
    taps: Vec<Tap>,
    settings: &Settings,
    data: &Handle,
) -> Result<(Launcher, Checkpointer, Arc<Run>), MasterError> {
    let began = Instant::now();
    let folder = match &settings.checkpoints {
        Checkpoints::IfEndless if !blueprint.is_finite() => {
            file.map(|file| file.with_extension("state"))
        }
        Checkpoints::Folder(folder) => Some(folder.clone()),
        _ => None,
    };
    let storage = match (&folder, &settings.checkpoints) {
        (Some(folder), _) => Some(hold(folder, settings.fresh)?),
        (None, Checkpoints::Storage(_)) if settings.fresh => {
            return Err(MasterError::Misuse("only a folder's state can be set aside".into()));
        }
        (None, Checkpoints::Storage(storage)) => Some(storage.clone()),
        (None, _) => None,
    };
    let (store, mut saved) = match &storage {
        Some(storage) => {
            let (store, found) =
                Store::open(storage.clone()).await.map_err(MasterError::Storage)?;
            (Some(store), found.map(|found| found.loaded))
        }
        None => (None, None),
    };
    saved.iter_mut().try_for_each(|saved| discard(saved, &settings.discard))?;
    let report = storage.map(|storage| CheckpointReport {
        place: storage.to_string(),
        restored_from: saved.as_ref().map(|saved| saved.taken_at),
        was_completed: saved.as_ref().is_some_and(|saved| saved.is_completed),
        ..CheckpointReport::default()
    });
    let launcher = Launcher {
        threads: settings.threads.get(),
        shutdown_deadline: settings.shutdown_deadline,
        taps: taps.into(),
        lasting: Arc::default(),
        folder,
        checkpoints: report.map(|report| Arc::new(report.into())),
        began,
    };
    let Prepared { run, inherits } =
        launcher.prepare(blueprint, saved.as_ref(), false).map_err(MasterError::Declined)?;
    for (folder, stage) in launcher
        .folder
        .iter()
        .flat_map(|folder| settings.discard.iter().map(move |stage| (folder, stage)))
    {
        let _ = std::fs::remove_dir_all(stage_folder(folder, stage));
    }
    let mut checkpointer = Checkpointer::new(store, settings.checkpoint_every, data.clone());
    checkpointer.inherit(&inherits);
    Ok((launcher, checkpointer, run))
}

fn hold(path: &std::path::Path, fresh: bool) -> Result<Arc<dyn Storage>, MasterError> {
    let failed = |error| {
        let path = path.display();
        MasterError::Storage(format!(
            "cannot keep state in {path}: {error}; `--state` names another folder"
        ))
    };
    let folder = Folder::hold(path).map_err(failed)?;
    if fresh && let Some(aside) = folder.set_aside().map_err(failed)? {
        tracing::warn!("starting over; the old state is now in {}", aside.display());
    }
    Ok(Arc::new(folder))
}

fn discard(saved: &mut Manifest, stages: &[String]) -> Result<(), MasterError> {
    if let Some(unknown) = stages.iter().find(|name| saved.stage(name).is_none()) {
        let known = Vec::from_iter(saved.stages.iter().map(|stage| &*stage.name)).join("`, `");
        return Err(MasterError::Misuse(format!(
            "no stage `{unknown}` is saved, to discard; there are `{known}`"
        )));
    }
    saved.stages.retain(|stage| !stages.contains(&stage.name));
    Ok(())
}
