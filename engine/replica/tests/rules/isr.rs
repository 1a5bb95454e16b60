//! When the ISR expands and shrinks, and how that holds back the high watermark.

use crate::fixture::{MAX_FOLLOWER_LAG, TestReplica};

#[test]
fn a_follower_joins_the_isr_only_once_it_has_all_that_an_earlier_leader_may_have_committed() {
    let mut leader = TestReplica::leading(&[1, 2]);
    leader.produce(0).unwrap();
    leader.produce(1).unwrap();
    leader.elect(1);
    assert_eq!(leader.replica.high_watermark(), 0);
    leader.fetch_as(3, 1);
    assert_eq!(leader.proposed_isr_change(), None);
    leader.fetch_as(3, 2);
    assert_eq!(leader.proposed_isr_change(), Some((vec![3], vec![])));
}

#[test]
fn a_follower_that_is_being_added_already_holds_back_the_high_watermark() {
    let leader = TestReplica::leading(&[1]);
    leader.fetch_as(2, 0);
    leader.produce(0).unwrap();
    assert_eq!(leader.replica.high_watermark(), 0);
    leader.fetch_as(2, 1);
    assert_eq!(leader.replica.high_watermark(), 1);
}

#[test]
fn the_isr_shrinks_by_a_follower_that_is_behind_and_not_by_one_that_is_merely_idle() {
    let mut leader = TestReplica::leading(&[1, 2, 3]);
    leader.fetch_as(2, 0);
    // In a fetch session a follower says nothing of a partition for as long as that is idle.
    leader.now += 10 * MAX_FOLLOWER_LAG;
    leader.produce(0).unwrap();
    leader.fetch_as(3, 1);
    assert!(!leader.replica.tick(leader.now).controller_command);
    leader.now += MAX_FOLLOWER_LAG;
    assert!(!leader.replica.tick(leader.now).controller_command);
    leader.now += MAX_FOLLOWER_LAG;
    assert!(leader.replica.tick(leader.now).controller_command);
    assert_eq!(leader.proposed_isr_change(), Some((vec![], vec![2])));
    assert_eq!(leader.replica.high_watermark(), 0);
}
