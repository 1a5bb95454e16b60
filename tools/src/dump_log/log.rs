//! The lines for a segment's batches and records.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, bail};
use bytes::Buf;
use logwheel_client::headers;
use logwheel_protocol::batch::{Batch, EndTxnMarker, Record, Records, TransactionResult, increment_sequence};

use super::{
    batches::{Batches, base_offset},
    flags::Args,
};

const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;
/// The positions of the header fields that [`Batch`] does not expose: the checksum, and the producer's fields when
/// there is no producer id.
const CRC_AT: usize = 17;
const PRODUCER_AT: usize = 43;

pub fn dump(path: &Path, args: &Args, out: &mut dyn Write) -> Result<()> {
    let mut batches = Batches::open(path).context("cannot read it")?;
    if let Some(offset) = base_offset(path) {
        writeln!(out, "Log starting offset: {offset}")?;
    }
    let mut damaged = Vec::new();
    let mut scratch = Vec::new();
    while let Some((position, batch)) = batches.next()?
        && args.max_bytes.is_none_or(|limit| position + batch.size() as u64 <= limit)
    {
        let has_valid_crc = batch.has_valid_crc();
        write_batch(&batch, position, has_valid_crc, out)?;
        if !has_valid_crc {
            damaged.push(position);
        } else if args.deep_iteration || args.print_data_log || args.decoder().is_some() {
            let written = write_records(&batch, args, &mut scratch, out);
            written.with_context(|| format!("the batch at position {position}"))?;
        }
    }
    match damaged[..] {
        [] => Ok(()),
        [first, ..] => bail!("the checksum is wrong in {} of its batches, first at position {first}", damaged.len()),
    }
}

fn write_batch(batch: &Batch<&[u8]>, position: u64, has_valid_crc: bool, out: &mut dyn Write) -> Result<()> {
    let (id, epoch, base_sequence) = producer_fields(batch);
    let horizon = batch.delete_horizon().map_or_else(|| ".empty".to_owned(), |ms| format!("[{ms}]"));
    Ok(writeln!(
        out,
        "baseOffset: {} lastOffset: {} count: {} baseSequence: {base_sequence} lastSequence: {} producerId: {id} \
         producerEpoch: {epoch} partitionLeaderEpoch: {} isTransactional: {} isControl: {} \
         deleteHorizonMs: OptionalLong{horizon} position: {position} {}: {} size: {} magic: 2 compresscodec: {} \
         crc: {} isvalid: {has_valid_crc}",
        batch.base_offset(),
        batch.last_offset(),
        batch.record_count(),
        sequence(batch, batch.last_offset_delta()),
        batch.leader_epoch(),
        batch.is_transactional(),
        batch.is_control(),
        time_kind(batch),
        batch.max_timestamp(),
        batch.size(),
        batch.codec().map_or("unknown", |codec| codec.name()),
        (&batch.bytes()[CRC_AT..]).get_u32(),
    )?)
}

fn write_records(batch: &Batch<&[u8]>, args: &Args, scratch: &mut Vec<u8>, out: &mut dyn Write) -> Result<()> {
    let plain =
        batch.codec().context("its codec is unknown")?.decompress(batch.body(), MAX_DECOMPRESSED_BYTES, scratch)?;
    for record in Records::new(plain) {
        let record = record?;
        if batch.is_control() && args.skip_record_metadata {
            // Kafka's tool counts all of a marker as metadata, and prints an empty line for it.
            writeln!(out)?;
            continue;
        }
        let decoder = if batch.is_control() { None } else { args.decoder() };
        let decoded = decoder.map(|decoder| decoder.decode(record.key, record.value)).transpose()?;
        out.write_all(b"|")?;
        if !args.skip_record_metadata {
            write_metadata(batch, &record, out)?;
        }
        if let Some((key, value)) = decoded {
            write!(out, " key: {key} payload: {value}")?;
        } else if args.print_data_log && !batch.is_control() {
            for (label, bytes) in [(" key: ", record.key), (" payload: ", record.value)] {
                if let Some(bytes) = bytes {
                    out.write_all(label.as_bytes())?;
                    out.write_all(bytes)?;
                }
            }
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

fn write_metadata(batch: &Batch<&[u8]>, record: &Record<'_>, out: &mut dyn Write) -> Result<()> {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
    write!(
        out,
        " offset: {} {}: {} keySize: {} valueSize: {} sequence: {} headerKeys: [{}]",
        batch.base_offset().wrapping_add(record.offset_delta.into()),
        time_kind(batch),
        batch.record_timestamp(record.timestamp_delta),
        size(record.key),
        size(record.value),
        sequence(batch, record.offset_delta),
        String::from_utf8_lossy(&headers::keys(record.headers).join(&b',')),
    )?;
    if let Some(EndTxnMarker { result, coordinator_epoch }) = batch.end_txn_marker() {
        let result = if result == TransactionResult::Commit { "COMMIT" } else { "ABORT" };
        write!(out, " endTxnMarker: {result} coordinatorEpoch: {coordinator_epoch}")?;
    }
    Ok(())
}

fn producer_fields(batch: &Batch<&[u8]>) -> (i64, i16, i32) {
    let mut fields = &batch.bytes()[PRODUCER_AT..];
    (fields.get_i64(), fields.get_i16(), fields.get_i32())
}

fn sequence(batch: &Batch<&[u8]>, offset_delta: i32) -> i32 {
    match producer_fields(batch) {
        (.., -1) => -1,
        (.., base) => increment_sequence(base, offset_delta),
    }
}

fn time_kind(batch: &Batch<&[u8]>) -> &'static str {
    if batch.has_log_append_time() { "LogAppendTime" } else { "CreateTime" }
}
