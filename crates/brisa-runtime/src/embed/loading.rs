//! From a topology and a master's settings to its first run.

use std::sync::Arc;

use brisa_topology::Topology;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::embedding::End;
use super::{Checkpoints, Hatch, MasterError, Settings};
use crate::checkpoint::{CatchUp, Folder, Manifest, Pledge, Storage, Store, stage_folder};
use crate::define::Registry;
use crate::partition::cut_out;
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
    if let Some(partition) = &settings.partition {
        let ((graph, destination), secrets) =
            (cut_out(graph, partition)?, topology.secrets().clone());
        let dead_letters = destination.into();
        return Ok(Blueprint {
            graph,
            dead_letters,
            owns_dead_letters: false,
            is_partition: true,
            pledge: None,
            catch_up: None,
            secrets,
        });
    }
    let beside = || topology.path().map(|path| path.with_extension("dead.jsonl"));
    let own = settings.dead_letters.clone().or_else(beside);
    let (owns_dead_letters, dead_letters) =
        (own.is_some(), own.unwrap_or_else(|| "brisa.dead.jsonl".into()));
    match graph.user_of(&dead_letters, &topology) {
        None => Ok(Blueprint {
            pledge: Pledge::of(&graph, topology.text()),
            graph,
            dead_letters,
            owns_dead_letters,
            is_partition: false,
            catch_up: None,
            secrets: topology.secrets().clone(),
        }),
        Some(user) => Err(MasterError::Misuse(format!(
            "dead letters would go to {}, which is {user}; name another file for them",
            dead_letters.display()
        ))),
    }
}

pub(super) struct FirstRun {
    pub launcher: Launcher,
    pub checkpointer: Checkpointer,
    pub run: Arc<Run>,
    /// Set if the run is of this one, which must give way to the one that was asked for.
    pub stand_in: Option<Blueprint>,
}

/// Opens the checkpoints, and restores the last. `check` makes a blueprint of another topology.
pub(super) async fn first_run(
    (topology, blueprint): (&Topology, &Blueprint),
    check: impl Fn(Topology) -> Result<Blueprint, MasterError>,
    hatches: Vec<Hatch>,
    settings: &Settings,
    data: &Handle,
) -> Result<FirstRun, MasterError> {
    let began = Instant::now();
    let folder = match &settings.checkpoints {
        Checkpoints::IfEndless if !blueprint.is_finite() => {
            topology.path().map(|file| file.with_extension("state"))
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
        hatches: hatches.into(),
        lasting: Arc::default(),
        discard: settings.discard.clone(),
        recent_letters: Arc::default(),
        folder,
        checkpoints: report.map(|report| Arc::new(report.into())),
        began,
    };
    let prepare = |blueprint| {
        launcher.prepare(blueprint, saved.as_ref(), false).map_err(MasterError::Declined)
    };
    let mut prepared = prepare(blueprint)?;
    let pledge = saved.as_ref().and_then(|saved| saved.pledge.as_ref());
    let stand_in =
        pledge.map(|pledge| stand_in(pledge, (topology, blueprint), check)).transpose()?.flatten();
    if let Some(stand_in) = &stand_in {
        drop(prepared);
        prepared = prepare(stand_in)?;
    }
    let Prepared { run, inherits } = prepared;
    for (folder, stage) in launcher
        .folder
        .iter()
        .flat_map(|folder| settings.discard.iter().map(move |stage| (folder, stage)))
    {
        let _ = std::fs::remove_dir_all(stage_folder(folder, stage));
    }
    let mut checkpointer = Checkpointer::new(store, settings.checkpoint_every, data.clone());
    checkpointer.inherit(&inherits);
    Ok(FirstRun { launcher, checkpointer, run, stand_in })
}

/// What must replay the log, if `blueprint` would not give the answers that were given.
fn stand_in(
    pledge: &Pledge,
    (topology, blueprint): (&Topology, &Blueprint),
    check: impl Fn(Topology) -> Result<Blueprint, MasterError>,
) -> Result<Option<Blueprint>, MasterError> {
    let Some(stage) = pledge.broken_at(blueprint.pledge.as_ref()) else { return Ok(None) };
    let earlier = pledge.text.as_deref().and_then(|text| check(Topology::parse(text).ok()?).ok());
    let (own, catch_up) = match earlier
        .filter(|earlier| pledge.broken_at(earlier.pledge.as_ref()).is_none())
    {
        Some(earlier) => (earlier, CatchUp::AsItWas),
        None => {
            let reason = format!(
                "stage `{stage}` has changed since the last run was cut off, and would not give that run's answers again\n  help: start once with the options and variables that it had, and stop that run; or drop what the stage has saved with `--discard {stage}`"
            );
            if blueprint.pledge.is_none() {
                return Err(MasterError::Declined(reason));
            }
            (check(topology.clone())?, CatchUp::Impossible(reason))
        }
    };
    Ok(Some(Blueprint {
        pledge: Some(pledge.clone()),
        catch_up: Some(catch_up),
        dead_letters: blueprint.dead_letters.clone(),
        ..own
    }))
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
    saved.pledge.take_if(|pledge| stages.iter().any(|stage| pledge.covers(stage)));
    saved.discard(stages);
    Ok(())
}
