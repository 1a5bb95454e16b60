//! What a follower does with its leader's responses.

use logwheel_faulty_disk::ENOSPC;
use logwheel_protocol::{Codec, Offset, batch::BatchBuilder};
use logwheel_replica::LeaderResponse;

use crate::fixture::{EMPTY_RESPONSE, TestReplica};

fn follower_with_five_records() -> TestReplica {
    let mut follower = TestReplica::leading(&[1, 2]);
    for sequence in 0..5 {
        follower.produce(sequence).unwrap();
    }
    follower.elect(2);
    assert!(!follower.replica.tick(follower.now).tick);
    follower
}

/// Returns whether the follower asks its host for a deletion.
fn hear_of_log_start(follower: &TestReplica, log_start_offset: Offset) -> bool {
    follower.receive(&LeaderResponse { high_watermark: 5, log_start_offset, ..EMPTY_RESPONSE }).follow_log_start
}

#[test]
fn a_log_start_that_is_named_once_is_followed_though_a_deletion_is_pending_and_then_fails() {
    let follower = follower_with_five_records();
    assert_eq!([2, 4].map(|offset| hear_of_log_start(&follower, offset)), [true, false]);
    follower.disk.0.borrow_mut().broken = Some(("rename", ENOSPC));
    assert!(follower.run(follower.replica.follow_log_start()).tick);
    follower.disk.0.borrow_mut().broken = None;
    assert!(follower.replica.tick(follower.now).follow_log_start);
    assert!(!follower.run(follower.replica.follow_log_start()).tick);
    assert_eq!(follower.replica.durable_log_start_offset(), 4);
}

#[test]
fn a_former_leaders_log_start_deletes_nothing() {
    let mut follower = follower_with_five_records();
    assert!(hear_of_log_start(&follower, 4));
    follower.elect(3);
    let _ = follower.run(follower.replica.follow_log_start());
    assert_eq!(follower.replica.log_start_offset(), 0);
}

#[test]
fn a_leader_that_is_replaced_during_the_append_of_its_response_deletes_nothing() {
    let mut follower = follower_with_five_records();
    let mut builder = BatchBuilder::new(Vec::new(), 0);
    builder.push(&builder.next_record(0, None, Some(b"value")));
    let mut batch = builder.finish(Codec::None);
    batch.set_offset_and_leader_epoch(5, 1);
    batch.update_crc();
    let records = batch.bytes().to_vec().into();
    let response =
        LeaderResponse { high_watermark: 5, log_start_offset: 4, offset_on_all_replicas: 5, records, ..EMPTY_RESPONSE };
    follower.elect_during_append(&response, 3);
    assert_eq!(follower.replica.offset_on_all_replicas(), 0);
    assert!(!follower.replica.tick(follower.now).follow_log_start);
    let _ = follower.run(follower.replica.follow_log_start());
    assert_eq!((follower.replica.log_start_offset(), follower.replica.log_end_offset()), (0, 6));
}
