//! The LZ4 frame format. Kafka reads one frame, of independent blocks and without a dictionary, and ignores what follows
//! it. It skips the content's size and checksum, which the batch's CRC makes needless.

use std::io::{self, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::output::{DecompressError, check_size, ensure, read_bounded, take, take_array};

const MAGIC: u32 = 0x184d_2204;
/// Apart from the three options below, the flags must say that this is version 1 and that blocks are independent.
const REQUIRED_FLAGS: u8 = 0x60;
const HAS_BLOCK_CHECKSUMS: u8 = 0x10;
const HAS_CONTENT_SIZE: u8 = 0x08;
const HAS_CONTENT_CHECKSUM: u8 = 0x04;
const IS_UNCOMPRESSED: u32 = 1 << 31;
/// A block must end in this many literal bytes, which Java's decoder checks and `lz4_flex` does not.
const LAST_LITERALS: usize = 5;
const MAX_EXPANSION: usize = 255;

pub(super) fn compress(uncompressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), Vec::new());
    encoder.write_all(uncompressed)?;
    Ok(encoder.finish()?)
}

pub(super) fn decompress(mut rest: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    let (flags, max_block_bytes) = read_header(&mut rest)?;
    loop {
        let size = u32::from_le_bytes(take_array(&mut rest)?);
        let block = take(&mut rest, (size & !IS_UNCOMPRESSED) as usize)?;
        if block.is_empty() {
            break;
        }
        ensure(block.len() <= max_block_bytes, "a block is larger than its frame allows")?;
        if flags & HAS_BLOCK_CHECKSUMS != 0 {
            let checksum = XxHash32::oneshot(0, block).to_le_bytes();
            ensure(take_array(&mut rest)? == checksum, "a block's checksum does not match")?;
        }
        let start = out.len();
        if size & IS_UNCOMPRESSED != 0 {
            out.extend_from_slice(block);
        } else {
            decompress_block(block, max_block_bytes, out)?;
        }
        check_size(out, max_bytes)?;
        // Java's consumer takes a block that yields nothing for the end of the records.
        if out.len() == start {
            return Ok(());
        }
    }
    if flags & HAS_CONTENT_CHECKSUM != 0 {
        take(&mut rest, size_of::<u32>())?;
    }
    Ok(())
}

/// Reads all that the library can, including what Kafka refuses.
pub(super) fn decompress_any(body: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    read_bounded(FrameDecoder::new(body), max_bytes, out)
}

/// Returns the frame's flags and the largest size of its blocks.
fn read_header(rest: &mut &[u8]) -> Result<(u8, usize), DecompressError> {
    ensure(take_array(rest)? == MAGIC.to_le_bytes(), "they are no LZ4 frame")?;
    let descriptor = *rest;
    let [flags, block_size] = take_array(rest)?;
    let options = HAS_BLOCK_CHECKSUMS | HAS_CONTENT_SIZE | HAS_CONTENT_CHECKSUM;
    ensure(flags & !options == REQUIRED_FLAGS, "the frame has linked blocks, a dictionary or an unknown flag")?;
    ensure(matches!(block_size, 0x40 | 0x50 | 0x60 | 0x70), "the frame's block size is unknown")?;
    if flags & HAS_CONTENT_SIZE != 0 {
        take(rest, size_of::<u64>())?;
    }
    let [_, checksum, ..] = XxHash32::oneshot(0, &descriptor[..descriptor.len() - rest.len()]).to_le_bytes();
    ensure(take_array(rest)? == [checksum], "the frame's checksum does not match")?;
    Ok((flags, 256 << (2 * (block_size >> 4))))
}

fn decompress_block(block: &[u8], max_block_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    let start = out.len();
    // The room must be zeroed, so a small block does not get all that its frame allows.
    out.resize(start + max_block_bytes.min(block.len() * MAX_EXPANSION), 0);
    let length = lz4_flex::block::decompress_into(block, &mut out[start..]).map_err(io::Error::other)?;
    out.truncate(start + length);
    ensure(block.ends_with(&out[out.len() - length.min(LAST_LITERALS)..]), "a block does not end in literals")
}
