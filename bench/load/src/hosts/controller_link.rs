//! A load host's side of its connection to its run controller, over its standard input and output.

use std::{
    io::{self, Write},
    process,
    sync::mpsc,
    thread,
    time::Duration,
};

use logwheel_client::Clock;

use super::messages::{GREETING, Job, ToHost, VERSION, read_frame, write_frame};
use crate::{notice::FromHost, phase::StateChange};

/// The run controller pings every second. A host that is cut off from it must not go on loading the brokers.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// After its input has ended, the process exits within this time, whatever its threads are waiting for.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct ControllerLink {
    /// The clock that pings are answered from.
    pub clock: Clock,
    messages: mpsc::Receiver<ToHost>,
}

pub(crate) enum FromController {
    Job(Box<Job>),
    Change(StateChange),
}

impl ControllerLink {
    pub fn open() -> io::Result<Self> {
        let clock = Clock::start();
        writeln!(io::stdout(), "{GREETING}{VERSION}")?;
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            while let Ok(message) = read_frame(&mut io::stdin().lock()) {
                if let ToHost::Ping(sent) = message {
                    Self::send(&FromHost::Pong { sent, host_time: clock.now() });
                }
                let _ = sender.send(message);
            }
            drop(sender);
            thread::sleep(EXIT_GRACE_PERIOD);
            process::exit(1);
        });
        Ok(Self { clock, messages })
    }

    /// Returns `None` once the run controller has gone.
    pub fn next(&self) -> Option<FromController> {
        loop {
            match self.messages.recv_timeout(SILENCE_TIMEOUT).ok()? {
                ToHost::Ping(_) => {}
                ToHost::Job(job) => return Some(FromController::Job(job)),
                ToHost::Change(change) => return Some(FromController::Change(change)),
            }
        }
    }

    pub fn send(message: &FromHost) {
        // A failed write is ignored, since this process exits anyway when its input ends.
        let _ = write_frame(&mut io::stdout().lock(), message);
    }
}
