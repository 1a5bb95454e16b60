//! The broker's fetch sessions. A client may go on with its session on another connection, so all cores share them.

use std::{
    ops::{Deref, DerefMut},
    sync::Mutex,
    time::{Duration, Instant},
};

use logwheel_cluster::{BrokerEpoch, MAX_TOPIC_NAME_BYTES, NodeId};
use logwheel_protocol::{ErrorCode, FIRST_VERSION_WITH_IDS, TopicRef, fetch::FetchRequest};
use logwheel_runtime::now;
use rustc_hash::FxHashMap;

use super::session::FetchSession;

/// A request with this epoch opens a session, and one with a lower epoch wants none. Both list all their partitions.
const INITIAL_EPOCH: i32 = 0;
/// A session gives way to a newcomer once it has been idle for this long, and to a larger one once it is this old.
const EVICTION_AGE: Duration = Duration::from_secs(120);
/// A partition takes about 300 bytes in a session.
const MAX_PARTITIONS_IN_ALL_SESSIONS: usize = 500_000;

pub(crate) struct FetchSessionCache {
    max_sessions: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_id: FxHashMap<i32, Entry>,
    partition_count: usize,
}

struct Entry {
    /// The request in hand has the session, so that the cache is locked only for moments.
    session: Option<Box<FetchSession>>,
    next_epoch: i32,
    partition_count: usize,
    follower: Option<(NodeId, BrokerEpoch)>,
    is_privileged: bool,
    uses_topic_ids: bool,
    created_at: Instant,
    used_at: Instant,
}

/// A session that a request is using. If it is dropped unfinished, as when its connection closes, the session ends.
pub(in crate::api) struct SessionInUse<'a> {
    cache: &'a FetchSessionCache,
    id: i32,
    session: Option<Box<FetchSession>>,
}

impl FetchSessionCache {
    pub fn new(max_sessions: usize) -> Self {
        Self { max_sessions, state: Mutex::default() }
    }

