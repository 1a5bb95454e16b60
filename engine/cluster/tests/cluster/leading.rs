use std::time::{Duration, Instant};

use logwheel_cluster::{Fetch, Leadership};

use crate::bench::*;

#[test]
fn a_follower_is_not_admitted_before_it_holds_what_an_earlier_leader_may_have_committed() {
    let mut controller = Controller::with_min_in_sync(2);
    controller.fence(&[1]);
    controller.unfence(1);
    let (now, max_lag, high_watermark) = (Instant::now(), Duration::from_secs(10), 4);
    let mut leadership = Leadership::new(controller.partition(), 2, 10, now);
    let mut is_admitted_at = |offset| {
        let fetch = Fetch { node: 1, broker_epoch: controller.epoch_of(1), offset, log_start_offset: 0 };
        leadership.note_fetch(fetch, 10, now);
        leadership.admit(&controller.image, high_watermark, max_lag, now)
    };
    assert!(!is_admitted_at(4) && !is_admitted_at(9));
    assert!(is_admitted_at(10));
}
