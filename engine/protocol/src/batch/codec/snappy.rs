//! Snappy. Java clients frame its blocks as the xerial library does: a header, and then blocks with lengths. librdkafka
//! sends one block without framing.

use std::io;

use super::output::{DecompressError, MAX_EMPTY_STREAMS, ensure, take, take_array};

const MAGIC: [u8; 8] = *b"\x82SNAPPY\0";
const VERSION: i32 = 1;
const BLOCK_BYTES: usize = 32 << 10;
/// Snappy expands 3 bytes to at most 64, so a block that declares more is corrupt and must not size a buffer.
const MAX_EXPANSION: usize = 22;

pub(super) fn compress(uncompressed: &[u8]) -> io::Result<Vec<u8>> {
    let oldest_compatible_version = VERSION;
    let mut out = [&MAGIC[..], &VERSION.to_be_bytes(), &oldest_compatible_version.to_be_bytes()].concat();
    let mut encoder = snap::raw::Encoder::new();
    for block in uncompressed.chunks(BLOCK_BYTES) {
        let block = encoder.compress_vec(block)?;
        out.extend((block.len() as u32).to_be_bytes());
        out.extend(block);
    }
    Ok(out)
}

pub(super) fn decompress(mut rest: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    if !rest.starts_with(&MAGIC) {
        return decompress_block(rest, max_bytes, out);
    }
    read_header(&mut rest)?;
    let mut empty_streams = 0;
    // Java ignores a tail that is too short for a length.
    while rest.len() >= size_of::<u32>() {
        if rest.starts_with(&MAGIC) {
            // Streams may follow each other, and Java checks the version of all but the first.
            ensure(read_header(&mut rest)? >= VERSION, "a stream's version is too old")?;
            empty_streams += usize::from(rest.starts_with(&MAGIC));
            ensure(empty_streams <= MAX_EMPTY_STREAMS, "too many streams are empty")?;
        } else {
            let length = u32::from_be_bytes(take_array(&mut rest)?);
            decompress_block(take(&mut rest, length as usize)?, max_bytes, out)?;
        }
    }
    Ok(())
}

/// Takes a stream's header, and returns its version.
fn read_header(rest: &mut &[u8]) -> io::Result<i32> {
    take(rest, MAGIC.len())?;
    let version = i32::from_be_bytes(take_array(rest)?);
    let _oldest_compatible_version = take(rest, size_of::<i32>())?;
    Ok(version)
}

fn decompress_block(block: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    let start = out.len();
    let length = snap::raw::decompress_len(block).map_err(io::Error::from)?;
    if start + length > max_bytes {
        return Err(DecompressError::TooLarge);
    }
    out.resize(start + length.min(block.len() * MAX_EXPANSION), 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map_err(io::Error::from)?;
    Ok(())
}
