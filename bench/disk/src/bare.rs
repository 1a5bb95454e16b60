//! The bare disk: one file for each partition, and one write for each batch.
//!
//! Synced writes are direct, and go round over space that was written before, which is the least that a disk needs to
//! do. Cached writes extend their files.

use std::cell::Cell;

use anyhow::{Result, ensure};
use bytes::Bytes;
use logwheel_runtime::File;

use crate::{job::Job, writers::Layer};

/// A direct write must be whole blocks of this size, in memory that is aligned to it.
const BLOCK_BYTES: usize = 4096;
/// Synced writes go round over this much, in all files together.
const REGION_BYTES: u64 = 128 << 20;
const FILL_BYTES: usize = 1 << 20;

pub(crate) struct BareFiles {
    /// Each file has the position of its next write.
    files: Vec<(File, Cell<u64>)>,
    data: Bytes,
    /// The size at which a file's writes start again from its beginning, if they are synced.
    wrap_bytes: Option<u64>,
}

impl BareFiles {
    pub async fn create(job: &Job) -> Result<Self> {
        let partitions = job.params.partitions;
        let write_bytes =
            if job.is_synced() { job.params.write_size.next_multiple_of(BLOCK_BYTES) } else { job.params.write_size };
        let writes_per_file = (REGION_BYTES.min(job.max_bytes) / (partitions * write_bytes) as u64).max(1);
        let wrap_bytes = job.is_synced().then_some(writes_per_file * write_bytes as u64);
        let fill = random_aligned(FILL_BYTES);
        let mut files = Vec::new();
        for partition in 0..partitions {
            let path = job.directory.join(partition.to_string());
            let mut file = File::create(&path).await?;
            if let Some(size) = wrap_bytes {
                file = File::open_direct(&path).await?;
                for position in (0..size).step_by(FILL_BYTES) {
                    file.write_synced_at(position, &fill.slice(..FILL_BYTES.min((size - position) as usize))).await?;
                }
            }
            files.push((file, Cell::new(0)));
        }
        Ok(Self { files, data: random_aligned(write_bytes), wrap_bytes })
    }
}

impl Layer for BareFiles {
    async fn write(&self, partition: usize) -> Result<()> {
        let (file, next_position) = &self.files[partition];
        let position =
            next_position.replace((next_position.get() + self.data.len() as u64) % self.wrap_bytes.unwrap_or(u64::MAX));
        if self.wrap_bytes.is_some() {
            return Ok(file.write_synced_at(position, &self.data).await?);
        }
        let mut written = 0;
        while written < self.data.len() {
            let count = file.write_at(position + written as u64, std::slice::from_ref(&self.data), written).await?;
            ensure!(count > 0, "the disk takes no more");
            written += count;
        }
        Ok(())
    }

    fn grows(&self) -> bool {
        self.wrap_bytes.is_none()
    }
}

/// The bytes are random, so that a disk which compresses gains nothing.
fn random_aligned(length: usize) -> Bytes {
    let mut bytes = vec![0; length + BLOCK_BYTES];
    fastrand::fill(&mut bytes);
    let start = bytes.as_ptr().align_offset(BLOCK_BYTES);
    Bytes::from(bytes).slice(start..start + length)
}
