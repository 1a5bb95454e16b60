//! Java's partitioner: murmur2 for records with a key, and the sticky partitioner of KIP-794 for the others.

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::partition::PartitionQueue;

#[inline]
pub(super) fn partition_of_key(key: &[u8], partitions: usize) -> usize {
    ((murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions as u32) as usize
}

pub(super) struct StickyPartitioner {
    pub partition: usize,
    produced_bytes: usize,
    batch_size: usize,
    adaptive: bool,
    random: SmallRng,
}

impl StickyPartitioner {
    pub fn new(partitions: usize, batch_size: usize, adaptive: bool, seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let partition = random.random_range(0..partitions);
        Self { partition, produced_bytes: 0, batch_size: batch_size.max(1), adaptive, random }
    }

    /// Counts bytes towards the switch of partition, which waits for the open batch to fill, up to twice `batch.size`.
    #[inline]
    pub fn produced(&mut self, bytes: usize, partitions: &[PartitionQueue]) {
        self.produced_bytes += bytes;
        if self.produced_bytes >= self.batch_size
            && (self.produced_bytes >= 2 * self.batch_size || !partitions[self.partition].has_room())
        {
            self.produced_bytes = 0;
            self.partition = self.choose(partitions);
        }
    }

    /// Picks the next partition at random. Short queues are likelier, once every partition has been used.
    fn choose(&mut self, partitions: &[PartitionQueue]) -> usize {
        let adapt = self.adaptive && partitions.iter().all(|partition| partition.appended_records > 0);
        let longest = partitions.iter().map(|partition| partition.queue.len()).max().unwrap_or(0);
        let weight = |partition: &PartitionQueue| match (partition.link, adapt) {
            (None, _) => 0,
            (Some(_), true) => longest + 1 - partition.queue.len(),
            (Some(_), false) => 1,
        };
        let mut draw = self.random.random_range(0..partitions.iter().map(weight).sum::<usize>().max(1));
        for (index, partition) in partitions.iter().enumerate() {
            match draw.checked_sub(weight(partition)) {
                Some(rest) => draw = rest,
                None => return index,
            }
        }
        // No partition has a leader, so there is none to switch to.
        self.partition
    }
}
