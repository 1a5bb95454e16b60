use logwheel_cluster::{Divergence, History};

#[test]
fn a_leader_that_started_over_sends_a_follower_of_an_epoch_that_it_never_knew_to_its_start() {
    let leader = History { offsets: 4..6, epochs: &[(2, 4), (3, 5)] };
    assert_eq!(leader.divergence_of(4, Some(1)), Some(Divergence::StartOver(4)));
    assert_eq!(leader.divergence_of(4, None), None);
    assert_eq!(leader.divergence_of(4, Some(2)), None);
    assert_eq!(leader.divergence_of(6, Some(2)), Some(Divergence::After { epoch: 2, end: 5 }));
}
