//! A lone node's quorum. It has nobody to agree with, so an entry is committed once it is on disk. It keeps the log that
//! `openraft` would, and can be started as the only voter of a cluster later, but spares the 26 MB of tables that a
//! `Raft` builds for its statistics.

use std::{collections::BTreeSet, io, sync::Arc, time::Duration};

use openraft::{
    Entry, EntryPayload, LogId, LogIdOptionExt, Membership, RaftLogReader, RaftSnapshotBuilder, Vote,
    alias::{EntryOf, LogIdOf},
    storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine},
};
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{
    ENTRIES_PER_SNAPSHOT, Proposal, Proposed, QuorumStatus, ReplicaStatus, Types,
    log_store::LogStore,
    state_machine::StateMachine,
    wire::{Reply, Request},
};
use crate::{Command, NodeId};

#[derive(Clone)]
pub(super) struct Alone(Arc<Mutex<Scribe>>);

struct Scribe {
    log: LogStore,
    machine: StateMachine,
    next: LogIdOf<Types>,
}

impl Alone {
    pub async fn start(node: NodeId, mut log: LogStore, mut machine: StateMachine) -> io::Result<Self> {
        let applied = machine.applied_state().await?.0.next_index();
        log.try_get_log_entries(applied..).await?.into_iter().for_each(|entry| drop(machine.apply_entry(entry)));
        machine.publish();
        let vote =
            Vote::new_committed(log.read_vote().await?.map_or(0, |vote: Vote<_>| vote.leader_id.term) + 1, node as u64);
        log.save_vote(&vote).await?;
        let next = LogId::new(vote.leader_id, log.get_log_state().await?.last_log_id.next_index());
        let mut scribe = Scribe { log, machine, next };
        if next.index == 0 {
            let members = Membership::new_with_defaults(vec![BTreeSet::from([node as u64])], []);
            scribe.commit(Entry { log_id: next, payload: EntryPayload::Membership(members) }).await?;
        }
        if scribe.machine.images().borrow().cluster_id.is_nil() {
            scribe.propose(Proposal(vec![Command::FoundCluster { id: Uuid::new_v4() }])).await?;
        }
        Ok(Self(Arc::new(scribe.into())))
    }

    pub async fn answer(self, request: Request) -> Option<Reply> {
        let mut scribe = self.0.lock_owned().await;
        let (leader, term, end) =
            (scribe.next.leader_id.node_id as NodeId, scribe.next.leader_id.term, scribe.next.index);
        match request {
            // In a task of its own, since an entry that is being written must be applied even if nobody waits any more.
            Request::Propose(proposal) => {
                tokio::spawn(async move { scribe.propose(proposal).await }).await.ok()?.ok().map(Reply::Proposed)
            }
            Request::Status => {
                let replicas =
                    vec![ReplicaStatus { node: leader, is_voter: true, end, silent_for: Some(Duration::ZERO) }];
                Some(Reply::Status(QuorumStatus { leader, term, committed: end, replicas }))
            }
            _ => None,
        }
    }
}

impl Scribe {
    async fn propose(&mut self, proposal: Proposal) -> io::Result<Proposed> {
        self.commit(Entry { log_id: self.next, payload: EntryPayload::Normal(proposal) }).await
    }

    async fn commit(&mut self, entry: EntryOf<Types>) -> io::Result<Proposed> {
        let id = entry.log_id;
        self.log.blocking_append([entry.clone()]).await?;
        self.next.index += 1;
        let proposed = self.machine.apply_entry(entry);
        self.machine.publish();
        if self.next.index.is_multiple_of(ENTRIES_PER_SNAPSHOT) {
            self.machine.build_snapshot().await?;
            self.log.purge(id).await?;
        }
        Ok(proposed)
    }
}
