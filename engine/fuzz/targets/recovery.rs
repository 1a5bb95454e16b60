//! This target damages the files of a valid log. The log must then fail to open and stay unchanged, or open and keep a
//! new append.

#![no_main]

#[allow(dead_code, reason = "the storage tests use the rest")]
#[path = "../../storage/tests/storage/fixture.rs"]
mod fixture;
mod memory_limit;

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use fixture::{DIRECTORY, TestLog, idempotent_batch, numbered, small_segments};
use libfuzzer_sys::{
    arbitrary::{Result, Unstructured},
    fuzz_target,
};
use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::batch::{Batch, ProducerSequence};
use logwheel_storage::{BatchOffsets, ProducerState};

type SequenceError = std::convert::Infallible;

/// This target sends no batch twice, so it needs no duplicate check.
fn check_sequence(
    _: &mut ProducerState,
    _: ProducerSequence,
    _: i32,
    _: i64,
) -> Result<Option<BatchOffsets>, SequenceError> {
    Ok(None)
}

type Files = BTreeMap<String, Vec<u8>>;

const MAX_EDITS: usize = 8;

/// Each log has a few segments and a producer. The first was killed before any recovery point, the second some time
/// after one, and the third was closed.
static VALID_LOGS: LazyLock<[Files; 3]> = LazyLock::new(|| {
    let log = TestLog::new(small_segments());
    let write = |sequences: std::ops::Range<i32>| {
        let batches = sequences.flat_map(|sequence| [numbered(sequence.into()), idempotent_batch(0, 2 * sequence, 2)]);
        assert!(log.append_all(batches).iter().all(|result| result.is_ok()));
        log.disk.files()
    };
    let early = write(0..8);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    let late = write(8..14);
    [early, late, log.closed()]
});

fn damage(files: &mut Files, input: &mut Unstructured<'_>) -> Result<()> {
    let name = input.choose_iter(files.keys())?.clone();
    let mut bytes = files.remove(&name).expect("it was listed");
    let position = usize::from(input.arbitrary::<u16>()?) % (bytes.len() + 1);
    match input.int_in_range(0..=6)? {
        0 => return Ok(()),
        1 => bytes.truncate(position),
        2 => bytes[position..].fill(0),
        3 => drop(bytes.splice(position..position, few_bytes(input)?.iter().copied())),
        4 => {
            let suffix = name.split_once('.').map_or("tmp", |(_, suffix)| suffix);
            files.insert(format!("{:020}.{suffix}", input.arbitrary::<u8>()?), bytes.clone());
        }
        kind => {
            for (byte, flips) in bytes[position..].iter_mut().zip(few_bytes(input)?) {
                *byte ^= flips;
            }
            if kind == 6 {
                update_crcs(&mut bytes);
            }
        }
    }
    files.insert(name, bytes);
    Ok(())
}

fn few_bytes<'a>(input: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    let length = input.int_in_range(1..=16)?;
    input.bytes(length.min(input.len()))
}

/// Updates the CRC of each batch, so that the damage gets past that check.
fn update_crcs(mut bytes: &mut [u8]) {
    while let Some(mut batch) = Batch::new(bytes).filter(Batch::is_whole) {
        batch.update_crc();
        let size = batch.size();
        bytes = &mut batch.into_inner()[size..];
    }
}

fn damaged_files(mut input: Unstructured<'_>) -> Result<Files> {
    let mut files = input.choose(&*VALID_LOGS)?.clone();
    for _ in 0..MAX_EDITS {
        if !input.is_empty() {
            damage(&mut files, &mut input)?;
        }
    }
    Ok(files)
}

fuzz_target!(|input: &[u8]| {
    let Ok(files) = damaged_files(Unstructured::new(input)) else { return };
    // The disk's own choices must be the same whenever an input is run.
    fastrand::seed(0);
    let disk = FaultyDisk::holding(Path::new(DIRECTORY), files.clone());
    let Ok(log) = TestLog::on(disk.clone(), small_segments()) else {
        return assert!(disk.files() == files, "a log that failed to open has been changed");
    };
    let offset = log.append(numbered(99)).expect("an open log takes appends");
    assert_eq!(log.reopened().log.log_end_offset(), offset + 1, "the append did not survive a restart");
});
