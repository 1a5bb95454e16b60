//! What a replica asks of its host.

use std::time::Duration;

use logwheel_protocol::Offset;
use smallvec::SmallVec;

use crate::sequencing::AppendFailure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acknowledgement {
    /// For a duplicate, this is where the first attempt went.
    pub base_offset: Offset,
    /// For a duplicate, this is when the first attempt was appended.
    pub append_time_ms: i64,
    pub log_start_offset: Offset,
}

/// Each piece of work is asked for once, and is not asked for again until the host has done it.
///
/// `W` is whatever the host needs to reply to a producer.
#[must_use]
#[derive(Debug)]
pub struct Effects<W> {
    pub replies: SmallVec<[(W, Result<Acknowledgement, AppendFailure>); 1]>,
    /// The host must call `append_queued`. The longer it waits, the more batches share the write.
    pub append: bool,
    /// The host must call `on_journal_write` once the next write of a journal has ended.
    pub await_journal: bool,
    /// The host must call `flush`.
    pub flush: bool,
    /// The host must call `flush_on_timer` after this delay.
    pub flush_timer: Option<Duration>,
    /// The host must call `checkpoint`, in the background.
    pub checkpoint: bool,
    /// The host must call `follow_log_start`, in the background.
    pub follow_log_start: bool,
    /// The host must call `probe`, in the background.
    pub probe: bool,
    /// The host must call `check_whole_log`, in the background.
    pub check_whole_log: bool,
    /// The host must call `tick` within about `TICK_INTERVAL`.
    pub tick: bool,
    /// The host must propose `controller_command`, again and again for as long as there is one.
    pub controller_command: bool,
    /// The call made this many syncs for the flush policy, which the host may count.
    pub flushes: u8,
    /// The call appended its batch at once, which the host may count.
    pub has_appended: bool,
}

impl<W> Default for Effects<W> {
    fn default() -> Self {
        Self {
            replies: SmallVec::new(),
            append: false,
            await_journal: false,
            flush: false,
            flush_timer: None,
            checkpoint: false,
            follow_log_start: false,
            probe: false,
            check_whole_log: false,
            tick: false,
            controller_command: false,
            flushes: 0,
            has_appended: false,
        }
    }
}
