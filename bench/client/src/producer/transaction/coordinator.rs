//! Makes one call at a time to the transaction coordinator without blocking, and retries it as Java does.

use std::{
    io,
    thread::{self, JoinHandle},
};

use logwheel_protocol::{ErrorCode, messages::TransactionalId};

use super::{
    calls::{Call, backoff_after},
    lookup::{self, FoundCoordinator},
};
use crate::{
    clock::{NEVER, Nanos, nanos},
    config::ProducerConfig,
    error::{ClientError, Result},
    net::{PipelinedConnection, Poller},
    producer::interface::TransactionProtocol,
    requests::text,
    routing::{HELPER_THREAD_POLL, Router},
};

pub(super) struct Coordinator {
    pub transactional_id: TransactionalId,
    /// The protocol that the cluster offered when the coordinator was last found.
    pub offered_protocol: TransactionProtocol,
    link: Link,
    /// The address at which the coordinator was last found.
    address: String,
    poller: Poller,
    pending: Option<PendingCall>,
}

enum Link {
    Down,
    /// The look-up runs on a helper thread, so that it holds up no other client.
    Finding(JoinHandle<Result<FoundCoordinator>>),
    Up(Box<PipelinedConnection<()>>),
}

struct PendingCall {
    call: Call,
    started: Nanos,
    /// When the attempt that is in flight was sent.
    sent: Option<Nanos>,
    retry_at: Nanos,
}

/// A call that has succeeded, or that has failed for good.
pub(super) struct FinishedCall {
    pub call: Call,
    pub started: Nanos,
    /// The producer id and epoch to go on with.
    pub result: Result<(i64, i16)>,
}

impl Coordinator {
    /// Blocks for one look-up, so that many producers that start together need no thread each.
    pub fn new(transactional_id: &str, router: &mut Router, poller: &Poller) -> Result<Self> {
        let mut coordinator = Self {
            transactional_id: text(transactional_id),
            offered_protocol: TransactionProtocol::Classic,
            link: Link::Down,
            address: String::new(),
            poller: poller.clone(),
            pending: None,
        };
        let brokers = router.next_metadata_sources();
        match lookup::find(router.endpoint(), &brokers, transactional_id) {
            Ok(found) => coordinator.connect(found)?,
            Err(error) if is_transient(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(coordinator)
    }

    fn connect(&mut self, FoundCoordinator { connection, protocol }: FoundCoordinator) -> Result<()> {
        self.offered_protocol = protocol;
        self.address.clone_from(&connection.address);
        self.link = Link::Up(Box::new(PipelinedConnection::new(connection, &self.poller)?));
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_none()
    }

    pub fn start(&mut self, call: Call, now: Nanos) {
        self.pending = Some(PendingCall { call, started: now, sent: None, retry_at: now });
    }

    /// Sends the pending call if it is due, and returns when to call again.
    pub fn transmit(&mut self, router: &mut Router, config: &ProducerConfig, now: Nanos) -> Result<Nanos> {
        let Some(pending) = &mut self.pending else { return Ok(NEVER) };
        if now < pending.retry_at {
            return Ok(pending.retry_at);
        }
        match &mut self.link {
            Link::Down => {
                let endpoint = router.endpoint().clone();
                let brokers = router.next_metadata_sources();
                let id = self.transactional_id.clone();
                self.link = Link::Finding(thread::spawn(move || lookup::find(&endpoint, &brokers, &id)));
                Ok(now + HELPER_THREAD_POLL)
            }
            Link::Finding(_) => Ok(now + HELPER_THREAD_POLL),
            Link::Up(connection) => {
                if pending.sent.is_none() {
                    let request = pending.call.encode(&self.transactional_id, connection)?;
                    connection.queue(request, Some(()));
                    pending.sent = Some(now);
                }
                // `receive` meets the same error, and deals with it.
                Ok(if connection.flush().is_ok() { now + nanos(config.request_timeout) } else { now })
            }
        }
    }

    /// Returns the pending call once it has succeeded, or has failed in a way that lasts or for `max.block.ms`.
    pub fn receive(&mut self, config: &ProducerConfig, now: Nanos, on_retry: impl FnOnce()) -> Option<FinishedCall> {
        let result = self.poll(config, now).transpose()?;
        let pending = self.pending.as_mut()?;
        if let Err(error) = &result
            && is_transient(error)
            && now < pending.started + nanos(config.max_block)
        {
            let usual = nanos(config.retry_backoff);
            pending.retry_at = now + error.code().map_or(usual, |code| backoff_after(code, usual));
            if pending.sent.take().is_some() {
                on_retry();
            }
            return None;
        }
        self.pending.take().map(|PendingCall { call, started, .. }| FinishedCall { call, started, result })
    }

    /// Returns the result of the current attempt, if it has one yet.
    fn poll(&mut self, config: &ProducerConfig, now: Nanos) -> Result<Option<(i64, i16)>> {
        if matches!(&self.link, Link::Finding(thread) if thread.is_finished())
            && let Link::Finding(thread) = std::mem::replace(&mut self.link, Link::Down)
        {
            self.connect(thread.join().expect("a look-up does not panic")?)?;
        }
        let (Link::Up(connection), Some(PendingCall { call, sent: Some(sent), .. })) = (&mut self.link, &self.pending)
        else {
            return Ok(None);
        };
        let cause = match connection.flush().and_then(|_| call.read_answer(connection)) {
            Ok(Some(Ok(producer))) => return Ok(Some(producer)),
            Ok(Some(Err(code))) => {
                if matches!(code, ErrorCode::NotCoordinator | ErrorCode::CoordinatorNotAvailable) {
                    self.link = Link::Down;
                }
                return Err(ClientError::refused(call.action(&self.transactional_id), code, hint(code)));
            }
            Ok(None) if now < connection.last_progress(now).max(*sent) + nanos(config.request_timeout) => {
                return Ok(None);
            }
            Ok(None) => io::Error::new(io::ErrorKind::TimedOut, "it does not answer"),
            Err(cause) => cause,
        };
        self.link = Link::Down;
        Err(ClientError::Unreachable { address: self.address.clone(), cause })
    }
}

fn is_transient(error: &ClientError) -> bool {
    error.is_retriable()
        || error.code() == Some(ErrorCode::ConcurrentTransactions)
        || matches!(error, ClientError::Unreachable { .. })
}

pub(super) fn hint(code: ErrorCode) -> Option<&'static str> {
    match code {
        ErrorCode::ProducerFenced | ErrorCode::InvalidProducerEpoch => {
            Some("another producer took its transactional id, or the transaction outlasted transaction.timeout.ms")
        }
        ErrorCode::InvalidTransactionTimeout => {
            Some("transaction.timeout.ms must be from 1 to the broker's transaction.max.timeout.ms")
        }
        _ => None,
    }
}
