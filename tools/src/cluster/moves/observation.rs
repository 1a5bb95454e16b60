//! Asks the cluster what the planner and the executor need to know.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_client::{Admin, ClientError, LogDir, PartitionState, Reassignments, TopicPartition};

use super::outages::is_transient;
use crate::planner::{Broker, Cluster, Partition};

const MIN_ISR: &str = "min.insync.replicas";
/// Apache Kafka lacks this key, which is how it is told from Logwheel.
const WRITE_CACHING: &str = "write.caching";
/// This is the room of a broker that does not report its disks' space.
const UNLIMITED_BYTES: i64 = 1 << 60;
/// Directories whose file systems are of one size, and differ by less than this in free space, may share a disk.
const SAME_DISK_BYTES: u64 = 64 << 20;

/// Describes the whole cluster as it will be when the moves under way have ended.
pub fn cluster(admin: &mut Admin, max_fill: f64) -> Result<Cluster, ClientError> {
    let description = admin.describe_cluster()?;
    // Metadata shows a moving partition with its old and its new replicas together. The lists before and after it tell
    // the two apart also for a move that ends or begins meanwhile.
    let earlier = admin.reassignments()?;
    let states = admin.partition_states(None)?;
    let active = admin.reassignments()?;

    let topics = TopicPartition::topics(states.keys());
    let configs = admin.topic_configs(&topics, &[MIN_ISR, WRITE_CACHING])?;
    let min_isr = |topic: &str, factor: usize| {
        let find = |key| configs.get(topic)?.iter().find(|config| config.name.as_str() == key);
        let configured: usize = find(MIN_ISR)?.value.as_ref()?.parse().ok()?;
        // Logwheel asks for no more replicas in sync than the partition had before its move.
        Some(if find(WRITE_CACHING).is_some() { configured.min(factor) } else { configured })
    };

    let mut dirs = BTreeMap::new();
    let mut sizes = BTreeMap::<&TopicPartition, u64>::new();
    for id in description.live_brokers() {
        dirs.insert(id, admin.log_dirs(id, None)?);
    }
    for (partition, log) in dirs.values().flatten().flat_map(|dir| &dir.replicas) {
        let size = sizes.entry(partition).or_default();
        *size = log.bytes.max(*size);
    }

    let mut cluster = Cluster::default();
    for (id, broker) in description.brokers {
        let room_bytes = dirs.get(&id).map_or(0, |dirs| room_bytes(dirs, max_fill));
        cluster.brokers.insert(id, Broker { rack: broker.rack, is_live: !broker.is_fenced, room_bytes });
    }
    for (id, state) in states {
        let bytes = sizes.get(&id).copied().unwrap_or(0);
        let moving = active.get(&id);
        let replicas = moving.or(earlier.get(&id)).map_or_else(|| state.replica_ids(), |listed| listed.target());
        let (adding, removing) =
            moving.map(|moving| (moving.adding.clone(), moving.removing.clone())).unwrap_or_default();
        for broker in adding.iter().chain(&removing) {
            if let (Some(described), Some(dirs)) = (cluster.brokers.get_mut(broker), dirs.get(broker)) {
                let future_bytes = if adding.contains(broker) { bytes } else { 0 };
                described.room_bytes += replica_bytes(dirs, &id) as i64 - future_bytes as i64;
            }
        }
        let min_isr = min_isr(&id.topic, replicas.len()).unwrap_or(1);
        cluster.partitions.push(Partition { id, replicas, adding, removing, leader: leader(&state), bytes, min_isr });
    }
    Ok(cluster)
}

/// What the cluster shows of the partitions that are being worked on.
pub struct ClusterView {
    pub live: BTreeSet<i32>,
    pub active: Reassignments,
    pub states: BTreeMap<TopicPartition, PartitionState>,
    /// The directories of the brokers that were asked and have answered.
    pub dirs: BTreeMap<i32, Vec<LogDir>>,
}

impl ClusterView {
    /// `copies` has the partitions that are to be copied, each with the brokers that are to get it.
    pub fn take<'a>(
        admin: &mut Admin,
        topics: &[String],
        copies: impl Iterator<Item = (&'a TopicPartition, &'a [i32])>,
    ) -> Result<Self, ClientError> {
        let active = admin.reassignments()?;
        let states = admin.partition_states(Some(topics))?;
        let live = BTreeSet::from_iter(admin.brokers()?);
        let mut asked = BTreeMap::<i32, BTreeSet<_>>::new();
        for (partition, destinations) in copies {
            for broker in destinations.iter().copied().chain(states.get(partition).and_then(leader)) {
                asked.entry(broker).or_default().insert(partition.clone());
            }
        }
        let mut dirs = BTreeMap::new();
        for (broker, partitions) in asked.into_iter().filter(|(broker, _)| live.contains(broker)) {
            match admin.log_dirs(broker, Some(&partitions)) {
                Err(error) if is_transient(&error) => {}
                result => drop(dirs.insert(broker, result?)),
            }
        }
        Ok(Self { live, active, states, dirs })
    }

    pub fn replica_bytes(&self, broker: i32, partition: &TopicPartition) -> Option<u64> {
        Some(replica_bytes(self.dirs.get(&broker)?, partition))
    }
}

pub fn leader(state: &PartitionState) -> Option<i32> {
    (state.leader.0 >= 0).then_some(state.leader.0)
}

fn replica_bytes(dirs: &[LogDir], partition: &TopicPartition) -> u64 {
    dirs.iter().filter_map(|dir| dir.replicas.get(partition)).map(|log| log.bytes).max().unwrap_or(0)
}

/// A broker picks a new replica's directory without regard to space, so each of its disks counts as its fullest does.
pub fn room_bytes(dirs: &[LogDir], max_fill: f64) -> i64 {
    if dirs.iter().all(|dir| dir.error.is_some()) {
        return -1;
    }
    let online = dirs.iter().filter(|dir| dir.error.is_none());
    let mut disks: Vec<_> = online.filter_map(|dir| dir.total_bytes.zip(dir.usable_bytes)).collect();
    disks.sort_unstable();
    disks.dedup_by(|one, other| one.0 == other.0 && one.1.abs_diff(other.1) < SAME_DISK_BYTES);
    let least =
        disks.iter().map(|&(total, usable)| usable as f64 - total as f64 * (1.0 - max_fill)).min_by(f64::total_cmp);
    least.map_or(UNLIMITED_BYTES, |least| ((least * disks.len() as f64).round() as i64).min(UNLIMITED_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn room_gib(usable_gib: &[u64]) -> i64 {
        let dir = |usable: &u64| LogDir {
            path: String::new(),
            error: None,
            total_bytes: Some(100 * GIB),
            usable_bytes: Some(usable * GIB),
            replicas: BTreeMap::new(),
        };
        room_bytes(&Vec::from_iter(usable_gib.iter().map(dir)), 0.75) / GIB as i64
    }

    #[test]
    fn the_fullest_disk_decides_and_a_shared_one_counts_once() {
        assert_eq!([&[40][..], &[40, 40], &[40, 90], &[20]].map(room_gib), [15, 15, 30, -5]);
    }
}
