//! What a test does to the disk: it crashes it, cuts its power, damages its files, and looks at what they hold.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    future::poll_fn,
    io,
    path::Path,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use crate::{
    inode::{Change, Inode},
    state::{DiskState, file_name, set_names},
};

const EIO: i32 = 5;
pub const ENOSPC: i32 = 28;

#[derive(Clone)]
pub struct FaultyDisk(pub Rc<RefCell<DiskState>>);

impl Default for FaultyDisk {
    /// The random numbers have a fixed seed, so that a test that sets none runs alike each time.
    fn default() -> Self {
        Self(Rc::new(DiskState { random: fastrand::Rng::with_seed(0), ..DiskState::default() }.into()))
    }
}

/// Polls a future to its end, or returns `None` if the disk crashes first.
pub fn run_until_crash<T>(disk: &FaultyDisk, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    while !disk.0.borrow().has_crashed {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Some(output);
        }
    }
    None
}

impl FaultyDisk {
    /// Lets other futures run, and then crashes, fails or goes on.
    pub(crate) async fn call(&self, name: &'static str) -> io::Result<()> {
        poll_fn(|context| {
            // A set of futures polls only those that have been woken.
            context.waker().wake_by_ref();
            let disk = &mut *self.0.borrow_mut();
            if disk.is_stalled || disk.random.bool() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
        let has_crashed = {
            let disk = &mut *self.0.borrow_mut();
            *disk.calls.entry(name).or_default() += 1;
            disk.has_crashed |= disk.calls_until_crash == Some(0);
            disk.calls_until_crash = disk.calls_until_crash.map(|calls| calls.saturating_sub(1));
            disk.has_crashed
        };
        if has_crashed {
            std::future::pending::<()>().await;
        }
        let disk = &mut *self.0.borrow_mut();
        match disk.broken {
            Some((broken, code)) if broken == name => Err(io::Error::from_raw_os_error(code)),
            _ if disk.random.f64() < disk.fault_rate => {
                Err(io::Error::from_raw_os_error(if disk.random.bool() { EIO } else { ENOSPC }))
            }
            _ => Ok(()),
        }
    }

    /// Loses some, all or none of what was not synced, in any order.
    pub fn cut_power(&self) {
        let disk = &mut *self.0.borrow_mut();
        let chance = disk.random.choice([0.0, 0.5, 0.95, 1.0]).unwrap();
        for inode in &mut disk.inodes {
            inode.persist_or_lose_unsynced(chance, &mut disk.random);
        }
        for (_, change) in std::mem::take(&mut disk.unsynced_changes) {
            if disk.random.f64() < chance {
                set_names(&mut disk.durable_names, &change);
            }
        }
        disk.names = disk.durable_names.clone();
    }

    /// Returns the bytes that the page cache has of each file, by the file's name.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let disk = self.0.borrow();
        disk.names.iter().map(|(path, inode)| (file_name(path), disk.inodes[*inode].cached.clone())).collect()
    }

    /// Returns how much has been written to a file since it was last synced.
    pub fn unsynced_bytes(&self, name: &str) -> usize {
        let disk = self.0.borrow();
        let (_, inode) = disk.names.iter().find(|(path, _)| path.ends_with(name)).unwrap();
        let length = |change: &Change| if let Change::Write(_, data) = change { data.len() } else { 0 };
        disk.inodes[*inode].unsynced.iter().map(length).sum()
    }

    /// Whether a power cut would leave some file that holds these bytes.
    pub fn durably_holds(&self, bytes: &[u8]) -> bool {
        let disk = self.0.borrow();
        disk.durable_names.values().any(|inode| memchr::memmem::find(&disk.inodes[*inode].durable, bytes).is_some())
    }

    /// Whether kill -9 would leave some file that holds these bytes.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let disk = self.0.borrow();
        disk.names.values().any(|inode| memchr::memmem::find(&disk.inodes[*inode].cached, bytes).is_some())
    }

    /// Changes a file behind its user's back, on the disk and in the cache alike.
    pub fn damage(&self, name: &str, change: impl Fn(&mut Vec<u8>)) {
        let disk = &mut *self.0.borrow_mut();
        let (_, inode) = disk.names.iter().find(|(path, _)| path.ends_with(name)).unwrap();
        let inode = &mut disk.inodes[*inode];
        inode.persist_or_lose_unsynced(1.0, &mut disk.random);
        change(&mut inode.durable);
        inode.cached.clone_from(&inode.durable);
    }

    /// Changes each file that is deleted, still open and not empty, and returns how many there are.
    pub fn damage_deleted_files(&self, change: impl Fn(&mut Vec<u8>)) -> usize {
        let DiskState { inodes, names, .. } = &mut *self.0.borrow_mut();
        let mut count = 0;
        for (number, inode) in inodes.iter_mut().enumerate() {
            if inode.is_open() && !inode.cached.is_empty() && !names.values().any(|named| *named == number) {
                change(&mut inode.cached);
                count += 1;
            }
        }
        count
    }

    /// Returns a disk that durably holds these files in one directory.
    pub fn holding(directory: &Path, files: BTreeMap<String, Vec<u8>>) -> Self {
        let mut disk = DiskState::default();
        for (name, bytes) in files {
            disk.names.insert(directory.join(name), disk.inodes.len());
            disk.inodes.push(Inode { cached: bytes.clone(), durable: bytes, ..Inode::default() });
        }
        disk.durable_names = disk.names.clone();
        Self(Rc::new(RefCell::new(disk)))
    }
}
