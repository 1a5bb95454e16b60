use std::{collections::HashSet, time::Duration};

use logwheel_client::{SECOND, STAMP_BYTES};

use super::*;
use crate::{Arrivals, Keys, Payload, RateShape, rate::RateProfile};

fn times(mut schedule: Schedule, count: usize) -> Vec<u64> {
    let mut next = || (schedule.due(), schedule.advance()).0;
    (0..count).map(|_| next()).collect()
}

#[test]
fn a_uniform_schedule_does_not_drift() {
    let times = times(Schedule::new(30_000.0, Arrivals::Uniform, 7, 0), 300_001);
    assert_eq!(times[..3], [7, 33_340, 66_673]);
    assert!(times[300_000].abs_diff(7 + 10 * SECOND) <= 1);
}

#[test]
fn poisson_gaps_have_the_mean_and_the_spread_of_an_exponential() {
    let times = times(Schedule::new(1000.0, Arrivals::Poisson, 0, 1), 100_001);
    assert!(times[100_000].abs_diff(100 * SECOND) < SECOND);
    let long_gaps = times.windows(2).filter(|pair| pair[1] - pair[0] > SECOND / 1000).count();
    // A share of 1/e of exponential gaps is longer than the mean.
    assert!(long_gaps.abs_diff(36_788) < 500, "{long_gaps}");
}

#[test]
fn a_schedule_does_not_wait_for_a_late_sender() {
    let schedule = Schedule::new(1000.0, Arrivals::Uniform, 0, 0);
    assert_eq!((schedule.due(), schedule.behind(2 * SECOND)), (0, 2000));
}

/// Returns the records that one of two producers sends in each of four seconds, and what the profile says all should.
fn records_by_second(mean: f64, shape: RateShape) -> [[u64; 4]; 2] {
    let profile = RateProfile { mean, shape, duration: Duration::from_secs(4) };
    let mut schedule = Schedule::new(profile.warmup_rate() / 2.0, Arrivals::Uniform, SECOND + 1000, 0);
    schedule.follow(profile, SECOND, 0.5);
    let mut sent = [0; 4];
    while let Some(count) = sent.get_mut((schedule.due() / SECOND - 1) as usize) {
        *count += 1;
        schedule.advance();
    }
    [
        sent,
        [0, 1, 2, 3]
            .map(|second| profile.records_in(Duration::from_secs(second), Duration::from_secs(1)).round() as u64),
    ]
}

#[test]
fn steps_ramps_and_bursts_send_what_their_profile_says() {
    let steps = RateShape::Ramp { from: 200, to: 800, steps: Some(4) };
    assert_eq!(records_by_second(500.0, steps), [[100, 200, 300, 400], [200, 400, 600, 800]]);
    let bursts = RateShape::Bursts { factor: 9.0, length: Duration::from_secs(1), period: Duration::from_secs(2) };
    assert_eq!(records_by_second(500.0, bursts), [[450, 50, 450, 50], [900, 100, 900, 100]]);
    let [sent, offered] = records_by_second(600.0, RateShape::Ramp { from: 200, to: 1000, steps: None });
    assert_eq!(offered, [299, 500, 700, 901]);
    assert!(sent.iter().zip(offered).all(|(sent, offered)| (2 * sent).abs_diff(offered) <= 2), "{sent:?}");
}

#[test]
fn a_spread_of_sizes_reaches_both_ends_and_has_their_mean() {
    let pool = ValuePool::new(&Payload::Spread { smallest: 100, largest: 9900, compressibility: 0.0 }, 0, false, 1);
    let sizes: Vec<usize> = (0..pool.count()).map(|index| pool.get(index).len()).collect();
    assert_eq!([sizes.iter().min(), sizes.iter().max()], [Some(&100), Some(&9900)]);
    assert_eq!(sizes.iter().sum::<usize>() / sizes.len(), 5000);
    assert!(!sizes.is_sorted());
}

#[test]
fn a_users_keys_stay_with_their_records() {
    let keys = [Some(b"a".to_vec()), None, Some(b"c".to_vec())];
    let mut source = KeySource::new(Keys::OfRecords(keys.clone().into()), 1);
    let mut seen = HashSet::new();
    for _ in 0..3 {
        let record = source.record().unwrap();
        assert_eq!(source.current(), keys[record].as_deref());
        assert!(seen.insert(record));
        source.advance();
    }
}

/// Returns how often each of four keys comes up in 12,000 draws.
fn key_counts(keys: Keys) -> [usize; 4] {
    let mut source = KeySource::new(keys, 1);
    let mut counts = [0; 4];
    for _ in 0..12_000 {
        let key = str::from_utf8(source.current().unwrap()).unwrap();
        assert_eq!(key.len(), 10);
        counts[key.parse::<usize>().unwrap()] += 1;
        source.advance();
    }
    counts
}

#[test]
fn keys_follow_their_distribution() {
    assert_eq!(KeySource::new(Keys::None, 1).current(), None);
    assert_eq!(key_counts(Keys::RoundRobin { count: 4 }), [3000; 4]);
    let zipf = Keys::Zipf { count: 4, exponent: 1.0 };
    for (keys, expected) in [(Keys::Uniform { count: 4 }, [3000; 4]), (zipf, [5760, 2880, 1920, 1440])] {
        let counts = key_counts(keys);
        assert!(counts.iter().zip(expected).all(|(count, expected)| count.abs_diff(expected) < 200), "{counts:?}");
    }
}

#[test]
fn no_value_repeats_within_a_batch_however_the_slots_alternate() {
    const BATCH_BYTES: usize = 1 << 20;
    let pool = ValuePool::new(&Payload::Generated { size: 100, compressibility: 0.0 }, BATCH_BYTES, false, 1);
    let mut values = Values::new(&pool, 2);
    let mut seen = HashSet::new();
    for slot in [0, 1].repeat(BATCH_BYTES / 100) {
        assert!(seen.insert((slot, values.current(slot))));
        values.advance(slot);
    }
}

#[test]
fn compressibility_is_the_share_of_zeros() {
    let pool = ValuePool::new(&Payload::Generated { size: 1000, compressibility: 0.75 }, 0, false, 1);
    let (random, zeros) = pool.get(1).split_at(250);
    assert_eq!(zeros, [0; 750]);
    assert!(random.iter().collect::<HashSet<_>>().len() > 100);
}

#[test]
fn a_users_values_go_round_and_are_padded_only_for_a_stamp() {
    let payload = Payload::Records([b"a".to_vec(), vec![b'b'; 20]].into());
    for (stamped, expected) in [(false, [1, 20, 1]), (true, [STAMP_BYTES, 20, STAMP_BYTES])] {
        let pool = ValuePool::new(&payload, 0, stamped, 1);
        let mut values = Values::new(&pool, 1);
        assert_eq!([(); 3].map(|()| (values.current(0).len(), values.advance(0)).0), expected);
    }
}

#[test]
fn a_stamp_reads_back() {
    for is_aborted in [false, true] {
        let stamp = Stamp { producer: 9999, sequence: 1 << 40, intended: 123_456_789_000, is_aborted };
        assert_eq!(Stamp::read(&stamp.to_bytes()), Some(stamp));
        assert_eq!(Stamp::read(&stamp.to_bytes()[1..]), None);
    }
}
