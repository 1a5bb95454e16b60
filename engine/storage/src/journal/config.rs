//! These are a core's two journals, and their sizes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JournalMode {
    /// Each write ends when it is on the disk.
    Synced,
    /// Each write ends when it is in the page cache. It serves `write.caching=true` and `acks=1`.
    Cached,
}

impl JournalMode {
    pub const ALL: [Self; 2] = [Self::Synced, Self::Cached];

    pub(crate) fn name(self) -> &'static str {
        ["synced", "cached"][self as usize]
    }
}

/// Where there are two values, the first is the synced journal's and the second the cached one's.
#[derive(Clone, Copy, Debug)]
pub struct JournalConfig {
    /// Entries start at multiples of this power of two, up to 4 KiB, so that no write touches a sector that holds an earlier entry.
    pub block_bytes: usize,
    pub max_entry_bytes: usize,
    /// A larger append goes straight to its segment.
    pub max_append_bytes: [usize; 2],
    /// The first file has this size, and each later one adds a quarter to the journal, up to the largest.
    pub min_file_bytes: u64,
    pub max_file_bytes: u64,
    pub max_bytes: [u64; 2],
    /// A journal takes at most the disk's free space divided by this.
    pub disk_divisor: u64,
    /// A log's tail is written behind once it has this size.
    pub write_behind_bytes: usize,
    /// The tails of all the core's logs take at most this much memory. From two thirds on, the oldest are written behind.
    pub tail_memory_bytes: usize,
    /// At most this many logs are synced at a time by a checkpoint, and as many written behind. Each holds files open.
    pub max_concurrent_syncs: usize,
    /// Checksums start from this secret, so that no producer can send bytes that would pass for an entry.
    pub secret: u32,
}

impl JournalConfig {
    /// Returns the sizes for one core's journals, when `cores` cores share the disk.
    pub fn for_cores(cores: usize) -> Self {
        let cores = cores as u64;
        Self {
            block_bytes: 4 << 10,
            max_entry_bytes: 1 << 20,
            max_append_bytes: [192 << 10, 4 << 10],
            min_file_bytes: 1 << 20,
            max_file_bytes: 32 << 20,
            max_bytes: [((8 << 30) / cores).min(1 << 30), 64 << 20],
            disk_divisor: 8 * cores,
            write_behind_bytes: 256 << 10,
            tail_memory_bytes: 24 << 20,
            max_concurrent_syncs: 32,
            secret: uuid::Uuid::new_v4().as_fields().0,
        }
    }
}
