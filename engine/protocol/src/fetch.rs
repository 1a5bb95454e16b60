//! This module reads Fetch requests and writes their responses, in versions 4 to 18. A response is written without its
//! records, which are sent straight from their files.

use std::borrow::Cow;

use bytes::{BufMut, BytesMut};
use smallvec::SmallVec;

use crate::{
    ErrorCode, Offset, TopicRef,
    frame::OpenFrame,
    wire::{Malformed, Reader, Writer},
};

/// From this version on, a consumer names its rack and may fetch from a follower (KIP-392).
pub const FIRST_VERSION_WITH_RACK: i16 = 11;
const FIRST_FLEXIBLE_VERSION: i16 = 12;
/// From this version on, a follower sends its broker epoch (KIP-903). A request of an earlier version is treated as a
/// consumer's.
pub const FIRST_VERSION_WITH_REPLICA_STATE: i16 = 15;
const REPLICA_STATE_TAG: u32 = 1;
const DIVERGING_EPOCH_TAG: u32 = 0;
/// This tagged field of a partition in a response is Logwheel's own. It holds [`FetchedPartition::offset_on_all_replicas`].
pub const OFFSET_ON_ALL_REPLICAS_TAG: u32 = 10_000;
/// This tagged field of a request is Logwheel's own. It holds [`FetchRequest::throttle_step_bytes`].
pub const THROTTLE_STEP_TAG: u32 = 10_000;

