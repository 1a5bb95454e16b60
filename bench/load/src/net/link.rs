//! The connection to one broker, dialled again when it is lost.

use std::thread::{self, JoinHandle};

use super::{Connection, Dialed, Poller, Router};
use crate::{
    LoadError,
    clock::{MILLISECOND, NEVER, Nanos},
};

const REDIAL_BACKOFF: Nanos = 50 * MILLISECOND;
/// How often work on a side thread is looked at.
pub(super) const SIDE_THREAD_POLL: Nanos = MILLISECOND;

pub(crate) struct Link<T> {
    pub broker: i32,
    state: State<T>,
}

enum State<T> {
    Down {
        redial_at: Nanos,
    },
    /// On a side thread, so that a broker that does not answer holds up no other.
    Dialing(JoinHandle<Result<Dialed, LoadError>>),
    Up(Box<Connection<T>>),
}

impl<T> Link<T> {
    /// The place of the broker's link, which is not connected if it is new.
    pub fn find_or_add(links: &mut Vec<Self>, broker: i32) -> usize {
        links.iter().position(|link| link.broker == broker).unwrap_or_else(|| {
            links.push(Self { broker, state: State::Down { redial_at: 0 } });
            links.len() - 1
        })
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    pub fn has_unwritten(&self) -> bool {
        matches!(&self.state, State::Up(connection) if connection.has_unwritten())
    }

    /// Blocks until it is connected.
    pub fn dial(&mut self, router: &Router, poller: &Poller) -> Result<(), LoadError> {
        self.state = State::Up(Box::new(Connection::new(router.dial(self.broker)?, poller)?));
        Ok(())
    }

    pub fn connection(&mut self) -> Option<&mut Connection<T>> {
        match &mut self.state {
            State::Up(connection) => Some(connection),
            _ => None,
        }
    }

    /// Works towards a connection, and returns when to call again.
    pub fn maintain(&mut self, router: &mut Router, poller: &Poller, now: Nanos) -> Result<Nanos, LoadError> {
        match &self.state {
            State::Up(_) => return Ok(NEVER),
            State::Down { redial_at } if now < *redial_at => return Ok(*redial_at),
            State::Down { .. } => {
                if let Some(address) = router.address(self.broker) {
                    let endpoint = router.endpoint().clone();
                    self.state = State::Dialing(thread::spawn(move || endpoint.dial(&address)));
                }
            }
            State::Dialing(thread) if thread.is_finished() => {
                let State::Dialing(thread) = self.go_down(now) else { unreachable!() };
                match thread.join().expect("dialling does not panic") {
                    Ok(dialed) => {
                        router.reached(self.broker);
                        self.state = State::Up(Box::new(Connection::new(dialed, poller)?));
                    }
                    Err(error) => router.failed_to_reach(self.broker, error, now),
                }
            }
            State::Dialing(_) => {}
        }
        Ok(now + SIDE_THREAD_POLL)
    }

    /// Closes the connection, and returns what was in flight on it.
    pub fn hang_up(&mut self, router: &mut Router, now: Nanos) -> Vec<T> {
        router.lost(self.broker);
        match self.go_down(now) {
            State::Up(connection) => connection.into_in_flight().collect(),
            _ => Vec::new(),
        }
    }

    fn go_down(&mut self, now: Nanos) -> State<T> {
        std::mem::replace(&mut self.state, State::Down { redial_at: now + REDIAL_BACKOFF })
    }
}
