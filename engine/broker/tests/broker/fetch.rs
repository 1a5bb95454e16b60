//! These tests check what Fetch returns, and when.

use std::time::{Duration, Instant};

use bytes::Bytes;
use logwheel_protocol::batch::whole_batches;

use crate::support::*;

const NO_LIMIT: i32 = i32::MAX;
const NOTHING: Bytes = Bytes::new();

/// Returns a fetch that waits longer than the client's timeout, so that only a wake-up can answer it in time.
fn long_poll(request: FetchRequest, min_bytes: usize) -> FetchRequest {
    request.with_min_bytes(min_bytes as i32).with_max_wait_ms(10 * TEST_TIMEOUT.as_millis() as i32)
}

#[test]
fn any_offset_gives_the_logs_bytes_from_its_batch_on_across_segments() {
    on_each_setup(&[], |broker| {
        let mut client = broker.connect();
        let topic = client.create("ranges", 1, &[SMALL_SEGMENTS]);
        // Some ranges are small enough to be copied, and the others are spliced or sent from the file.
        let sizes = [1, 100, 3_000, 16_000, 17_000, 150_000, 40, 40].repeat(8);
        let batches: Vec<_> = sizes.into_iter().map(|size| client.append(&topic, 0, &batch(2, size))).collect();
        let log = batches.concat();
        let names = std::fs::read_dir(broker.data().join("ranges-0")).unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(names.filter(|name| name.extension() == Some("log".as_ref())).count(), 4, "segments");
        assert!(client.read_all(&topic, 0) == log);

        let mut position = 0;
        for (number, batch) in batches.iter().enumerate() {
            for (offset, limit) in [(2 * number, 1), (2 * number + 1, 20_000), (2 * number, 400_000)] {
                let fetched = client.fetch(&topic.fetch([(0, offset as i64, limit as i32)])).remove(0).unwrap();
                assert!((batch.len()..=batch.len().max(limit)).contains(&fetched.len()), "{limit} bytes at {offset}");
                assert!(log[position..].starts_with(&fetched), "{limit} bytes at {offset}");
            }
            position += batch.len();
        }
    });
}

#[test]
fn one_reply_mixes_small_large_and_empty_ranges_in_the_order_asked() {
    on_each_setup(&[], |broker| {
        let mut client = broker.connect();
        let sizes = [[30_000; 6].as_slice(), &[900_000, 900_000, 0, 10, 70_000, 0, 0, 200]].concat().repeat(2);
        let topic = client.create("mixed", sizes.len() as i32, &[]);
        let mut fill = |(size, index)| {
            if size == 0 { NOTHING } else { client.append(&topic, index, &batch(1, size + index as usize)) }
        };
        let mut expected: Vec<_> = sizes.iter().copied().zip(0..).map(&mut fill).map(Ok).collect();
        expected.reverse();
        // Version 11 ends with records, and the later ones with tagged fields.
        let request = topic.fetch((0..sizes.len() as i32).rev().map(|index| (index, 0, NO_LIMIT)));
        for version in [11, 18] {
            assert!(records(&client.call_at(version, &request)) == expected);
            assert!(
                records(&client.call_at(version, &topic.fetch([(6, 0, NO_LIMIT)])))[0] == expected[sizes.len() - 7]
            );
        }
    });
}

#[test]
fn only_the_first_partition_with_data_may_exceed_the_byte_limits() {
    on_each_setup(&[], |broker| {
        let mut client = broker.connect();
        let topic = client.create("limits", 4, &[]);
        let batch = batch(1, 1_000);
        for index in [1, 2, 3].repeat(3) {
            client.append(&topic, index, &batch);
        }
        let size = batch.len() as i32;
        let mut batches_within = |partition_bytes, total_bytes| {
            let request = topic.fetch((0..4).map(|index| (index, 0, partition_bytes))).with_max_bytes(total_bytes);
            Vec::from_iter(client.fetch(&request).into_iter().map(|bytes| whole_batches(&bytes.unwrap()).count()))
        };
        assert_eq!(batches_within(NO_LIMIT, NO_LIMIT), [0, 3, 3, 3]);
        assert_eq!(batches_within(2 * size, NO_LIMIT), [0, 2, 2, 2]);
        assert_eq!(batches_within(NO_LIMIT, 4 * size), [0, 3, 1, 0]);
        assert_eq!(batches_within(size - 1, NO_LIMIT), [0, 1, 0, 0]);
        assert_eq!(batches_within(NO_LIMIT, 0), [0, 1, 0, 0]);
        assert_eq!(batches_within(0, NO_LIMIT), [0, 1, 0, 0]);
    });
}

#[test]
fn the_brokers_own_limit_holds_whatever_is_asked() {
    let broker = Broker::start(&["fetch.max.bytes=2500"]);
    let mut client = broker.connect();
    let topic = client.create("capped", 1, &[]);
    let log = [(); 4].map(|()| client.append(&topic, 0, &batch(1, 1_000))).concat();
    assert_eq!(client.fetch(&long_poll(topic.fetch([(0, 0, NO_LIMIT)]), 1 << 20)), [Ok(log[..2_500].to_vec().into())]);
}

