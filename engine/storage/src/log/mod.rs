//! This module is the log of one partition. `handle` and `state` define it, and each other file adds one kind of
//! operation.

mod append;
mod append_as_follower;
mod checkpoint;
mod close;
mod compaction;
mod flush;
mod handle;
mod journaling;
mod loader;
mod locate;
mod position;
mod progress;
mod recent_writes;
mod recovery;
mod retention;
mod roll;
mod scrub;
mod state;
mod swap;
mod timestamps;
mod transactions;
mod truncation;
mod write_behind;

pub use append::BatchOffsets;
pub use close::CloseOutcome;
pub use handle::Log;
pub use locate::{MAX_COPIED_RANGE_BYTES, SegmentRange};
pub use position::OffsetPosition;
pub use progress::LogProgress;
pub use scrub::{ScrubPosition, ScrubStep};
pub use timestamps::TimestampAndOffset;
pub use transactions::ActiveProducer;
