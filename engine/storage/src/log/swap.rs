//! Puts a compacted segment in the place of those that it was made from.
//!
//! Its files are written under names that hold its generation. A recovery point that lists that generation commits the
//! swap, and whoever then finds the files, here or after a crash, renames them.

use std::path::PathBuf;

use super::{Health, Log, State, locate::RecentWrites};
use crate::{Disk, DiskFile, LogError, error::AtPath, layout::FileKind, segment::Segment};

impl<D: Disk> Log<D> {
    pub(super) fn cleaned_path(&self, kind: FileKind, cleaned: &Segment) -> PathBuf {
        self.directory.join(kind.cleaned_name(cleaned.base_offset, cleaned.generation))
    }

    /// The log of `cleaned` must be written and synced.
    pub(super) async fn swap_in(&self, group: &[Segment], mut cleaned: Segment) -> Result<(), LogError> {
        let indexed = self.write_cleaned_indexes(&mut cleaned).await;
        let _maintaining = self.maintaining.lock().await;
        let is_still_there = || group.iter().try_for_each(|old| self.state.borrow().segment(old.into()).map(drop));
        if let Err(error) = indexed.and_then(|()| is_still_there()) {
            return self.remove_cleaned(&cleaned).await.and(Err(error));
        }

        self.state.borrow_mut().names_are_unsynced = true;
        if let Err(error) = self.write_recovery_point(Some(&cleaned)).await {
            // After a failed sync the commit may be on disk, and recovery will need the files.
            if !self.is_writable() {
                return Err(error);
            }
            return self.remove_cleaned(&cleaned).await.and(Err(error));
        }

        let renaming = self.renaming.write().await;
        for kind in FileKind::OF_SEGMENT {
            let path = self.path(kind, cleaned.base_offset);
            let renamed = self.store.disk.rename(&self.cleaned_path(kind, &cleaned), &path).await.at(path);
            // Half renamed, the files match neither the old segment nor the new one until recovery has finished the job.
            renamed.inspect_err(|_| self.state.borrow_mut().health = Health::Closed)?;
        }
        {
            let mut state = self.state.borrow_mut();
            state.segments = state.segments_with(Some(&cleaned)).collect();
            state.recent_writes = RecentWrites::default();
        }
        group.iter().for_each(|old| self.store.forget(old.id));
        drop(renaming);

        for old in &group[1..] {
            self.remove_segment_files(old.base_offset).await?;
        }
        Ok(())
    }

    async fn write_cleaned_indexes(&self, cleaned: &mut Segment) -> Result<(), LogError> {
        cleaned.index_max_timestamp();
        for kind in FileKind::INDEXES {
            let path = self.cleaned_path(kind, cleaned);
            self.store.write(&path, cleaned.index(kind).unstored.clone()).await?.sync_data().await.at(path)?;
            cleaned.index_mut(kind).mark_stored();
        }
        Ok(())
    }

    pub(super) async fn remove_cleaned(&self, cleaned: &Segment) -> Result<(), LogError> {
        for kind in FileKind::OF_SEGMENT {
            self.store.remove_if_there(&self.cleaned_path(kind, cleaned)).await?;
        }
        Ok(())
    }
}

impl State {
    /// Each attempt has its own, so that none overwrites the files of another.
    pub(super) fn new_generation(&mut self) -> u64 {
        self.last_generation += 1;
        self.last_generation
    }

    /// The segments as they stand once `cleaned` has replaced those that it spans.
    pub(super) fn segments_with(&self, cleaned: Option<&Segment>) -> impl Iterator<Item = Segment> {
        self.segments.iter().filter_map(move |segment| match cleaned {
            Some(cleaned) if segment.base_offset == cleaned.base_offset => Some(cleaned.clone()),
            Some(cleaned) if (cleaned.base_offset..cleaned.next_offset).contains(&segment.base_offset) => None,
            _ => Some(segment.clone()),
        })
    }
}
