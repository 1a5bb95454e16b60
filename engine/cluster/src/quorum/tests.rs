//! The quorum's storage: `openraft`'s own suite, and what it leaves out.

use std::{path::Path, sync::Arc, time::Duration};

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
use uuid::Uuid;

use super::{
    MetadataLog, QuorumConfig, QuorumError,
    database::{DatabaseFile, IDENTITY, Write},
    entry::{Decisions, Replayed, Types},
    raft_log::RaftLog,
    state_machine::StateMachine,
};
use crate::{Address, METADATA_VERSION, MetadataRecord, NodeId};

fn open(path: &Path, node: NodeId, voters: Vec<NodeId>) -> Result<(RaftLog, StateMachine), QuorumError> {
    let voters = voters.into_iter().map(|voter| (voter, Address { host: "127.0.0.1".to_owned(), port: 0 })).collect();
    let config = QuorumConfig {
        security: Arc::default(),
        authorizer: None,
        node,
        incarnation_id: Uuid::new_v4(),
        cluster_id: None,
        voters,
        bootstrap_servers: Vec::new(),
        own_address: None,
        has_fixed_port: true,
        session_timeout: Duration::MAX,
        rebalance_interval: None,
    };
    let (_, log, machine) = MetadataLog::open(config, path, false)?.start()?;
    Ok((log, machine))
}

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

struct Fresh;

impl StoreBuilder<Types, RaftLog, StateMachine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, RaftLog, StateMachine), StorageError<Types>> {
        let directory = tempfile::tempdir().unwrap();
        let (log, machine) = open(&directory.path().join("log"), 1, vec![1]).unwrap();
        Ok((directory, log, machine))
    }
}

#[test]
fn the_storage_passes_openrafts_suite() {
    run(Suite::test_all(Fresh)).unwrap();
}

fn entry(index: u64) -> EntryOf<Types> {
    let decisions =
        Decisions { based_on: index - 1, records: [MetadataRecord::NextProducerId(10 * index as i64)].into() };
    Entry { log_id: log_id::<Types>(2, 1, index), payload: EntryPayload::Normal(decisions) }
}

/// Leaves entries 3 to 5 and a snapshot of 1 to 3. Returns a copy that was taken with the file open, as a crash leaves it.
fn crash_after_some_work(path: &Path) -> std::path::PathBuf {
    let (mut log, mut machine) = open(path, 1, vec![1, 2, 3]).unwrap();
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
    let directory = tempfile::tempdir().unwrap();
    let (mut log, mut machine) = open(&crash_after_some_work(&directory.path().join("log")), 1, vec![1, 2, 3]).unwrap();
    run(async {
        assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(2, 1)));
        let indexes: Vec<_> =
            log.try_get_log_entries(..).await.unwrap().iter().map(|entry| entry.log_id.index).collect();
        assert_eq!(indexes, [3, 4, 5]);
        assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(entry(2).log_id));
        assert_eq!(machine.applied_state().await.unwrap().0, Some(entry(3).log_id));
    });
    let image = Arc::clone(&machine.images().borrow());
    assert_eq!((image.offset, image.next_producer_id), (3, 30));
}

#[test]
fn a_directory_stays_with_its_node_and_takes_any_list_of_voters() {
    let directory = tempfile::tempdir().unwrap();
    let path = crash_after_some_work(&directory.path().join("log"));
    assert!(matches!(open(&path, 2, vec![1, 2, 3]), Err(QuorumError::OtherNode { owner: 1, asked: 2 })));
    assert!(open(&path, 1, vec![1, 2, 4]).is_ok());
}

#[test]
fn decisions_are_skipped_if_another_entry_has_come_between() {
    let directory = tempfile::tempdir().unwrap();
    let (_, mut machine) = open(&directory.path().join("log"), 1, vec![1]).unwrap();
    assert_eq!(machine.replay(entry(1)), Replayed::At { offset: 1 });
    assert_eq!(machine.replay(entry(2)), Replayed::At { offset: 2 });
    let stale = Decisions { based_on: 1, records: [MetadataRecord::NextProducerId(15)].into() };
    assert_eq!(machine.replay(Entry { payload: EntryPayload::Normal(stale), ..entry(3) }), Replayed::SkippedAsStale);
    machine.publish();
    let image = Arc::clone(&machine.images().borrow());
    assert_eq!((image.offset, image.next_producer_id), (3, 20));
}

#[test]
fn a_log_of_a_newer_metadata_version_is_refused_whatever_else_it_holds() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("log");
    let newer = METADATA_VERSION + 1;
    let mut write = Write::value(IDENTITY, &serde_json::json!({ "metadata_version": newer, "unknown": [] }));
    write.entries.push((0, b"a new kind of entry".to_vec()));
    DatabaseFile::create(&path, &write).unwrap();
    assert!(matches!(open(&path, 1, vec![1]), Err(QuorumError::NewerMetadata(version)) if version == newer));
}
