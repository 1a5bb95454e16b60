//! Applies the quorum's committed entries to the image, and publishes it. Only snapshots are stored, so after a restart
//! the image is the last one's until a leader has said what is committed.

use std::{
    io,
    sync::{Arc, Mutex},
};

use futures_util::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership,
    alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf},
    storage::{EntryResponder, RaftStateMachine},
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    Proposed, Types,
    database::{Cause, Database, Opened, Write},
};
use crate::Image;

const SNAPSHOT: &str = "snapshot";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub meta: SnapshotMetaOf<Types>,
    pub image: Arc<Image>,
}

/// A clone is a snapshot's builder.
#[derive(Clone)]
pub(super) struct StateMachine {
    database: Database,
    state: State,
    stored: Arc<Mutex<Option<State>>>,
    published: watch::Sender<Arc<Image>>,
}

impl State {
    pub fn read(file: &mut Opened) -> Result<Option<Self>, Cause> {
        file.value(SNAPSHOT)
    }

    pub fn into_snapshot(self) -> SnapshotOf<Types, Arc<Image>> {
        Snapshot { meta: self.meta, snapshot: self.image }
    }
}

impl StateMachine {
    pub fn new(database: Database, stored: Option<State>) -> Self {
        let state = stored.clone().unwrap_or_default();
        Self { database, published: watch::Sender::new(state.image.clone()), state, stored: Arc::new(stored.into()) }
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.published.subscribe()
    }

    /// Nobody sees it before [`Self::publish`].
    pub fn apply_entry(&mut self, entry: EntryOf<Types>) -> Proposed {
        let (image, meta) = (Arc::make_mut(&mut self.state.image), &mut self.state.meta);
        (image.version, meta.last_log_id) = (entry.log_id.index, Some(entry.log_id));
        let mut results = Vec::new();
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(proposal) => results.extend(proposal.0.iter().map(|command| image.apply(command))),
            EntryPayload::Membership(members) => {
                meta.last_membership = StoredMembership::new(meta.last_log_id, members)
            }
        }
        Proposed { version: image.version, results }
    }

    pub fn publish(&self) {
        let id = self.state.image.cluster_id;
        if !id.is_nil() {
            self.database.change_identity(|identity| identity.cluster_id = Some(id));
        }
        self.published.send_replace(self.state.image.clone());
    }

    /// One that is being built may finish after a later one has been installed.
    async fn store(&self) {
        let is_older = |stored: &State| stored.meta.last_log_id <= self.state.meta.last_log_id;
        if self.stored.lock().unwrap().as_ref().is_none_or(is_older) {
            *self.stored.lock().unwrap() = Some(self.state.clone());
            self.database.write(Write::value(SNAPSHOT, &self.state)).await;
        }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Arc<Image>;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.state.meta.last_log_id, self.state.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut replies = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            let proposed = self.apply_entry(entry);
            replies.extend(responder.map(|responder| (responder, proposed)));
        }
        self.publish();
        replies.into_iter().for_each(|(responder, proposed)| responder.send(proposed));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, image: Arc<Image>) -> io::Result<()> {
        self.state = State { meta: meta.clone(), image };
        self.store().await;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Arc<Image>>>> {
        Ok(self.stored.lock().unwrap().clone().map(State::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Arc<Image>;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Arc<Image>>> {
        self.store().await;
        Ok(self.state.clone().into_snapshot())
    }
}
