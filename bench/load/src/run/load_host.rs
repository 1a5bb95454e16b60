//! A load host's part in a run: it drives its share of the clients, and passes on what they count.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use logwheel_client::{Admin, ClientProperties, Endpoint};

use super::{client_set::ClientSet, worker};
use crate::{
    error::LoadError,
    hosts::{ControllerLink, FromController, Job},
    notice::{FromHost, Notice},
    outcome::CpuTimes,
    phase::{Phase, RunProgress, SharedState, StateChange},
};

/// A load host reports the bytes that it has written at least this often, so that the byte budget holds.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(10);

/// Does one job for the run controller on standard input and output, with a worker thread on each of `cpus`.
pub fn serve_as_load_host(cpus: Vec<usize>, read_cpu_times: &dyn Fn() -> CpuTimes) -> Result<(), LoadError> {
    let link = ControllerLink::open()?;
    let Some(FromController::Job(mut job)) = link.next() else { return Err(LoadError::Stopped) };
    job.workload.cpus = cpus;
    if let Err(error) = do_job(*job, &link, read_cpu_times) {
        ControllerLink::send(&FromHost::Failed(error.to_string()));
    }
    Ok(())
}

fn do_job(job: Job, link: &ControllerLink, read_cpu_times: &dyn Fn() -> CpuTimes) -> Result<(), LoadError> {
    let Job { bootstrap, congestion, properties, workload, share: (index, hosts), clock_offset } = job;
    let endpoint = Endpoint { bootstrap, congestion, ..ClientProperties::from_pairs(properties)?.endpoint("") };
    let clock = link.clock.ahead_by(clock_offset);
    let client_set = ClientSet::prepare(&mut Admin::connect(&endpoint)?, &workload, clock)?;
    let shared = &SharedState::new(clock, client_set.partition_counts.clone());
    let roles: Vec<_> = client_set.roles.iter().copied().skip(index).step_by(hosts).collect();
    thread::scope(|scope| {
        let (notices, receiver) = mpsc::channel();
        let workers = worker::spawn_all(scope, &endpoint, &client_set, &roles, shared, &notices);
        drop(notices);
        ControllerLink::send(&FromHost::Started(workers));
        scope.spawn(move || forward(&receiver, shared));

        let mut at_start = CpuTimes::default();
        while let Some(FromController::Change(change)) = link.next() {
            match change {
                StateChange::Enter(Phase::Measuring, _) => at_start = read_cpu_times(),
                StateChange::Enter(Phase::Flushing, _) => {
                    ControllerLink::send(&FromHost::Measured(read_cpu_times().since(&at_start)));
                }
                _ => {}
            }
            shared.apply(change);
        }
        shared.apply(StateChange::Enter(Phase::Over, clock.now()));
    });
    Ok(())
}

fn forward(notices: &Receiver<Notice>, shared: &SharedState) {
    loop {
        let notice = notices.recv_timeout(PROGRESS_INTERVAL);
        // The progress goes first, so that it is complete when the run controller learns that a phase is done.
        let progress = shared.take_progress();
        if progress != RunProgress::default() {
            ControllerLink::send(&FromHost::Progress(progress));
        }
        match notice {
            Ok(Notice::Event(event)) => ControllerLink::send(&FromHost::Event(event)),
            Ok(Notice::Failed(error)) => ControllerLink::send(&FromHost::Failed(error.to_string())),
            Err(RecvTimeoutError::Disconnected) => return,
            Ok(_) | Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
