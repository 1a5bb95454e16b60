//! Replays the quorum's committed entries into the image, and publishes it. Only snapshots are stored, so after a restart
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
    database::{Cause, Contents, Database, Write, json},
    entry::{Replayed, Types},
};
use crate::image::MetadataImage;

pub(super) const SNAPSHOT: &str = "snapshot";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ImageSnapshot {
    pub meta: SnapshotMetaOf<Types>,
    pub image: Arc<MetadataImage>,
}

/// A clone of the state machine serves as the builder of a snapshot.
#[derive(Clone)]
pub(super) struct StateMachine {
    database: Database,
    state: ImageSnapshot,
    stored: Arc<Mutex<Option<ImageSnapshot>>>,
    pub publisher: ImagePublisher,
}

#[derive(Clone)]
pub(super) struct ImagePublisher(watch::Sender<Arc<MetadataImage>>);

impl ImagePublisher {
    /// A node that was suspended has published images that its own log has yet to reach, and must not go back.
    pub fn publish(&self, image: Arc<MetadataImage>) {
        if image.offset > self.0.borrow().offset {
            self.0.send_replace(image);
        }
    }
}

pub(super) fn replay_entry(image: &mut MetadataImage, entry: &EntryOf<Types>) -> Replayed {
    let previous_offset = std::mem::replace(&mut image.offset, entry.log_id.index);
    if let EntryPayload::Normal(decisions) = &entry.payload {
        if decisions.based_on != previous_offset {
            return Replayed::SkippedAsStale;
        }
        for record in decisions.records.iter() {
            image.replay(record);
        }
    }
    Replayed::At { offset: image.offset }
}

impl ImageSnapshot {
    pub fn read(file: &Contents) -> Result<Option<Self>, Cause> {
        file.value(SNAPSHOT)
    }

    pub fn to_value(&self) -> (&'static str, Vec<u8>) {
        (SNAPSHOT, json(self))
    }
}

impl From<ImageSnapshot> for SnapshotOf<Types, Arc<MetadataImage>> {
    fn from(ImageSnapshot { meta, image }: ImageSnapshot) -> Self {
        Snapshot { meta, snapshot: image }
    }
}

impl StateMachine {
    pub fn new(database: Database, stored: Option<ImageSnapshot>) -> Self {
        let state = stored.clone().unwrap_or_default();
        Self {
            database,
            publisher: ImagePublisher(watch::Sender::new(state.image.clone())),
            state,
            stored: Arc::new(stored.into()),
        }
    }

    pub fn images(&self) -> watch::Receiver<Arc<MetadataImage>> {
        self.publisher.0.subscribe()
    }

    /// Nobody sees the result before [`Self::publish`].
    pub fn replay(&mut self, entry: EntryOf<Types>) -> Replayed {
        let replayed = replay_entry(Arc::make_mut(&mut self.state.image), &entry);
        let meta = &mut self.state.meta;
        meta.last_log_id = Some(entry.log_id);
        if let EntryPayload::Membership(members) = entry.payload {
            meta.last_membership = StoredMembership::new(meta.last_log_id, members);
        }
        replayed
    }

    pub fn publish(&self) {
        let MetadataImage { cluster_id, founding_id, .. } = *self.state.image;
        if !cluster_id.is_nil() {
            self.database.change_identity(|identity| {
                identity.cluster_id = Some(cluster_id);
                if !founding_id.is_nil() {
                    identity.founding_id = Some(founding_id);
                }
                identity.has_lost_log = false;
            });
        }
        self.publisher.publish(self.state.image.clone());
    }

    /// A snapshot that is being built may finish after a later one has been installed.
    async fn store(&self) {
        let is_older = |stored: &ImageSnapshot| stored.meta.last_log_id <= self.state.meta.last_log_id;
        if self.stored.lock().unwrap().as_ref().is_none_or(is_older) {
            *self.stored.lock().unwrap() = Some(self.state.clone());
            self.database.write(Write::value(SNAPSHOT, &self.state)).await;
        }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Arc<MetadataImage>;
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
            let replayed = self.replay(entry);
            replies.extend(responder.map(|responder| (responder, replayed)));
        }
        self.publish();
        for (responder, replayed) in replies {
            responder.send(replayed);
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, image: Arc<MetadataImage>) -> io::Result<()> {
        self.state = ImageSnapshot { meta: meta.clone(), image };
        self.store().await;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Arc<MetadataImage>>>> {
        Ok(self.stored.lock().unwrap().clone().map(Into::into))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Arc<MetadataImage>;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Arc<MetadataImage>>> {
        self.store().await;
        Ok(self.state.clone().into())
    }
}
