//! The calls of [`Disk`], which open files and change their names.

use std::{collections::BTreeMap, io, path::Path};

use logwheel_storage::Disk;

use crate::{
    disk::FaultyDisk,
    file::FaultyFile,
    inode::{Change, Inode},
    state::{file_name, set_names},
};

impl Disk for FaultyDisk {
    type File = FaultyFile;

    async fn open(&self, path: &Path) -> io::Result<FaultyFile> {
        self.call("open").await?;
        let disk = self.0.borrow();
        let inode = disk.find(path)?;
        Ok(FaultyFile { disk: self.clone(), inode, _handle: disk.inodes[inode].handles.clone() })
    }

    async fn create(&self, path: &Path) -> io::Result<FaultyFile> {
        self.call("create").await?;
        let disk = &mut *self.0.borrow_mut();
        let inode = disk.find(path).unwrap_or_else(|_| {
            disk.inodes.push(Inode::default());
            disk.rename(vec![(path.to_owned(), Some(disk.inodes.len() - 1))]);
            disk.inodes.len() - 1
        });
        disk.inodes[inode].change(Change::Resize(0));
        Ok(FaultyFile { disk: self.clone(), inode, _handle: disk.inodes[inode].handles.clone() })
    }

    async fn create_directory(&self, _: &Path) -> io::Result<()> {
        self.call("create_directory").await
    }

    async fn list(&self, directory: &Path) -> io::Result<BTreeMap<String, u64>> {
        self.call("list").await?;
        let disk = self.0.borrow();
        let listed = disk.names.iter().filter(|(path, _)| path.parent() == Some(directory));
        Ok(listed.map(|(path, inode)| (file_name(path), disk.inodes[*inode].cached.len() as u64)).collect())
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call("rename").await?;
        let disk = &mut *self.0.borrow_mut();
        let inode = disk.find(from)?;
        disk.rename(vec![(from.to_owned(), None), (to.to_owned(), Some(inode))]);
        Ok(())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.call("remove").await?;
        let disk = &mut *self.0.borrow_mut();
        disk.find(path)?;
        disk.rename(vec![(path.to_owned(), None)]);
        Ok(())
    }

    async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let last_covered = self.0.borrow().changes_made;
        self.call("sync_directory").await?;
        let disk = &mut *self.0.borrow_mut();
        let covered = disk
            .unsynced_changes
            .extract_if(.., |(number, change)| *number <= last_covered && change[0].0.parent() == Some(path));
        for (_, change) in covered {
            set_names(&mut disk.durable_names, &change);
        }
        Ok(())
    }

    async fn available_bytes(&self, _: &Path) -> io::Result<u64> {
        self.call("available_bytes").await?;
        Ok(self.0.borrow().available_bytes())
    }
}
