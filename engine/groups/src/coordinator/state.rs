//! This module holds the coordinator's table of groups, and keeps their deadlines in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    ClusterMetadata, ConsumerGroupDescription, Effects, GroupCoordinatorConfig, GroupDescription, GroupListing, Name,
    Now, classic::ClassicGroup, consumer::StoredGroup, context::Context, group::Group, offset_store::OffsetStore,
};

pub struct GroupCoordinator {
    pub(super) config: GroupCoordinatorConfig,
    pub(super) cluster: Arc<dyn ClusterMetadata>,
    /// Every id that has offsets has a group. One that only stores offsets is an empty classic group.
    pub(super) groups: BTreeMap<Name, Group>,
    pub(super) offsets: OffsetStore,
    /// The records of consumer groups wait here until the log has been replayed.
    pub(super) loading: BTreeMap<Name, StoredGroup>,
    /// Each group has at most one timer, which is never later than the group's earliest deadline.
    timers: BTreeSet<(i64, Name)>,
    timer_of_group: BTreeMap<Name, i64>,
    pub(super) effects: Effects,
}

impl GroupCoordinator {
    pub fn new(config: GroupCoordinatorConfig, cluster: Arc<dyn ClusterMetadata>) -> Self {
        Self {
            config,
            cluster,
            groups: BTreeMap::new(),
            offsets: OffsetStore::default(),
            loading: BTreeMap::new(),
            timers: BTreeSet::new(),
            timer_of_group: BTreeMap::new(),
            effects: Effects::default(),
        }
    }

    /// A consumer group notices a change of its topics at its next heartbeat.
    pub fn set_cluster(&mut self, cluster: Arc<dyn ClusterMetadata>) {
        self.cluster = cluster;
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Returns the monotonic time at which the caller must next call [`Self::tick`].
    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.timers.first().map(|(time_ms, _)| *time_ms)
    }

    /// Handles every session timeout and rebalance timeout that is due.
    pub fn tick(&mut self, now: Now) {
        while let Some((_, id)) = self.timers.first().filter(|(time_ms, _)| *time_ms <= now.monotonic_ms).cloned() {
            self.update_group(now, &id, Group::tick);
        }
    }

    /// Returns `None` unless the group is a classic one.
    pub fn describe(&self, id: &str) -> Option<GroupDescription> {
        if let Group::Classic(group) = self.groups.get(id)? { Some(group.describe()) } else { None }
    }

    /// Returns `None` unless the group is a consumer group.
    pub fn describe_consumer_group(&self, id: &str) -> Option<ConsumerGroupDescription> {
        if let Group::Consumer(group) = self.groups.get(id)? { Some(group.describe(&self.config)) } else { None }
    }

    pub fn list(&self) -> impl Iterator<Item = GroupListing> {
        self.groups.values().map(Group::listing)
    }

    pub(super) fn context(&mut self, now: Now) -> Context<'_> {
        Context { now, config: &self.config, cluster: &*self.cluster, effects: &mut self.effects }
    }

    /// Returns whether the group is new.
    pub(super) fn create_if_missing(&mut self, id: &str, now: Now) -> bool {
        let is_missing = !self.groups.contains_key(id);
        if is_missing {
            let group = ClassicGroup::new(id.into(), now.wall_ms);
            self.groups.insert(group.id.clone(), Group::Classic(group));
        }
        is_missing
    }

    /// Runs an operation that may bring the group's deadline forward, and then resets the group's timer. Returns `None`
    /// if the group does not exist.
    pub(super) fn update_group<T>(
        &mut self,
        now: Now,
        id: &str,
        operation: impl FnOnce(&mut Group, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let context = &mut Context { now, config: &self.config, cluster: &*self.cluster, effects: &mut self.effects };
        let output = operation(group, context);
        let id = group.id().clone();
        let deadline_ms = group.next_deadline_ms();
        self.set_timer(id, deadline_ms);
        Some(output)
    }

    pub(super) fn set_timer(&mut self, id: Name, time_ms: Option<i64>) {
        if let Some(old_ms) = self.timer_of_group.remove(&id) {
            self.timers.remove(&(old_ms, id.clone()));
        }
        if let Some(time_ms) = time_ms {
            self.timers.insert((time_ms, id.clone()));
            self.timer_of_group.insert(id, time_ms);
        }
    }
}
