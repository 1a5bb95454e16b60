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

    pub fn forget_from(&mut self, offset: Offset) {
        self.0.retain(|(_, start)| *start < offset);
    }

    pub fn as_slice(&self) -> &[(i32, Offset)] {
        &self.0
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.0.iter().rfind(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch)
    }
}
