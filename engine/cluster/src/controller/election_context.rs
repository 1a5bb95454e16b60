//! What an election needs to know beyond its partition: which brokers are active, and a few configs.

use crate::image::{FORMAT_1_METADATA_VERSION, MetadataImage, NodeId, PartitionState, Topic};

const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
const BROKER_WRITE_CACHING: &str = "log.write.caching";
const BROKER_FLUSH_MESSAGES: &str = "log.flush.interval.messages";

/// A registration must carry these keys where the broker's config file sets them.
pub const ELECTION_KEYS: [&str; 4] = [MIN_ISR, UNCLEAN_ELECTION, BROKER_WRITE_CACHING, BROKER_FLUSH_MESSAGES];

/// Returns the partition's `min.insync.replicas`. With a smaller ISR, `leader` commits nothing. Elections rely on that
/// (KIP-966), so leaders and the controller both use this function.
pub fn min_isr(image: &MetadataImage, topic: &Topic, partition: &PartitionState, leader: NodeId) -> usize {
    ElectionContext::new(image, topic).min_isr(partition, leader)
}

#[derive(Clone, Copy)]
pub(super) struct ElectionContext<'a> {
    image: &'a MetadataImage,
    topic: &'a Topic,
}

impl<'a> ElectionContext<'a> {
    pub fn new(image: &'a MetadataImage, topic: &'a Topic) -> Self {
        Self { image, topic }
    }

    pub fn is_format_1(self) -> bool {
        self.image.metadata_version == FORMAT_1_METADATA_VERSION
    }

    pub fn is_active(self, node: NodeId) -> bool {
        self.image.is_active(node)
    }

    /// As in Kafka, the minimum is never more than the replication factor.
    pub fn min_isr(self, partition: &PartitionState, leader: NodeId) -> usize {
        let configured = self.config(leader, MIN_ISR, MIN_ISR).and_then(|value| value.parse().ok());
        configured.unwrap_or(self.topic.default_min_isr_of(partition)).min(partition.replication_factor())
    }

    pub fn allows_unclean_election(self, candidate: NodeId) -> bool {
        self.config(candidate, UNCLEAN_ELECTION, UNCLEAN_ELECTION).is_some_and(is_true)
    }

    /// Whether the replica on `node` may count a record as durable before it has synced it. Format 1 had no such key, and
    /// its brokers name no crash epoch, so every crash of theirs counts as an unclean shutdown.
    pub fn caches_writes(self, node: NodeId) -> bool {
        let flush_messages = || self.config(node, "flush.messages", BROKER_FLUSH_MESSAGES)?.parse::<i64>().ok();
        !self.is_format_1()
            && self.config(node, "write.caching", BROKER_WRITE_CACHING).is_some_and(is_true)
            && flush_messages() != Some(1)
    }

    fn config(self, node: NodeId, topic_key: &str, broker_key: &str) -> Option<&'a str> {
        let broker_layers = [
            self.image.node_configs.get(&node),
            Some(&self.image.cluster_configs),
            self.image.brokers.get(&node).map(|broker| &broker.registration.static_configs),
        ];
        let inherited = || broker_layers.into_iter().flatten().find_map(|layer| layer.get(broker_key));
        self.topic.configs.get(topic_key).or_else(inherited).map(String::as_str)
    }
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
