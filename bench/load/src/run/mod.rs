//! One run: worker threads drive the clients, and the calling thread moves them through the stages and adds up.

mod cast;
mod cold_reader;
mod conductor;
mod feed;
mod gaps;
mod meter;
mod series;
mod stage;
mod worker;

use std::{sync::mpsc, thread};

pub(crate) use meter::Meter;
pub(crate) use stage::Stage;
pub(crate) use worker::Actor;

use self::{cast::Cast, cold_reader::ColdReader, conductor::Conductor, stage::Board, worker::Event};
use crate::{
    Admin, ClientKind, Clock, Endpoint, LoadError, Observer, Outcome, Patience, ProducerConfig, Traffic, Workload,
    clock::{Nanos, SECOND, nanos},
    librdkafka,
};

/// A run fails once no broker has answered for this long.
const OUTAGE_PATIENCE: Nanos = 3 * SECOND;

impl ProducerConfig {
    /// A new leader is waited for as long as a record would wait.
    pub(crate) fn patience(&self) -> Patience {
        Patience { cluster: OUTAGE_PATIENCE, leader: nanos(self.delivery_timeout) }
    }
}

pub fn run(endpoint: &Endpoint, workload: &Workload, observer: &dyn Observer) -> Result<Outcome, LoadError> {
    workload.check()?;
    if matches!(&workload.traffic, Traffic::Clients(clients) if clients.client != ClientKind::Native) {
        librdkafka::check_build(&endpoint.security)?;
    }
    let clock = Clock::start();
    let cast = Cast::prepare(&mut Admin::connect(endpoint)?, workload, clock)?;
    let workers = workload.cpus.len().clamp(1, cast.parts.len());
    let board = Board::new(clock, &cast);
    let (events, inbox) = mpsc::channel();
    thread::scope(|scope| {
        for index in 0..workers {
            let parts = cast.parts.iter().skip(index).step_by(workers);
            let (cast, meter, events) = (&cast, Meter::new(&board, events.clone()), events.clone());
            scope.spawn(move || worker::work(endpoint, cast, parts, workload.cpus.get(index).copied(), meter, &events));
        }
        if let Some(config) = cast.cold_reader() {
            let (reader, events) = (ColdReader { endpoint, workload, config, board: &board, observer }, events.clone());
            scope.spawn(move || {
                let _ = events.send(Event::ColdReaderFinished(reader.run()));
            });
        }
        // So that the conductor notices when every thread is gone.
        drop(events);
        let outcome = Conductor::new(endpoint, &cast, &board, observer, inbox, workers).conduct();
        board.enter(Stage::Over);
        outcome
    })
}
