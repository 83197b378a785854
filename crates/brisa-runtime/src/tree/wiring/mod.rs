//! Builds the slots, links and tasks of a checked graph, and decides what is fused or combined.

mod head_start;

use std::sync::Arc;

use brisa_record::Field;
use brisa_topology::{Count, Edge, Graph, Kind, Node, Routing, Scope};

use super::peers::introduce_peers;
use super::{Board, Stage, Unit};
use crate::api::{Answers, Place, Time, Whole};
use crate::checkpoint::Layout;
use crate::define::{Build, Combining, NamedPort, Plan, Port, Wire};
use crate::flow::{Audit, Inbox, Lender, Link, Outlets, Sorter};
use crate::machine::PASSED_ON;
use crate::monitor::TargetSnapshot;
use crate::state::Hashing;
use crate::tasks::{Meter, Outbox, Slot, Task, WorkerTask};

/// A lent turn runs inside its sender's, so a chain of them is cut here to bound the stack.
const LONGEST_LENDING_CHAIN: usize = 32;
/// A blocking dynamic stage gets this many threads for each data thread.
const BLOCKING_HOSTS: usize = 8;

/// `watermarks` has the one that each stage starts from.
pub(crate) fn wire(
    graph: &Graph<Plan>,
    board: &Arc<Board>,
    whole: &Arc<Whole>,
    watermarks: &[Time],
) -> Vec<Stage> {
    let mut wiring =
        Wiring { graph, board, watermarks, threads: whole.threads, targets: Vec::new() };
    let mut place = Place { whole: whole.clone(), ..Place::default() };
    for index in 0..graph.nodes.len() {
        wiring.add_slots(index, &mut place);
    }
    (0..graph.nodes.len()).for_each(|index| wiring.add_answers(index));
    // Last first, since a sender needs the task of a target that is fused to it.
    for index in (0..graph.nodes.len()).rev() {
        wiring.add_tasks(index);
    }
    introduce_peers(
        graph,
        &Vec::from_iter(wiring.targets.iter().map(|target| &target.slots[0].place)),
    );
    let stages =
        graph.nodes.iter().zip(wiring.targets).enumerate().map(|(index, (node, target))| Stage {
            name: node.name.clone(),
            kind: node.kind,
            layout: Layout::of(node),
            inputs: inputs_of(node),
            hashing: target.hashing,
            is_fed_by_key: graph
                .edges
                .iter()
                .any(|edge| edge.to == index && edge.routing.is_keyed()),
            count: node.count,
            restart_limit: node.restart_limit,
            is_sink: matches!(node.resolved.build, Build::Sink(_)),
            awaits: matches!(node.resolved.build, Build::Sink(_) | Build::Call(_)),
            locate: node.resolved.locate,
            targets: TargetSnapshot::all_of(graph, index),
            fused: target.lending == Lending::Fused,
            combiners: target.combiners,
            workers: target.workers,
        });
    stages.collect()
}

fn inputs_of(node: &Node<Plan>) -> Arc<[NamedPort]> {
    node.resolved.inputs.iter().map(|(name, port)| (*name, port.boxed())).collect()
}

struct Wiring<'a> {
    graph: &'a Graph<Plan>,
    board: &'a Arc<Board>,
    watermarks: &'a [Time],
    threads: usize,
    targets: Vec<Target>,
}

/// Whether a stage's workers take their turns on their senders' threads, while a batch is in cache.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lending {
    None,
    /// Each sender sends everything to one stateless worker, and runs it.
    Fused,
    /// Each sender runs its share of the workers, which keeps their tables on one core. It applies
    /// when the senders alone fill every thread, so that no parallelism is lost.
    Paired,
}

/// A stage while it is being built.
struct Target {
    slots: Vec<Arc<Slot>>,
    hashing: Hashing,
    lending: Lending,
    /// How many stages in a row run on their sender's thread, up to and including this one.
    depth: usize,
    /// How many workers send to it.
    senders: usize,
    combiners: Vec<Unit>,
    workers: Vec<Unit>,
}

