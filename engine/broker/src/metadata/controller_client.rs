//! What clients' requests need of the controller. Any broker takes them, whichever node leads the quorum.

use std::{ops::Range, pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use logwheel_cluster::{Command, Controller, NodeId, Outcome, Quorum, QuorumStatus, Rejection, VoterChange};
use logwheel_protocol::ErrorCode;
use logwheel_runtime::{sleep, timeout};

use super::view::MetadataView;

/// This covers an election, and is well within clients' default timeouts.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(500);
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// A request that has waited this long for the controller asks whether the quorum is there.
const QUORUM_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// The quorum is away if its leader, or most of its voters, are silent for this long.
const MAX_QUORUM_SILENCE: Duration = Duration::from_millis(500);
/// Each block costs a write to the metadata log, and a restart skips what is left of it.
const PRODUCER_IDS_PER_BLOCK: u32 = 1_000;

/// The producer ids that this broker may still hand out. All its cores share them.
pub(crate) type ProducerIdBlock = Arc<async_lock::Mutex<Range<i64>>>;

pub(crate) struct ControllerClient {
    quorum: Quorum,
    metadata: &'static MetadataView,
    producer_ids: ProducerIdBlock,
}

impl ControllerClient {
    pub fn new(quorum: Quorum, metadata: &'static MetadataView, producer_ids: ProducerIdBlock) -> Self {
        Self { quorum, metadata, producer_ids }
    }

    /// Returns what became of each command, once this broker has published the result.
    pub async fn submit(&self, commands: Vec<Command>) -> Vec<Result<Outcome, Rejection>> {
        let count = commands.len();
        match self.quorum.propose(commands, REQUEST_TIMEOUT).await {
            Ok(committed) => {
                self.metadata.until_published(committed.offset).await;
                committed.outcomes
            }
            Err(rejection) => vec![Err(rejection); count],
        }
    }

    /// Returns what would become of each command, by this broker's image, and changes nothing.
    pub fn validate(&self, commands: &[Command]) -> Vec<Result<Outcome, Rejection>> {
        let mut controller = Controller::new(&self.metadata.cache().image);
        commands.iter().map(|command| controller.decide(command)).collect()
    }

    /// Waits a little for the changes that other brokers have acknowledged, so that a request may go by them.
    pub async fn catch_up(&self) {
        if let Some(offset) = self.quorum.latest_offset(CATCH_UP_TIMEOUT).await {
            timeout(CATCH_UP_TIMEOUT, self.metadata.until_published(offset)).await;
        }
    }

    /// A broker never publishes an image in which it is not registered, so this does not wait for one.
    pub async fn unregister_self(&self, node: NodeId) -> Result<Outcome, Rejection> {
        self.quorum.propose(vec![Command::UnregisterBroker(node)], REQUEST_TIMEOUT).await?.outcomes.remove(0)
    }

    pub async fn change_voters(&self, change: VoterChange) -> Result<(), Rejection> {
        self.quorum.change_voters(change, REQUEST_TIMEOUT).await
    }

    pub async fn quorum_status(&self) -> Option<QuorumStatus> {
        self.quorum.status(STATUS_TIMEOUT).await
    }

    /// Gives up on `work` once the quorum turns out to be away. It is for requests that clients send again, on connections
    /// that also carry their records. Kafka answers those at once.
    pub async fn unless_quorum_is_unavailable<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let until_away = async {
            loop {
                sleep(QUORUM_CHECK_INTERVAL).await;
                let status = self.quorum.status(MAX_QUORUM_SILENCE).await;
                if !status.is_some_and(|status| status.has_majority(MAX_QUORUM_SILENCE)) {
                    return;
                }
            }
        };
        match select(pin!(work), pin!(until_away)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// Returns an id that no producer has had, on any broker, also before a crash (KIP-730).
    pub async fn new_producer_id(&self) -> Result<i64, ErrorCode> {
        // Clients retry on this code.
        self.unless_quorum_is_unavailable(self.take_producer_id())
            .await
            .flatten()
            .ok_or(ErrorCode::CoordinatorLoadInProgress)
    }

    async fn take_producer_id(&self) -> Option<i64> {
        let mut ids = self.producer_ids.lock().await;
        let allocate = Command::AllocateProducerIds { count: PRODUCER_IDS_PER_BLOCK };
        if ids.is_empty()
            && let Ok(committed) = self.quorum.propose(vec![allocate], REQUEST_TIMEOUT).await
            && let [Ok(Outcome::ProducerIds(block))] = &committed.outcomes[..]
        {
            *ids = block.clone();
        }
        ids.next()
    }
}
