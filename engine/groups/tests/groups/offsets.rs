//! These tests commit, expire and delete offsets.

use logwheel_groups::*;
use logwheel_protocol::ErrorCode::*;
use uuid::Uuid;

use crate::fixture::*;

#[test]
fn who_may_commit_depends_on_the_group_state() {
    let mut group = TestGroup::new(config());
    assert_eq!(group.commit(&group.caller("a"), "read", 1), Err(GroupIdNotFound));
    assert_eq!(group.commit(&non_member(), "read", 2), Ok(()));

    let mut group = TestGroup::stable_of(["a"]);
    let first = group.caller("a");
    assert_eq!(group.commit(&non_member(), "read", 3), Err(UnknownMemberId));
    assert_eq!(group.commit(&group.caller("b"), "read", 4), Err(UnknownMemberId));
    group.join(new_member("b"));
    assert_eq!(group.commit(&first, "read", 5), Ok(()));
    let join = group.join(known_member("a"));
    group.joined(join);
    assert_eq!(group.commit(&first, "read", 6), Err(IllegalGeneration));
    assert_eq!(group.commit(&group.caller("a"), "read", 7), Err(RebalanceInProgress));
    group.restart();
    assert_eq!(group.offsets(), [("read", 5)]);
}

#[test]
fn a_commit_too_large_for_one_write_changes_nothing() {
    let mut group = TestGroup::new(config());
    let offsets = (0..20_000).map(|index| (("read".into(), index), committed(1, 0))).collect();
    assert_eq!(
        group.coordinator.commit_offsets(group.now(), GROUP, &non_member(), CommitKind::Plain, offsets),
        Err(InvalidCommitOffsetSize)
    );
    assert_eq!(group.offsets(), []);
}

#[test]
fn offsets_of_subscribed_topics_expire_only_after_the_group_is_empty() {
    let mut group = TestGroup::stable_of(["a"]);
    for topic in ["read", "unread"] {
        group.commit(&group.caller("a"), topic, 1).unwrap();
    }
    group.advance(RETENTION_MS, &["a"]);
    group.coordinator.cleanup_group_metadata(group.now());
    assert_eq!(group.offsets(), [("read", 1)]);

    group.leave("a");
    group.restart();
    group.coordinator.cleanup_group_metadata(at(group.now_ms + RETENTION_MS - 1));
    assert_eq!(group.offsets(), [("read", 1)]);
    group.coordinator.cleanup_group_metadata(at(group.now_ms + RETENTION_MS));
    group.restart();
    assert_eq!(group.coordinator.list().count(), 0);
}

#[test]
fn retention_counts_by_the_wall_clock_as_it_was_when_the_group_emptied() {
    // The clock is set back, or the host is suspended, which the monotonic clock does not count.
    for step_ms in [-8 * RETENTION_MS, 8 * RETENTION_MS] {
        let mut group = TestGroup::stable_of(["a"]);
        group.clock_step_ms = step_ms.min(0);
        group.commit(&group.caller("a"), "read", 1).unwrap();
        group.clock_step_ms = step_ms;
        group.leave("a");
        group.advance(RETENTION_MS - 1, &[]);
        group.coordinator.cleanup_group_metadata(group.now());
        group.restart();
        group.coordinator.cleanup_group_metadata(group.now());
        assert_eq!(group.offsets(), [("read", 1)], "after a step of {step_ms} ms");
        group.advance(1, &[]);
        group.coordinator.cleanup_group_metadata(group.now());
        assert_eq!(group.offsets(), [], "after a step of {step_ms} ms");
    }
}

#[test]
fn only_unsubscribed_offsets_and_empty_groups_can_be_deleted() {
    let mut group = TestGroup::stable_of(["a"]);
    let partitions = ["read", "unread"].map(|topic| (topic.into(), 0));
    for (topic, _) in &partitions {
        let topic: &Name = topic;
        group.commit(&group.caller("a"), topic, 1).unwrap();
    }
    assert_eq!(group.coordinator.delete_offsets(GROUP, &partitions), Ok(vec![Err(GroupSubscribedToTopic), Ok(())]));
    assert_eq!(group.coordinator.delete_group(group.now(), GROUP), Err(NonEmptyGroup));
    group.restart();
    assert_eq!(group.offsets(), [("read", 1)]);

    group.leave("a");
    assert_eq!(group.coordinator.delete_group(group.now(), GROUP), Ok(()));
    group.restart();
    assert_eq!((group.coordinator.delete_group(group.now(), GROUP), group.offsets()), (Err(GroupIdNotFound), vec![]));
}

#[test]
fn offsets_are_deleted_with_their_topic_even_if_its_name_is_used_again() {
    let mut group = TestGroup::new(config());
    for topic in ["deleted", "kept", "made-again"] {
        group.commit(&non_member(), topic, 1).unwrap();
    }
    group.restart();
    group.change_cluster(|cluster| {
        cluster.with_topic_id("kept", Uuid::max()).with_topic_id("made-again", Uuid::from_u128(7))
    });
    group.coordinator.on_topics_deleted();
    group.restart();
    assert_eq!(group.offsets(), [("kept", 1)]);
}

#[test]
fn a_commit_that_a_deletion_has_overtaken_leaves_no_offset() {
    let mut group = TestGroup::new(config());
    group.change_cluster(|cluster| cluster.with_topic_id("deleted", Uuid::max()).without_topic("deleted"));
    assert_eq!(group.commit(&non_member(), "deleted", 1), Ok(()));
    assert_eq!(group.offsets(), []);
}
