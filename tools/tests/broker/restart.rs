//! What is there after a stop.

use std::{fs, os::unix::fs::FileExt};

use crate::support::*;

#[test]
fn topics_settings_and_records_are_back_after_any_stop() {
    on_each_setup(&[], |broker| {
        let mut client = broker.connect();
        let topic = client.create("kept", 3, &[SMALL_SEGMENTS, "max.message.bytes=300000"]);
        client.create("deleted", 1, &[]);
        assert_eq!(client.delete("deleted"), Ok(()));
        let describe = |client: &mut Client| {
            let all = client.call(&MetadataRequest::default().with_topics(None));
            (all.cluster_id, all.topics)
        };
        let (mut described, mut logs) = (describe(&mut client), [const { Vec::new() }; 3]);
        for (stop, epoch) in [Stop::Kill, Stop::Clean, Stop::Clean, Stop::Kill].into_iter().zip(0..) {
            for (index, size) in [(0, 250_000), (1, 10), (0, 5_000), (0, 280_000)] {
                let batch = batch(1, size);
                let offset = client.produce(&topic, index as i32, &batch).unwrap();
                logs[index].extend_from_slice(&stored_in_epoch(&batch, offset, epoch));
            }
            client = broker.restart(stop);
            described.1[0].partitions.iter_mut().for_each(|partition| partition.leader_epoch = epoch + 1);
            assert_eq!(describe(&mut client), described);
            assert!([0, 1, 2].map(|index| client.read_all(&topic, index)) == logs, "{stop:?}");
        }
        assert_eq!(client.produce(&topic, 2, &batch(1, 300_000)), Err(MessageTooLarge));
    });
}

#[test]
fn a_kill_in_mid_stream_loses_nothing_that_was_acknowledged() {
    on_each_setup(&["log.flush.interval.messages=1"], |broker| {
        let mut client = broker.connect();
        let topic = client.create("killed", 1, &[SMALL_SEGMENTS]);
        let batches: Vec<_> = (0..60).map(|number| batch(1, 40_000 + number)).collect();
        let tickets: Vec<_> = batches.iter().map(|batch| client.send(&topic.produce(0, batch))).collect();
        for (ticket, offset) in tickets.into_iter().zip(0..30) {
            assert_eq!(base_offsets(&client.receive::<ProduceRequest>(ticket)), [Ok(offset)]);
        }
        client = broker.restart(Stop::Kill);
        let end = client.end_offset(&topic, 0);
        assert!((30..=60).contains(&end), "{end}");
        let expected: Vec<_> = batches.iter().zip(0..end).map(|(batch, offset)| stored(batch, offset)).collect();
        assert!(client.read_all(&topic, 0) == expected.concat());
    });
}

#[test]
fn a_torn_tail_is_cut_and_a_clean_stop_leaves_the_batches_alone_in_the_file() {
    let mut broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("torn", 1, &[]);
    let (first, path) = (client.append(&topic, 0, &batch(2, 100)), broker.data().join(format!("torn-0/{:020}.log", 0)));
    let file = fs::OpenOptions::new().write(true).open(&path).unwrap();
    file.write_all_at(&stored(&batch(1, 1_000), 2)[..500], first.len() as u64).unwrap();

    let second = batch(1, 10);
    assert_eq!(broker.restart(Stop::Kill).produce(&topic, 0, &second), Ok(2));
    broker.stop(Stop::Clean);
    assert_eq!(fs::read(path).unwrap(), [first, stored_in_epoch(&second, 2, 1)].concat());
}

#[test]
fn what_retention_took_stays_gone() {
    let mut broker = Broker::start(&["log.retention.check.interval.ms=10"]);
    let mut client = broker.connect();
    let topic = client.create("retained", 1, &[SMALL_SEGMENTS, "retention.bytes=1000000"]);
    (0..4).for_each(|_| _ = client.append(&topic, 0, &batch(1, 600_000)));
    wait_until(|| client.offset_at(&topic, 0, EARLIEST) == Ok((2, -1)));
    wait_until(|| !broker.data().join(format!("retained-0/{:020}.log", 1)).exists());
    client = broker.restart(Stop::Kill);
    assert_eq!([EARLIEST, LATEST].map(|end| client.offset_at(&topic, 0, end)), [Ok((2, -1)), Ok((4, -1))]);
    assert_eq!(client.fetch(&topic.fetch([(0, 1, 1)])), [Err(OffsetOutOfRange)]);
}
