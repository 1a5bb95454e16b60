//! The ready-made request shapes of `--replay`.

use logwheel_load::Replay;

use crate::units::MIB;

/// The most that a fetch shape writes before it reads.
pub const FETCH_FILL_BYTES: u64 = 256 * MIB;
const FLUSH_EVERY_APPEND: (&str, &str) = ("flush.messages", "1");

#[derive(Debug, PartialEq)]
pub struct ReplayShape {
    pub name: &'static str,
    pub partitions: u32,
    pub topic_config: &'static [(&'static str, &'static str)],
    pub replay: Replay,
}

pub static SHAPES: [ReplayShape; 7] = [
    plain("single", produce(100, 1)),
    plain("16k", produce(100, 148)),
    plain("256k", produce(1024, 253)),
    ReplayShape { partitions: 1000, ..plain("1000p", Replay { batches_per_request: 100, ..produce(100, 3) }) },
    ReplayShape { partitions: 1, topic_config: &[FLUSH_EVERY_APPEND], ..plain("fsync", produce(1024, 1)) },
    plain("fetch16k", fetch(16 << 10)),
    plain("fetch1m", fetch(1 << 20)),
];

impl ReplayShape {
    pub fn always_syncs(&self) -> bool {
        self.topic_config.contains(&FLUSH_EVERY_APPEND)
    }
}

const fn plain(name: &'static str, replay: Replay) -> ReplayShape {
    ReplayShape { name, partitions: 16, topic_config: &[], replay }
}

const fn produce(record_size: usize, records_per_batch: usize) -> Replay {
    Replay { record_size, records_per_batch, batches_per_request: 1, connections: 8, in_flight: 5, fetch_bytes: None }
}

const fn fetch(bytes: usize) -> Replay {
    Replay { in_flight: 1, fetch_bytes: Some(bytes), ..produce(100, 148) }
}
