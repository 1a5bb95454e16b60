//! These tests compare this crate's Produce and Fetch code with that of `kafka-protocol`, byte for byte.

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use logwheel_protocol::{
    ErrorCode, StrBytes, TopicRef,
    batch::ProduceError,
    fetch::{self, FetchedPartition, ResponseContext},
    messages::*,
    produce::{self, AppendInfo},
};
use uuid::Uuid;

use crate::samples::{Generator, Sample, encode, generators_for};

const SEEDS: u64 = 30;
const CORRELATION_ID: i32 = 0x0102_0304;

fn topic_ref(name: &TopicName, id: Uuid) -> TopicRef<&str> {
    if id.is_nil() { TopicRef::Name(name) } else { TopicRef::Id(id) }
}

fn frame<R: Encodable + HeaderVersion>(response: &R, version: i16) -> Vec<u8> {
    let header = encode(&ResponseHeader::default().with_correlation_id(CORRELATION_ID), R::header_version(version));
    let body = encode(response, version);
    [&((header.len() + body.len()) as u32).to_be_bytes()[..], &header, &body].concat()
}

#[test]
fn the_produce_reader_finds_what_the_encoder_wrote() {
    for random in generators_for::<ProduceRequest>(SEEDS) {
        let sent = ProduceRequest::sample(&random);
        let body = encode(&sent, random.version);
        let read = produce::ProduceRequest::read(&body, random.version).unwrap();

        assert_eq!(read.acks, sent.acks);
        let topics = sent.topic_data.iter().map(|t| (topic_ref(&t.name, t.topic_id), t.partition_data.len()));
        assert_eq!(
            Vec::from_iter(read.topics.iter().map(|(topic, count)| (topic.borrowed(), *count))),
            Vec::from_iter(topics)
        );
        let partitions = sent.topic_data.iter().flat_map(|topic| &topic.partition_data);
        assert_eq!(
            Vec::from_iter(read.partitions.iter().map(|read| (read.index, body.slice(read.records.clone())))),
            Vec::from_iter(partitions.map(|sent| (sent.index, sent.records.clone().unwrap_or_default())))
        );
    }
}

#[test]
fn the_fetch_reader_finds_what_the_encoder_wrote() {
    for random in generators_for::<FetchRequest>(SEEDS) {
        let sent = FetchRequest::sample(&random);
        let body = encode(&sent, random.version);
        let read = fetch::FetchRequest::read(&body, random.version).unwrap();

        assert_eq!(
            (read.max_wait_ms, read.min_bytes, read.max_bytes, read.read_committed, read.session_epoch),
            (sent.max_wait_ms, sent.min_bytes, sent.max_bytes, sent.isolation_level == 1, sent.session_epoch)
        );
        let topics = sent.topics.iter().map(|topic| (topic_ref(&topic.topic, topic.topic_id), topic.partitions.len()));
        assert_eq!(
            Vec::from_iter(read.topics.iter().map(|(topic, count)| (topic.borrowed(), *count))),
            Vec::from_iter(topics)
        );
        let partitions = sent.topics.iter().flat_map(|topic| &topic.partitions).map(|sent| fetch::FetchPartition {
            index: sent.partition,
            current_leader_epoch: sent.current_leader_epoch,
            offset: sent.fetch_offset,
            last_fetched_epoch: sent.last_fetched_epoch,
            log_start_offset: sent.log_start_offset,
            max_bytes: sent.partition_max_bytes,
        });
        assert_eq!(read.partitions.to_vec(), Vec::from_iter(partitions));
    }
}

/// Returns one partition's random result, in this crate's form and in that of `kafka-protocol`.
fn produce_outcome(
    random: &Generator,
) -> (Result<AppendInfo, ProduceError>, produce_response::PartitionProduceResponse) {
    let entry = produce_response::PartitionProduceResponse::default().with_index(random.int());
    if random.flag() {
        let base_offset = random.long();
        let log_append_time_ms = random.long();
        let log_start_offset = random.long();
        let entry = entry
            .with_base_offset(base_offset)
            .with_log_append_time_ms(log_append_time_ms)
            .with_log_start_offset(log_start_offset);
        return (Ok(AppendInfo { base_offset, log_append_time_ms, log_start_offset }), entry);
    }
    let reason = random.maybe("A reason.");
    let records = random.list(|| random.int());
    let record_errors = records.iter().map(|record| {
        produce_response::BatchIndexAndErrorMessage::default()
            .with_batch_index(*record)
            .with_batch_index_error_message(reason.map(StrBytes::from_static_str))
    });
    let entry = entry
        .with_error_code(87)
        .with_base_offset(-1)
        .with_record_errors(record_errors.collect())
        .with_error_message(reason.map(StrBytes::from_static_str));
    (Err(ProduceError { code: ErrorCode::InvalidRecord, reason, records: records.into() }), entry)
}

