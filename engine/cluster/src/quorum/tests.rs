//! The quorum's storage: `openraft`'s own suite, and what it leaves out.

use std::{path::Path, sync::Arc};

use futures_util::stream;
use openraft::{
    Entry, EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError, Vote,
    alias::EntryOf,
    storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine},
    testing::{
        log::{StoreBuilder, Suite},
        log_id,
    },
};
use tempfile::TempDir;

use super::{Proposal, QuorumError, Types, log_store::LogStore, start::open, state_machine::StateMachine};
use crate::Command;

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

struct Fresh;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let folder = tempfile::tempdir().unwrap();
        let (_, log, machine) = open(&folder.path().join("log"), 1, vec![1]).unwrap();
        Ok((folder, log, machine))
    }
}

#[test]
fn the_storage_passes_openrafts_suite() {
    run(Suite::test_all(Fresh)).unwrap();
}

fn entry(index: u64) -> EntryOf<Types> {
    let proposal = Proposal(vec![Command::ReserveProducerIds { count: 10 }]);
    Entry { log_id: log_id::<Types>(2, 1, index), payload: EntryPayload::Normal(proposal) }
}

/// Leaves entries 3 to 5 and a snapshot of 1 to 3. Returns a copy that was taken with the file open, as a crash leaves it.
fn crash_after_some_work(path: &Path) -> std::path::PathBuf {
    let (_, mut log, mut machine) = open(path, 1, vec![1, 2, 3]).unwrap();
    run(async {
        log.save_vote(&Vote::new(2, 1)).await.unwrap();
        log.blocking_append((1..=7).map(entry)).await.unwrap();
        machine.apply(stream::iter((1..=3).map(|index| Ok((entry(index), None))))).await.unwrap();
        machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
        log.purge(entry(2).log_id).await.unwrap();
        log.truncate_after(Some(entry(5).log_id)).await.unwrap();
    });
    let copy = path.with_file_name("copy");
    std::fs::copy(path, &copy).unwrap();
    copy
}

#[test]
fn what_was_reported_as_written_survives_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let (_, mut log, mut machine) = open(&crash_after_some_work(&folder.path().join("log")), 1, vec![1, 2, 3]).unwrap();
    run(async {
        assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(2, 1)));
        let indexes: Vec<_> =
            log.try_get_log_entries(..).await.unwrap().iter().map(|entry| entry.log_id.index).collect();
        assert_eq!(indexes, [3, 4, 5]);
        assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(entry(2).log_id));
        assert_eq!(machine.applied_state().await.unwrap().0, Some(entry(3).log_id));
    });
    let image = Arc::clone(&machine.images().borrow());
    assert_eq!((image.version, image.next_producer_id), (3, 30));
}

#[test]
fn a_folder_stays_with_its_node_and_its_voters() {
    let folder = tempfile::tempdir().unwrap();
    let path = crash_after_some_work(&folder.path().join("log"));
    assert!(matches!(open(&path, 2, vec![1, 2, 3]), Err(QuorumError::OtherNode { owner: 1, asked: 2 })));
    assert!(matches!(open(&path, 1, vec![1]), Err(QuorumError::OtherVoters { .. })));
}
