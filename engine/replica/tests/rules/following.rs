//! What a follower does with its leader's responses.

use logwheel_replica::LeaderResponse;

use crate::fixture::{EMPTY_RESPONSE, TestReplica};

#[test]
fn a_log_start_that_is_named_once_during_an_earlier_deletion_is_still_followed() {
    let mut follower = TestReplica::leading(&[1, 2]);
    for sequence in 0..5 {
        follower.produce(sequence).unwrap();
    }
    follower.elect(2);
    assert!(!follower.replica.tick(follower.now).tick);
    let hear_of = |log_start_offset| {
        follower.receive(&LeaderResponse { high_watermark: 5, log_start_offset, ..EMPTY_RESPONSE }).follow_log_start
    };
    assert_eq!([hear_of(2), hear_of(4)], [Some(2), None]);
    assert!(follower.run(follower.replica.follow_log_start(2)).tick);
    assert_eq!(follower.replica.tick(follower.now).follow_log_start, Some(4));
    assert!(!follower.run(follower.replica.follow_log_start(4)).tick);
    assert_eq!(follower.replica.durable_log_start_offset(), 4);
}
