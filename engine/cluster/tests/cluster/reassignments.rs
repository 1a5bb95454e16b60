//! These tests check how a partition moves, and what unregistering a broker does to it.

use logwheel_cluster::*;
use logwheel_protocol::ErrorCode;

use crate::test_controller::*;

fn reassignment(target: Option<&[NodeId]>) -> Command {
    Command::ReassignPartition {
        partition: partition_id(),
        target: target.map(Vec::from),
        may_change_replication_factor: true,
    }
}

fn on_five_brokers(replicas: &[NodeId]) -> TestController {
    let mut controller = TestController::of_brokers(5);
    controller.apply(creation(TOPIC, vec![on(replicas.to_vec())])).unwrap();
    controller
}

fn lists(controller: &TestController) -> [&[NodeId]; 3] {
    let partition = controller.partition();
    [&partition.replicas, &partition.adding_replicas, &partition.removing_replicas]
}

fn least_isr(controller: &TestController) -> usize {
    min_isr(&controller.image, &controller.image.topics[TOPIC], controller.partition(), 1)
}

#[test]
fn old_replicas_go_in_one_change_once_every_target_is_in_the_isr() {
    let mut controller = on_five_brokers(&[1, 2, 3]);
    controller.apply(reassignment(Some(&[4, 5, 3]))).unwrap();
    controller.expand_isr(4);
    assert_eq!(lists(&controller), [&[4, 5, 3, 1, 2][..], &[4, 5], &[1, 2]]);
    assert_eq!((controller.partition().leader, controller.partition().leader_epoch), (Some(1), 0));

    controller.expand_isr(5);
    assert_eq!(lists(&controller), [&[4, 5, 3][..], &[], &[]]);
    assert_eq!(controller.leader_isr_and_elr(), (Some(4), vec![4, 5, 3], vec![]));
    assert_eq!((controller.partition().leader_epoch, &controller.partition().former_replicas[..]), (1, &[1, 2][..]));
}

#[test]
fn a_reordering_is_done_at_once_and_moves_no_leader() {
    let mut controller = on_five_brokers(&[1, 2, 3]);
    controller.apply(reassignment(Some(&[3, 2, 1]))).unwrap();
    assert_eq!((lists(&controller), controller.partition().leader), ([&[3, 2, 1][..], &[], &[]], Some(1)));
}

#[test]
fn a_removal_waits_for_a_target_that_is_down_and_then_starts_a_leader_epoch() {
    let mut controller = on_five_brokers(&[1, 2, 3]);
    controller.fence(&[2]);
    controller.apply(reassignment(Some(&[1, 2]))).unwrap();
    assert_eq!(controller.partition().isr, [1, 3]);
    controller.unfence(2);
    controller.expand_isr(2);
    assert_eq!(
        (controller.leader_isr_and_elr(), controller.partition().leader_epoch),
        ((Some(1), vec![1, 2], vec![]), 1)
    );
}

#[test]
fn the_minimum_isr_follows_the_replication_factor_only_when_a_move_completes() {
    let mut controller = on_five_brokers(&[1]);
    controller.apply(reassignment(Some(&[1, 2, 3]))).unwrap();
    controller.expand_isr(2);
    assert_eq!(least_isr(&controller), 1);
    controller.expand_isr(3);
    assert_eq!(least_isr(&controller), 2);
    controller.apply(reassignment(Some(&[1, 2]))).unwrap();
    assert_eq!(least_isr(&controller), 1);

    controller.apply(setting(MIN_ISR, 3)).unwrap();
    controller.apply(reassignment(Some(&[1, 2, 4]))).unwrap();
    assert_eq!(least_isr(&controller), 2);
}

#[test]
fn cancelling_drops_the_new_replicas_unless_only_they_hold_every_record() {
    let mut controller = on_five_brokers(&[1, 2]);
    assert_eq!(controller.apply(reassignment(None)), Err(ErrorCode::NoReassignmentInProgress));
    controller.apply(reassignment(Some(&[4, 5]))).unwrap();
    controller.expand_isr(4);
    controller.fence(&[1, 2]);
    assert_eq!(controller.apply(reassignment(None)), Err(ErrorCode::InvalidReplicaAssignment));
    controller.fence(&[4]);
    assert_eq!(controller.apply(reassignment(None)), Err(ErrorCode::InvalidReplicaAssignment));

    controller.unfence(4);
    controller.unfence(2);
    controller.expand_isr(2);
    controller.apply(reassignment(None)).unwrap();
    assert_eq!((lists(&controller), controller.partition().leader), ([&[1, 2][..], &[], &[]], Some(2)));
}

#[test]
fn a_new_target_is_compared_with_the_widened_list() {
    let mut controller = on_five_brokers(&[1]);
    controller.apply(reassignment(Some(&[2]))).unwrap();
    controller.apply(reassignment(Some(&[3]))).unwrap();
    assert_eq!(lists(&controller), [&[3, 2, 1][..], &[3], &[2, 1]]);
}

#[test]
fn a_target_that_is_sent_again_or_replaced_keeps_the_move_and_the_old_replication_factor() {
    let mut controller = on_five_brokers(&[1]);
    for _ in 0..2 {
        controller.apply(reassignment(Some(&[1, 2, 3]))).unwrap();
        assert_eq!(lists(&controller), [&[1, 2, 3][..], &[2, 3], &[]]);
    }
    controller.apply(reassignment(Some(&[1, 2, 4]))).unwrap();
    assert_eq!(controller.partition().replication_factor(), 1);
    controller.expand_isr(2);
    controller.expand_isr(4);
    assert_eq!((lists(&controller)[0], least_isr(&controller)), (&[1, 2, 4][..], 2));
}

#[test]
fn a_bad_target_changes_nothing() {
    let mut controller = on_five_brokers(&[1, 2]);
    for target in [&[][..], &[1, 1], &[1, 9]] {
        assert_eq!(controller.apply(reassignment(Some(target))), Err(ErrorCode::InvalidReplicaAssignment));
    }
    let growth = Command::ReassignPartition {
        partition: partition_id(),
        target: Some(vec![1, 2, 3]),
        may_change_replication_factor: false,
    };
    assert_eq!(controller.apply(growth), Err(ErrorCode::InvalidReplicationFactor));
}

#[test]
fn an_unregistered_broker_leaves_the_isr_and_stays_a_replica() {
    let mut controller = on_five_brokers(&[1, 2, 3]);
    controller.apply(Command::UnregisterBroker(1)).unwrap();
    assert_eq!(
        (controller.leader_isr_and_elr(), lists(&controller)[0]),
        ((Some(2), vec![2, 3], vec![]), &[1, 2, 3][..])
    );
    assert_eq!(controller.apply(Command::UnregisterBroker(1)), Err(ErrorCode::BrokerIdNotRegistered));
    assert_eq!(controller.image.expected_broker_count(1..=3), 4);
}

#[test]
fn the_last_copy_of_a_partition_leads_again_if_its_broker_registers_again() {
    let mut controller = on_five_brokers(&[1]);
    controller.apply(Command::UnregisterBroker(1)).unwrap();
    assert_eq!(controller.partition().leader, None);
    controller.return_after_crash(1);
    assert_eq!(controller.partition().leader, Some(1));
}
