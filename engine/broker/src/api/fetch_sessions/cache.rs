//! The broker's fetch sessions. A client may go on with its session on another connection, so all cores share them.
//!
//! Each session has a lock of its own, and a connection remembers the last that it used. So a fetch that adds and removes no
//! partition touches nothing that another client's does. Whoever needs both locks takes the table's first.

use std::{
    cell::RefCell,
    ops::{Deref, DerefMut},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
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
    by_id: Mutex<FxHashMap<i32, SharedEntry>>,
    partition_count: AtomicUsize,
}

/// An entry is `None` once its session has been closed or evicted.
type SharedEntry = Arc<Mutex<Option<Entry>>>;

/// This is the session that one connection has used last, with its id.
#[derive(Default)]
pub(in crate::api) struct LastSession(RefCell<Option<(i32, SharedEntry)>>);

struct Entry {
    /// This is `None` while a request has taken the session out, so that the entry is locked only for moments.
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
    entry: SharedEntry,
    session: Option<Box<FetchSession>>,
}

impl FetchSessionCache {
    pub fn new(max_sessions: usize) -> Self {
        Self { max_sessions, by_id: Mutex::default(), partition_count: AtomicUsize::new(0) }
    }

    /// Returns the request's session with the request's changes in it, or `None` for a full fetch that gets none. Only a
    /// broker's session is privileged.
    pub(in crate::api) fn begin(
        &self,
        request: &FetchRequest<'_>,
        version: i16,
        last: &LastSession,
        is_privileged: bool,
        may_create: bool,
    ) -> Result<Option<SessionInUse<'_>>, ErrorCode> {
        let uses_topic_ids = version >= FIRST_VERSION_WITH_IDS;
        let fits = || {
            let is_too_long =
                |topic: &_| matches!(topic, TopicRef::<&str>::Name(name) if name.len() > MAX_TOPIC_NAME_BYTES);
            request.partitions.len() <= MAX_PARTITIONS_IN_ALL_SESSIONS
                && !request.topics.iter().any(|(topic, _)| is_too_long(&topic.borrowed()))
        };
        if request.session_epoch <= INITIAL_EPOCH {
            last.0.take();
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
        let mut in_use = self.take(request, last, uses_topic_ids)?;
        // After these errors the client starts again with full fetches.
        if !fits() {
            return Err(ErrorCode::FetchSessionIdNotFound);
        }
        in_use.update(request);
        if !in_use.try_count_partitions() {
            return Err(ErrorCode::FetchSessionIdNotFound);
        }
        // A session that is left without partitions ends, and its response is an empty one.
        Ok((!in_use.is_empty()).then_some(in_use))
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
        // Large sessions are freed after the lock has been released.
        let mut evicted = Vec::new();
        let mut by_id = self.by_id.lock().unwrap();
        while by_id.len() >= self.max_sessions || !self.try_reserve(entry.partition_count) {
            let ranks = by_id
                .iter()
                .filter_map(|(id, other)| Some((other.lock().unwrap().as_ref()?.eviction_rank_for(&entry)?, *id)));
            let (_, id) = ranks.min()?;
            evicted.extend(by_id.remove(&id).and_then(|other| self.end(&other)));
        }
        let id = std::iter::repeat_with(|| fastrand::i32(1..)).find(|id| !by_id.contains_key(id))?;
        let entry = Arc::new(Mutex::new(Some(entry)));
        by_id.insert(id, entry.clone());
        drop(by_id);
        let mut in_use = SessionInUse { cache: self, id, entry, session: Some(Box::default()) };
        in_use.update(request);
        // The request may have named a partition more than once.
        in_use.try_count_partitions().then_some(in_use)
    }

    fn take(
        &self,
        request: &FetchRequest<'_>,
        last: &LastSession,
        uses_topic_ids: bool,
    ) -> Result<SessionInUse<'_>, ErrorCode> {
        let id = request.session_id;
        let mut last = last.0.borrow_mut();
        if last.as_ref().is_none_or(|(last_id, _)| *last_id != id) {
            *last = self.by_id.lock().unwrap().get(&id).map(|entry| (id, entry.clone()));
        }
        let (_, shared) = last.as_ref().ok_or(ErrorCode::FetchSessionIdNotFound)?;
        let mut entry = shared.lock().unwrap();
        let entry = entry.as_mut().filter(|entry| entry.follower == request.follower);
        let entry = entry.ok_or(ErrorCode::FetchSessionIdNotFound)?;
        if entry.next_epoch != request.session_epoch || entry.session.is_none() {
            return Err(ErrorCode::InvalidFetchSessionEpoch);
        }
        if entry.uses_topic_ids != uses_topic_ids {
            return Err(ErrorCode::FetchSessionTopicIdError);
        }
        entry.next_epoch = entry.next_epoch.checked_add(1).unwrap_or(INITIAL_EPOCH + 1);
        entry.used_at = now();
        Ok(SessionInUse { cache: self, id, entry: shared.clone(), session: entry.session.take() })
    }

    fn try_reserve(&self, partitions: usize) -> bool {
        let add = |count: usize| (count + partitions <= MAX_PARTITIONS_IN_ALL_SESSIONS).then_some(count + partitions);
        self.partition_count.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    fn close(&self, id: i32) {
        let removed = self.by_id.lock().unwrap().remove(&id);
        if let Some(entry) = removed {
            self.end(&entry);
        }
    }

    fn end(&self, entry: &SharedEntry) -> Option<Entry> {
        let entry = entry.lock().unwrap().take()?;
        self.partition_count.fetch_sub(entry.partition_count, Relaxed);
        Some(entry)
    }
}

impl Entry {
    /// Returns `None` if this session does not give way to the newcomer. Otherwise the least rank is evicted first.
    fn eviction_rank_for(&self, newcomer: &Self) -> Option<(bool, bool, usize)> {
        let is_idle = now().saturating_duration_since(self.used_at) > EVICTION_AGE;
        let is_old = now().saturating_duration_since(self.created_at) > EVICTION_AGE;
        let is_lesser = (self.is_privileged, self.partition_count) < (newcomer.is_privileged, newcomer.partition_count);
        let gives_way = is_idle || (is_lesser && (is_old || self.is_privileged != newcomer.is_privileged));
        gives_way.then_some((!is_idle, self.is_privileged, self.partition_count))
    }
}

impl SessionInUse<'_> {
    /// Counts the session's partitions against the limit of all sessions. Returns false if they pass it, or if the session has ended.
    fn try_count_partitions(&self) -> bool {
        let mut entry = self.entry.lock().unwrap();
        let Some(entry) = entry.as_mut() else { return false };
        let count = self.peak_partition_count;
        if count < entry.partition_count {
            self.cache.partition_count.fetch_sub(entry.partition_count - count, Relaxed);
        } else if count > entry.partition_count && !self.cache.try_reserve(count - entry.partition_count) {
            return false;
        }
        entry.partition_count = count;
        true
    }

    /// Returns the id for the response, which is 0 if the session has been closed or evicted meanwhile.
    pub fn finish(mut self) -> i32 {
        let session = self.session.take();
        let mut entry = self.entry.lock().unwrap();
        let Some(entry) = entry.as_mut() else { return 0 };
        entry.session = session;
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