#[derive(Debug)]
pub struct FetchRequest<'a> {
    /// A follower sends its node id and its broker epoch. A consumer sends neither.
    pub follower: Option<(i32, i64)>,
    /// A throttled follower asks for about this many bytes in total from the partitions where it is outside the ISR.
    pub throttle_step_bytes: Option<usize>,
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub read_committed: bool,
    pub session_id: i32,
    /// The epoch is above 0 in an incremental fetch, which lists only what has changed in its fetch session (KIP-227).
    pub session_epoch: i32,
    /// Each topic is paired with the number of entries that it has in `partitions`.
    pub topics: SmallVec<[(TopicRef<Cow<'a, str>>, usize); 1]>,
    pub partitions: SmallVec<[FetchPartition; 1]>,
    /// An incremental fetch takes these partitions out of its session.
    pub forgotten: Vec<(TopicRef<Cow<'a, str>>, Vec<i32>)>,
    /// This is the consumer's `client.rack`, or empty (KIP-392).
    pub rack: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchPartition {
    pub index: i32,
    /// The leader uses this epoch to fence stale clients (KIP-320). It is -1 if the client does not know it.
    pub current_leader_epoch: i32,
    pub offset: Offset,
    /// This is the last leader epoch in the follower's own log, or -1. The leader detects divergence by it (KIP-595).
    pub last_fetched_epoch: i32,
    pub log_start_offset: Offset,
    pub max_bytes: i32,
}

impl<'a> FetchRequest<'a> {
    pub fn read(body: &'a [u8], version: i16) -> Result<Self, Malformed> {
        let mut reader = Reader::new(body, version >= FIRST_FLEXIBLE_VERSION);
        if version < FIRST_VERSION_WITH_REPLICA_STATE {
            let _replica_id = reader.i32()?;
        }
        let mut request = Self {
            follower: None,
            throttle_step_bytes: None,
            max_wait_ms: reader.i32()?,
            min_bytes: reader.i32()?,
            max_bytes: reader.i32()?,
            read_committed: reader.i8()? == 1,
            session_id: 0,
            session_epoch: -1,
            topics: SmallVec::new(),
            partitions: SmallVec::new(),
            forgotten: Vec::new(),
            rack: &[],
        };
        if version >= 7 {
            request.session_id = reader.i32()?;
            request.session_epoch = reader.i32()?;
        }
        for _ in 0..reader.count()? {
            let topic = TopicRef::read(&mut reader, version)?;
            let partitions = reader.count()?;
            request.topics.push((topic, partitions));
            for _ in 0..partitions {
                request.partitions.push(FetchPartition::read(&mut reader, version)?);
            }
            reader.skip_tagged_fields()?;
        }
        let forgotten_topics = if version >= 7 { reader.count()? } else { 0 };
        for _ in 0..forgotten_topics {
            let topic = TopicRef::read(&mut reader, version)?;
            let indexes = (0..reader.count()?).map(|_| reader.i32()).collect::<Result<_, _>>()?;
            request.forgotten.push((topic, indexes));
            reader.skip_tagged_fields()?;
        }
        if version >= FIRST_VERSION_WITH_RACK {
            request.rack = reader.nullable_string_bytes()?.unwrap_or_default();
        }
        let [replica_state, throttle_step] = reader.tagged_fields([REPLICA_STATE_TAG, THROTTLE_STEP_TAG])?;
        request.follower = read_replica_state(replica_state, version)?;
        request.throttle_step_bytes =
            throttle_step.and_then(|field| field.try_into().ok()).map(|field| u64::from_be_bytes(field) as usize);
        Ok(request)
    }
}

/// Returns the follower's node id and broker epoch, if there are any.
fn read_replica_state(replica_state: Option<&[u8]>, version: i16) -> Result<Option<(i32, i64)>, Malformed> {
    if version >= FIRST_VERSION_WITH_REPLICA_STATE
        && let Some(replica_state) = replica_state
    {
        let mut reader = Reader::new(replica_state, true);
        let node_id = reader.i32()?;
        let broker_epoch = reader.i64()?;
        if node_id >= 0 {
            return Ok(Some((node_id, broker_epoch)));
        }
    }
    Ok(None)
}

impl FetchPartition {
    fn read(reader: &mut Reader<'_>, version: i16) -> Result<Self, Malformed> {
        let index = reader.i32()?;
        let current_leader_epoch = if version >= 9 { reader.i32()? } else { -1 };
        let offset = reader.i64()?;
        let last_fetched_epoch = if version >= 12 { reader.i32()? } else { -1 };
        let log_start_offset = if version >= 5 { reader.i64()? } else { -1 };
        let max_bytes = reader.i32()?;
        reader.skip_tagged_fields()?;
        Ok(Self { index, current_leader_epoch, offset, last_fetched_epoch, log_start_offset, max_bytes })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FetchedPartition<'a> {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    /// A `read_committed` consumer drops the records of these transactions (KIP-98).
    pub aborted_transactions: &'a [AbortedTransaction],
    /// A follower of a compacted topic is told this, since it may remove only the markers below it.
    pub offset_on_all_replicas: Option<Offset>,
    pub log_start_offset: Offset,
    pub record_bytes: usize,
    /// If the follower's log diverges, this holds the last leader epoch that it may share with the leader, and that
    /// epoch's end offset (KIP-595).
    pub diverging: Option<(i32, Offset)>,
    /// The consumer should fetch from this broker, which is in its rack.
    pub preferred_read_replica: Option<i32>,
}

/// These values apply to a whole response, and not to one partition.
#[derive(Clone, Copy, Debug)]
pub struct ResponseContext {
    pub correlation_id: i32,
    pub version: i16,
    pub read_committed: bool,
    pub error: Option<ErrorCode>,
    /// An id of 0 tells the client that it has no fetch session (KIP-227).
    pub session_id: i32,
    pub throttle_time_ms: i32,
}

/// Appends a response frame without its records. For each partition that has records, `insert_records_at` is called
/// with the position in `out` where they belong.
pub fn write_response<'a>(
    out: &mut BytesMut,
    context: ResponseContext,
    topics: impl ExactSizeIterator<Item = (TopicRef<&'a str>, usize)>,
    mut partitions: impl Iterator<Item = (i32, Result<FetchedPartition<'a>, ErrorCode>)>,
    mut insert_records_at: impl FnMut(usize),
) {
    let flexible = context.version >= FIRST_FLEXIBLE_VERSION;
    let frame = OpenFrame::begin_response(out, context.correlation_id, flexible);
    let mut writer = Writer::new(out, flexible);
    writer.out.put_i32(context.throttle_time_ms);
    if context.version >= 7 {
        writer.out.put_i16(context.error.map_or(0, |error| error.code()));
        writer.out.put_i32(context.session_id);
    }
    let mut record_bytes = 0;
    writer.length(Some(topics.len()));
    for (topic, count) in topics {
        topic.write(&mut writer);
        writer.length(Some(count));
        for (index, result) in partitions.by_ref().take(count) {
            let bytes = write_partition(&mut writer, context, index, result);
            if bytes > 0 {
                insert_records_at(writer.out.len());
                record_bytes += bytes;
            }
            match result {
                Ok(FetchedPartition { diverging: Some((epoch, end)), .. }) => {
                    let no_tagged_fields = [0];
                    let value = [&epoch.to_be_bytes()[..], &end.to_be_bytes(), &no_tagged_fields].concat();
                    writer.tagged_fields(&[(DIVERGING_EPOCH_TAG, &value)]);
                }
                Ok(FetchedPartition { offset_on_all_replicas: Some(offset), .. }) => {
                    writer.tagged_fields(&[(OFFSET_ON_ALL_REPLICAS_TAG, &offset.to_be_bytes())]);
                }
                _ => writer.no_tagged_fields(),
            }
        }
        writer.no_tagged_fields();
    }
    writer.no_tagged_fields();
    frame.finish(out, record_bytes);
}

/// Returns the number of record bytes that must follow what this has written.
fn write_partition(
    writer: &mut Writer<'_>,
    context: ResponseContext,
    index: i32,
    result: Result<FetchedPartition<'_>, ErrorCode>,
) -> usize {
    let fetched = result.unwrap_or(FetchedPartition {
        high_watermark: -1,
        last_stable_offset: -1,
        log_start_offset: -1,
        ..FetchedPartition::default()
    });
    writer.out.put_i32(index);
    writer.out.put_i16(result.err().map_or(0, |error| error.code()));
    writer.out.put_i64(fetched.high_watermark);
    writer.out.put_i64(fetched.last_stable_offset);
    if context.version >= 5 {
        writer.out.put_i64(fetched.log_start_offset);
    }
    writer.length(context.read_committed.then_some(fetched.aborted_transactions.len()));
    for aborted in fetched.aborted_transactions {
        writer.out.put_i64(aborted.producer_id);
        writer.out.put_i64(aborted.first_offset);
        writer.no_tagged_fields();
    }
    if context.version >= FIRST_VERSION_WITH_RACK {
        writer.out.put_i32(fetched.preferred_read_replica.unwrap_or(-1));
    }
    writer.length(Some(fetched.record_bytes));
    fetched.record_bytes
}
