//! What a node knows of itself: whether its threads respond, whether it serves, and whether its quorum has a leader.

use std::{
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, OptionFuture, join};
use logwheel_cluster::{MetadataImage, NodeId, Quorum, QuorumStatus};
use tokio::time::sleep;

use super::snapshot::{BrokerSnapshot, NodeSnapshot};

const PING_INTERVAL: Duration = Duration::from_millis(500);
/// A thread counts as hung once it has not answered a ping for this long.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Without a leader every scrape waits this long, so it is less than the shortest usual scrape interval.
const QUORUM_TIMEOUT: Duration = Duration::from_millis(750);
/// This is less than the voters wait before an election, so a leader that is cut off stops counting before another starts.
const MAX_VOTER_SILENCE: Duration = Duration::from_secs(1);

/// The metrics thread reaches a broker's cores through this trait.
pub(crate) trait MonitoredCores: Send + Sync {
    /// Ends once every core has run a task.
    fn ping(&self) -> BoxFuture<'static, ()>;
    fn snapshot(&self) -> BoxFuture<'static, BrokerSnapshot>;
}

pub(crate) struct Monitor {
    node: NodeId,
    quorum: Quorum,
    /// A node that only votes never has cores.
    cores: OnceLock<Box<dyn MonitoredCores>>,
    unanswered_ping: Mutex<Option<Instant>>,
    has_served: AtomicBool,
    is_stopping: AtomicBool,
}

impl Monitor {
    /// The monitor lives until the process ends.
    pub fn new(node: NodeId, quorum: Quorum) -> &'static Self {
        Box::leak(Box::new(Self {
            node,
            quorum,
            cores: OnceLock::new(),
            unanswered_ping: Mutex::default(),
            has_served: false.into(),
            is_stopping: false.into(),
        }))
    }

    pub fn add_cores(&self, cores: impl MonitoredCores + 'static) {
        self.cores.get_or_init(|| Box::new(cores));
    }

    pub fn mark_serving(&self) {
        self.has_served.store(true, Relaxed);
    }

    pub fn mark_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// An error is the reason, as a probe's response gives it.
    pub(super) fn readiness(&self) -> Result<(), &'static str> {
        if self.is_stopping.load(Relaxed) {
            Err("The node is stopping.\n")
        } else if self.has_served.load(Relaxed) {
            Ok(())
        } else {
            Err("The node is starting, or waits for its quorum.\n")
        }
    }

    pub(super) fn health(&self) -> Result<(), &'static str> {
        let is_stalled = self.unanswered_ping.lock().unwrap().is_some_and(|sent| sent.elapsed() > STALL_TIMEOUT);
        if is_stalled { Err("A core, or the quorum's thread, does not answer.\n") } else { Ok(()) }
    }

    /// One ping is out at a time, so nothing piles up behind a thread that hangs, however often the node is probed.
    pub(super) async fn ping_threads(&self) {
        loop {
            *self.unanswered_ping.lock().unwrap() = Some(Instant::now());
            join(self.quorum.ping(), OptionFuture::from(self.cores.get().map(|cores| cores.ping()))).await;
            *self.unanswered_ping.lock().unwrap() = None;
            sleep(PING_INTERVAL).await;
        }
    }

    /// A node that only votes serves once it has all that the quorum had committed when it first found the leader.
    pub(super) async fn mark_serving_when_caught_up(&self) {
        loop {
            if let Some(status) = self.quorum_status().await {
                let mut images = self.quorum.images();
                let _ = images.wait_for(|image| image.offset + 1 >= status.high_watermark).await;
                self.quorum.until_voter_may_vote().await;
                return self.mark_serving();
            }
            sleep(PING_INTERVAL).await;
        }
    }

    pub(super) async fn snapshot(&self) -> NodeSnapshot {
        let broker = OptionFuture::from(self.cores.get().map(|cores| cores.snapshot()));
        let (status, broker) = join(self.quorum_status(), broker).await;
        let image = self.quorum.images().borrow().clone();
        // As in Kafka, the quorum's leader counts for the cluster, since a partition may have no live replica to count it.
        let leads = status.as_ref().is_some_and(|status| status.leader == self.node);
        NodeSnapshot {
            is_ready: self.readiness().is_ok(),
            quorum_has_leader: status.is_some(),
            offline_partitions: if leads { leaderless_partitions(&image) } else { 0 },
            broker: broker.unwrap_or_default(),
        }
    }

    /// The leader is asked each time, because a node remembers its last leader until it hears of another. A leader that
    /// most voters no longer answer counts as none.
    async fn quorum_status(&self) -> Option<QuorumStatus> {
        self.quorum.status(QUORUM_TIMEOUT).await.filter(|status| status.has_majority(MAX_VOTER_SILENCE))
    }
}

fn leaderless_partitions(image: &MetadataImage) -> usize {
    image.topics.values().flat_map(|topic| &topic.partitions).filter(|partition| partition.leader.is_none()).count()
}
