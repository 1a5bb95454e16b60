//! A topic's settings, in the form that the data path uses.

use std::time::Duration;

use logwheel_cluster::Configs;
use logwheel_protocol::{
    Codec,
    batch::{TimestampPolicy, ValidationConfig},
};
use logwheel_replica::{FlushPolicy, ReplicaConfig};
use logwheel_storage::{CompactionConfig, LogConfig};

use super::{Layers, keys::TOPIC_KEYS, kind::Checked};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicConfig {
    pub replica: ReplicaConfig,
    pub validation: ValidationConfig,
    /// As in Kafka, a topic that is only compacted refuses DeleteRecords.
    pub may_delete_records: bool,
}

impl TopicConfig {
    pub fn resolve(overrides: &Configs, layers: Layers<'_>) -> Self {
        let get = |name| {
            let key = TOPIC_KEYS.iter().find(|key| key.key.name == name && key.has_effect).expect("the key is listed");
            Checked(layers.of_topic(key, overrides).next().expect("there is a default").text)
        };
        let [deletes, compacts] = ["delete", "compact"].map(|policy| get("cleanup.policy").lists(policy));
        let flush_ms = get("flush.ms").number();
        let retention = |name| if deletes { get(name).size() } else { None };
        let flush = FlushPolicy {
            write_caching: get("write.caching").is_true(),
            messages: get("flush.messages").number(),
            interval: (flush_ms < i64::MAX).then(|| Duration::from_millis(flush_ms as u64)),
        };
        let log = LogConfig {
            segment_bytes: get("segment.bytes").number() as u64,
            segment_ms: get("segment.ms").number(),
            index_interval_bytes: get("index.interval.bytes").number() as u64,
            max_index_bytes: get("segment.index.bytes").number() as usize,
            retention_ms: retention("retention.ms").map(|ms| ms as i64),
            retention_bytes: retention("retention.bytes").map(|bytes| bytes as u64),
            compaction: compacts.then(|| CompactionConfig {
                min_dirty_ratio: get("min.cleanable.dirty.ratio").ratio(),
                min_lag_ms: get("min.compaction.lag.ms").number(),
                max_lag_ms: get("max.compaction.lag.ms").number(),
                tombstone_ms: get("delete.retention.ms").number(),
                max_keys_in_memory: CompactionConfig::DEFAULT_MAX_KEYS_IN_MEMORY,
            }),
        };
        Self {
            replica: ReplicaConfig { log, flush },
            validation: ValidationConfig {
                max_batch_bytes: get("max.message.bytes").number() as usize,
                max_decompressed_bytes: layers.broker.max_decompressed_bytes,
                allow_zstd: true,
                require_keys: compacts,
                timestamps: match get("message.timestamp.type").0 {
                    "LogAppendTime" => TimestampPolicy::LogAppendTime,
                    _ => TimestampPolicy::CreateTime {
                        before_max_ms: get("message.timestamp.before.max.ms").number(),
                        after_max_ms: get("message.timestamp.after.max.ms").number(),
                    },
                },
                codec: match get("compression.type").0 {
                    "producer" => None,
                    name => Some(name.parse().unwrap_or(Codec::None)),
                },
            },
            may_delete_records: deletes || !compacts,
        }
    }
}
