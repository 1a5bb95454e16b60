//! Where each leader epoch starts in the log.

use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

/// Epochs and their first offsets, both rising.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epochs(Vec<(i32, Offset)>);

impl Epochs {
    pub fn observe(&mut self, epoch: i32, offset: Offset) {
        if self.0.last().is_none_or(|(latest, _)| epoch > *latest) {
            self.0.push((epoch, offset));
        }
    }

    /// The latest epoch up to `epoch` that wrote anything, and where the first one after it starts.
    pub fn around(&self, epoch: i32) -> (Option<i32>, Option<Offset>) {
        let (before, after) = self.0.split_at(self.0.partition_point(|(known, _)| *known <= epoch));
        (before.last().map(|(epoch, _)| *epoch), after.first().map(|(_, start)| *start))
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.0.iter().rfind(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch)
    }
}
