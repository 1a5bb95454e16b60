//! gzip (RFC 1952). Java reads members for as long as a valid header follows, and ignores what comes after the last.

use std::io::{self, Write};

use flate2::{
    Compression, Crc,
    bufread::{DeflateDecoder, MultiGzDecoder},
    write::GzEncoder,
};

use super::output::{DecompressError, MAX_EMPTY_STREAMS, ensure, read_bounded, take, take_array};

/// These are the magic number and the id of the deflate method.
const MEMBER_START: [u8; 3] = [0x1f, 0x8b, 8];
const HAS_HEADER_CRC: u8 = 0x02;
const HAS_EXTRA: u8 = 0x04;
const HAS_NAME: u8 = 0x08;
const HAS_COMMENT: u8 = 0x10;

pub(super) fn compress(uncompressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(uncompressed)?;
    encoder.finish()
}

pub(super) fn decompress(body: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    let mut decoder = DeflateDecoder::new(skip_header(body)?);
    let mut empty_members = 0;
    loop {
        let start = out.len();
        read_bounded(&mut decoder, max_bytes, out)?;
        let member = &out[start..];
        let mut rest = *decoder.get_ref();
        ensure(take_array(&mut rest)? == crc32(member).to_le_bytes(), "a member's CRC does not match")?;
        ensure(take_array(&mut rest)? == (member.len() as u32).to_le_bytes(), "a member's size does not match")?;
        empty_members += usize::from(member.is_empty());
        ensure(empty_members <= MAX_EMPTY_STREAMS, "too many members are empty")?;
        let Ok(next_member) = skip_header(rest) else { return Ok(()) };
        decoder.reset(next_member);
    }
}

/// Reads all that the library can, including what Kafka refuses.
pub(super) fn decompress_any(body: &[u8], max_bytes: usize, out: &mut Vec<u8>) -> Result<(), DecompressError> {
    read_bounded(MultiGzDecoder::new(body), max_bytes, out)
}

fn skip_header(member: &[u8]) -> Result<&[u8], DecompressError> {
    let mut rest = member;
    if take_array(&mut rest)? != MEMBER_START {
        return Err(io::Error::from(io::ErrorKind::InvalidData).into());
    }
    let [flags, _time_and_origin @ ..] = take_array::<7>(&mut rest)?;
    if flags & HAS_EXTRA != 0 {
        let length = u16::from_le_bytes(take_array(&mut rest)?);
        take(&mut rest, length.into())?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        if flags & text != 0 {
            while take_array(&mut rest)? != [0] {}
        }
    }
    if flags & HAS_HEADER_CRC != 0 {
        let crc = crc32(&member[..member.len() - rest.len()]) as u16;
        ensure(take_array(&mut rest)? == crc.to_le_bytes(), "a header's CRC does not match")?;
    }
    Ok(rest)
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}
