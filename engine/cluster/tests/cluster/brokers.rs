use logwheel_cluster::{Applied, Command};
use logwheel_protocol::ErrorCode;

use crate::bench::*;

#[test]
fn a_broker_is_fenced_until_it_asks_and_a_repeated_registration_changes_nothing() {
    let mut controller = Controller::default();
    assert_eq!(controller.apply(registration(1, 100, 1, None)), Ok(Applied::Registered(1)));
    assert!(!controller.image.is_active(1));
    controller.unfence(1);
    assert_eq!(controller.apply(registration(1, 100, 1, None)), Ok(Applied::Registered(1)));
    assert!(controller.image.is_active_in(1, 1));
}

#[test]
fn another_folder_takes_a_node_id_only_once_its_holder_is_fenced() {
    let mut controller = Controller::of_brokers(1);
    assert_eq!(controller.apply(registration(1, 100, 9, None)), Err(ErrorCode::DuplicateBrokerRegistration));
    controller.fence(&[1]);
    assert_eq!(controller.apply(registration(1, 100, 9, None)), Ok(Applied::Registered(2)));
}

#[test]
fn a_leader_that_is_back_before_it_was_missed_no_longer_leads() {
    let mut controller = Controller::with_min_in_sync(2);
    controller.return_after_crash(1);
    assert_eq!(controller.standing(), (Some(2), vec![2, 3], vec![]));
}

#[test]
fn commands_about_an_earlier_process_are_refused() {
    let mut controller = Controller::with_min_in_sync(2);
    let (node, epoch, report) = (3, controller.epoch_of(3), controller.report_of(3, log_of(&[], 0)));
    controller.return_after_crash(3);
    for command in [Command::Fence { node, epoch }, Command::Unfence { node, epoch }, report] {
        assert_eq!(controller.apply(command), Err(ErrorCode::StaleBrokerEpoch));
    }
}

#[test]
fn a_follower_joins_only_as_the_active_process_that_caught_up() {
    let mut controller = Controller::with_min_in_sync(2);
    let caught_up_in = controller.epoch_of(3);
    controller.fence(&[3]);
    controller.admit(3);
    assert_eq!(controller.partition().in_sync, [1, 2]);
    controller.return_after_crash(3);
    controller.apply(controller.admission(3, caught_up_in)).unwrap();
    assert_eq!(controller.partition().in_sync, [1, 2]);
    controller.admit(3);
    assert_eq!(controller.partition().in_sync, [1, 2, 3]);
}

#[test]
fn a_request_that_was_not_granted_cannot_be_granted_later() {
    let mut controller = Controller::with_min_in_sync(2);
    controller.fence(&[3]);
    let request = controller.admission(3, controller.epoch_of(3));
    controller.apply(request.clone()).unwrap();
    controller.unfence(3);
    assert_eq!(controller.apply(request), Err(ErrorCode::InvalidUpdateVersion));
}
