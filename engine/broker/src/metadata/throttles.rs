//! The throttles that keep a reassignment from taking all of a broker's network and disks (KIP-73). All cores share them.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use logwheel_cluster::{Configs, NodeId};
use logwheel_runtime::now;
use logwheel_security::quota::Allowance;

use crate::config::{
    FOLLOWER_THROTTLED_RATE, FOLLOWER_THROTTLED_REPLICAS, LEADER_THROTTLED_RATE, LEADER_THROTTLED_REPLICAS,
    LOG_DIRS_THROTTLED_RATE, Layers, items, parse_replica,
};

/// A throttle lets its bytes through in steps of this much time, so that even a short move keeps to the rate.
const STEP: Duration = Duration::from_millis(100);
/// The bytes of replicas in the ISR count too, but hold a move back for no longer than this after they have stopped.
const MAX_DEBT_FROM_ISR: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Throttles {
    pub leader: Option<Throttle>,
    pub follower: Option<Throttle>,
    /// This one limits the copying of replicas between a broker's own directories.
    pub log_dirs: Option<Throttle>,
}

#[derive(Clone)]
pub(crate) struct Throttle(Allowance);

/// How a throttle treats the bytes of one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Throttling {
    None,
    /// The replica is in the ISR, so its bytes count and are never held back.
    Counted,
    Limited,
}

/// The partitions of one topic that are throttled on this broker.
#[derive(Clone, Debug, Default)]
pub(crate) struct ThrottledPartitions {
    is_all: bool,
    indexes: HashSet<i32>,
}

impl Throttles {
    /// A throttle whose rate has changed starts afresh.
    pub(super) fn update(&mut self, layers: Layers<'_>) {
        let Self { leader, follower, log_dirs } = self;
        for (throttle, key) in
            [(leader, LEADER_THROTTLED_RATE), (follower, FOLLOWER_THROTTLED_RATE), (log_dirs, LOG_DIRS_THROTTLED_RATE)]
        {
            let rate = layers.throttled_rate(key).map(|rate| rate as f64);
            if rate != throttle.as_ref().map(|throttle| throttle.0.per_second) {
                *throttle = rate.map(|rate| Throttle(Allowance::with_burst(rate, STEP, Instant::now())));
            }
        }
    }
}

impl Throttle {
    pub fn step_bytes(&self) -> usize {
        (self.0.per_second * STEP.as_secs_f64()).ceil() as usize
    }

    /// Returns how long the replicas that are limited must wait.
    pub fn pause(&self) -> Duration {
        self.0.debt(now())
    }

    pub fn count(&self, throttling: Throttling, bytes: usize) {
        let counts = match throttling {
            Throttling::None => false,
            Throttling::Counted => self.pause() < MAX_DEBT_FROM_ISR,
            Throttling::Limited => true,
        };
        if counts {
            self.0.spend(bytes as f64, now());
        }
    }
}

impl ThrottledPartitions {
    /// Returns those that the topic throttles on this broker as leader, and as follower.
    pub(super) fn of(configs: &Configs, node: NodeId) -> [Self; 2] {
        [LEADER_THROTTLED_REPLICAS, FOLLOWER_THROTTLED_REPLICAS].map(|key| {
            let list = configs.get(key).map_or("", String::as_str);
            let own = items(list).filter_map(parse_replica).filter(|(_, broker)| *broker == node);
            Self { is_all: items(list).any(|item| item == "*"), indexes: own.map(|(index, _)| index).collect() }
        })
    }

    pub fn throttling(&self, index: i32, is_follower_in_isr: bool) -> Throttling {
        match (self.is_all || self.indexes.contains(&index), is_follower_in_isr) {
            (false, _) => Throttling::None,
            (true, true) => Throttling::Counted,
            (true, false) => Throttling::Limited,
        }
    }
}
