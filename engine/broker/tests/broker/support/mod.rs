mod admin;
mod broker;
mod client;
mod cluster_admin;
mod groups;
mod metrics;
mod requests;
mod security;
mod slow_link;
mod tls;
mod transactions;

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

pub use admin::*;
pub use broker::{Broker, Stop, assert_fails_to_start, on_each_setup, serve};
pub use client::Client;
pub use cluster_admin::*;
pub use groups::*;
pub use logwheel_protocol::{Codec, ErrorCode, ErrorCode::*, messages::*};
pub use metrics::{METRICS, Monitored};
pub use requests::*;
pub use security::*;
pub use slow_link::SlowLink;
pub use tls::*;
pub use transactions::*;

/// Only a test that fails waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT, "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Flips one bit wherever the word occurs.
pub fn with_bit_flipped_in(bytes: &[u8], word: &str) -> Vec<u8> {
    let mut flipped = bytes.to_vec();
    for (place, _) in bytes.windows(word.len()).enumerate().filter(|(_, window)| *window == word.as_bytes()) {
        flipped[place] ^= 2;
    }
    assert!(flipped != bytes, "{word} does not occur");
    flipped
}

/// Changes the file in place, so that a broker that has it open sees the change.
/// A record reaches its segment a little after its acknowledgement.
pub fn await_written(segment: &Path, batches: &[u8]) {
    wait_until(|| std::fs::read(segment).unwrap().starts_with(batches));
}

/// A power cut may take all that the cached journal holds.
pub fn lose_cached_journal(data_directory: &Path) {
    for file in std::fs::read_dir(data_directory.join("journal")).unwrap().flatten() {
        if file.file_name().to_string_lossy().contains("-cached-") {
            std::fs::write(file.path(), "").unwrap();
        }
    }
}

pub fn flip_bit(path: &Path, position: usize) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, position as u64).unwrap();
    file.write_all_at(&[byte[0] ^ 1], position as u64).unwrap();
}