impl Wiring<'_> {
    /// `place` carries what is shared across the run, and the next generator's number.
    fn add_slots(&mut self, index: usize, place: &mut Place) {
        let node = &self.graph.nodes[index];
        let blocking = node.resolved.blocking;
        place.stage = node.name.as_str().into();
        place.host = node.host.as_deref().map(Arc::from);
        place.key = node.key.iter().map(|name| Field::new(name)).collect();
        place.input_fields = node.fields.clone();
        place.upstream = node.upstream;
        place.timing = node.resolved.timing;
        place.common = Arc::default();
        place.dynamic = node.count == Count::Dynamic;
        place.count = match node.count {
            Count::Fixed(count) => count,
            Count::Dynamic => self.threads * if blocking { BLOCKING_HOSTS } else { 1 },
        };
        let span = tracing::error_span!(parent: None, "stage", name = %node.name);
        let needed = node.key.iter().chain(node.signature.needs.iter().map(|(_, field)| field));
        let wanted = node.signature.wants.iter().map(|(_, field)| field);
        let audit = Arc::new(Audit::new(needed, wanted, !place.whole.finite));
        let slots = (0..place.count).map(|worker| {
            place.ordinal += u32::from(node.kind == Kind::Generating);
            let own = Place { index: worker, ..place.clone() };
            self.slot(own, place.count, span.clone(), audit.clone(), index)
        });
        let slots = slots.collect();
        let incoming: Vec<_> = self.graph.edges.iter().filter(|edge| edge.to == index).collect();
        let lending = self.lending(node, place.count, &incoming);
        self.targets.push(Target {
            slots,
            hashing: Hashing::default(),
            lending,
            depth: match lending {
                Lending::None => 0,
                _ => self.targets[incoming[0].from].depth + 1,
            },
            senders: incoming.iter().map(|edge| self.targets[edge.from].slots.len()).sum(),
            combiners: Vec::new(),
            workers: Vec::new(),
        });
    }

    fn slot(
        &self,
        place: Place,
        peers: usize,
        span: tracing::Span,
        audit: Arc<Audit>,
        stage: usize,
    ) -> Arc<Slot> {
        let (node, first_watermark) = (&self.graph.nodes[stage], self.watermarks[stage]);
        let plan = &node.resolved;
        let has_outbox = node.signature.has_outbox && place.whole.has_checkpoints;
        let is_aside = node.host.is_some() && node.kind == Kind::Generating;
        if !is_aside {
            self.board.add_worker();
        }
        let (inbox, meter, board) = (Inbox::new(peers), Meter::default(), self.board.clone());
        let computes = matches!(plan.build, Build::Worker(..)) && !plan.blocking;
        let crowding = if computes { (peers as f64 / self.threads as f64).max(1.0) } else { 1.0 };
        Arc::new(Slot {
            crowding,
            place,
            inbox,
            meter,
            audit,
            board,
            span,
            sorter: node.ordered.then(|| Sorter::new(inputs_of(node), first_watermark).into()),
            outbox: has_outbox.then(|| Outbox::new(plan.inputs[0].1.boxed())),
            first_watermark,
            is_aside,
            blocking: plan.blocking,
            pauses_at: plan.pauses_at,
        })
    }

    fn add_answers(&self, generator: usize) {
        let Some(path) = self.graph.answer_path(generator) else { return };
        let stages = path.into_iter().filter(|&stage| stage != generator);
        let answers = Answers::new(stages.map(|stage| self.targets[stage].slots.clone()).collect());
        let _ = self.targets[generator].slots[0].place.common.answers.set(Arc::new(answers));
        self.board.add_replay();
    }

    fn lending(&self, node: &Node<Plan>, count: usize, incoming: &[&Edge]) -> Lending {
        let [Edge { from, routing, .. }] = incoming else { return Lending::None };
        let senders = self.targets[*from].slots.len();
        let can_borrow = matches!(node.resolved.build, Build::Worker(..))
            && !(node.resolved.blocking || node.ordered)
            && self.targets[*from].depth < LONGEST_LENDING_CHAIN;
        let is_stateless = node.signature.scope == Scope::Stateless;
        if can_borrow && *routing == Routing::Random && is_stateless && count <= senders {
            Lending::Fused
        } else if can_borrow && routing.is_keyed() && senders >= self.threads && count >= senders {
            Lending::Paired
        } else {
            Lending::None
        }
    }

    fn add_tasks(&mut self, index: usize) {
        let graph = self.graph;
        let plan = &graph.nodes[index].resolved;
        let outgoing: Vec<_> = graph.edges.iter().filter(|edge| edge.from == index).collect();
        for slot in self.targets[index].slots.clone() {
            let outlets = plan.outputs.iter().enumerate().map(|(output, (name, port))| {
                let edges = outgoing.iter().filter(|edge| edge.output == output);
                port.outlet(name, edges.map(|edge| self.wire(edge, &slot, &**port)).collect())
            });
            let mut outlets = Vec::from_iter(outlets);
            outlets.extend(self.offer_head_start(index));
            let outlets = Outlets::new(outlets)
                .watched_by(slot.place.common.watchers.clone(), plan.outputs.len());
            let target = &mut self.targets[index];
            let task = match &plan.build {
                Build::Generator(build) | Build::Call(build) | Build::Sink(build) => {
                    build(slot.clone(), outlets)
                }
                Build::Worker(build, ..) => {
                    let machine = build(slot.place.clone(), target.hashing.clone());
                    WorkerTask::new(machine, slot.clone(), outlets)
                }
            };
            target.workers.push(Unit { slot, task });
        }
    }

    /// Connects one sending worker, which emits `given`, along `edge`.
    fn wire(&mut self, edge: &Edge, sender: &Arc<Slot>, given: &dyn Port) -> Wire {
        let node = &self.graph.nodes[edge.to];
        let taken = &*node.resolved.inputs[edge.input].1;
        let combiner = self
            .combining(edge)
            .map(|combining| self.add_combiner(edge, combining, sender.place.index));
        let target = &self.targets[edge.to];
        let index = sender.place.index;
        let fused = (target.lending == Lending::Fused)
            .then(|| &target.workers[index % target.workers.len()]);
        let (route, link) = match combiner.as_ref().or(fused) {
            Some(unit) => {
                let route = taken.route(Routing::Random, 0, &unit.slot.place, &target.hashing);
                let end = (unit.slot.clone(), Some(lender(unit, sender)));
                (route, Link::new([end], Routing::Random, edge.input, false))
            }
            None => {
                let (route, link) = target.direct(taken, edge.routing, edge.input, sender, index);
                let visits = node.signature.all_visits_keys(node.count, &node.key);
                (route, link.visiting_keys(edge.routing == Routing::All && visits))
            }
        };
        match (given.shape(), taken.shape()) {
            (given, taken) if given.id == taken.id => (route, link),
            (given, _) if given.is_record => (taken.accept_records(route), link),
            _ => (given.become_records(route), link),
        }
    }

    fn add_combiner(&mut self, edge: &Edge, combining: &Combining, sender: usize) -> Unit {
        let plan = &self.graph.nodes[edge.to].resolved;
        let target = &self.targets[edge.to];
        let owner = &target.slots[0];
        let slot = self.slot(
            owner.place.clone(),
            target.senders,
            owner.span.clone(),
            owner.audit.clone(),
            edge.to,
        );
        let onward = |name, port: &dyn Port, input| {
            port.outlet(name, vec![target.direct(port, edge.routing, input, &slot, sender)])
        };
        let outlets = Outlets::new(vec![
            onward("", &*combining.parts, plan.inputs.len()),
            onward(PASSED_ON, &*plan.inputs[0].1, 0),
        ]);
        let machine = combining.machine(&slot.place, &plan.outputs, target.senders);
        let task: Arc<dyn Task> = WorkerTask::new(machine, slot.clone(), outlets);
        let unit = Unit { slot, task };
        self.targets[edge.to].combiners.push(unit.clone());
        unit
    }
}

