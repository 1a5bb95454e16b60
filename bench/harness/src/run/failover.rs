//! Stopping a leader under load, and what that did to its partitions.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::{OwnCluster, Remote};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failover {
    pub name: &'static str,
    signal: Signal,
    /// Whether the node should be the one that leads the quorum, or another.
    pub of_controller: bool,
}

pub const FAILOVERS: [Failover; 4] = [
    Failover { name: "kill", signal: Signal::KILL, of_controller: false },
    Failover { name: "term", signal: Signal::TERM, of_controller: false },
    Failover { name: "kill-controller", signal: Signal::KILL, of_controller: true },
    Failover { name: "term-controller", signal: Signal::TERM, of_controller: true },
];

/// What the stopped node led.
#[derive(Clone, Debug)]
pub struct Victim {
    /// By the places of topic and partition.
    partitions: Vec<(usize, usize)>,
    led_quorum: bool,
}

impl Failover {
    pub fn strike(self, cluster: &OwnCluster, remote: &Remote, topics: &[String]) -> Result<Victim> {
        let (leaders, controller) = remote.leadership(topics)?;
        let wanted = leaders.values().find(|leader| (**leader == controller) == self.of_controller);
        // With few partitions, the quorum's leader may be the only leader there is.
        let node = wanted.or(leaders.values().next().filter(|_| !self.of_controller));
        let node = *node.context("the quorum's leader leads no partition")?;
        cluster.stop_node(node, self.signal)?;
        let partitions = leaders.into_iter().filter(|(_, leader)| *leader == node).map(|(partition, _)| partition);
        Ok(Victim { partitions: partitions.collect(), led_quorum: node == controller })
    }
}

impl Victim {
    pub fn figures(&self, gaps: &BTreeMap<(usize, usize), Duration>) -> logwheel_report::Failover {
        let longest = self.partitions.iter().filter_map(|partition| gaps.get(partition)).max();
        logwheel_report::Failover {
            gap_us: longest.filter(|gap| !gap.is_zero()).map(|gap| gap.as_micros() as u64),
            partitions: self.partitions.len(),
            led_quorum: self.led_quorum,
        }
    }
}