    /// Returns the request's session with the request's changes in it, or `None` for a full fetch that gets none. Only a
    /// broker's session is privileged.
    pub(in crate::api) fn begin(
        &self,
        request: &FetchRequest<'_>,
        version: i16,
        is_privileged: bool,
        may_create: bool,
    ) -> Result<Option<SessionInUse<'_>>, ErrorCode> {
        let uses_topic_ids = version >= FIRST_VERSION_WITH_IDS;
        let fits = || {
            request
                .topics
                .iter()
                .all(|(topic, _)| !matches!(topic, TopicRef::Name(name) if name.len() > MAX_TOPIC_NAME_BYTES))
        };
        if request.session_epoch <= INITIAL_EPOCH {
            if request.session_id != 0 {
                self.close(request.session_id);
            }
            let wants_one = request.session_epoch == INITIAL_EPOCH && !request.partitions.is_empty();
            return Ok(if wants_one && may_create && fits() {
                self.create(request, uses_topic_ids, is_privileged)
            } else {
                None
            });
        }
        let mut in_use = self.take(request, uses_topic_ids)?;
        // The client then starts again with full fetches.
        if !fits() || !self.try_grow(in_use.id, request.partitions.len()) {
            return Err(ErrorCode::FetchSessionIdNotFound);
        }
        in_use.update(request);
        // A session that is left without partitions ends, and its response is an empty one.
        Ok((in_use.partition_count() > 0).then_some(in_use))
    }

    fn create(
        &self,
        request: &FetchRequest<'_>,
        uses_topic_ids: bool,
        is_privileged: bool,
    ) -> Option<SessionInUse<'_>> {
        let entry = Entry {
            session: None,
            next_epoch: INITIAL_EPOCH + 1,
            partition_count: request.partitions.len(),
            follower: request.follower,
            is_privileged,
            uses_topic_ids,
            created_at: now(),
            used_at: now(),
        };
        let mut state = self.state.lock().unwrap();
        let mut evicted = Vec::new();
        while state.by_id.len() >= self.max_sessions
            || state.partition_count + entry.partition_count > MAX_PARTITIONS_IN_ALL_SESSIONS
        {
            let candidates = state.by_id.iter().filter(|(_, other)| other.gives_way_to(&entry));
            let (&id, _) =
                candidates.min_by_key(|(_, other)| (!other.is_idle(), other.is_privileged, other.partition_count))?;
            evicted.push(state.remove(id));
        }
        let id = std::iter::repeat_with(|| fastrand::i32(1..)).find(|id| !state.by_id.contains_key(id))?;
        state.partition_count += entry.partition_count;
        state.by_id.insert(id, entry);
        drop(state);
        let mut in_use = SessionInUse { cache: self, id, session: Some(Box::default()) };
        in_use.update(request);
        Some(in_use)
    }

    fn take(&self, request: &FetchRequest<'_>, uses_topic_ids: bool) -> Result<SessionInUse<'_>, ErrorCode> {
        let mut state = self.state.lock().unwrap();
        let entry = state.by_id.get_mut(&request.session_id).filter(|entry| entry.follower == request.follower);
        let entry = entry.ok_or(ErrorCode::FetchSessionIdNotFound)?;
        if entry.next_epoch != request.session_epoch || entry.session.is_none() {
            return Err(ErrorCode::InvalidFetchSessionEpoch);
        }
        if entry.uses_topic_ids != uses_topic_ids {
            return Err(ErrorCode::FetchSessionTopicIdError);
        }
        entry.next_epoch = entry.next_epoch.checked_add(1).unwrap_or(INITIAL_EPOCH + 1);
        entry.used_at = now();
        Ok(SessionInUse { cache: self, id: request.session_id, session: entry.session.take() })
    }

    /// Counts each of a request's partitions as a new one, until the request has ended.
    fn try_grow(&self, id: i32, added: usize) -> bool {
        let state = &mut *self.state.lock().unwrap();
        let has_room = state.partition_count + added <= MAX_PARTITIONS_IN_ALL_SESSIONS;
        let Some(entry) = state.by_id.get_mut(&id).filter(|_| has_room) else { return false };
        entry.partition_count += added;
        state.partition_count += added;
        true
    }

    fn close(&self, id: i32) {
        // A large session is freed after the lock has been released.
        let _closed = self.state.lock().unwrap().remove(id);
    }
}

impl State {
    fn remove(&mut self, id: i32) -> Option<Entry> {
        self.by_id.remove(&id).inspect(|entry| self.partition_count -= entry.partition_count)
    }
}

impl Entry {
    fn is_idle(&self) -> bool {
        now().saturating_duration_since(self.used_at) > EVICTION_AGE
    }

    fn gives_way_to(&self, newcomer: &Self) -> bool {
        let is_old = now().saturating_duration_since(self.created_at) > EVICTION_AGE;
        let is_lesser = (self.is_privileged, self.partition_count) < (newcomer.is_privileged, newcomer.partition_count);
        self.is_idle() || (is_lesser && (is_old || self.is_privileged != newcomer.is_privileged))
    }
}

impl SessionInUse<'_> {
    /// Returns the id for the response, which is 0 if the session has been closed or evicted meanwhile.
    pub fn finish(mut self) -> i32 {
        let state = &mut *self.cache.state.lock().unwrap();
        let Some(entry) = state.by_id.get_mut(&self.id) else { return 0 };
        state.partition_count = state.partition_count - entry.partition_count + self.partition_count();
        entry.partition_count = self.partition_count();
        entry.session = self.session.take();
        self.id
    }
}

impl Drop for SessionInUse<'_> {
    fn drop(&mut self) {
        if self.session.is_some() {
            self.cache.close(self.id);
        }
    }
}

impl Deref for SessionInUse<'_> {
    type Target = FetchSession;

    fn deref(&self) -> &FetchSession {
        self.session.as_ref().expect("only finishing takes the session")
    }
}

impl DerefMut for SessionInUse<'_> {
    fn deref_mut(&mut self) -> &mut FetchSession {
        self.session.as_mut().expect("only finishing takes the session")
    }
}
