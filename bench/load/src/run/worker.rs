//! A worker thread: it drives its share of the clients in one event loop.

use std::{sync::mpsc, time::Duration};

use rustix::thread::{CpuSet, sched_setaffinity};

use super::{
    Meter, Stage,
    cast::{Cast, Part},
    meter::Totals,
};
use crate::{
    Admin, Endpoint, LoadError, Poller, Tally,
    clock::{MILLISECOND, Nanos},
};

/// How soon a sleeping worker notices a new stage.
const MAX_SLEEP: Nanos = 5 * MILLISECOND;

/// A client in a worker's loop. None of its calls may block.
pub(crate) trait Actor {
    /// Does all that it can, and returns when to call again if no socket stirs.
    fn drive(&mut self, stage: Stage, meter: &mut Meter<'_>) -> Result<Nanos, LoadError>;

    /// The run starts once all are.
    fn is_ready(&self) -> bool {
        true
    }

    /// Whether a record that was due before `time` is still unsettled.
    fn owes_before(&self, _time: Nanos) -> bool {
        false
    }

    fn is_done(&self, meter: &Meter<'_>) -> bool;

    fn finish(self: Box<Self>, _meter: &mut Meter<'_>) {}
}

pub(super) enum Event {
    /// The worker has done its part in this stage. Sent for `Connecting`, `Closing` and `Settling`.
    Through(Stage),
    Second(u64, Box<Tally>),
    ByteAlarm,
    Finished(Result<Box<Totals>, LoadError>),
    /// With the batch bytes that it has read.
    ColdReaderFinished(Result<u64, LoadError>),
}

pub(super) fn work<'p>(
    endpoint: &Endpoint,
    cast: &Cast<'_>,
    parts: impl Iterator<Item = &'p Part>,
    cpu: Option<usize>,
    mut meter: Meter<'_>,
    events: &mpsc::Sender<Event>,
) {
    let result = pin(cpu).and_then(|()| {
        let (poller, mut admin) = (Poller::new()?, Admin::connect(endpoint)?);
        let mut actors = Vec::new();
        for part in parts.take_while(|_| meter.turn() < Stage::Over) {
            actors.push((*part, cast.play(*part, &mut admin, &poller)?));
        }
        drive(actors, &poller, &mut meter, events)
    });
    let _ = events.send(Event::Finished(result.map(|()| Box::new(meter.finish()))));
}

fn pin(cpu: Option<usize>) -> Result<(), LoadError> {
    let Some(cpu) = cpu else { return Ok(()) };
    let mut set = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        set.set(cpu);
    }
    sched_setaffinity(None, &set).map_err(|cause| LoadError::Invalid(format!("cannot run on CPU {cpu}: {cause}")))
}

fn drive(
    mut actors: Vec<(Part, Box<dyn Actor + '_>)>,
    poller: &Poller,
    meter: &mut Meter<'_>,
    events: &mpsc::Sender<Event>,
) -> Result<(), LoadError> {
    let mut reported = None;
    loop {
        let stage = meter.turn();
        if stage == Stage::Over {
            return Ok(());
        }
        let mut wake_at = meter.clock.now() + MAX_SLEEP;
        if stage > Stage::Connecting {
            for (_, actor) in &mut actors {
                wake_at = wake_at.min(actor.drive(stage, meter)?);
            }
        }
        if stage >= Stage::Settling {
            let done: Vec<_> = actors.extract_if(.., |(_, actor)| actor.is_done(meter)).collect();
            done.into_iter().for_each(|(_, actor)| actor.finish(meter));
        }
        if reported < Some(stage) && is_through(stage, &actors, meter) {
            reported = Some(stage);
            meter.turn();
            let _ = events.send(Event::Through(stage));
        }
        if actors.is_empty() {
            return Ok(());
        }
        poller.wait(Duration::from_nanos(wake_at.saturating_sub(meter.clock.now())))?;
    }
}

fn is_through(stage: Stage, actors: &[(Part, Box<dyn Actor + '_>)], meter: &Meter<'_>) -> bool {
    match stage {
        Stage::Connecting => actors.iter().all(|(_, actor)| actor.is_ready()),
        Stage::Closing => !actors.iter().any(|(_, actor)| actor.owes_before(meter.entered_at(stage))),
        Stage::Settling => actors.iter().all(|(part, _)| matches!(part, Part::Consumer { .. })),
        _ => false,
    }
}
