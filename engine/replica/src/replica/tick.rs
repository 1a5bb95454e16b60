//! The tick, by which a replica notices that time has passed.

use std::time::{Duration, Instant};

use logwheel_protocol::ErrorCode;
use logwheel_storage::Disk;

use super::state::Replica;
use crate::{effects::Effects, purgatory::Acks};

pub const TICK_INTERVAL: Duration = Duration::from_millis(250);

impl<D: Disk, W> Replica<D, W> {
    /// Proposes to shrink the ISR, times out delayed produces, retries a flush or a deletion that is still due, and watches the disk.
    pub fn tick(&self, now: Instant) -> Effects<W> {
        let mut effects = Effects::default();
        self.scheduled.tick.set(false);
        if let Some(mut leader) = self.leader().filter(|leader| leader.has_followers()) {
            effects.controller_command =
                leader.maybe_shrink_isr(self.log.log_end_offset(), self.broker.max_follower_lag, now);
            if effects.controller_command {
                let followers = leader.pending_change().map_or(&[][..], |change| &change.removing);
                let topic = &*self.id.topic;
                tracing::warn!(
                    topic,
                    partition = self.id.index,
                    ?followers,
                    "shrinking the ISR, since followers have fallen behind"
                );
            }
            let has_expired = |acks| matches!(acks, Acks::All { deadline } if deadline <= now);
            self.purgatory.fail_produces(has_expired, ErrorCode::RequestTimedOut, &mut effects);
        }
        let progress = (!self.is_idle()).then(|| self.log.progress());
        self.health.check_for_hang(progress, self.broker.max_follower_lag, now);
        effects.probe = self.awaits_writable_disk() && self.health.schedule_probe(now);
        effects.check_whole_log = self.must_check_whole_log();
        self.health.is_checking.update(|is_checking| is_checking || effects.check_whole_log);
        if self.must_retry_flush() {
            self.schedule_flush(&mut effects);
        }
        self.schedule_following_log_start(&mut effects);
        self.make_progress(effects)
    }
}
