//! This crate stores one partition's log in Kafka's format: segments, sparse indexes, producer state, transactions,
//! leader epochs, recovery, retention and compaction. The logs of one core share a [`LogManager`], whose journals make
//! their appends safe with one write (group commit). Files are reached only through [`Disk`], so that tests can make any
//! call fail. The crate is internal to Logwheel.

mod config;
mod disk;
mod error;
mod file_names;
mod flush_point;
mod identity;
mod index;
mod journal;
mod journal_tasks;
mod journals;
mod leader_epoch_cache;
mod log;
mod log_files;
mod log_manager;
mod producer_state;
mod reader;
mod recovery_point;
mod reserve;
mod segment;
mod segment_list;
mod tail;
mod transaction_state;

pub use config::{CompactionConfig, LogConfig};
pub use disk::{Disk, DiskFile, RingDisk, RingFile};
pub use error::{AppendError, LogError};
pub use file_names::{PARTITION_METADATA, parse_directory_name, partition_directory};
pub use identity::{DirectoryOwner, encode_id, identified_segment_bytes, read_directory_owner};
pub use journal::{JournalConfig, JournalMode, JournalUsage, JournalWrite, LogId};
pub use journal_tasks::{JournalHost, JournalTasks};
pub use log::{
    ActiveProducer, BatchOffsets, CloseOutcome, Log, LogProgress, MAX_COPIED_RANGE_BYTES, OffsetPosition,
    ScrubPosition, ScrubStep, SegmentRange, TimestampAndOffset,
};
pub use log_files::{CleanerSetup, LogFiles};
pub use log_manager::LogManager;
pub use producer_state::{BATCHES_RETAINED, BatchMetadata, ProducerEntry, ProducerState};
pub use reserve::Reserve;