impl<'a> Wiring<'a> {
    /// Parts can be merged only where it is clear whose state they belong to.
    fn combining(&self, edge: &Edge) -> Option<&'a Combining> {
        let node = &self.graph.nodes[edge.to];
        let Build::Worker(_, Some(combining), _) = &node.resolved.build else { return None };
        let has_one_owner = node.signature.scope == Scope::PerKey || node.count == Count::Fixed(1);
        let applies = edge.input == 0
            && edge.routing != Routing::All
            && !(node.resolved.blocking || node.ordered);
        (has_one_owner && applies).then_some(combining)
    }
}

impl Target {
    /// A wire to all of its workers, from the sending stage's worker `index` or from its combiner.
    fn direct(
        &self,
        port: &dyn Port,
        routing: Routing,
        input: usize,
        sender: &Arc<Slot>,
        index: usize,
    ) -> Wire {
        let ends = self.workers.iter().enumerate().map(|(worker, unit)| {
            let is_home = self.lending == Lending::Paired && worker % self.senders == index;
            (unit.slot.clone(), is_home.then(|| lender(unit, sender)))
        });
        let route = port.route(routing, index, &self.slots[0].place, &self.hashing);
        (route, Link::new(ends, routing, input, sender.is_aside))
    }
}

fn lender(target: &Unit, sender: &Arc<Slot>) -> Lender {
    target.worker().expect("only workers are lent to").lender(target.slot.clone(), sender.clone())
}