#[test]
fn a_produce_response_equals_the_encoders() {
    for random in generators_for::<ProduceRequest>(SEEDS) {
        let request = ProduceRequest::sample(&random);
        let mut expected = ProduceResponse::default();
        let mut outcomes = vec![];
        for topic in &request.topic_data {
            let (ours, theirs): (Vec<_>, Vec<_>) =
                topic.partition_data.iter().map(|_| produce_outcome(&random)).unzip();
            outcomes.extend(theirs.iter().map(|entry| entry.index).zip(ours));
            let entry = produce_response::TopicProduceResponse::default().with_name(topic.name.clone());
            expected.responses.push(entry.with_topic_id(topic.topic_id).with_partition_responses(theirs));
        }

        let mut out = BytesMut::from("earlier");
        let topics = request.topic_data.iter().map(|t| (topic_ref(&t.name, t.topic_id), t.partition_data.len()));
        let partitions = outcomes.iter().map(|(index, outcome)| (*index, outcome));
        produce::write_response(&mut out, CORRELATION_ID, random.version, 0, topics, partitions);
        assert_eq!(out, [b"earlier", &frame(&expected, random.version)[..]].concat(), "v{}", random.version);
    }
}

static ABORTED: [fetch::AbortedTransaction; 2] = [
    fetch::AbortedTransaction { producer_id: 7, first_offset: 1 << 40 },
    fetch::AbortedTransaction { producer_id: 1 << 33, first_offset: 0 },
];

fn fetch_outcome(
    random: &Generator,
    read_committed: bool,
) -> (Result<FetchedPartition<'static>, ErrorCode>, fetch_response::PartitionData) {
    let entry = fetch_response::PartitionData::default()
        .with_partition_index(random.int())
        .with_aborted_transactions(read_committed.then(Vec::new));
    if random.below(4) == 0 {
        let entry = entry.with_error_code(1).with_high_watermark(-1).with_records(Some(Bytes::new()));
        return (Err(ErrorCode::OffsetOutOfRange), entry);
    }
    let high_watermark = random.long();
    let log_start_offset = random.long();
    let records = random.bytes();
    let diverging = random.since(12, random.maybe((random.int(), random.long())), None);
    let (epoch, end) = diverging.unwrap_or((-1, -1));
    let entry =
        entry.with_diverging_epoch(fetch_response::EpochEndOffset::default().with_epoch(epoch).with_end_offset(end));
    let last_stable_offset = random.long();
    let aborted_transactions = &ABORTED[..if read_committed { random.below(3) } else { 0 }];
    let offset_on_all_replicas =
        if diverging.is_some() { None } else { random.since(12, random.maybe(random.long()), None) };
    let preferred_read_replica = random.since(11, random.maybe(random.int()), None);
    let entry = entry.with_preferred_read_replica(BrokerId(preferred_read_replica.unwrap_or(-1)));
    let fetched = FetchedPartition {
        preferred_read_replica,
        high_watermark,
        last_stable_offset,
        aborted_transactions,
        offset_on_all_replicas,
        log_start_offset,
        record_bytes: records.len(),
        diverging,
    };
    let mut entry = entry.with_high_watermark(high_watermark).with_last_stable_offset(last_stable_offset);
    for aborted in aborted_transactions {
        let expected = fetch_response::AbortedTransaction::default().with_producer_id(ProducerId(aborted.producer_id));
        entry.aborted_transactions.as_mut().unwrap().push(expected.with_first_offset(aborted.first_offset));
    }
    if let Some(offset) = offset_on_all_replicas {
        entry
            .unknown_tagged_fields
            .insert(fetch::OFFSET_ON_ALL_REPLICAS_TAG as i32, offset.to_be_bytes().to_vec().into());
    }
    (Ok(fetched), entry.with_log_start_offset(log_start_offset).with_records(Some(records)))
}

#[test]
fn a_fetch_response_with_its_records_inserted_equals_the_encoders() {
    for random in generators_for::<FetchRequest>(SEEDS) {
        let request = FetchRequest::sample(&random);
        let read_committed = random.flag();
        let error = random.since(7, random.maybe(ErrorCode::FetchSessionIdNotFound), None);
        let mut expected = FetchResponse::default().with_error_code(error.map_or(0, |error| error.code()));
        expected.session_id = request.session_id;
        let mut outcomes = Vec::new();
        for topic in &request.topics {
            let (ours, theirs): (Vec<_>, Vec<_>) =
                topic.partitions.iter().map(|_| fetch_outcome(&random, read_committed)).unzip();
            outcomes.extend(theirs.iter().map(|entry| entry.partition_index).zip(ours));
            let entry = fetch_response::FetchableTopicResponse::default().with_topic(topic.topic.clone());
            expected.responses.push(entry.with_topic_id(topic.topic_id).with_partitions(theirs));
        }

        let mut out = BytesMut::new();
        let mut positions = Vec::new();
        let context = ResponseContext {
            correlation_id: CORRELATION_ID,
            version: random.version,
            read_committed,
            error,
            session_id: request.session_id,
            throttle_time_ms: 0,
        };
        let topics =
            request.topics.iter().map(|topic| (topic_ref(&topic.topic, topic.topic_id), topic.partitions.len()));
        fetch::write_response(&mut out, context, topics, outcomes.into_iter(), |position| positions.push(position));

        let partitions = expected.responses.iter().flat_map(|topic| &topic.partitions);
        let records = partitions.filter_map(|partition| partition.records.clone()).filter(|bytes| !bytes.is_empty());
        let mut filled = out.to_vec();
        for (position, records) in positions.into_iter().rev().zip(records.rev()) {
            filled.splice(position..position, records);
        }
        assert_eq!(filled, frame(&expected, random.version), "v{}", random.version);
    }
}
