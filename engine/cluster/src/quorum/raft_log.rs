//! The quorum's log and vote. Snapshots keep the log short, so all of it is also in memory, where it is read.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    io,
    ops::RangeBounds,
    sync::{Arc, Mutex},
};

use openraft::{
    LogState, RaftLogReader,
    alias::{EntryOf, LogIdOf, VoteOf},
    storage::{IOFlushed, RaftLogStorage},
};

use super::{
    database::{Cause, Contents, Database, Write, json},
    entry::Types,
};

const VOTE: &str = "vote";
const PURGED: &str = "purged";

#[derive(Clone)]
pub(super) struct RaftLog {
    database: Database,
    contents: Arc<Mutex<StoredLog>>,
}

#[derive(Default)]
pub(super) struct StoredLog {
    vote: Option<VoteOf<Types>>,
    pub purged: Option<LogIdOf<Types>>,
    pub entries: BTreeMap<u64, EntryOf<Types>>,
}

impl StoredLog {
    pub fn read(file: &Contents) -> Result<Self, Cause> {
        let entries = file.entries::<EntryOf<Types>>()?.into_iter().map(|entry| (entry.log_id.index, entry));
        Ok(Self { entries: entries.collect(), ..Self::read_without_entries(file)? })
    }

    pub fn read_without_entries(file: &Contents) -> Result<Self, Cause> {
        Ok(Self { vote: file.value(VOTE)?, purged: file.value(PURGED)?, entries: BTreeMap::new() })
    }

    /// Makes `write` replace every entry in the file with these.
    pub fn rewrite_into(&self, write: &mut Write) {
        write.removed = 0..u64::MAX;
        write.entries = self.entries.iter().map(|(index, entry)| (*index, json(entry))).collect();
        write.values.extend(self.purged.map(|purged| (PURGED, json(&purged))));
    }

    pub fn add_to_write(write: &mut Write, vote: &VoteOf<Types>, entry: &EntryOf<Types>) {
        write.values.push((VOTE, json(vote)));
        write.entries.push((entry.log_id.index, json(entry)));
    }

    pub fn term(&self) -> u64 {
        self.vote.map_or(0, |vote| vote.leader_id.term)
    }

    pub fn last_log_id(&self) -> Option<LogIdOf<Types>> {
        self.entries.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }

    pub fn is_blank(&self) -> bool {
        self.vote.is_none() && self.purged.is_none() && self.entries.is_empty()
    }
}

impl RaftLog {
    pub fn new(database: Database, contents: StoredLog) -> Self {
        Self { database, contents: Arc::new(contents.into()) }
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let contents = self.contents.lock().unwrap();
        let from_start = contents.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(from_start.take_while(|(index, _)| range.contains(index)).map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.contents.lock().unwrap().vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents.lock().unwrap();
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: contents.last_log_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.database.write(Write::value(VOTE, vote)).await;
        self.contents.lock().unwrap().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let mut contents = self.contents.lock().unwrap();
        let mut write = Write::default();
        for entry in entries {
            write.entries.push((entry.log_id.index, json(&entry)));
            contents.entries.insert(entry.log_id.index, entry);
        }
        self.database.start_write(write, || flushed.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        let first = last_kept.map_or(0, |id| id.index + 1);
        self.contents.lock().unwrap().entries.split_off(&first);
        self.database.write(Write { removed: first..u64::MAX, ..Write::default() }).await;
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut contents = self.contents.lock().unwrap();
        contents.entries = contents.entries.split_off(&(last.index + 1));
        contents.purged = Some(last);
        self.database.start_write(Write { removed: 0..last.index + 1, ..Write::value(PURGED, &last) }, || {});
        Ok(())
    }
}
