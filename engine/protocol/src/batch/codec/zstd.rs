//! Zstandard (RFC 8878). Kafka reads any series of frames whose windows are at most 128 MiB, and none of the formats from
//! before version 0.8.

use std::{
    cell::RefCell,
    io::{self, Read},
};

use zstd::{
    bulk::Compressor,
    stream::read::Decoder,
    zstd_safe::{DCtx, ResetDirective, find_frame_compressed_size, get_error_name},
};

use super::output::{DecompressError, check_size, ensure, read_bounded, take};

const MAGIC: u32 = 0xfd2f_b528;
const FIRST_SKIPPABLE_MAGIC: u32 = 0x184d_2a50;
const LAST_SKIPPABLE_MAGIC: u32 = 0x184d_2a5f;
/// The library checks a frame's window only if the frame does not fit in one read, so reads have the size of Kafka's.
const READ_BYTES: usize = 16 << 10;
/// A frame can ask for a window of 128 MiB, which the context would keep. A context that has grown past this size is
/// replaced.
const MAX_CACHED_CONTEXT_BYTES: usize = 16 << 20;

thread_local! {
    // Setting up a context costs more than a small batch does.
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ENCODER: RefCell<Compressor<'static>> = RefCell::default();
}

pub(super) fn compress(uncompressed: &[u8]) -> io::Result<Vec<u8>> {
    ENCODER.with_borrow_mut(|encoder| encoder.compress(uncompressed))
}

pub(super) fn decompress(body: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    check_formats(body)?;
    DECODER.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
        let read = read_in_steps(Decoder::with_context(body, context), max_bytes, out);
        if context.sizeof() > MAX_CACHED_CONTEXT_BYTES {
            *context = DCtx::create();
        }
        read
    })
}

/// Reads all that the library can, including what Kafka refuses.
pub(super) fn decompress_any(body: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    read_bounded(Decoder::with_buffer(body)?, max_bytes, out)
}

/// Refuses the formats from before version 0.8, which the library reads if any crate of the build turns them on.
fn check_formats(mut rest: &[u8]) -> Result<(), DecompressError> {
    while let Some(magic) = rest.first_chunk() {
        let is_current = matches!(u32::from_le_bytes(*magic), MAGIC | FIRST_SKIPPABLE_MAGIC..=LAST_SKIPPABLE_MAGIC);
        ensure(is_current, "they are no zstd frame")?;
        let size = find_frame_compressed_size(rest).map_err(|code| io::Error::other(get_error_name(code)))?;
        take(&mut rest, size)?;
    }
    Ok(())
}

fn read_in_steps(mut decoder: impl Read, max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    let mut filled = 0;
    loop {
        out.resize(filled + READ_BYTES, 0);
        let count = decoder.read(&mut out[filled..])?;
        filled += count;
        check_size(&out[..filled], max_bytes)?;
        if count == 0 {
            out.truncate(filled);
            return Ok(());
        }
    }
}
