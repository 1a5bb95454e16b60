//! A log reaches its files only through these traits. `RingDisk` implements them for real files.
#![allow(async_fn_in_trait, reason = "these futures never leave their core")]

use std::{collections::BTreeMap, fs, io, ops::Deref, path::Path};

use bytes::Bytes;
use logwheel_runtime::{File, Mapping, unblock};

/// ext4 keeps up to this many of the free blocks for its own metadata, even from root.
const EXT4_MAX_OWN_BLOCKS: u64 = 4096;

pub trait Disk: 'static {
    type File: DiskFile;

    async fn open(&self, path: &Path) -> io::Result<Self::File>;
    /// Opens a file for synced writes that bypass the page cache, where the file system allows that. Their positions,
    /// lengths and buffers must be aligned to 4 KiB.
    async fn open_direct(&self, path: &Path) -> io::Result<Self::File> {
        self.open(path).await
    }
    /// Makes a new file, or empties the one that is there.
    async fn create(&self, path: &Path) -> io::Result<Self::File>;
    async fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// Returns the name and the size of each file. One that is deleted or renamed meanwhile may be left out.
    async fn list(&self, directory: &Path) -> io::Result<BTreeMap<String, u64>>;
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    async fn remove(&self, path: &Path) -> io::Result<()>;
    async fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Returns about how much can be written in the directory. A quota may allow less.
    async fn available_bytes(&self, directory: &Path) -> io::Result<u64>;

    /// Long work calls this between steps, so that other tasks can run.
    async fn pause(&self) {}
}

pub trait DiskFile: Clone + 'static {
    type Mapping: Deref<Target = [u8]>;

    /// Reads `length` bytes, or fewer only at the end of the file.
    async fn read_at(&self, position: u64, length: usize) -> io::Result<Vec<u8>>;
    /// Writes the bytes of `buffers` from `skip` on, and returns how many were written. The write may be short.
    async fn write_at(&self, position: u64, buffers: &[Bytes], skip: usize) -> io::Result<usize>;
    /// Writes all the bytes, and returns once they are on the disk. Other writes to the file need not be.
    async fn write_synced_at(&self, position: u64, bytes: &Bytes) -> io::Result<()>;
    async fn allocate(&self, position: u64, length: u64) -> io::Result<()>;
    async fn truncate(&self, size: u64) -> io::Result<()>;
    async fn sync_data(&self) -> io::Result<()>;
    fn map(&self, length: usize) -> io::Result<Self::Mapping>;

    /// Returns when the file was last written, if the disk keeps that.
    fn modified_ms(&self) -> Option<i64> {
        None
    }

    async fn write_all_at(&self, position: u64, buffers: &[Bytes]) -> io::Result<()> {
        let total = buffers.iter().map(Bytes::len).sum();
        let mut written = 0;
        while written < total {
            match self.write_at(position + written as u64, buffers, written).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => written += count,
            }
        }
        Ok(())
    }
}

/// This disk reads and writes through the core's ring, and changes directories on the core's blocking pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct RingDisk {
    /// Writes up to this size use `pwritev` instead of the ring.
    pub inline_write_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct RingFile {
    pub file: File,
    inline_write_bytes: usize,
}

impl Disk for RingDisk {
    type File = RingFile;

    async fn open(&self, path: &Path) -> io::Result<RingFile> {
        Ok(RingFile { file: File::open(path).await?, inline_write_bytes: self.inline_write_bytes })
    }

    async fn open_direct(&self, path: &Path) -> io::Result<RingFile> {
        Ok(RingFile { file: File::open_direct(path).await?, inline_write_bytes: 0 })
    }

    async fn create(&self, path: &Path) -> io::Result<RingFile> {
        Ok(RingFile { file: File::create(path).await?, inline_write_bytes: self.inline_write_bytes })
    }

    async fn create_directory(&self, path: &Path) -> io::Result<()> {
        let path = path.to_owned();
        unblock(move || fs::create_dir_all(path)).await
    }

    async fn list(&self, directory: &Path) -> io::Result<BTreeMap<String, u64>> {
        let directory = directory.to_owned();
        unblock(move || list_files(&directory)).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let from = from.to_owned();
        let to = to.to_owned();
        unblock(move || fs::rename(from, to)).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        let path = path.to_owned();
        unblock(move || fs::remove_file(path)).await
    }

    async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        File::sync_directory(path).await
    }

    async fn available_bytes(&self, directory: &Path) -> io::Result<u64> {
        let directory = directory.to_owned();
        let stats = unblock(move || rustix::fs::statvfs(&directory)).await?;
        // Root may also fill the blocks that are kept from other users, except those that ext4 keeps for itself.
        let blocks_for_root = stats.f_bfree.saturating_sub(EXT4_MAX_OWN_BLOCKS).max(stats.f_bavail);
        let blocks = if rustix::process::geteuid().is_root() { blocks_for_root } else { stats.f_bavail };
        // A file system without a size, such as ramfs, reports no blocks at all.
        Ok(if stats.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(stats.f_frsize) })
    }

    async fn pause(&self) {
        logwheel_runtime::yield_if_due().await;
    }
}

fn list_files(directory: &Path) -> io::Result<BTreeMap<String, u64>> {
    let mut sizes = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.metadata() {
            Ok(metadata) => {
                sizes.insert(entry.file_name().to_string_lossy().into_owned(), metadata.len());
            }
            // All cores share the journals' directory, and callers take this error to mean that the directory is missing.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(sizes)
}

impl DiskFile for RingFile {
    type Mapping = Mapping;

    async fn read_at(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        self.file.read_at(position, length).await
    }

    async fn write_at(&self, position: u64, buffers: &[Bytes], skip: usize) -> io::Result<usize> {
        if self.inline_write_bytes > 0 && buffers.iter().map(Bytes::len).sum::<usize>() <= self.inline_write_bytes {
            self.file.write_inline_at(position, buffers, skip)
        } else {
            self.file.write_at(position, buffers, skip).await
        }
    }

    async fn write_synced_at(&self, position: u64, bytes: &Bytes) -> io::Result<()> {
        self.file.write_synced_at(position, bytes).await
    }

    async fn allocate(&self, position: u64, length: u64) -> io::Result<()> {
        self.file.allocate(position, length).await
    }

    async fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.truncate(size).await
    }

    async fn sync_data(&self) -> io::Result<()> {
        self.file.sync_data().await
    }

    fn map(&self, length: usize) -> io::Result<Mapping> {
        self.file.map(length)
    }

    fn modified_ms(&self) -> Option<i64> {
        self.file.modified_ms().ok()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn listing_succeeds_while_another_core_deletes_its_files() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("kept"), "12345").unwrap();
        let paths: Vec<_> = (0..5000).map(|number| directory.path().join(number.to_string())).collect();
        for path in &paths {
            fs::write(path, "").unwrap();
        }
        let deleting = thread::spawn(move || paths.iter().for_each(|path| fs::remove_file(path).unwrap()));
        while !deleting.is_finished() {
            assert_eq!(list_files(directory.path()).unwrap()["kept"], 5);
        }
        deleting.join().unwrap();
        assert_eq!(list_files(directory.path()).unwrap().len(), 1);
    }
}
