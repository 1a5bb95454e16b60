//! This module encodes and decodes the records of `__transaction_state`, in Kafka's format.

use std::collections::BTreeSet;

use bytes::{BufMut, BytesMut};
use logwheel_coordinator::{
    Name, TopicPartition,
    record_format::{read_array, read_tagged, read_value, write_array, write_key, write_value},
};
use logwheel_protocol::{Malformed, group_by_topic, wire::Reader};

use crate::{Producer, TransactionMetadata, TransactionState, TransactionVersion};

const KEY_TYPE: i16 = 0;
/// This version is also the first flexible one.
const VALUE_VERSION: i16 = 1;
const PREVIOUS_PRODUCER_ID_TAG: u32 = 0;
const NEXT_PRODUCER_ID_TAG: u32 = 1;
const TRANSACTION_VERSION_TAG: u32 = 2;
// These two tags are Logwheel's own, and Kafka's tools pass over them.
const LAST_EPOCH_TAG: u32 = 10_000;
const WAS_FENCED_TAG: u32 = 10_001;
/// A value takes at most this many bytes besides its topics.
const FIXED_VALUE_BYTES: usize = 100;
/// A topic takes at most this many bytes besides its name and its partitions.
const FIXED_TOPIC_BYTES: usize = 8;

/// A record without a value is a tombstone, which removes the transactional id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionRecord {
    pub transactional_id: Name,
    pub value: Option<TransactionMetadata>,
}

impl TransactionRecord {
    /// Returns the key and the value.
    pub fn encode(&self) -> (BytesMut, Option<BytesMut>) {
        let key = write_key(KEY_TYPE, |writer| writer.string(Some(&self.transactional_id)));
        (key, self.value.as_ref().map(TransactionMetadata::encode))
    }

    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        let mut key = Reader::new(key, false);
        if key.i16()? != KEY_TYPE {
            return Err(Malformed::Invalid("the record's type is unknown"));
        }
        Ok(Self { transactional_id: key.string()?.into(), value: value.map(TransactionMetadata::decode).transpose()? })
    }
}

impl TransactionMetadata {
    pub fn partitions_by_topic(&self) -> Vec<(&Name, Vec<i32>)> {
        group_by_topic(self.partitions.iter().map(|(topic, index)| (topic, *index)))
    }

    pub(crate) fn max_value_bytes(&self) -> usize {
        let topics: usize = self.partitions_by_topic().iter().map(|(topic, _)| FIXED_TOPIC_BYTES + topic.len()).sum();
        FIXED_VALUE_BYTES + topics + self.partitions.len() * size_of::<i32>()
    }

    fn encode(&self) -> BytesMut {
        write_value(VALUE_VERSION, VALUE_VERSION, |writer| {
            writer.out.put_i64(self.producer.id);
            writer.out.put_i16(self.producer.epoch);
            writer.out.put_i32(self.timeout_ms);
            writer.out.put_i8(self.state.number() as i8);
            write_array(writer, self.partitions_by_topic(), |writer, (topic, indexes)| {
                writer.string(Some(topic));
                write_array(writer, indexes, |writer, index| writer.out.put_i32(index));
                writer.no_tagged_fields();
            });
            writer.out.put_i64(self.last_update_ms);
            writer.out.put_i64(self.start_ms);
            let [previous_id, next_id] =
                [self.previous_producer_id, self.next_producer_id].map(|id| id.map(i64::to_be_bytes));
            let last_epoch = self.last_epoch.map(i16::to_be_bytes);
            let version = (self.version as i16).to_be_bytes();
            let fields = [
                previous_id.as_ref().map(|id| (PREVIOUS_PRODUCER_ID_TAG, &id[..])),
                next_id.as_ref().map(|id| (NEXT_PRODUCER_ID_TAG, &id[..])),
                Some((TRANSACTION_VERSION_TAG, &version[..])),
                last_epoch.as_ref().map(|epoch| (LAST_EPOCH_TAG, &epoch[..])),
                self.was_fenced.then_some((WAS_FENCED_TAG, &[][..])),
            ];
            writer.tagged_fields(&Vec::from_iter(fields.into_iter().flatten()));
        })
    }

    fn decode(value: &[u8]) -> Result<Self, Malformed> {
        let (_, mut reader) = read_value(value, VALUE_VERSION)?;
        let producer = Producer { id: reader.i64()?, epoch: reader.i16()? };
        let timeout_ms = reader.i32()?;
        let state =
            TransactionState::ALL.get(reader.i8()? as usize).ok_or(Malformed::Invalid("the state is unknown"))?;
        let partitions = read_partitions(&mut reader)?;
        let last_update_ms = reader.i64()?;
        let start_ms = reader.i64()?;
        let [previous_id, next_id, version, last_epoch, was_fenced] = reader.tagged_fields([
            PREVIOUS_PRODUCER_ID_TAG,
            NEXT_PRODUCER_ID_TAG,
            TRANSACTION_VERSION_TAG,
            LAST_EPOCH_TAG,
            WAS_FENCED_TAG,
        ])?;
        let is_v2 = read_tagged(version, Reader::i16)? >= Some(TransactionVersion::V2 as i16);
        Ok(Self {
            producer,
            previous_producer_id: read_tagged(previous_id, Reader::i64)?,
            next_producer_id: read_tagged(next_id, Reader::i64)?,
            last_epoch: read_tagged(last_epoch, Reader::i16)?,
            timeout_ms,
            state: *state,
            partitions,
            last_update_ms,
            start_ms,
            version: if is_v2 { TransactionVersion::V2 } else { TransactionVersion::Classic },
            was_fenced: was_fenced.is_some(),
        })
    }
}

fn read_partitions(reader: &mut Reader<'_>) -> Result<BTreeSet<TopicPartition>, Malformed> {
    let topics: Vec<Vec<_>> = read_array(reader, |reader| {
        let topic = Name::from(reader.string()?);
        let partitions = read_array(reader, |reader| Ok((topic.clone(), reader.i32()?)))?;
        reader.skip_tagged_fields()?;
        Ok(partitions)
    })?;
    Ok(topics.into_iter().flatten().collect())
}
