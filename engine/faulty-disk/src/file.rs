//! The calls of [`DiskFile`], which read, write and sync one open file.

use std::{io, rc::Rc};

use bytes::Bytes;
use logwheel_storage::DiskFile;

use crate::{
    disk::{ENOSPC, FaultyDisk},
    inode::{Change, Inode},
};

#[derive(Clone)]
pub struct FaultyFile {
    pub(crate) disk: FaultyDisk,
    pub(crate) inode: usize,
    pub(crate) _handle: Rc<()>,
}

impl FaultyFile {
    fn check_space_to_reach(&self, size: u64) -> io::Result<()> {
        let disk = self.disk.0.borrow();
        let growth = size.saturating_sub(disk.inodes[self.inode].cached.len() as u64);
        if growth > disk.available_bytes() { Err(io::Error::from_raw_os_error(ENOSPC)) } else { Ok(()) }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Inode, &mut fastrand::Rng) -> T) -> T {
        let disk = &mut *self.disk.0.borrow_mut();
        work(&mut disk.inodes[self.inode], &mut disk.random)
    }
}

impl DiskFile for FaultyFile {
    type Mapping = Vec<u8>;

    async fn read_at(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        self.disk.call("read").await?;
        let read = |rest: &[u8]| rest[..length.min(rest.len())].to_vec();
        let bytes = self.with(|inode, _| inode.cached.get(position as usize..).map(read).unwrap_or_default());
        self.disk.0.borrow_mut().bytes_read += bytes.len() as u64;
        Ok(bytes)
    }

    async fn write_at(&self, position: u64, buffers: &[Bytes], skip: usize) -> io::Result<usize> {
        self.disk.call("write").await?;
        let mut data = buffers.concat().split_off(skip);
        let fault_rate = self.disk.0.borrow().fault_rate;
        self.check_space_to_reach(position + data.len() as u64)?;
        let written = self.with(|inode, random| {
            if random.f64() < 10.0 * fault_rate {
                data.truncate(random.usize(1..=data.len()));
            }
            let written = data.len();
            inode.change(Change::Write(position as usize, data));
            written
        });
        self.disk.0.borrow_mut().bytes_written += written as u64;
        Ok(written)
    }

    /// Until this returns, a power cut may tear the write, and another one may overtake it.
    async fn write_synced_at(&self, position: u64, bytes: &Bytes) -> io::Result<()> {
        self.disk.call("write").await?;
        self.check_space_to_reach(position + bytes.len() as u64)?;
        self.with(|inode, _| inode.change(Change::Write(position as usize, bytes.to_vec())));
        self.disk.0.borrow_mut().bytes_written += bytes.len() as u64;
        self.disk.call("sync").await?;
        self.with(|inode, _| inode.sync_range(position as usize..position as usize + bytes.len()));
        Ok(())
    }

    async fn allocate(&self, position: u64, length: u64) -> io::Result<()> {
        self.disk.call("allocate").await?;
        self.check_space_to_reach(position + length)?;
        self.with(|inode, _| inode.change(Change::Resize(inode.cached.len().max((position + length) as usize))));
        Ok(())
    }

    async fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.call("truncate").await?;
        self.with(|inode, _| inode.change(Change::Resize(size as usize)));
        Ok(())
    }

    /// Covers only what was there when it began. A failure loses data for good, and the runtime then drops it
    /// from the cache too.
    async fn sync_data(&self) -> io::Result<()> {
        let covered = self.with(|inode, _| inode.unsynced.len());
        let result = self.disk.call("sync").await;
        self.with(|inode, random| match result {
            Ok(()) => {
                let covered = covered.min(inode.unsynced.len());
                for change in inode.unsynced.drain(..covered) {
                    change.apply(&mut inode.durable);
                }
            }
            Err(_) => {
                let size = inode.cached.len();
                inode.persist_or_lose_unsynced(0.5, random);
                inode.change(Change::Resize(size));
            }
        });
        result
    }

    fn map(&self, length: usize) -> io::Result<Vec<u8>> {
        Ok(self.with(|inode, _| inode.cached[..length].to_vec()))
    }
}