#[test]
fn a_response_that_has_no_room_for_more_does_not_wait_for_min_bytes() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("full", 64, &[]);
    let batch = batch(1, 15_000);
    // Ranges of this size are copied, and only the last few of a log are found without a read.
    for index in Vec::from_iter(0..64).repeat(12) {
        client.append(&topic, index, &batch);
    }
    let request = topic.fetch((0..64).map(|index| (index, 0, 2 * batch.len() as i32)));
    let fetched = client.fetch(&long_poll(request, 100 * batch.len()));
    assert_eq!(fetched[0].as_ref().map(Bytes::len), Ok(2 * batch.len()));
}

#[test]
fn an_error_or_an_empty_request_ends_the_wait_at_once() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("errors", 2, &[]);
    let mut beside_an_empty_one = |index, offset, epoch| {
        let mut request = long_poll(topic.fetch([(0, 0, NO_LIMIT), (index, offset, NO_LIMIT)]), 1);
        request.topics[0].partitions[1].current_leader_epoch = epoch;
        client.fetch(&request)
    };
    assert_eq!(beside_an_empty_one(1, 1, 0), [Ok(NOTHING), Err(OffsetOutOfRange)]);
    assert_eq!(beside_an_empty_one(1, -1, 0), [Ok(NOTHING), Err(OffsetOutOfRange)]);
    assert_eq!(beside_an_empty_one(1, 0, 1), [Ok(NOTHING), Err(UnknownLeaderEpoch)]);
    assert_eq!(beside_an_empty_one(2, 0, 0), [Ok(NOTHING), Err(UnknownTopicOrPartition)]);
    assert_eq!(client.fetch(&long_poll(FetchRequest::default(), 1)), []);
}

#[test]
fn delayed_fetches_on_every_core_complete_once_min_bytes_are_there() {
    on_each_setup(&[], |broker| {
        let mut producer = broker.connect();
        let mut consumers = [(); 8].map(|()| broker.connect());
        let topic = producer.create("awaited", 3, &[]);
        let batch = batch(1, 100);
        let request = long_poll(topic.fetch((0..3).map(|index| (index, 0, NO_LIMIT))), 2 * batch.len());
        let in_flight_requests = consumers.each_mut().map(|consumer| consumer.send(&request));
        let half = producer.append(&topic, 2, &batch);
        assert!(consumers[0].is_silent());

        let expected = [Ok(NOTHING), Ok(producer.append(&topic, 1, &batch)), Ok(half)];
        for (consumer, in_flight) in consumers.iter().zip(in_flight_requests) {
            assert_eq!(records(&consumer.receive::<FetchRequest>(in_flight)), expected);
        }
    });
}

#[test]
fn a_consumer_at_the_end_misses_no_wake_up() {
    on_each_setup(&[], |broker| {
        let mut producer = broker.connect();
        let mut consumer = broker.connect();
        let topic = producer.create("tailed", 3, &[]);
        for round in 0..90 {
            let index = round % 3;
            let in_flight = consumer.send(&long_poll(topic.fetch([(index, i64::from(round / 3), NO_LIMIT)]), 1));
            let appended = producer.append(&topic, index, &batch(1, round as usize));
            assert_eq!(records(&consumer.receive::<FetchRequest>(in_flight)), [Ok(appended)]);
        }
    });
}

#[test]
fn a_delayed_fetch_completes_at_max_wait_or_when_its_topic_is_deleted() {
    on_each_setup(&[], |broker| {
        let mut admin = broker.connect();
        let mut consumer = broker.connect();
        let topic = admin.create("quiet", 1, &[]);
        let little = admin.append(&topic, 0, &batch(1, 10));
        let start = Instant::now();
        let request = long_poll(topic.fetch([(0, 0, NO_LIMIT)]), 1_000);
        assert_eq!(consumer.fetch(&request.clone().with_max_wait_ms(60)), [Ok(little)]);
        assert!(start.elapsed() >= Duration::from_millis(50));

        let in_flight = consumer.send(&request);
        assert!(consumer.is_silent());
        assert_eq!(admin.delete("quiet"), Ok(()));
        // NOT_LEADER_OR_FOLLOWER comes from a core that has not yet learned of the deletion.
        let answer = records(&consumer.receive::<FetchRequest>(in_flight));
        assert!(matches!(answer[..], [Err(UnknownTopicId | NotLeaderOrFollower)]), "{answer:?}");
    });
}

#[test]
fn consumers_that_stall_or_disconnect_during_a_response_delay_no_other() {
    on_each_setup(&["socket.send.buffer.bytes=65536"], |broker| {
        let mut client = broker.connect();
        let topic = client.create("stalled", 1, &[]);
        let log: Bytes = (0..4)
            .map(|extra| client.append(&topic, 0, &batch(1, 1_000_000 + extra)))
            .collect::<Vec<_>>()
            .concat()
            .into();
        let request = topic.fetch([(0, 0, NO_LIMIT)]);
        let mut stalled: Vec<_> = (0..10).map(|_| broker.connect()).collect();
        let in_flight_requests: Vec<_> = stalled.iter_mut().map(|consumer| consumer.send(&request)).collect();
        assert!(stalled.iter().all(|consumer| !consumer.is_closed()), "every reply has begun");
        stalled.truncate(2);
        assert!(client.read_all(&topic, 0) == log);

        assert_eq!(client.delete("stalled"), Ok(()));
        assert!(records(&stalled[0].receive::<FetchRequest>(in_flight_requests[0])) == [Ok(log)]);
        // The other consumer is still stalled when the broker stops.
        client = broker.restart(Stop::Clean);
        assert_eq!(client.topic_names(), [""; 0]);
    });
}
