//! How far a partition must sync before its high watermark may pass what is synced.

use std::cell::Cell;

use logwheel_protocol::Offset;

#[derive(Default)]
pub(super) struct SyncDebt(Cell<Offset>);

impl SyncDebt {
    /// Whether a sync is owed. Every question counts the writes up to that moment, since a sync can end between two
    /// writes of one append.
    pub fn is_owed(&self, written: Offset, synced: Offset, flush_messages: i64) -> bool {
        if written - synced.max(self.0.get()) >= flush_messages {
            self.0.set(written);
        }
        self.0.get() > synced
    }

    /// For a log that has been cut, and may no longer reach what was owed.
    pub fn forgive(&self) {
        self.0.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_lands_during_a_sync_owes_the_next_one() {
        let debt = SyncDebt::default();
        assert!(debt.is_owed(5, 0, 1));
        assert!(debt.is_owed(6, 5, 1));
        assert!(!debt.is_owed(6, 6, 1));
    }

    #[test]
    fn only_the_write_that_reaches_flush_messages_waits() {
        let debt = SyncDebt::default();
        assert!(!debt.is_owed(9, 0, 10));
        assert!(debt.is_owed(10, 0, 10));
        assert!(debt.is_owed(12, 0, 10));
        assert!(!debt.is_owed(19, 10, 10));
        assert!(!debt.is_owed(i64::MAX - 1, 10, i64::MAX));
    }
}
