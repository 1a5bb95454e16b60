//! A leader's part in transactions, beside appending their batches and markers.

use logwheel_protocol::{ErrorCode, Offset, batch::ProducerSequence};
use logwheel_storage::{ActiveProducer, Disk};

use super::state::Replica;
use crate::transactions::{self, Verification, VerificationGuard};

impl<D: Disk, W> Replica<D, W> {
    pub fn last_stable_offset(&self) -> Offset {
        self.log.last_stable_offset()
    }

    pub fn active_producers(&self) -> Vec<ActiveProducer> {
        self.log.active_producers()
    }

    /// Returns `None` if the producer's transaction is open here already, and its coordinator need not be asked.
    /// `starts_at_zero` says that each of the producer's transactions has an epoch of its own (KIP-890 part 2).
    pub fn begin_verification(
        &self,
        leader_epoch: i32,
        (producer_id, epoch): (i64, i16),
        starts_at_zero: bool,
        now_ms: i64,
    ) -> Result<Option<VerificationGuard>, ErrorCode> {
        self.leader_in(leader_epoch)?;
        // An entry without batches may have its epoch from a request that the coordinator then rejected, so it fences nobody.
        if let Some(unproven) =
            self.log.producers().get_mut(producer_id).filter(|known| !known.has_appended && known.epoch > epoch)
        {
            unproven.epoch = epoch;
            unproven.first_sequence = 0;
        }
        let guard = transactions::guard_for(self.log.producers().get(producer_id), epoch)?;
        if guard.is_some() && starts_at_zero {
            self.expect_sequence(ProducerSequence { id: producer_id, epoch, base_sequence: 0 }, now_ms);
        }
        Ok(guard)
    }

    /// A group coordinator changes before it writes, so it first asks whether the write would be rejected.
    pub fn check_transactional_write(
        &self,
        (producer_id, epoch): (i64, i16),
        verification: Option<Verification>,
    ) -> Result<(), ErrorCode> {
        transactions::check_transactional_batch(self.log.producers().get(producer_id), epoch, verification)
    }

    /// As [`Self::check_transactional_write`], for a marker.
    pub fn check_marker(
        &self,
        (producer_id, epoch): (i64, i16),
        coordinator_epoch: i32,
        raises_epoch: bool,
    ) -> Result<(), ErrorCode> {
        transactions::check_marker(self.log.producers().get(producer_id), epoch, coordinator_epoch, raises_epoch)
    }

    /// Every replica, in the ISR or not, holds the committed log up to this offset, as far as this one knows.
    pub fn offset_on_all_replicas(&self) -> Offset {
        let offset = match self.leader() {
            Some(leader) => leader.least_follower_offset().unwrap_or(Offset::MAX),
            None => self.leaders_offset_on_all_replicas.get(),
        };
        offset.min(self.log.high_watermark())
    }
}
